//! Turns the posterior of a row's linear predictor into a forecast of its target, on the host.

use std::f64::consts::PI;

use ndarray::{Array1, Array2};

use super::{Hierarchy, Place, Reading, WeightPosterior};
use crate::data::Loss;

/// The cap on a log rate's variance in a forecast. Above it, the lognormal's tail dominates the mean.
const MOST_LOG_VARIANCE: f64 = 4.0;
/// Dividing a logit by `sqrt(1 + this * variance)` approximates the posterior mean probability.
pub(super) const MODERATION: f64 = PI / 8.0;

/// Classes by contrasts: Helmert's, scaled so that any two logits differ by a unit vector. A prior
/// that treats the contrasts alike then treats the classes alike.
pub(crate) fn contrasts(classes: usize) -> Array2<f64> {
    Array2::from_shape_fn((classes, classes - 1), |(class, contrast)| {
        let earlier = contrast as f64 + 1.0;
        let entry = match class.cmp(&(contrast + 1)) {
            std::cmp::Ordering::Less => -1.0,
            std::cmp::Ordering::Equal => earlier,
            std::cmp::Ordering::Greater => 0.0,
        };
        entry / (2.0 * earlier * (earlier + 1.0)).sqrt()
    })
}

/// The predictive mean and variance of one target, or of one class.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Forecast {
    /// The mean of a number or a count, or a probability's logit.
    pub score: f64,
    /// The variance of a new number or count, or of the logit.
    pub variance: f64,
}

impl Hierarchy {
    /// Each row gets one forecast, or under the multinomial loss one for each class.
    pub(super) fn forecasts(
        &self,
        loss: Loss,
        reading: &Reading,
        places: &Array2<Place>,
    ) -> Array2<Forecast> {
        let per_row = if loss == Loss::Multinomial {
            self.contrasts() + 1
        } else {
            1
        };
        let mut all = vec![Forecast::default(); places.nrows() * per_row];
        self.for_each_posterior(reading, places, (&mut all, per_row), |posterior, out| {
            posterior.forecasts(loss, self.spreads.dispersion, out)
        });
        Array2::from_shape_vec((places.nrows(), per_row), all).expect("the shape is the array's")
    }
}

impl WeightPosterior {
    /// One forecast, or under the multinomial loss one for each class.
    pub fn forecasts(&self, loss: Loss, dispersion: f64, out: &mut [Forecast]) {
        let (mean, variance) = (self.mean[0], self.covariance[[0, 0]].max(0.0));
        let moderation = (1.0 + MODERATION * (self.random + self.unseen))
            .sqrt()
            .recip();
        out[0] = match loss {
            Loss::Poisson => {
                let score = (mean + self.unseen.min(MOST_LOG_VARIANCE) / 2.0)
                    .min(300.0)
                    .exp()
                    * (1.0 + self.random / 2.0);
                let variance =
                    score * (dispersion + score * variance.min(MOST_LOG_VARIANCE).exp_m1());
                Forecast { score, variance }
            }
            Loss::Logistic => Forecast {
                score: moderation * mean,
                variance,
            },
            Loss::Multinomial => return self.classes(moderation, out),
            _ => Forecast {
                score: mean,
                variance: variance + dispersion,
            },
        };
    }

    /// Each class against the rest, with a variance by the delta method.
    fn classes(&self, moderation: f64, out: &mut [Forecast]) {
        let contrasts = contrasts(out.len());
        let logits = contrasts.dot(&self.mean) * moderation;
        for (class, out) in out.iter_mut().enumerate() {
            let mut others: Array1<f64> = logits.clone();
            others[class] = f64::NEG_INFINITY;
            let largest = others.iter().copied().fold(f64::MIN, f64::max);
            let shares = (others - largest).exp();
            let slope = &contrasts.row(class) - shares.dot(&contrasts) / shares.sum();
            *out = Forecast {
                score: logits[class] - largest - shares.sum().ln(),
                variance: slope.dot(&self.covariance.dot(&slope)).max(0.0),
            };
        }
    }
}

impl Forecast {
    /// The loss of one row's forecasts against its target.
    pub fn loss(row: ndarray::ArrayView1<Self>, loss: Loss, target: f64) -> f64 {
        match loss {
            Loss::Multinomial => {
                Loss::Logistic
                    .value_and_slope(1.0, row[target as usize].score)
                    .0
            }
            Loss::Poisson => {
                loss.value_and_slope(target, row[0].score.max(1e-300).ln())
                    .0
            }
            _ => loss.value_and_slope(target, row[0].score).0,
        }
    }

    /// Mixes in this `share` of another mean or probability. A variance that is unknown takes the other's.
    pub fn blend(self, loss: Loss, share: f64, other: Self) -> Self {
        let mix = |ours: f64, theirs: f64| (1.0 - share) * ours + share * theirs;
        let chance = |sign: f64| {
            let [ours, theirs] = [self, other]
                .map(|forecast| 1.0 / (1.0 + (-sign * forecast.score).min(300.0).exp()));
            mix(ours, theirs)
        };
        Self {
            score: if loss.is_classifier() {
                (chance(1.0) / chance(-1.0)).ln()
            } else {
                mix(self.score, other.score)
            },
            variance: if self.variance.is_nan() {
                other.variance
            } else {
                mix(self.variance, other.variance)
            },
        }
    }
}
