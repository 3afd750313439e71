//! The rows of a table as cells of a tensor.

use std::borrow::Cow;

use ndarray::{Array2, ArrayView2};

use super::Column;
use super::every::Every;
use super::slots::{self, Clock};
use crate::error::{Error, Result};
use crate::text::labels::Levels;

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
    clock: Clock,
    /// For each row, the index of its timestamp in the column's distinct texts.
    spellings: Vec<u32>,
}

impl Cells {
    /// Makes one mode from each column.
    ///
    /// # Errors
    /// If the columns are empty or differ in length, a label is blank, or dates leave it unclear
    /// whether the day or the month is first.
    pub fn new(index: &[Column]) -> Result<Self> {
        Self::of(index, None)
    }

    /// As [`Cells::new`], followed by the modes `day` and `slot` for a column of timestamps. They
    /// cover every day from the first to the last, and every slot from the earliest time of day to
    /// the latest, in local time. If there is about one timestamp per slot, jittering around its
    /// start, each goes to the nearest slot. If a series mixes time zones, the commonest is used.
    ///
    /// # Errors
    /// As for [`Cells::new`], and if a timestamp cannot be read, they span a century, or the step
    /// does not divide a day. A [`Wide`](crate::table::Wide) table takes any step.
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
            let series = |row: usize| {
                series_of(modes.iter().map(|(_, column, levels)| {
                    let text = column.spellings.rows[row] as usize;
                    (levels.labels.len(), levels.of_texts[text] as usize)
                }))
            };
            let grid = slots::fold(column, every, series)?;
            modes.extend([("day", column, grid.days), ("slot", column, grid.slots)]);
            folded = Some(TimeColumn {
                name: column.name.clone(),
                clock: grid.clock,
                spellings: column.spellings.rows.clone(),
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

    /// The text of those columns for any cell of the tensor, or `None` if it is outside the shape.
    pub fn row(&self, index: &[usize]) -> Option<Vec<Cow<'_, str>>> {
        self.contains(index)
            .then(|| self.labels(index, self.offsets(index).next().flatten()))
    }

    /// As [`Cells::row`], for each instant with the cell's local time. There is usually one, but
    /// none in an hour that daylight saving skips, and two in an hour that it repeats.
    pub fn rows(&self, index: &[usize]) -> Vec<Vec<Cow<'_, str>>> {
        let offsets = self.contains(index).then(|| self.offsets(index));
        offsets
            .into_iter()
            .flatten()
            .map(|offset| self.labels(index, offset))
            .collect()
    }

    /// The position of a table row among its cell's [`Cells::rows`], if the cell has several.
    pub fn turn(&self, row: usize) -> Option<usize> {
        let time = self.time.as_ref().filter(|time| time.clock.has_offsets())?;
        let given = time.clock.given_offset(*time.spellings.get(row)? as usize);
        let index = self.indices.row(row).to_slice()?;
        let turn = self.offsets(index).position(|offset| offset == Some(given));
        turn.filter(|_| self.offsets(index).count() > 1)
    }

    fn contains(&self, index: &[usize]) -> bool {
        let mut places = index.iter().zip(&self.modes);
        index.len() == self.modes.len() && places.all(|(&at, (_, labels))| at < labels.len())
    }

    /// The clock, with a cell's series, day and slot.
    fn on_clock(&self, index: &[usize]) -> Option<(&Clock, u64, usize, usize)> {
        let (plain, &[day, slot]) = index.split_last_chunk()?;
        let sizes = self.modes.iter().map(|(_, labels)| labels.len());
        Some((
            &self.time.as_ref()?.clock,
            series_of(sizes.zip(plain.iter().copied())),
            day,
            slot,
        ))
    }

    /// The offset of each instant that a cell stands for, or one `None` if there are no offsets.
    fn offsets(&self, index: &[usize]) -> impl Iterator<Item = Option<i64>> {
        let timed = self
            .on_clock(index)
            .map(|(clock, series, day, slot)| clock.offsets(series, day, slot));
        let untimed = timed.is_none().then_some(None);
        timed.into_iter().flatten().chain(untimed)
    }

    fn labels(&self, index: &[usize], offset: Option<i64>) -> Vec<Cow<'_, str>> {
        let plain = self.plain_modes().iter().zip(index);
        let time = self
            .on_clock(index)
            .map(|(clock, series, day, slot)| clock.spell(series, day, slot, offset).into());
        plain
            .map(|((_, labels), &at)| Cow::from(&labels[at]))
            .chain(time)
            .collect()
    }
}

/// Combines a `(size, index)` pair for each mode other than time into one key for the series.
fn series_of(places: impl Iterator<Item = (usize, usize)>) -> u64 {
    places.fold(0, |series, (size, at)| {
        series.wrapping_mul(size as u64).wrapping_add(at as u64)
    })
}
