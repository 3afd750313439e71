//! All that was fitted to one target.

use ndarray::{Array2, ArrayView1, Axis, s};
use rayon::prelude::*;

use super::family::MODERATION;
use super::{Forecast, Hierarchy, Place, Reading};
use crate::data::Loss;

#[derive(Clone, Debug)]
pub(crate) struct TargetModel {
    /// One hierarchy, or one for the logit of each class that was fitted apart. All have the same levels.
    pub parts: Vec<Hierarchy>,
}

/// The posterior of one class's logit.
#[derive(Clone, Copy, Default)]
struct Logit {
    mean: f64,
    variance: f64,
    /// The part of the variance that comes from unseen levels.
    unseen: f64,
}

/// Each class against the rest, with a variance by the delta method.
fn softmax(logits: ArrayView1<Logit>) -> Vec<Forecast> {
    // The difference of two logits has twice the variance of one.
    let moderation = (1.0 + MODERATION * 2.0 * logits[0].unseen).sqrt().recip();
    let largest = logits
        .iter()
        .map(|logit| logit.mean)
        .fold(f64::MIN, f64::max);
    let score = |logit: &Logit| (moderation * (logit.mean - largest)).max(-300.0);
    let add = |[total, spread]: [f64; 2], logit: &Logit| {
        let odds = score(logit).exp();
        [total + odds, spread + odds * odds * logit.variance]
    };
    // Sums from both ends give a class's rivals with no subtraction.
    let (mut later, mut earlier) = (vec![[0.0; 2]], [0.0; 2]);
    for logit in logits.iter().rev() {
        later.push(add(later[later.len() - 1], logit));
    }
    let forecast = |(logit, later): (&Logit, &[f64; 2])| {
        let [total, spread] = [0, 1].map(|at| earlier[at] + later[at]);
        earlier = add(earlier, logit);
        Forecast {
            score: score(logit) - total.ln(),
            variance: logit.variance + spread / (total * total),
        }
    };
    logits
        .iter()
        .zip(later.iter().rev().skip(1))
        .map(forecast)
        .collect()
}

impl TargetModel {
    /// The part that stands for all in their levels, priors and spreads.
    pub fn first(&self) -> &Hierarchy {
        &self.parts[0]
    }

    /// Each row gets one forecast, or under the multinomial loss one for each class.
    pub fn forecasts(
        &self,
        loss: Loss,
        reading: &Reading,
        places: &Array2<Place>,
    ) -> Array2<Forecast> {
        if let [whole] = &self.parts[..] {
            return whole.forecasts(loss, reading, places);
        }
        let (rows, classes) = (places.nrows(), self.parts.len());
        let of_class = |part: &Hierarchy| {
            let mut logits = vec![Logit::default(); rows];
            part.for_each_posterior(reading, places, (&mut logits, 1), |posterior, out| {
                out[0] = Logit {
                    mean: posterior.mean[0],
                    variance: posterior.covariance[[0, 0]].max(0.0),
                    unseen: posterior.unseen,
                }
            });
            logits
        };
        let logits = super::shaped(
            (classes, rows),
            self.parts.par_iter().flat_map_iter(of_class).collect(),
        );
        super::shaped(
            (rows, classes),
            logits.axis_iter(Axis(1)).flat_map(softmax).collect(),
        )
    }

    /// Rows by the contrasts of each part in turn: the mean of the linear prediction.
    pub(super) fn means(&self, reading: &Reading, places: &Array2<Place>) -> Array2<f64> {
        let (rows, contrasts) = (places.nrows(), self.first().contrasts());
        let mut all = Array2::zeros((rows, self.parts.len() * contrasts));
        for (first, part) in (0..).step_by(contrasts).zip(&self.parts) {
            let mut means = vec![0.0; rows * contrasts];
            part.for_each_posterior(
                reading,
                places,
                (&mut means, contrasts),
                |posterior, out| {
                    out.iter_mut()
                        .zip(posterior.mean)
                        .for_each(|(out, mean)| *out = mean)
                },
            );
            all.slice_mut(s![.., first..first + contrasts])
                .assign(&super::shaped((rows, contrasts), means));
        }
        all
    }

    /// Whether the parts agree, as those from a file may not. `labels` are the sizes of the columns.
    pub fn is_consistent(&self, width: usize, classes: Option<usize>, labels: &[usize]) -> bool {
        let contrasts = match (self.parts.len(), classes) {
            (1, classes) => classes.map_or(1, |classes| classes - 1),
            (parts, Some(classes)) if parts == classes && classes > 2 => 1,
            _ => return false,
        };
        let levels = |part: &Hierarchy| {
            let terms = part.terms.iter();
            Vec::from_iter(
                terms.map(|term| (term.grouping.clone(), term.levels.clone(), term.trained())),
            )
        };
        let is_sound = |part: &Hierarchy| {
            part.is_consistent([width, contrasts], labels) && levels(part) == levels(self.first())
        };
        self.parts.iter().all(is_sound)
    }
}
