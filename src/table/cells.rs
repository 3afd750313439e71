//! The rows of a table as cells of a tensor.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};

use super::Column;
use super::labels::Levels;
use super::time_grid::{self, Every};
use crate::error::{Error, Result};

/// The cell that each row of a table names, in a tensor that has a mode for each column of labels.
///
/// A mode's labels are ordered as numbers if all are, as dates or times if all are, and otherwise
/// naturally, with `D2` before `D10`.
#[derive(Clone, Debug)]
pub struct Cells {
    modes: Vec<(String, Vec<String>)>,
    indices: Array2<usize>,
    time: Option<TimeColumn>,
}

/// The column that was folded into the last two modes.
#[derive(Clone, Debug)]
struct TimeColumn {
    name: String,
    zone: String,
}

impl Cells {
    /// A mode for each column.
    ///
    /// # Errors
    /// If the columns are empty or differ in length, a label is blank, or dates leave it unclear
    /// whether the day or the month is first.
    pub fn new(index: &[Column]) -> Result<Self> {
        Self::of(index, None)
    }

    /// As [`Cells::new`], followed by the modes `day` and `slot` for a column of timestamps. They
    /// have every day from the first to the last, and every slot from the earliest time of day to
    /// the latest.
    ///
    /// # Errors
    /// As for [`Cells::new`], and if a timestamp cannot be read, or they span a century, or their
    /// offsets differ by more than an hour.
    pub fn in_time(index: &[Column], time: &Column, every: Every) -> Result<Self> {
        Self::of(index, Some((time, every)))
    }

    fn of(index: &[Column], time: Option<(&Column, Every)>) -> Result<Self> {
        let columns = || index.iter().chain(time.map(|time| time.0));
        let rows = columns()
            .next()
            .map_or(0, |first| first.spellings.rows.len());
        if rows == 0 || columns().any(|column| column.spellings.rows.len() != rows) {
            return Err(Error::data(
                "cells need one column or more, with equally many rows, and at least one",
            ));
        }
        columns().try_for_each(Column::check_filled)?;

        let mut modes: Vec<(&str, &Column, Levels)> = Vec::new();
        for column in index {
            modes.push((&column.name, column, column.levels()?));
        }
        let mut folded = None;
        if let Some((column, every)) = time {
            let grid = time_grid::fold(column, every)?;
            modes.extend([("day", column, grid.days), ("slot", column, grid.slots)]);
            folded = Some(TimeColumn {
                name: column.name.clone(),
                zone: grid.zone,
            });
        }
        let indices = Array2::from_shape_fn((rows, modes.len()), |(row, mode)| {
            let (_, column, levels) = &modes[mode];
            levels.of_texts[column.spellings.rows[row] as usize] as usize
        });
        let modes = modes
            .into_iter()
            .map(|(name, _, levels)| (name.into(), levels.labels));
        Ok(Self {
            modes: modes.collect(),
            indices,
            time: folded,
        })
    }

    /// The number of labels in each mode.
    pub fn shape(&self) -> Vec<usize> {
        self.modes.iter().map(|(_, labels)| labels.len()).collect()
    }

    /// Each mode's name and labels.
    pub fn modes(&self) -> &[(String, Vec<String>)] {
        &self.modes
    }

    /// For each row, its index along each mode.
    pub fn indices(&self) -> ArrayView2<'_, usize> {
        self.indices.view()
    }

    fn plain_modes(&self) -> &[(String, Vec<String>)] {
        &self.modes[..self.modes.len() - if self.time.is_some() { 2 } else { 0 }]
    }

    /// The names of the columns that the modes came from.
    pub fn columns(&self) -> Vec<&str> {
        let plain = self.plain_modes().iter().map(|(name, _)| name.as_str());
        plain
            .chain(self.time.iter().map(|time| time.name.as_str()))
            .collect()
    }

    /// What a row for any cell of the tensor has in those columns. `None` outside the shape.
    pub fn row(&self, index: &[usize]) -> Option<Vec<Cow<'_, str>>> {
        let modes = (index.len() == self.modes.len()).then_some(&self.modes)?;
        let labels = modes
            .iter()
            .zip(index)
            .map(|((_, labels), &at)| labels.get(at).map(Cow::from));
        let mut row: Vec<_> = labels.collect::<Option<_>>()?;
        if let Some(time) = &self.time {
            let (slot, day) = (row.pop()?, row.pop()?);
            row.push(format!("{day}T{slot}{}", time.zone).into());
        }
        Some(row)
    }
}
