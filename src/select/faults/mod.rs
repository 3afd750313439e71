//! Tests for faulty readings in one column of a table.

mod spikes;
mod stuck;

pub(crate) use self::spikes::{Column, spikes};
pub(crate) use self::stuck::long_runs;
use crate::data::quantile;

/// A common value has this share of its column's readings.
const COMMON: f64 = 0.02;

fn is_common(known: &[f64], value: f64) -> bool {
    known.iter().filter(|&&other| other == value).count() as f64
        > (COMMON * known.len() as f64).max(2.0)
}

/// The values that a column rests on, as radiation does at night: common ones at an end of the readings, though a
/// few faults may lie beyond.
fn resting_values(values: &[f64]) -> Vec<f64> {
    let known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
    let ends = [COMMON / 2.0, 1.0 - COMMON / 2.0].map(|share| quantile(known.clone(), share));
    Vec::from_iter(ends.into_iter().filter(|&end| is_common(&known, end)))
}
