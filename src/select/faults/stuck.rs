//! Runs of one value that are too long for their column.

use std::collections::HashMap;

use super::resting_values;
use crate::data::{Moments, quantile};

/// Lengths fall off about geometrically, so so many times the length that one run in a hundred has is out of
/// the reach of chance.
const USUAL_SHARE: f64 = 0.99;
const BEYOND_CHANCE: f64 = 3.0;
/// So many of the longest runs never count as usual, so that a few faults cannot vouch for each other.
const SUSPECTS: usize = 3;
/// A rest with this share of the readings is the column's usual state, as no rain is, so even its longest runs count.
const USUAL_STATE: f64 = 2.0 / 3.0;
/// A rest is a fault only if it is mispredicted by this share of the column's deviation. A dry month is not, since
/// nothing predicts rain; a dark week is.
const MISPREDICTED_REST: f64 = 0.5;
/// The same for a run that ends with no jump, in a column whose readings often repeat. It may be a calm, as in frozen soil.
const MISPREDICTED_CALM: f64 = 0.1;

pub(crate) struct Run {
    /// The rows that repeat the run's first reading.
    pub rows: Vec<usize>,
    value: f64,
    /// The error that its prediction must have, for it to be a fault.
    least_error: f64,
}

impl Run {
    /// Whether the run is a fault, given the column's `fills` without it.
    pub fn is_stuck(&self, fills: &[f64]) -> bool {
        Moments::from_iter(self.rows.iter().map(|&row| fills[row] - self.value)).root_mean_square()
            > self.least_error
    }
}

/// The length that is long for these runs, of which the longest `suspects` do not count.
fn limit<'a>(runs: impl Iterator<Item = &'a Vec<usize>>, suspects: usize) -> f64 {
    let mut lengths = Vec::from_iter(runs.map(|run| run.len() as f64));
    lengths.sort_by(f64::total_cmp);
    lengths.truncate(lengths.len().saturating_sub(suspects));
    1.0 + BEYOND_CHANCE * quantile(lengths, USUAL_SHARE).max(1.0)
}

/// The runs that may be faults. `series` have the rows in the order of time, and a gap does not end a run.
pub(crate) fn long_runs(values: &[f64], series: &[Vec<usize>]) -> Vec<Run> {
    let mut runs = Vec::new();
    for rows in series {
        let known = Vec::from_iter(rows.iter().copied().filter(|&row| !values[row].is_nan()));
        // A series that never moves has nothing to be stuck against.
        runs.extend(
            known
                .chunk_by(|&a, &b| values[a] == values[b])
                .filter(|run| run.len() < known.len())
                .map(<[_]>::to_vec),
        );
    }
    let (resting, deviation) = (
        resting_values(values),
        Moments::from_iter(values.iter().copied().filter(|value| !value.is_nan())).deviation(),
    );
    let rest_of = |run: &Vec<usize>| resting.iter().position(|&rest| rest == values[run[0]]);
    let moving = limit(runs.iter().filter(|run| rest_of(run).is_none()), SUSPECTS);
    let readings = runs.iter().map(Vec::len).sum::<usize>() as f64;
    let at_rest = Vec::from_iter((0..resting.len()).map(|rest| {
        let own = runs.iter().filter(|run| rest_of(run) == Some(rest));
        let is_usual = own.clone().map(Vec::len).sum::<usize>() as f64 > USUAL_STATE * readings;
        limit(own, if is_usual { 0 } else { SUSPECTS }).max(moving)
    }));
    let steps = runs
        .windows(2)
        .map(|pair| (values[pair[1][0]] - values[pair[0][0]]).abs());
    let usual_step = quantile(steps.collect(), 0.5);
    let mut returns = HashMap::<u64, usize>::new();
    for run in runs.iter().filter(|run| run.len() as f64 > moving / 2.0) {
        *returns.entry(values[run[0]].to_bits()).or_default() += 1;
    }
    let suspect = |(at, run): (usize, &Vec<usize>)| {
        let (rest, value) = (rest_of(run), values[run[0]]);
        let ends_gently = runs
            .get(at + 1)
            .is_some_and(|next| (values[next[0]] - value).abs() <= 2.0 * usual_step);
        // A value that the column often comes back to for long is a rest too.
        let is_rest = || rest.is_some() || returns[&value.to_bits()] > SUSPECTS;
        let often_repeats = moving > 1.0 + BEYOND_CHANCE;
        (run.len() as f64 > rest.map_or(moving, |rest| at_rest[rest])).then(|| Run {
            rows: run[1..].to_vec(),
            value,
            least_error: if is_rest() {
                MISPREDICTED_REST * deviation
            } else if often_repeats && ends_gently {
                MISPREDICTED_CALM * deviation
            } else {
                0.0
            },
        })
    };
    runs.iter().enumerate().filter_map(suspect).collect()
}
