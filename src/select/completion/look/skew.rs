//! The transforms that make skewed values more nearly symmetric.

use super::{Columns, Likeness};
use crate::data::{Indexer, Transform};
use crate::select::completion::Target;

/// Values are skewed from this third moment on.
const SKEWED: f64 = 0.8;
/// A transform is worth trying if it leaves less than this share of the skew before it.
const STRAIGHTER: f64 = 0.75;
/// About this many observations are looked at.
const ENOUGH: usize = 200_000;
/// More columns share one transform.
const MOST_COLUMNS: usize = 256;

pub(super) fn transforms(target: Target, columns: &Columns) -> Vec<Vec<Option<Transform>>> {
    let apart = columns.mode.filter(|_| {
        columns.likeness == Likeness::OwnUnits && columns.moments.len() <= MOST_COLUMNS
    });
    let count = apart.map_or(1, |_| columns.moments.len());
    let (mut values, mut least) = (vec![Vec::new(); count], vec![f64::INFINITY; count]);
    let (indexer, mut credit) = (Indexer::new(target.seen.shape()), vec![0.0; count]);
    let share = ENOUGH as f64 / target.summary.count as f64;
    target
        .seen
        .visit(0..target.seen.cell_count(), |cell, value| {
            let column = apart.map_or(0, |mode| indexer.index(cell, mode));
            least[column] = least[column].min(value);
            credit[column] += share.min(1.0);
            if credit[column] >= 1.0 {
                credit[column] -= 1.0;
                values[column].push(value);
            }
        });
    let steps: Vec<Vec<Transform>> = values
        .iter()
        .zip(least)
        .map(|(values, least)| straightening(values, least))
        .collect();
    let mut ways: Vec<Vec<Option<Transform>>> = [<[_]>::first, <[_]>::last]
        .map(|pick| steps.iter().map(|steps| pick(steps).copied()).collect())
        .into();
    ways.dedup();
    ways.retain(|way| way.iter().any(Option::is_some));
    ways
}

/// The root, and then the logarithm, for as long as each helps.
fn straightening(values: &[f64], least: f64) -> Vec<Transform> {
    let raw = skew(values.iter().copied());
    let mut steps = Vec::new();
    if least >= 0.0 && raw > SKEWED {
        let root = skew(values.iter().map(|value| value.sqrt()));
        let log = if least > 0.0 {
            skew(values.iter().map(|value| value.ln()))
        } else {
            f64::INFINITY
        };
        if root.abs().min(log.abs()) < STRAIGHTER * raw {
            steps.push(Transform::Sqrt);
            steps.extend((log.abs() < STRAIGHTER * root).then_some(Transform::Log));
        }
    }
    steps
}

fn skew(values: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let count = values.len() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let deviation = (values
        .clone()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / count)
        .sqrt();
    values
        .map(|value| ((value - mean) / deviation).powi(3))
        .sum::<f64>()
        / count
}
