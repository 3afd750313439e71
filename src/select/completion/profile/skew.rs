//! The transforms that make skewed values more nearly symmetric.

use ndarray::{ArrayRef1, aview1};

use super::columns::Columns;
use crate::data::{Indexer, MOST_COLUMNS, Transform};
use crate::select::completion::target::Target;
use crate::select::constants::{LESS_SKEWED, SAMPLE_CELLS, SKEWED};

/// Each column's mildest transform, and then each one's strongest.
pub(super) fn transforms(target: Target, columns: &Columns) -> Vec<Vec<Option<Transform>>> {
    let is_narrow = columns.moments.len() <= MOST_COLUMNS;
    let (seen, mode) = (target.seen, columns.unit_mode().filter(|_| is_narrow));
    let (slices, indexer) = (target.summary.by_slice(mode), Indexer::new(seen.shape()));
    if slices.iter().all(|slice| slice.least() < 0.0) {
        return Vec::new();
    }
    let (mut values, mut visited) = (vec![Vec::new(); slices.len()], vec![0; slices.len()]);
    let every = target.summary.count.div_ceil(SAMPLE_CELLS as usize);
    seen.visit(0..seen.cell_count(), |cell, value| {
        let column = indexer.slice(cell, mode);
        if visited[column] == values[column].len() * every {
            values[column].push(value);
        }
        visited[column] += 1;
    });
    let of_column = |column: usize| {
        // A first guess must be on the scale of what it guesses.
        let variable = seen.variables().get(column).filter(|_| mode.is_some());
        let column = variable.and_then(|it| it.guess_of).unwrap_or(column);
        helpful(&aview1(&values[column]), slices[column].least())
    };
    let helpful: Vec<Vec<Transform>> = (0..slices.len()).map(of_column).collect();
    let mut sets: Vec<Vec<Option<Transform>>> = vec![
        helpful.iter().map(|steps| steps.first().copied()).collect(),
        helpful.iter().map(|steps| steps.last().copied()).collect(),
    ];
    sets.dedup();
    sets.retain(|set| set.iter().any(Option::is_some));
    sets
}

/// The root, and then the logarithm, for as long as each helps.
fn helpful(values: &ArrayRef1<f64>, least: f64) -> Vec<Transform> {
    let raw = skew(values);
    if !(least >= 0.0 && raw > SKEWED) {
        return Vec::new();
    }
    let root = skew(&values.sqrt());
    let log = match least > 0.0 {
        true => skew(&values.ln()).abs(),
        false => f64::INFINITY,
    };
    match root.abs().min(log) < LESS_SKEWED * raw {
        true if log < LESS_SKEWED * root => vec![Transform::Sqrt, Transform::Log],
        true => vec![Transform::Sqrt],
        false => Vec::new(),
    }
}

fn skew(values: &ArrayRef1<f64>) -> f64 {
    let skew = |mean: f64| ((values - mean) / values.std(0.0)).powi(3).mean();
    values.mean().and_then(skew).unwrap_or(0.0)
}
