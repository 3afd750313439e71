//! A completed table.

use ndarray::{Array2, ArrayView2};

use super::Report;
use crate::data::{Schema, choice};
use crate::model::completion::CompletionParams;
use crate::table::{AddedRow, Arranged, FilledLabel, Fills};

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
    /// `None` unless repairs were asked for.
    pub(super) repairs: Option<Vec<Repair>>,
    pub(super) imputations: Vec<Self>,
}

choice! {
    /// What was wrong with a reading.
    Fault as "fault" {
        /// It was far from what the readings around it predict.
        Spike = "spike",
        /// It repeated the one before, in a run that is too long for its column.
        Stuck = "stuck",
    }
}

/// A reading that was replaced.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Repair {
    /// Its row.
    pub row: usize,
    /// Its column, counted as it was added.
    pub column: usize,
    /// What the table had.
    pub given: f64,
    /// What took its place.
    pub fill: f64,
    /// Why.
    pub fault: Fault,
}

impl FilledTable {
    pub(super) fn new(fills: Fills, arranged: &Arranged, report: Report<CompletionParams>) -> Self {
        Self {
            fills,
            has_bounds: false,
            outliers: None,
            series: arranged.series(),
            times: arranged.times(),
            added: arranged.added.clone(),
            report,
            repairs: None,
            imputations: Vec::new(),
        }
    }

    /// Lists the `faults` that were filled. One that was not, as in too long a gap, stays as it was given.
    pub(super) fn note_repairs(&mut self, faults: &[([usize; 2], Fault)]) {
        let (fills, mut repairs) = (&mut self.fills, Vec::new());
        for &([row, column], fault) in faults {
            let Ok(at) = fills.columns.binary_search(&column) else {
                continue;
            };
            let (given, fill) = (fills.given[[row, at]], fills.layers[0][[row, at]]);
            fills.is_gap[[row, at]] = !fill.is_nan() && fill != given;
            fills.counts[usize::from(fill.is_nan())] -= 1;
            repairs.extend(fills.is_gap[[row, at]].then_some(Repair {
                row,
                column,
                given,
                fill,
                fault,
            }));
        }
        let is_left = |&&([row, column], _): &&([usize; 2], Fault)| {
            fills
                .columns
                .binary_search(&column)
                .is_ok_and(|at| fills.layers[0][[row, at]].is_nan())
        };
        if let left @ 1.. = faults.iter().filter(is_left).count() {
            self.report.warnings.push(format!("{left} faulty readings stay as they were, since their gaps are too long to be filled"));
        }
        repairs.sort_by_key(|repair| (repair.row, repair.column));
        self.repairs = Some(repairs);
    }

    /// The readings that [`Completion::repair`](crate::Completion::repair) replaced, row by row.
    pub fn repairs(&self) -> &[Repair] {
        self.repairs.as_deref().unwrap_or_default()
    }

    /// The random completions of [`Completion::imputations`](crate::Completion::imputations). Analyse each, and
    /// [`pool`](crate::pool) the results.
    pub fn imputations(&self) -> &[Self] {
        &self.imputations
    }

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

    /// Whether each cell was blank, had a code for a missing value, or was repaired.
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
        let mut summary = serde_json::json!({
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
        });
        if let Some(repairs) = &self.repairs {
            let count = |&fault: &Fault| {
                (
                    fault.to_string(),
                    repairs
                        .iter()
                        .filter(|repair| repair.fault == fault)
                        .count()
                        .into(),
                )
            };
            summary["repaired"] = serde_json::Value::Object(Fault::ALL.iter().map(count).collect());
        }
        summary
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
