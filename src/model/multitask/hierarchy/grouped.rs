//! A table as a hierarchy reads it: encoded features, and columns of labels that group its rows.

use ndarray::{Array2, Axis, s};
use serde::{Deserialize, Serialize};

use crate::backend::Engine;
use crate::data::{Encoder, Loss, TaskIndex, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::{IndexedTable, Likelihood, MultiTaskParams};
use crate::text::labels::Factor;

/// A category with more levels groups the rows, as a task column does, and has no indicators.
pub(crate) const MANY_LEVELS: usize = 100;

/// A column's name and labels.
pub(crate) type Labels = (String, Vec<String>);

/// Rows in the form that a hierarchy fits and predicts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reading {
    #[serde(skip)]
    pub rows: Array2<f64>,
    /// For each label column, each row's code, where the model knows its label.
    pub codes: Vec<Vec<Option<u32>>>,
    /// The logarithm of the exposure.
    pub offsets: Vec<f64>,
}

impl Reading {
    /// `columns` are the task columns, then the categories of many levels.
    pub fn of<'a>(
        table: &Tasks,
        rows: &[usize],
        encoder: &Encoder,
        columns: impl Iterator<Item = &'a Labels>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let (count, width) = (rows.len(), encoder.width() + 1);
        let what = || format!("a table of {count} rows and {width} encoded features");
        Engine::Cpu64.admit(what, 2.0 * (count * width) as f64, 0.0)?;
        let mut encoded = Array2::ones((count, width));
        encoded
            .slice_mut(s![.., 1..])
            .assign(&encoder.encode(table, rows, 0, warnings)?);
        let codes = |(name, levels): &Labels| {
            let place_of = table.labelled(name)?.places_in(levels);
            Ok(rows
                .iter()
                .map(|&row| Some(place_of(row)? as u32))
                .collect())
        };
        Ok(Self {
            rows: encoded,
            codes: columns.map(codes).collect::<Result<_>>()?,
            offsets: rows.iter().map(|&row| table.offset(row)).collect(),
        })
    }

    /// A copy of some of its rows.
    pub fn select(&self, rows: &[usize]) -> Self {
        let select = |codes: &Vec<_>| rows.iter().map(|&row| codes[row]).collect();
        Self {
            rows: self.rows.select(Axis(0), rows),
            codes: self.codes.iter().map(select).collect(),
            offsets: rows.iter().map(|&row| self.offsets[row]).collect(),
        }
    }
}

/// The rows of a table that have a target and a weight, with all that is needed to fit any subset of them.
pub(crate) struct Grouped<'a> {
    pub table: &'a Tasks,
    pub task_index: &'a TaskIndex,
    pub loss: Loss,
    pub likelihood: Option<Likelihood>,
    pub encoder: Encoder,
    pub wide_categories: Vec<Labels>,
    /// The table's row behind each of the reading's.
    pub rows: Vec<usize>,
    pub reading: Reading,
    /// The targets of all the table's rows.
    pub targets: &'a Array2<f64>,
}

impl<'a> Grouped<'a> {
    pub fn new(indexed: &'a IndexedTable, params: &MultiTaskParams) -> Result<Self> {
        let (table, task_index) = (indexed.table, &indexed.task_index);
        let rows: Vec<usize> = (0..table.rows())
            .filter(|&row| indexed.counts(row))
            .collect();
        if rows.is_empty() {
            return Err(Error::data(
                "there is no row with a target and a weight above 0",
            ));
        }
        let (wide, indicated): (Vec<&Factor>, _) =
            (table.categories.iter()).partition(|column| column.levels.len() > MANY_LEVELS);
        let labels = |column: &Factor| (column.name.clone(), column.levels.clone());
        let wide_categories: Vec<Labels> = wide
            .into_iter()
            .chain(&table.groupings)
            .map(labels)
            .collect();
        let encoder = Encoder::fit(table, &rows, &indicated, false);
        let columns = task_index.columns.iter().chain(&wide_categories);
        Ok(Self {
            reading: Reading::of(table, &rows, &encoder, columns, &mut Vec::new())?,
            table,
            task_index,
            loss: params.loss,
            likelihood: params.likelihood,
            encoder,
            wide_categories,
            rows,
            targets: &indexed.targets,
        })
    }

    /// The intercept, and every feature but the first level of each category.
    pub fn features(&self) -> Vec<usize> {
        let references = self.encoder.references();
        let kept = (0..self.encoder.width()).filter(|feature| !references.contains(feature));
        [0].into_iter()
            .chain(kept.map(|feature| feature + 1))
            .collect()
    }
}
