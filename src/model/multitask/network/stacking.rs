//! Gives an additive model its share of each numeric target, by the errors of the held-out rows.

use ndarray::Array2;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Network;
use super::additive::{Additive, Candidates};
use super::inputs::SAMPLE_ROWS;
use super::responses::Responses;
use crate::data::{Loss, Tasks, generator};
use crate::error::Result;
use crate::model::multitask::Fold;

/// The additive model takes this many numbers: those that the first layer weighs most.
const MOST_NUMBERS: usize = 32;
/// It shares no work between targets, so with more than these it would cost more than the layers.
const MOST_TARGETS: usize = 8;

/// An additive model that makes up a `share` of one output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Stacked {
    pub output: usize,
    pub share: f64,
    pub additive: Additive,
}

impl Stacked {
    fn mix(&self, output: &mut f64, additive: f64) {
        *output += self.share * (additive - *output);
    }

    /// Mixes a prediction for each row into its column of the `outputs`.
    pub fn mix_all(&self, outputs: &mut Array2<f64>, additive: &[f64]) {
        for (output, &additive) in outputs.column_mut(self.output).iter_mut().zip(additive) {
            self.mix(output, additive);
        }
    }
}

/// Where the shares come from.
#[derive(Clone, Copy)]
pub(super) enum Shares<'a> {
    /// These held-out predictions of the layers and their intercepts, standardised.
    Against(&'a Array2<f64>),
    /// An earlier fit.
    Like(&'a [Stacked]),
}

/// The share of `other` that leaves the least squared error, if it gains a standard error. Each of the `rows`
/// has a weight, and the residuals of the first model and of the other.
fn best_share(rows: &[[f64; 3]]) -> Option<f64> {
    let sum = |of: &dyn Fn(f64, f64) -> f64| {
        rows.iter()
            .map(|&[weight, first, other]| weight * of(first, other))
            .sum::<f64>()
    };
    let share = (sum(&|first, other| first * (first - other))
        / sum(&|first, other| (first - other).powi(2)))
    .clamp(0.0, 1.0);
    let gain = |first: f64, other: f64| first * first - (first + share * (other - first)).powi(2);
    let squares = rows
        .iter()
        .map(|&[weight, first, other]| (weight * gain(first, other)).powi(2));
    (sum(&gain) > squares.sum::<f64>().sqrt()).then_some(share)
}

/// The additive models that earn a share, each with two predictions for every row: as it is, and as if its task
/// were new. A held-out row's are from a fit that never saw it.
pub(super) fn stack(
    network: &Network,
    (table, responses): (&Tasks, &Responses),
    (folds, seen): (&[Fold], &[usize]),
    shares: Shares,
) -> Result<Vec<(Stacked, [Vec<f64>; 2])>> {
    let targets = responses.weights.ncols();
    if network.link.loss != Loss::Squared || targets > MOST_TARGETS {
        return Ok(Vec::new());
    }
    let sample = Vec::from_iter(seen.sample(&mut generator(0, 0), SAMPLE_ROWS).copied());
    let labelled = Vec::from_iter(
        table
            .tasks
            .iter()
            .chain(&table.categories)
            .chain(&table.groupings),
    );
    let candidates = Candidates::new(
        table,
        &network.strongest_numbers(MOST_NUMBERS),
        &labelled,
        &sample,
    )?;
    let with_intercepts = Vec::from_iter(
        network
            .intercepts
            .terms
            .iter()
            .map(|term| term.name.as_str()),
    );
    let stack_one = |output: usize| -> Result<Option<(Stacked, [Vec<f64>; 2])>> {
        let (values, weights) = (
            responses.values.column(output),
            responses.weights.column(output),
        );
        let sampled = Vec::from_iter(sample.iter().map(|&row| values[row]));
        let fit_without = |rows: &[usize]| {
            let mut weights = weights.to_vec();
            rows.iter().for_each(|&row| weights[row] = 0.0);
            candidates.fit(
                &sampled,
                &Vec::from_iter(sample.iter().map(|&row| weights[row])),
            )
        };
        let fits = Vec::from_par_iter(folds.par_iter().map(|fold| fit_without(&fold.held_out)));
        let share = match shares {
            Shares::Like(earlier) => earlier
                .iter()
                .find(|part| part.output == output)
                .map(|part| part.share),
            Shares::Against(layers) => {
                let mut rows = Vec::new();
                for (fold, fit) in folds.iter().zip(&fits) {
                    let predicted = fold
                        .held_out
                        .iter()
                        .zip(fit.predict(table, &fold.held_out)?);
                    rows.extend(predicted.map(|(&row, additive)| {
                        [
                            weights[row],
                            values[row] - layers[[row, output]],
                            values[row] - additive,
                        ]
                    }));
                }
                best_share(&rows)
            }
        };
        let Some(share) = share else { return Ok(None) };
        let (additive, all) = (fit_without(&[]), Vec::from_iter(0..table.rows()));
        let both = |fit: &Additive, rows: &[usize]| -> Result<_> {
            Ok([
                fit.predict(table, rows)?,
                fit.clone().without(&with_intercepts).predict(table, rows)?,
            ])
        };
        let mut predictions = both(&additive, &all)?;
        for (fold, fit) in folds.iter().zip(&fits) {
            for (all, predicted) in predictions.iter_mut().zip(both(fit, &fold.held_out)?) {
                fold.held_out
                    .iter()
                    .zip(predicted)
                    .for_each(|(&row, value)| all[row] = value);
            }
        }
        Ok(Some((
            Stacked {
                output,
                share,
                additive,
            },
            predictions,
        )))
    };
    (0..targets)
        .filter_map(|output| stack_one(output).transpose())
        .collect()
}
