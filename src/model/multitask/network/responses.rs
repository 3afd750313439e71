//! A table's targets on the scale of a network's outputs, and the way back.

use ndarray::{Array1, Array2, ArrayViewMut1, s};
use serde::{Deserialize, Serialize};

use crate::backend::network::{LARGEST_LOG, Scoring};
use crate::backend::{Backend, Batch};
use crate::data::{Loss, Tasks};
use crate::model::multitask::IndexedTable;
use crate::model::multitask::hierarchy::Forecast;
use crate::model::network::Encoded;

/// The score of a class that only another target has.
const NEVER: f64 = -30.0;
/// A count's log variance is held under this, since its mean grows as the exponential.
const MOST_LOG_VARIANCE: f64 = 2.0;

/// Each target has `classes` outputs. An output of 0 predicts the target's mean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub loss: Loss,
    pub classes: usize,
    /// For each output: a number's mean, or else the link of the mean.
    pub centres: Vec<f64>,
    /// For each target: a number's deviation, or else 1.
    pub spreads: Vec<f64>,
}

impl Link {
    pub fn fit(indexed: &IndexedTable, rows: &[usize], loss: Loss) -> Self {
        let (table, counts) = (indexed.table, indexed.task_index.forecast_counts(loss));
        let classes = counts.iter().copied().max().unwrap_or(1);
        let (mut centres, mut spreads) = (Vec::new(), Vec::new());
        for (values, count) in indexed.targets.columns().into_iter().zip(counts) {
            let known = Vec::from_iter(rows.iter().copied().filter(|&row| !values[row].is_nan()));
            let total = known
                .iter()
                .map(|&row| table.weight(row))
                .sum::<f64>()
                .max(f64::MIN_POSITIVE);
            let mean = |of: &dyn Fn(usize) -> f64| {
                known
                    .iter()
                    .map(|&row| table.weight(row) / total * of(row))
                    .sum::<f64>()
            };
            // Half a row keeps the logarithm of a share finite.
            let half = 0.5 / known.len().max(1) as f64;
            let log_share = |class: f64| (mean(&|row| (values[row] == class).into()) + half).ln();
            let average = mean(&|row| values[row]);
            centres.extend((0..classes).map(|class| match loss {
                Loss::Poisson if known.is_empty() => 0.0,
                Loss::Logistic => log_share(1.0) - log_share(-1.0),
                Loss::Multinomial if class < count => log_share(class as f64),
                Loss::Multinomial => NEVER,
                Loss::Poisson => {
                    ((average + half) / mean(&|row| table.offset(row).exp()).max(1e-100)).ln()
                }
                _ => average,
            }));
            let deviation = mean(&|row| (values[row] - average).powi(2)).sqrt();
            // A constant gets a spread at the rounding of its mean, so that it is predicted as it is.
            spreads.push(if loss == Loss::Squared {
                deviation.max(1e-15 * average.abs()).max(1e-150)
            } else {
                1.0
            });
        }
        Self {
            loss,
            classes,
            centres,
            spreads,
        }
    }

    /// One row's forecast for each output, from its `sums` with the intercepts and their `variances`.
    pub fn forecast(
        &self,
        [sums, variances]: [Array1<f64>; 2],
        offset: f64,
        dispersions: &[f64],
        mut out: ArrayViewMut1<Forecast>,
    ) {
        for (output, out) in out.iter_mut().enumerate() {
            let (target, variance) = (output / self.classes, variances[output]);
            let spread = self.spreads[target];
            let link = |output: usize| self.centres[output] + spread * sums[output] + offset;
            *out = match self.loss {
                Loss::Squared => Forecast {
                    score: link(output),
                    variance: spread * spread * (dispersions[target] + variance),
                },
                Loss::Poisson => {
                    let variance = variance.min(MOST_LOG_VARIANCE);
                    let score = (link(output).min(LARGEST_LOG) + variance / 2.0).exp();
                    Forecast {
                        score,
                        variance: score * (dispersions[target] + score * variance.exp_m1()),
                    }
                }
                Loss::Multinomial => {
                    let others = (target * self.classes..)
                        .take(self.classes)
                        .filter(|&other| other != output);
                    let odds: f64 = others
                        .map(|other| (link(other) - link(output)).clamp(-300.0, 300.0).exp())
                        .sum();
                    Forecast {
                        score: -odds.ln(),
                        variance,
                    }
                }
                _ => Forecast {
                    score: link(output),
                    variance,
                },
            };
        }
    }

    pub fn is_consistent(&self, loss: Loss, classes: &[usize]) -> bool {
        self.loss == loss
            && classes.iter().max() == Some(&self.classes)
            && self.spreads.len() == classes.len()
            && self.centres.len() == classes.len() * self.classes
    }
}

/// Each array has the table's rows, and then one of no weight that pads a batch.
pub(super) struct Responses<'a> {
    pub link: &'a Link,
    /// By outputs: a standardised number, a count, or 1 for the right class.
    pub values: Array2<f64>,
    /// By targets, with a mean of 1 over those that count. A blank target has 0.
    pub weights: Array2<f64>,
    /// By outputs: the fixed part of a score.
    pub offsets: Array2<f64>,
}

impl<'a> Responses<'a> {
    pub fn new(link: &'a Link, table: &Tasks, targets: &Array2<f64>) -> Self {
        let (rows, count) = (table.rows() + 1, targets.ncols());
        let [mut values, mut offsets] = [(); 2].map(|()| Array2::zeros((rows, link.centres.len())));
        let mut weights = Array2::zeros((rows, count));
        for ((row, target), &value) in targets.indexed_iter().filter(|entry| !entry.1.is_nan()) {
            let first = target * link.classes;
            weights[[row, target]] = table.weight(row);
            match link.loss {
                Loss::Squared => {
                    values[[row, first]] =
                        ((value - link.centres[first]) / link.spreads[target]).clamp(-1e9, 1e9)
                }
                Loss::Multinomial => values[[row, first + value as usize]] = 1.0,
                _ => values[[row, first]] = value.max(0.0),
            }
            if link.loss != Loss::Squared {
                let outputs = offsets.slice_mut(s![row, first..first + link.classes]);
                (outputs.into_iter().zip(&link.centres[first..]))
                    .for_each(|(out, centre)| *out = centre + table.offset(row));
            }
        }
        let counted = weights.iter().filter(|&&weight| weight > 0.0).count();
        weights /= (weights.sum() / counted as f64).max(f64::MIN_POSITIVE);
        Self {
            link,
            values,
            weights,
            offsets,
        }
    }

    pub fn examples<B: Backend>(&self, backend: &B, encoded: Encoded<B>) -> Examples<B> {
        Examples {
            encoded,
            values: backend.upload_view(self.values.view()),
            weights: backend.upload_view(self.weights.view()),
            loss: self.link.loss,
            targets: self.link.spreads.len(),
            classes: self.link.classes,
        }
    }
}

/// A table's rows on a backend. The arrays are as [`Scoring`] has them.
pub(super) struct Examples<B: Backend> {
    pub encoded: Encoded<B>,
    pub values: B::Array,
    pub weights: B::Array,
    pub loss: Loss,
    pub targets: usize,
    pub classes: usize,
}

impl<B: Backend> Examples<B> {
    pub fn scoring<'a>(&'a self, batch: &'a Batch<B>, offsets: &'a B::Array) -> Scoring<'a, B> {
        Scoring {
            loss: self.loss,
            batch,
            targets: self.targets,
            classes: self.classes,
            values: &self.values,
            weights: &self.weights,
            offsets,
        }
    }
}
