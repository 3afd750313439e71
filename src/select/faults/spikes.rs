//! Readings that are far from what is predicted without them, for their column and their moment.

use rayon::prelude::*;

use super::{is_common, resting_values};
use crate::data::{GapKind, Moments, quantile};
use crate::select::held_out::HeldOut;
use crate::select::intervals::ScaleModel;

/// The tail of the scores is carried on exponentially from these two quantiles, which a few faults hardly move, to
/// where this share of good readings would lie beyond.
const TAIL: [f64; 2] = [0.1, 0.02];
const FALSE_ALARMS: f64 = 1e-5;
/// Errors have heavy tails, about as Student's with 4 degrees of freedom, and a fault may have any size. The odds of a
/// fault then grow with the error over this power of its scale.
const TEMPERING: f64 = 0.8;
/// The limit is as stated for a column whose mean error is this share of its deviation, as in hourly readings of
/// weather or air. It enters by its fifth root, so doubling it would move a limit by 15%.
const USUAL_ERROR: f64 = 0.12;
/// Fewer readings do not show what is usual.
const FEWEST_READINGS: usize = 50;
/// A reading's scale follows the errors within so many steps, and those of so many bins of the prediction.
const REACHES: [usize; 2] = [3, 24];
const LEVELS: usize = 12;
/// A spike must stand out from one of so many readings on each side.
const NEIGHBOURS: usize = 2;

/// A column's readings, in which NaN is none, and the prediction of each row without its own.
pub(crate) struct Column {
    pub values: Vec<f64>,
    pub fills: Vec<f64>,
}

impl Column {
    fn error(&self, row: usize) -> f64 {
        self.values[row] - self.fills[row]
    }

    /// Each error's size over the column's mean, capped so that a fault does not hide its neighbours. It is NaN where
    /// the reading is not trusted.
    fn sizes(&self, is_suspect: &[bool]) -> Vec<f64> {
        let sizes = Vec::from_iter((0..self.values.len()).map(|row| {
            if is_suspect[row] {
                f64::NAN
            } else {
                self.error(row).abs()
            }
        }));
        let known = || sizes.iter().copied().filter(|size| !size.is_nan());
        let cap = quantile(known().collect(), 1.0 - TAIL[1] / 2.0);
        let mean = Moments::from_iter(known().map(|size| size.min(cap))).mean();
        sizes
            .iter()
            .map(|&size| if size > cap { cap } else { size } / mean)
            .collect()
    }

    /// Whether the reading lies beyond its neighbours on both sides. One at a change of level does not.
    fn stands_out(&self, series: &[usize], at: usize) -> bool {
        let (value, error) = (self.values[series[at]], self.error(series[at]));
        let is_beyond = |side: &mut dyn Iterator<Item = &usize>| {
            let near = Vec::from_iter(
                side.take(NEIGHBOURS)
                    .map(|&row| self.values[row])
                    .filter(|value| !value.is_nan()),
            );
            near.is_empty() || near.iter().any(|other| (value - other) / error > 0.5)
        };
        is_beyond(&mut series[..at].iter().rev()) && is_beyond(&mut series[at + 1..].iter())
    }
}

/// The mean of the `sizes` that are known, drawn towards the usual 1.
fn mean_size(sizes: impl Iterator<Item = f64>) -> f32 {
    let (sum, count) = sizes
        .filter(|size| !size.is_nan())
        .fold((0.5, 0.5), |(sum, count), size| (sum + size, count + 1.0));
    (sum / count) as f32
}

/// What the scale of each row's error may follow, in the column `at`.
fn features(
    column: &Column,
    at: usize,
    sizes: &[Vec<f64>],
    series: &[Vec<usize>],
) -> Vec<Vec<f32>> {
    let rows = column.values.len();
    let others = |row: usize| {
        mean_size(
            (0..sizes.len())
                .filter(|&other| other != at)
                .map(|other| sizes[other][row]),
        )
    };
    let (mut order, mut by_level) = (Vec::from_iter(0..rows), vec![1.0; rows]);
    order.sort_by(|&a, &b| column.fills[a].total_cmp(&column.fills[b]));
    for bin in order.chunks(rows.div_ceil(LEVELS)) {
        let size = mean_size(bin.iter().map(|&row| sizes[at][row]));
        bin.iter().for_each(|&row| by_level[row] = size);
    }
    let nearby = |reach: usize| {
        let mut nearby = vec![1.0; rows];
        for (rows, (place, &row)) in series
            .iter()
            .flat_map(|rows| rows.iter().enumerate().map(move |row| (rows, row)))
        {
            let around =
                rows[place.saturating_sub(reach)..rows.len().min(place + reach + 1)].iter();
            nearby[row] = mean_size(
                around
                    .filter(|&&other| other != row)
                    .map(|&other| sizes[at][other]),
            );
        }
        nearby
    };
    [(0..rows).map(others).collect(), by_level]
        .into_iter()
        .chain(REACHES.map(nearby))
        .collect()
}

/// Each reading's error over the least that makes a spike, or 0. Those that are `suspects` do not count as usual.
/// `series` have the rows in the order of time, if there is one.
pub(crate) fn spikes(
    columns: &[Column],
    suspects: &[Vec<bool>],
    series: &[Vec<usize>],
) -> Vec<Vec<f64>> {
    let sizes = Vec::from_iter(
        columns
            .iter()
            .zip(suspects)
            .map(|(column, suspects)| column.sizes(suspects)),
    );
    let scores = |(at, column): (usize, &Column)| {
        let (rows, resting) = (column.values.len(), resting_values(&column.values));
        let usual = Vec::from_iter((0..rows).filter(|&row| {
            column.error(row).is_finite() && !resting.contains(&column.values[row])
        }));
        let mut scores = vec![0.0; rows];
        if usual.len() < FEWEST_READINGS {
            return scores;
        }
        let (features, errors) = (
            features(column, at, &sizes, series),
            Vec::from_iter((0..rows).map(|row| column.error(row))),
        );
        let apart = Vec::from_iter((0..rows).map(|gap| HeldOut {
            cell: 0,
            value: 0.0,
            column: 0,
            kind: GapKind::Scattered,
            gap,
            weight: 1.0,
        }));
        let model = ScaleModel::fit(&[1], &features, &errors, &apart, &usual);
        let score = |row: usize| errors[row].abs() / model.scale(0, &features, row).powf(TEMPERING);
        let [near, far] =
            TAIL.map(|share| quantile(usual.iter().map(|&row| score(row)).collect(), 1.0 - share));
        let limit = far + (far - near) * (TAIL[1] / FALSE_ALARMS).ln() / (TAIL[0] / TAIL[1]).ln();
        // By the same odds, a column that is well predicted needs a rarer error to show a fault. One that is badly
        // predicted needs a less rare one only in a series, where its neighbours must agree.
        let least = if series.is_empty() { 1.0 } else { 0.5 };
        let spread =
            |all: &[f64]| Moments::from_iter(usual.iter().map(|&row| all[row])).deviation();
        let mean_error =
            usual.iter().map(|&row| errors[row].abs()).sum::<f64>() / usual.len() as f64;
        let limit = limit
            * (USUAL_ERROR * spread(&column.values) / mean_error)
                .powf(1.0 - TEMPERING)
                .clamp(least, 2.0);
        // An error of a few of the column's own steps may be rounding.
        let mut distinct = Vec::from_iter(usual.iter().map(|&row| column.values[row]));
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let resolution = quantile(
            distinct.windows(2).map(|pair| pair[1] - pair[0]).collect(),
            0.5,
        );
        for row in (0..rows).filter(|&row| errors[row].abs() > 3.0 * resolution) {
            scores[row] = score(row) / limit;
        }
        // With no neighbours to stand out from, a value that many rows share is no accident.
        if series.is_empty() {
            let known = Vec::from_iter(usual.iter().map(|&row| column.values[row]));
            for (score, &value) in scores.iter_mut().zip(&column.values) {
                if *score > 1.0 && (resting.contains(&value) || is_common(&known, value)) {
                    *score = 0.0;
                }
            }
        }
        for (rows, place) in series
            .iter()
            .flat_map(|rows| (0..rows.len()).map(move |place| (rows, place)))
        {
            if scores[rows[place]] > 0.0 && !column.stands_out(rows, place) {
                scores[rows[place]] = 0.0;
            }
        }
        scores
    };
    columns.par_iter().enumerate().map(scores).collect()
}
