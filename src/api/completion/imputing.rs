//! Fits an imputer, and calibrates its intervals.

use std::time::Instant;

use ndarray::ArrayView2;

use super::builder::Completion;
use super::learning::Learnt;
use crate::api::imputer::{Imputer, RowScale};
use crate::backend::Phase;
use crate::error::Result;
use crate::table::Wide;

/// So many held-out errors are kept for intervals.
const MOST_SCORES: usize = 4000;

impl Completion {
    /// Learns to fill rows like these, each on its own. NaN is missing, and nothing need be. `auto`
    /// keeps to the methods that can do so, and a column's bounds go by its number.
    ///
    /// # Errors
    /// As for [`Completion::fit`], and if a setting would tie a row to its place or to other rows.
    pub fn fit_imputer(&self, rows: ArrayView2<f64>) -> Result<Imputer> {
        let add = |table: Wide<'static>, at: usize| {
            table.numbers(&at.to_string(), rows.column(at).iter().copied())
        };
        self.learn_rows(&(0..rows.ncols()).fold(Wide::new(), add), true)
    }

    /// As [`Completion::fit_imputer`], for a table whose columns have [kinds](crate::Kind), text among
    /// them. Its rows count as independent. [`Imputer::numbered`] prepares new ones.
    ///
    /// # Errors
    /// As for [`Completion::fit_imputer`], and if the table names a time or an index.
    pub fn fit_table_imputer(&self, table: &Wide) -> Result<Imputer> {
        self.learn_rows(table, false)
    }

    fn learn_rows(&self, table: &Wide, is_array: bool) -> Result<Imputer> {
        let (started, plain) = (Instant::now(), self.for_learning());
        let arranged = plain.in_rows(table, is_array, &[])?;
        let (Learnt { job, parts, report }, matrix) =
            (plain.learn(table, &arranged)?, arranged.matrix());
        let share_observed = |values: ndarray::ArrayView1<f64>| {
            values.iter().filter(|value| !value.is_nan()).count() as f64 / values.len() as f64
        };
        let mut imputer = Imputer {
            parts,
            scores: Vec::new(),
            calibration: Default::default(),
            observed: matrix.columns().into_iter().map(share_observed).collect(),
            columns: arranged.imputed(),
            report,
        };
        let (engine, rows) = (
            job.placer.cpu(),
            RowScale(&imputer.parts[imputer.leader()].0).forward(matrix.view()),
        );
        let method = imputer.leading_method(&engine, arranged.seen.variables(), &job.watch);
        let (calibration, mut scores) = job
            .placer
            .time(Phase::Validate, || method.calibrate(rows.view(), job.seed))?;
        scores.sort_by(f64::total_cmp);
        imputer.scores = scores
            .iter()
            .copied()
            .step_by(scores.len() / MOST_SCORES + 1)
            .collect();
        imputer.calibration = calibration;
        imputer.report.params.schema = Some(Box::new(arranged.schema().clone()));
        imputer.report.stamp(&job, started);
        Ok(imputer)
    }
}
