//! A multi-task model's predictions, with their intervals and errors.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};
use statrs::distribution::{ContinuousCDF, DiscreteCDF, NegativeBinomial, Normal};

use super::Score;
use crate::data::{Loss, Outcome};
use crate::error::{Error, Result, require};
use crate::model::multitask::hierarchy::Forecast;
use crate::model::multitask::{ErrorScale, HeldOutErrors};

/// A count with a larger mean is treated as continuous.
const LARGE_COUNT: f64 = 1e3;

/// Where the forecasts' variances come from.
#[derive(Clone, Debug)]
pub(super) enum VarianceSource {
    Posterior,
    HeldOut(Vec<HeldOutErrors>),
    /// They were scaled to the held-out errors, whose shape each target keeps.
    Scaled(Vec<ErrorScale>),
    Unknown,
}

/// What a model says of each row of a table.
#[derive(Clone, Debug)]
pub struct Predictions {
    scores: Array2<f64>,
    /// For each target: rows by one forecast, or under the multinomial loss one for each class.
    forecasts: Vec<Array2<Forecast>>,
    variance_source: VarianceSource,
    /// The sign that each target always had, or 0.
    signs: Vec<i8>,
    loss: Loss,
    score: Option<Score>,
    warnings: Vec<String>,
}

/// The `value`, or 0 if it has the opposite sign.
pub(super) fn with_sign(value: f64, sign: i8) -> f64 {
    if value * f64::from(sign) < 0.0 {
        0.0
    } else {
        value
    }
}

fn probability(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// The quantile at `share` of a negative binomial count. `deviate` is the standard normal's at `share`.
fn count_quantile(
    Forecast {
        score: mean,
        variance,
    }: Forecast,
    share: f64,
    deviate: f64,
) -> f64 {
    let variance = variance.max(mean * (1.0 + 1e-6));
    match NegativeBinomial::new(mean * mean / (variance - mean), mean / variance) {
        Ok(counts) if (1e-12..LARGE_COUNT).contains(&mean) => counts.inverse_cdf(share) as f64,
        _ if mean < LARGE_COUNT => 0.0,
        // This is the Wilson-Hilferty approximation.
        _ => {
            let spread = variance.sqrt() / mean / 3.0;
            (mean * (1.0 - spread * spread + deviate * spread).max(0.0).powi(3)).round()
        }
    }
}

impl Predictions {
    pub(super) fn new(
        loss: Loss,
        (forecasts, variance_source, signs): (Vec<Array2<Forecast>>, VarianceSource, Vec<i8>),
        known: &[Outcome],
        tasks: &Array2<Option<u32>>,
        warnings: Vec<String>,
    ) -> Self {
        let likeliest = |row: ArrayView1<Forecast>| {
            (0..row.len())
                .rev()
                .max_by(|&a, &b| row[a].score.total_cmp(&row[b].score))
        };
        let scores = Array2::from_shape_fn(tasks.dim(), |(row, target)| match loss {
            Loss::Multinomial => likeliest(forecasts[target].row(row)).unwrap_or(0) as f64,
            _ => forecasts[target][[row, 0]].score,
        });
        let mut predictions = Self {
            scores,
            forecasts,
            variance_source,
            signs,
            loss,
            score: None,
            warnings,
        };
        predictions.score = predictions.against(known, tasks);
        predictions
    }

    fn against(&self, known: &[Outcome], tasks: &Array2<Option<u32>>) -> Option<Score> {
        let (loss, total) = (self.loss, known.iter().map(|it| it.count).sum::<f64>());
        let average = |of: &dyn Fn(&Outcome) -> f64| {
            known.iter().map(|it| it.count * of(it)).sum::<f64>() / total
        };
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            Some(average(&|it| {
                of(self.scores[[it.row, it.target]], it.value)
            }))
        };
        let mean_loss =
            average(&|it| Forecast::loss(self.forecasts[it.target].row(it.row), loss, it.value));
        let entries = total as usize;
        let mut score = Score {
            entries,
            log_loss: matches!(loss, Loss::Logistic | Loss::Multinomial).then_some(mean_loss),
            deviance: (loss == Loss::Poisson).then_some(mean_loss),
            ..Score::default()
        };
        match loss {
            Loss::Squared | Loss::Poisson => {
                score.mse = mean(&|score, target| (score - target).powi(2));
                score.rmse = score.mse.map(f64::sqrt);
            }
            Loss::Multinomial => score.accuracy = mean(&|class, target| f64::from(class == target)),
            _ => {
                score.accuracy = mean(&|score, target| f64::from((score > 0.0) == (target > 0.0)));
                let mut ranked: Vec<_> = known
                    .iter()
                    .map(|it| {
                        (
                            tasks[[it.row, it.target]],
                            self.scores[[it.row, it.target]],
                            it.value * it.count,
                        )
                    })
                    .collect();
                ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
                let areas: Vec<f64> = ranked
                    .chunk_by(|a, b| a.0 == b.0)
                    .filter_map(area_under_curve)
                    .collect();
                score.auc =
                    (!areas.is_empty()).then(|| areas.iter().sum::<f64>() / areas.len() as f64);
            }
        }
        (entries > 0).then_some(score)
    }

    /// Rows by targets: the prediction of a regression, an expected count, or a classifier's score,
    /// which is above zero for the second of [`Model::classes`](crate::Model::classes). Under the
    /// multinomial loss it is the likeliest class's place in [`Model::labels`](crate::Model::labels).
    pub fn scores(&self) -> ArrayView2<'_, f64> {
        self.scores.view()
    }

    /// For the logistic loss, the probability of the second class.
    pub fn probabilities(&self) -> Option<Array2<f64>> {
        (self.loss == Loss::Logistic).then(|| self.scores.mapv(probability))
    }

    /// For the logistic and multinomial losses, rows by one target's [`Model::labels`](crate::Model::labels).
    pub fn class_probabilities(&self, target: usize) -> Option<Array2<f64>> {
        let logits = self.forecasts.get(target)?.mapv(|forecast| forecast.score);
        match self.loss {
            Loss::Logistic => {
                Some(ndarray::concatenate![Axis(1), -&logits, logits].mapv(probability))
            }
            Loss::Multinomial => Some(logits.mapv(probability)),
            _ => None,
        }
    }

    /// Tabulates `value(target, forecast)` for every row and forecast.
    fn table(&self, value: impl Fn(usize, Forecast) -> f64) -> Result<Array2<f64>> {
        if matches!(self.variance_source, VarianceSource::Unknown) {
            return Err(Error::data(match self.loss.is_classifier() {
                true => "a penalised classifier has no intervals; the model mixed has",
                false => {
                    "this model has no intervals, since it has no held-out errors; fit it again with lambda left out, or as mixed"
                }
            }));
        }
        let columns: Vec<_> = self
            .forecasts
            .iter()
            .enumerate()
            .flat_map(|(target, forecasts)| {
                forecasts
                    .columns()
                    .into_iter()
                    .map(move |column| (target, column))
            })
            .collect();
        Ok(Array2::from_shape_fn(
            (self.scores.nrows(), columns.len()),
            |(row, at)| value(columns[at].0, columns[at].1[row]),
        ))
    }

    /// The standard deviation of a new observation about its prediction, or for a classifier that of a
    /// probability. The columns are those of [`Predictions::interval`].
    ///
    /// # Errors
    /// As for [`Predictions::interval`].
    pub fn deviations(&self) -> Result<Array2<f64>> {
        self.table(
            |_, Forecast { score, variance }| match self.loss.is_classifier() {
                true => {
                    (probability(score + variance.sqrt()) - probability(score - variance.sqrt()))
                        / 2.0
                }
                false => variance.sqrt(),
            },
        )
    }

    /// The lower and upper bounds that hold a new observation with the chance `level`, or for a
    /// classifier the probability. Each is rows by targets, or under the multinomial loss by the classes
    /// of each target in turn. A target that always had one sign has bounds of that sign.
    ///
    /// # Errors
    /// If `level` is not between 0 and 1, or a penalised model is a classifier or was not validated.
    pub fn interval(&self, level: f64) -> Result<[Array2<f64>; 2]> {
        require("interval", Some(level), "between 0 and 1", |level| {
            level > 0.0 && level < 1.0
        })?;
        let bound = |share: f64| {
            let deviate = Normal::standard().inverse_cdf(share);
            let error = |target: usize, deviation: f64| match &self.variance_source {
                VarianceSource::Scaled(scales) => {
                    deviation * scales[target].quantile(share, deviate)
                }
                VarianceSource::HeldOut(errors) => {
                    let sizes = &errors[target].quantiles;
                    sizes[(level * (sizes.len() - 1) as f64).ceil() as usize].copysign(deviate)
                }
                _ => deviation * deviate,
            };
            self.table(|target, forecast| match self.loss {
                Loss::Poisson => count_quantile(forecast, share, deviate),
                Loss::Squared => with_sign(
                    forecast.score + error(target, forecast.variance.sqrt()),
                    self.signs.get(target).copied().unwrap_or(0),
                ),
                _ => probability(forecast.score + deviate * forecast.variance.sqrt()),
            })
        };
        let tail = ((1.0 - level) / 2.0).max(1e-12);
        Ok([bound(tail)?, bound(1.0 - tail)?])
    }

    /// Rows by the mean of each target, or by the probability of each class but the first of two.
    pub(super) fn expectations(&self) -> Array2<f64> {
        let views = Vec::from_iter(self.forecasts.iter().map(|forecasts| forecasts.view()));
        let all = ndarray::concatenate(Axis(1), &views).expect("the rows agree");
        all.mapv(|Forecast { score, .. }| {
            if self.loss.is_classifier() {
                probability(score)
            } else {
                score
            }
        })
    }

    /// The errors, if the table had targets.
    pub fn score(&self) -> Option<&Score> {
        self.score.as_ref()
    }

    /// Notes on tasks and categories that were not seen in training.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// The chance that a positive outscores a negative, with ties as half. Entries ascend in score, and each
/// has a count with the sign of its class.
fn area_under_curve(entries: &[(Option<u32>, f64, f64)]) -> Option<f64> {
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in entries.chunk_by(|a, b| a.1 == b.1) {
        let [up, down] = [1.0, -1.0].map(|sign| {
            tied.iter()
                .map(|entry| (sign * entry.2).max(0.0))
                .sum::<f64>()
        });
        wins += up * (negatives + down / 2.0);
        (positives, negatives) = (positives + up, negatives + down);
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}
