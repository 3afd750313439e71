//! A fitted model of a table, which fills other tables of the same columns.

use std::sync::Arc;

use super::completion::LearnedPart;
use super::{Completion, Control, FilledTable, Report};
use crate::data::{Layout, Schema};
use crate::error::{Error, Result};
use crate::io::container::damaged;
use crate::model::completion::CompletionParams;
use crate::table::{Inference, Remembered, Wide};

const ROWS_FOR_AN_INTERVAL: usize = 100;

/// Fills new rows with what [`Completion::fit_table_model`] has learned. It holds none of the fitted rows, and learns
/// nothing from the new ones.
///
/// ```
/// use modefold::table::Wide;
/// use modefold::{Completion, Control};
///
/// let table = |lengths: Vec<f64>, areas: Vec<f64>| Wide::new().numbers("length", lengths).numbers("area", areas);
/// let lengths = Vec::from_iter((0..200).map(|row| f64::from(row * 37 % 101) + 0.5));
/// let areas = lengths.iter().map(|length| 3.0 * length).collect();
/// let model = Completion::new().fit_table_model(&table(lengths, areas))?;
/// let filled = model.fill(&Control::default(), &table(vec![20.0], vec![f64::NAN]), None)?;
/// assert!((filled.values()[[0, 1]] - 60.0).abs() < 2.0);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TableModel {
    pub(crate) remembered: Remembered,
    pub(crate) parts: Arc<[LearnedPart]>,
    pub(crate) report: Report<CompletionParams>,
}

impl TableModel {
    /// How it was fitted.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }

    /// How its table was read, and so how others are.
    pub fn schema(&self) -> &Schema {
        self.report
            .params
            .schema
            .as_ref()
            .expect("a model has its schema")
    }

    /// Fills a table that has the fitted columns, in any order. Others are left alone. An `interval` is calibrated on
    /// that table's own entries.
    ///
    /// # Errors
    /// If a column is absent, or the model is of other series or another step of time.
    pub fn fill(
        &self,
        control: &Control,
        table: &Wide,
        interval: Option<f64>,
    ) -> Result<FilledTable> {
        let (schema, (table, places)) =
            (self.schema(), self.remembered.align(table, self.schema())?);
        let inference = Inference {
            recorded: Some(schema),
            remembered: Some(&self.remembered),
            by_row: schema.layout == Layout::Rows,
            ..Inference::default()
        };
        let mut arranged = table.arrange(inference)?;
        if interval.is_some() && arranged.shape().0 < ROWS_FOR_AN_INTERVAL {
            return Err(Error::data(format!(
                "an interval is calibrated on the new table, which needs {ROWS_FOR_AN_INTERVAL} rows; add earlier ones"
            )));
        }
        let firsts = |columns: &[crate::table::Imputed]| {
            Vec::from_iter(
                columns
                    .iter()
                    .filter(|column| column.encoding.width() > 0)
                    .map(|column| column.first),
            )
        };
        if firsts(&arranged.imputed()) != firsts(&self.remembered.columns) {
            return Err(damaged("its columns and its parts disagree"));
        }
        let mut completion = Completion::new()
            .control(control.clone())
            .params(self.report.params.clone());
        completion.learned = self.parts.clone();
        for part in self.report.params.parts() {
            part.params.check(&arranged.seen)?;
        }
        let completion = interval.into_iter().fold(completion, Completion::interval);
        let mut filled = completion.fill_arranged(&table, &mut arranged)?.0;
        filled
            .fills
            .columns
            .iter_mut()
            .for_each(|column| *column = places[*column]);
        filled
            .fills
            .labels
            .iter_mut()
            .for_each(|label| label.column = places[label.column]);
        filled
            .added
            .iter_mut()
            .flat_map(|row| &mut row.cells)
            .for_each(|cell| cell.0 = places[cell.0]);
        Ok(filled)
    }
}
