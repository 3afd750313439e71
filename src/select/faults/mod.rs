//! Tests for faulty readings in one column of a table.

mod spikes;
mod stuck;

pub(crate) use self::spikes::{Column, spikes};
pub(crate) use self::stuck::long_runs;

/// A value that a column rests on, as radiation does at night: its least or its greatest, if this share has it.
const RESTING: f64 = 0.02;

fn resting_values(values: &[f64]) -> Vec<f64> {
    let known = || values.iter().copied().filter(|value| !value.is_nan());
    let is_common = |end: &f64| {
        known().filter(|value| value == end).count() as f64
            > (RESTING * known().count() as f64).max(2.0)
    };
    [f64::min, f64::max]
        .into_iter()
        .filter_map(|pick| known().reduce(pick))
        .filter(is_common)
        .collect()
}
