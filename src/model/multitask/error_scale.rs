//! How the size of one target's errors follows the prediction and the task, from its held-out errors.
//!
//! `deviation = the model's own * base * curve(prediction) * product of the factors of the task's labels`
//!
//! The curve and the factors are mean ratios, shrunk towards 1 by how little they differ beyond chance.

use serde::{Deserialize, Serialize};

use super::hierarchy::Forecast;
use crate::data::quantile;

/// The curve is linear between quantiles of the prediction, with at least this many errors to a piece.
const ERRORS_PER_PIECE: usize = 50;
const MOST_PIECES: usize = 10;
const SWEEPS: usize = 8;
/// An error counts as at most this many times its scale, so that one outlier does not set a task's.
const LARGEST_RATIO: f64 = 8.0;
/// The intervals between the quantiles that are kept.
const STEPS: usize = 400;
/// A quantile is drawn to the Gaussian's, which counts as this many errors beyond it.
const GAUSSIAN_ERRORS: f64 = 5.0;

pub(crate) struct HeldOutError {
    pub forecast: Forecast,
    pub value: f64,
    /// Its label in each task column.
    pub labels: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ErrorScale {
    base: f64,
    knots: Vec<f64>,
    /// The curve's value at each knot, and then each task column's factor for each label.
    factors: Vec<Vec<f64>>,
    /// Evenly spaced quantiles of the signed errors over their deviations, and the count of those.
    quantiles: Vec<f64>,
    count: usize,
}

/// Two of a term's factors, each with its share in one error's.
type Shares = [(usize, f64); 2];

/// The two knots around a `prediction`, each with its share.
fn around(knots: &[f64], prediction: f64) -> Shares {
    let above = knots
        .partition_point(|&knot| knot < prediction)
        .min(knots.len() - 1);
    let below = above.saturating_sub(1);
    let share = if above == below {
        1.0
    } else {
        ((prediction - knots[below]) / (knots[above] - knots[below])).clamp(0.0, 1.0)
    };
    [(below, 1.0 - share), (above, share)]
}

fn mixed(factors: &[f64], shares: Shares) -> f64 {
    shares.iter().map(|&(at, share)| share * factors[at]).sum()
}

/// Refits one term's `factors`, and updates the `ratios` of the errors to their scales. Returns each
/// factor's count of errors, with those of its prior.
fn refit(factors: &mut [f64], shares: &[Shares], ratios: &mut [f64]) -> Vec<f64> {
    let (mut sums, mut counts, mut within) =
        (vec![0.0; factors.len()], vec![0.0; factors.len()], 0.0);
    for (shares, ratio) in shares
        .iter()
        .zip(ratios.iter().map(|ratio| ratio.min(LARGEST_RATIO)))
    {
        within += (ratio - 1.0).powi(2) / ratios.len() as f64;
        for &(at, share) in shares {
            sums[at] += share * ratio * factors[at];
            counts[at] += share;
        }
    }
    let filled = sums.iter().zip(&counts).filter(|pair| *pair.1 > 0.0);
    let between = filled
        .map(|(sum, count)| (sum - count).powi(2) / count - within)
        .sum::<f64>()
        / ratios.len() as f64;
    let prior = (within / between.max(1e-9)).max(1.0);
    shares
        .iter()
        .zip(&mut *ratios)
        .for_each(|(&shares, ratio)| *ratio *= mixed(factors, shares));
    counts.iter_mut().for_each(|count| *count += prior);
    factors
        .iter_mut()
        .zip(sums.iter().zip(&counts))
        .for_each(|(factor, (sum, count))| *factor = (sum + prior) / count);
    shares
        .iter()
        .zip(ratios)
        .for_each(|(&shares, ratio)| *ratio /= mixed(factors, shares));
    counts
}

impl ErrorScale {
    /// `labels` counts those of each task column. `None` if the errors are all 0, or one is not finite.
    pub fn fit(errors: &[HeldOutError], labels: &[usize]) -> Option<Self> {
        let scores =
            Vec::from_iter(errors.iter().map(|error| {
                (error.value - error.forecast.score) / error.forecast.variance.sqrt()
            }));
        let (count, pieces) = (
            errors.len(),
            (errors.len() / ERRORS_PER_PIECE).min(MOST_PIECES),
        );
        let mut base = Some(scores.iter().map(|score| score.abs()).sum::<f64>() / count as f64)
            .filter(|size| size.is_normal())?;
        let predictions = Vec::from_iter(errors.iter().map(|error| error.forecast.score));
        let mut knots = Vec::from_iter(
            (0..=pieces).map(|at| quantile(predictions.clone(), at as f64 / pieces.max(1) as f64)),
        );
        knots.dedup();
        let of_labels = |column: usize| {
            errors
                .iter()
                .map(|error| [1.0, 0.0].map(|share| (error.labels[column] as usize, share)))
                .collect()
        };
        let mut shares: Vec<Vec<_>> = vec![
            predictions
                .iter()
                .map(|&prediction| around(&knots, prediction))
                .collect(),
        ];
        shares.extend((0..labels.len()).map(of_labels));
        let mut factors = Vec::from_iter(
            [knots.len()]
                .iter()
                .chain(labels)
                .map(|&size| vec![1.0; size]),
        );
        let (mut ratios, mut counts) = (
            Vec::from_iter(scores.iter().map(|score| score.abs() / base)),
            Vec::new(),
        );
        for _ in 0..SWEEPS {
            let mean = ratios
                .iter()
                .map(|ratio| ratio.min(LARGEST_RATIO))
                .sum::<f64>()
                / count as f64;
            ratios.iter_mut().for_each(|ratio| *ratio /= mean);
            base *= mean;
            counts = factors
                .iter_mut()
                .zip(&shares)
                .map(|(factors, shares)| refit(factors, shares, &mut ratios))
                .collect();
        }
        // A new error is no part of its task's factor, so each is measured against the factor of the others.
        let left_out = |(at, &ratio): (usize, &f64)| {
            let without = |(counts, shares): (&Vec<f64>, &Vec<Shares>)| {
                let count: f64 = counts[shares[at][0].0];
                ((count - ratio.min(LARGEST_RATIO)) / (count - 1.0)).max(0.1)
            };
            (ratio
                / counts
                    .iter()
                    .zip(&shares)
                    .skip(1)
                    .map(without)
                    .product::<f64>())
            .copysign(scores[at])
        };
        let mut scaled = Vec::from_iter(ratios.iter().enumerate().map(left_out));
        let deviation =
            (scaled.iter().map(|error| error * error).sum::<f64>() / count as f64).sqrt();
        scaled.sort_by(f64::total_cmp);
        let quantiles = (0..=STEPS)
            .map(|step| scaled[(step * count / STEPS).min(count - 1)] / deviation)
            .collect();
        (base * deviation).is_normal().then_some(Self {
            base: base * deviation,
            knots,
            factors,
            quantiles,
            count,
        })
    }

    /// Scales a forecast's variance. A label that the fit did not have changes nothing.
    pub fn rescale(&self, forecast: &mut Forecast, labels: impl Iterator<Item = Option<usize>>) {
        let factors = self.factors[1..]
            .iter()
            .zip(labels)
            .filter_map(|(factors, label)| factors.get(label?));
        let scale = self.base
            * mixed(&self.factors[0], around(&self.knots, forecast.score))
            * factors.product::<f64>();
        forecast.variance *= scale * scale;
    }

    /// The quantile at `share` of an error over its deviation. `deviate` is the standard normal's.
    pub fn quantile(&self, share: f64, deviate: f64) -> f64 {
        let place = share * (self.quantiles.len() - 1) as f64;
        let seen = self.quantiles[if share < 0.5 {
            place.floor()
        } else {
            place.ceil()
        } as usize];
        let beyond = self.count as f64 * share.min(1.0 - share);
        let drawn = (beyond * seen + GAUSSIAN_ERRORS * deviate) / (beyond + GAUSSIAN_ERRORS);
        // Heavy tails are never drawn in, and the interval always holds the prediction.
        if share < 0.5 {
            drawn.min(seen).min(0.0)
        } else {
            drawn.max(seen).max(0.0)
        }
    }

    pub fn is_consistent(&self) -> bool {
        !self.knots.is_empty()
            && !self.quantiles.is_empty()
            && self.factors.first().map(Vec::len) == Some(self.knots.len())
    }
}
