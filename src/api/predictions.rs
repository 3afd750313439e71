//! A multi-task model's predictions, and their errors.

use ndarray::{Array2, ArrayView2};

use super::Score;
use crate::data::Loss;

/// What a model says of each row of a table.
#[derive(Clone, Debug)]
pub struct Predictions {
    scores: Array2<f64>,
    loss: Loss,
    score: Option<Score>,
    warnings: Vec<String>,
}

impl Predictions {
    pub(super) fn new(
        loss: Loss,
        scores: Array2<f64>,
        targets: &Array2<f64>,
        tasks: &Array2<Option<u32>>,
        warnings: Vec<String>,
    ) -> Self {
        let all = tasks
            .iter()
            .zip(&scores)
            .zip(targets)
            .map(|((&task, &score), &target)| (task, score, target));
        let mut known: Vec<_> = all.filter(|entry| !entry.2.is_nan()).collect();
        let (entries, mut score) = (
            known.len(),
            Score {
                entries: known.len(),
                ..Score::default()
            },
        );
        if loss == Loss::Squared {
            score.mse = Some(
                known
                    .iter()
                    .map(|(_, score, target)| (score - target).powi(2))
                    .sum::<f64>()
                    / entries as f64,
            );
            score.rmse = score.mse.map(f64::sqrt);
        } else {
            score.accuracy = Some(
                known
                    .iter()
                    .filter(|(_, score, target)| (*score > 0.0) == (*target > 0.0))
                    .count() as f64
                    / entries as f64,
            );
            known.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let areas: Vec<f64> = known
                .chunk_by(|a, b| a.0 == b.0)
                .filter_map(area_under_curve)
                .collect();
            score.auc = (!areas.is_empty()).then(|| areas.iter().sum::<f64>() / areas.len() as f64);
        }
        Self {
            scores,
            loss,
            score: (entries > 0).then_some(score),
            warnings,
        }
    }

    /// Rows by targets: the prediction of a regression, or a classifier's score, which is above zero
    /// for the second of [`Model::classes`](crate::Model::classes).
    pub fn scores(&self) -> ArrayView2<'_, f64> {
        self.scores.view()
    }

    /// For the logistic loss, the probability of the second class.
    pub fn probabilities(&self) -> Option<Array2<f64>> {
        (self.loss == Loss::Logistic)
            .then(|| self.scores.mapv(|score| 1.0 / (1.0 + (-score).exp())))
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

/// The chance that a positive outscores a negative, with ties as half. Entries ascend in score.
fn area_under_curve(entries: &[(Option<u32>, f64, f64)]) -> Option<f64> {
    let (mut positives, mut negatives, mut wins) = (0.0, 0.0, 0.0);
    for tied in entries.chunk_by(|a, b| a.1 == b.1) {
        let up = tied.iter().filter(|entry| entry.2 > 0.0).count() as f64;
        let down = tied.len() as f64 - up;
        wins += up * (negatives + down / 2.0);
        (positives, negatives) = (positives + up, negatives + down);
    }
    (positives * negatives > 0.0).then(|| wins / (positives * negatives))
}
