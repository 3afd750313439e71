//! A trial's losses on the held-out rows.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView1, aview1};

use crate::data::{Loss, Tasks};
use crate::model::multitask::hierarchy::Forecast;
use crate::model::multitask::{MultiTaskParams, Regularizer};
use crate::select::choice::Trial;
use crate::select::constants::WORTHWHILE_GAIN;

#[derive(Clone)]
pub(super) struct Outcome {
    pub trial: Trial<MultiTaskParams>,
    /// They are in the same order for every candidate.
    pub scores: Vec<Score>,
}

/// The score of one target in one held-out row.
#[derive(Clone, Copy)]
pub(super) struct Score {
    pub row: usize,
    pub target: usize,
    pub weight: f64,
    /// The independent rows that it stands for.
    pub copies: f64,
    pub loss: f64,
    /// Under the multinomial loss the forecast is the right class's, and the value is 0.
    pub forecast: Forecast,
    pub value: f64,
}

impl Score {
    /// `forecasts` are the target's, as [`Forecast::loss`] takes them.
    pub fn new(
        (table, targets): (&Tasks, &Array2<f64>),
        loss: Loss,
        [row, target]: [usize; 2],
        forecasts: ArrayView1<Forecast>,
    ) -> Self {
        let value = targets[[row, target]];
        let (forecast, value) = match loss {
            Loss::Multinomial => (forecasts[value as usize], 0.0),
            _ => (forecasts[0], value),
        };
        Self {
            row,
            target,
            weight: table.weight(row),
            copies: table.cells.as_ref().map_or(1.0, |_| table.weight(row)),
            loss: 0.0,
            forecast,
            value,
        }
        .with(loss, forecast)
    }

    /// The score of another forecast of the same value.
    pub fn with(self, loss: Loss, forecast: Forecast) -> Self {
        Self {
            loss: Forecast::loss(aview1(&[forecast]), loss, self.value),
            forecast,
            ..self
        }
    }

    /// A number's error, or a count's over the root of its mean.
    pub fn residual(&self, loss: Loss) -> f64 {
        let error = self.value - self.forecast.score;
        if loss == Loss::Poisson {
            error / self.forecast.score.sqrt()
        } else {
            error
        }
    }
}

/// The weighted mean of a value for each position in `scores`.
pub(super) fn mean(scores: &[Score], value: impl Fn(usize) -> f64) -> f64 {
    let terms = (0..scores.len()).map(|at| scores[at].weight * value(at));
    terms.sum::<f64>() / total_weight(scores)
}

fn total_weight(scores: &[Score]) -> f64 {
    scores.iter().map(|score| score.weight).sum()
}

/// The mean loss, in the loss's metric. NaN counts as infinite.
pub(super) fn error(scores: &[Score], loss: Loss) -> f64 {
    let mean = mean(scores, |at| scores[at].loss).min(f64::INFINITY);
    match loss {
        Loss::Squared => mean.sqrt(),
        _ => mean,
    }
}

/// The mean loss that the `later` scores save, its standard error, and the least gain that is worthwhile.
pub(super) fn gain(scores: &[Score], later: &[Score]) -> [f64; 3] {
    let difference = |at: usize| scores[at].loss - later[at].loss;
    let gain = mean(scores, difference);
    let square =
        |at: usize| scores[at].weight / scores[at].copies * (difference(at) - gain).powi(2);
    let standard_error = (mean(scores, square) / total_weight(scores)).sqrt();
    [
        gain,
        standard_error,
        WORTHWHILE_GAIN * mean(scores, |at| scores[at].loss),
    ]
}

/// The standard error of that gain if only the folds are independent, as where each holds out whole designs.
pub(super) fn standard_error_by_fold(scores: &[Score], later: &[Score], fold_of: &[u32]) -> f64 {
    let ([gain, ..], mut sums) = (gain(scores, later), BTreeMap::new());
    for (score, later) in scores.iter().zip(later) {
        *sums.entry(fold_of[score.row]).or_insert(0.0) +=
            score.weight * (score.loss - later.loss - gain);
    }
    let (folds, square) = (
        sums.len() as f64,
        sums.values().map(|sum| sum * sum).sum::<f64>(),
    );
    (square * folds / (folds - 1.0).max(1.0)).sqrt() / total_weight(scores)
}

/// The later model must gain a standard error on the simpler one, and enough to be worthwhile. One that
/// contains the simpler model risks little, so it need only do one of those.
pub(super) fn winner<'a>(simpler: &'a Outcome, later: &'a Outcome) -> &'a Outcome {
    let ([gain, standard_error, worthwhile], model) = (
        gain(&simpler.scores, &later.scores),
        simpler.trial.params.model,
    );
    let margin = match model == later.trial.params.model || model == Regularizer::AS_ONE {
        true => standard_error.min(worthwhile),
        false => standard_error.max(worthwhile),
    };
    let only_later_is_sound = simpler.trial.error.is_infinite() && later.trial.error.is_finite();
    let later_wins = gain > margin || only_later_is_sound;
    if later_wins { later } else { simpler }
}
