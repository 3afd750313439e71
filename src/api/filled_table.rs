//! A completed table.

use ndarray::{Array2, ArrayView2};

use super::Report;
use crate::data::Schema;
use crate::model::completion::CompletionParams;
use crate::table::{AddedRow, FilledLabel, Fills};

/// A completed table. Its arrays have a column for each one of numbers that was filled, and the table's
/// rows followed by those that were [added](Self::added). Text is filled in [`labels`](Self::labels).
#[derive(Clone, Debug)]
pub struct FilledTable {
    pub(super) fills: Fills,
    pub(super) has_bounds: bool,
    pub(super) outliers: Option<Array2<f64>>,
    pub(super) added: Vec<AddedRow>,
    /// Each row's time, and whether those are seconds since 1970.
    pub(super) times: Option<(Vec<f64>, bool)>,
    /// For each row, a number that those of one series share.
    pub(super) series: Vec<usize>,
    pub(super) report: Report<CompletionParams>,
}

impl FilledTable {
    /// How the table was read.
    pub fn schema(&self) -> &Schema {
        &self.fills.schema
    }

    /// Which of the table's columns the arrays have, counted as they were added.
    pub fn columns(&self) -> &[usize] {
        &self.fills.columns
    }

    /// NaN is a gap that was left, or a word among the numbers.
    pub fn values(&self) -> ArrayView2<'_, f64> {
        self.fills.layers[0].view()
    }

    /// The numbers that the table had. NaN is a gap or a word.
    pub fn given(&self) -> ArrayView2<'_, f64> {
        self.fills.given.view()
    }

    /// Whether each cell was blank, or had a code for a missing value.
    pub fn gaps(&self) -> ArrayView2<'_, bool> {
        self.fills.is_gap.view()
    }

    /// The fills of the other columns, by column and then by row.
    pub fn labels(&self) -> &[FilledLabel] {
        &self.fills.labels
    }

    /// The number of gaps that were filled, in numbers and in labels.
    pub fn filled_count(&self) -> usize {
        self.fills.counts[0]
    }

    /// The number of gaps that were left in the columns to be filled.
    pub fn left_count(&self) -> usize {
        self.fills.counts[1]
    }

    /// The command's report has this as its `table`.
    pub fn summary(&self) -> serde_json::Value {
        let schema = self.schema();
        let column = |column: &crate::ColumnSchema| serde_json::json!({"name": column.name, "kind": column.kind});
        serde_json::json!({
            "modes": schema.modes,
            "filled": self.filled_count(),
            "left": self.left_count(),
            "added_rows": self.added.len(),
            "schema": {
                "columns": Vec::from_iter(schema.columns.iter().map(column)),
                "time": schema.time,
                "index": schema.index,
                "layout": schema.layout,
            },
        })
    }

    /// As [`Completed::lower`](crate::Completed::lower).
    pub fn lower(&self) -> Option<ArrayView2<'_, f64>> {
        self.has_bounds.then(|| self.fills.layers[1].view())
    }

    /// As [`Completed::upper`](crate::Completed::upper).
    pub fn upper(&self) -> Option<ArrayView2<'_, f64>> {
        self.has_bounds.then(|| self.fills.layers[2].view())
    }

    /// As [`Completed::outliers`](crate::Completed::outliers).
    pub fn outliers(&self) -> Option<ArrayView2<'_, f64>> {
        self.outliers.as_ref().map(|outliers| outliers.view())
    }

    /// The rows for the times that were absent, if a step was given.
    pub fn added(&self) -> &[AddedRow] {
        &self.added
    }

    /// Each row's time, if the table has a column of time, or else an index of numbers or dates.
    /// Timestamps are seconds since 1970.
    pub fn times(&self) -> Option<&[f64]> {
        self.times.as_ref().map(|times| &times.0[..])
    }

    /// Whether those times are timestamps.
    pub fn has_timestamps(&self) -> bool {
        self.times.as_ref().is_some_and(|times| times.1)
    }

    /// For each row, a number that it shares with the others of its series.
    pub fn series(&self) -> &[usize] {
        &self.series
    }

    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}
