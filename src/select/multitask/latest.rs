//! The error on the latest rows of a table, from a fit to the earlier ones with the settings that were chosen.
//!
//! Random folds show how well a model fills in between its rows, which flatters one that is to forecast.

use serde::{Deserialize, Serialize};

use super::evaluation::{Entrant, Evaluator};
use super::network::{self, Fitted, Request};
use super::scores;
use crate::backend::Purpose;
use crate::data::quantile;
use crate::error::Result;
use crate::model::multitask::{Fold, IndexedTable, MultiTaskParams, TaskRecipe};
use crate::select::Job;
use crate::select::constants::{FEWEST_OBSERVATIONS, HELD_OUT_SHARE, SPARSE_SHARE};
use crate::solver::Limits;
use crate::text::labels::Factor;

/// A model's error on the rows from a date on, when it is fitted to the earlier ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LatestError {
    /// The column of dates that the rows follow.
    pub column: String,
    /// The first date that was held out.
    pub since: String,
    /// The rows from then on.
    pub rows: usize,
    /// In the report's `metric`.
    pub error: f64,
}

/// Whether nearly every change of date is in one direction, as it is in series that are listed one after another.
fn is_followed(dates: &Factor) -> bool {
    let steps = |rises: bool| {
        (1..dates.rows())
            .filter(|&row| {
                dates.code(row) != dates.code(row - 1)
                    && (dates.code(row) > dates.code(row - 1)) == rises
            })
            .count()
    };
    let [rises, falls] = [true, false].map(steps);
    (rises.min(falls) as f64) < 2.0 * SPARSE_SHARE * (rises + falls) as f64
}

/// `None` unless the rows follow a date.
pub(super) fn error(
    job: &Job,
    indexed: &IndexedTable,
    linear: Option<&MultiTaskParams>,
    network: Option<&Fitted>,
    limits: &Limits,
) -> Result<Option<LatestError>> {
    let Some(dates) = indexed.table.dates.iter().find(|dates| is_followed(dates)) else {
        return Ok(None);
    };
    let rows = Vec::from_iter((0..dates.rows()).filter(|&row| indexed.counts(row)));
    let since = quantile(
        rows.iter().map(|&row| dates.code(row).into()).collect(),
        1.0 - HELD_OUT_SHARE,
    ) as u32;
    let (held_out, kept): (Vec<_>, Vec<_>) =
        rows.iter().partition(|&&row| dates.code(row) >= since);
    if (held_out.len().min(kept.len()) as f64) < FEWEST_OBSERVATIONS || job.watch.stopped() {
        return Ok(None);
    }
    let (folds, mut scores, mut loss) = ([Fold { kept, held_out }], None, Default::default());
    if let Some(params) = linear {
        let entrant = Entrant::new(
            TaskRecipe::new(params, params.model),
            params,
            Some(f64::INFINITY),
        );
        let Some(outcome) = Evaluator::new(job, indexed, &folds, Vec::new()).add_tuned(entrant)?
        else {
            return Ok(None);
        };
        (scores, loss) = (Some(outcome.scores), params.loss);
    }
    if let Some(fitted) = network {
        let params = &MultiTaskParams {
            members: Some(1),
            ..fitted.params.clone()
        };
        let request = Request {
            params,
            folds: &folds,
            like: Some(&fitted.trained),
            purpose: Purpose::Trial,
        };
        let curved = request.train(job, indexed, limits)?.scores(indexed, &folds);
        loss = params.loss;
        scores = Some(match scores {
            Some(linear) => network::blended(loss, &linear, &curved, fitted.weight),
            None => curved,
        });
    }
    let error = scores
        .map(|scores| scores::error(&scores, loss))
        .filter(|error| error.is_finite());
    Ok(error.map(|error| LatestError {
        column: dates.name.clone(),
        since: dates.levels[since as usize].clone(),
        rows: folds[0].held_out.len(),
        error,
    }))
}
