//! A trial's losses on the held-out rows.

use crate::data::Loss;
use crate::model::multitask::MultiTaskParams;
use crate::select::choice::Trial;

#[derive(Clone)]
pub(super) struct Outcome {
    pub trial: Trial<MultiTaskParams>,
    pub scores: Scores,
}

/// One held-out row and target.
#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub target: usize,
    pub weight: f64,
    pub loss: f64,
    /// A number's error, or a count's over the root of its mean.
    pub residual: f64,
}

/// In the same order for every candidate.
#[derive(Clone)]
pub(super) struct Scores(pub std::sync::Arc<[Scored]>);

impl Scores {
    /// The weighted mean of a value for each position.
    pub fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        let terms = self
            .0
            .iter()
            .enumerate()
            .map(|(at, row)| row.weight * value(at));
        terms.sum::<f64>() / self.total_weight()
    }

    fn total_weight(&self) -> f64 {
        self.0.iter().map(|row| row.weight).sum()
    }

    pub fn mean_loss(&self) -> f64 {
        self.mean(|at| self.0[at].loss)
    }

    /// In the loss's metric. NaN counts as infinite.
    pub fn error(&self, loss: Loss) -> f64 {
        let mean = self.mean_loss().min(f64::INFINITY);
        if loss == Loss::Squared {
            mean.sqrt()
        } else {
            mean
        }
    }

    /// How far the other's mean loss is below this one's, and that gain's standard error.
    pub fn gain_of(&self, other: &Self) -> (f64, f64) {
        let difference = |at: usize| self.0[at].loss - other.0[at].loss;
        let gain = self.mean(difference);
        let variance = self.mean(|at| self.0[at].weight * (difference(at) - gain).powi(2));
        (gain, (variance / self.total_weight()).sqrt())
    }

    pub fn residuals(&self, target: usize) -> impl Iterator<Item = f64> {
        self.0
            .iter()
            .filter(move |row| row.target == target)
            .map(|row| row.residual)
    }
}
