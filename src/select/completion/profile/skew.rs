//! The transforms that make skewed values more nearly symmetric.

use ndarray::Array1;

use super::columns::Columns;
use crate::data::{Indexer, Transform};
use crate::select::completion::target::Target;
use crate::select::constants::{LESS_SKEWED, MOST_COLUMNS, SAMPLE_CELLS, SKEWED};

/// Each column's mildest transform, and then each one's strongest.
pub(super) fn transforms(target: Target, columns: &Columns) -> Vec<Vec<Option<Transform>>> {
    let mode = columns
        .unit_mode()
        .filter(|_| columns.moments.len() <= MOST_COLUMNS);
    let (count, seen) = (mode.map_or(1, |_| columns.moments.len()), target.seen);
    let (mut values, mut least) = (vec![Vec::new(); count], vec![f64::INFINITY; count]);
    let (indexer, mut visited) = (Indexer::new(seen.shape()), vec![0; count]);
    let every = target.summary.count.div_ceil(SAMPLE_CELLS as usize);
    seen.visit(0..seen.cell_count(), |cell, value| {
        let column = mode.map_or(0, |mode| indexer.index(cell, mode));
        least[column] = least[column].min(value);
        if visited[column] == values[column].len() * every {
            values[column].push(value);
        }
        visited[column] += 1;
    });
    let helpful = values
        .into_iter()
        .zip(least)
        .map(|(values, least)| helpful(values.into(), least));
    let helpful: Vec<Vec<Transform>> = helpful.collect();
    let mut sets: Vec<Vec<Option<Transform>>> = vec![
        helpful.iter().map(|steps| steps.first().copied()).collect(),
        helpful.iter().map(|steps| steps.last().copied()).collect(),
    ];
    sets.dedup();
    sets.retain(|set| set.iter().any(Option::is_some));
    sets
}

/// The root, and then the logarithm, for as long as each helps.
fn helpful(values: Array1<f64>, least: f64) -> Vec<Transform> {
    let raw = skew(&values);
    if !(least >= 0.0 && raw > SKEWED) {
        return Vec::new();
    }
    let root = skew(&values.sqrt());
    let log = if least > 0.0 {
        skew(&values.ln()).abs()
    } else {
        f64::INFINITY
    };
    match root.abs().min(log) < LESS_SKEWED * raw {
        true if log < LESS_SKEWED * root => vec![Transform::Sqrt, Transform::Log],
        true => vec![Transform::Sqrt],
        false => Vec::new(),
    }
}

fn skew(values: &Array1<f64>) -> f64 {
    let skew = |mean: f64| ((values - mean) / values.std(0.0)).powi(3).mean();
    values.mean().and_then(skew).unwrap_or(0.0)
}
