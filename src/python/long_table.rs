//! The labels of a table of cells, and their side features.

use pyo3::prelude::*;

use crate::table::{Column, Side};
use crate::{Observations, Result};

/// Each column's name and cells.
type Texts = Vec<(String, Vec<String>)>;

/// The attributes of `modefold._long_table.LongTable`.
#[derive(FromPyObject)]
pub struct LongTable {
    pub index: Texts,
    /// The columns that are neither those nor the values. They may end early.
    pub others: Texts,
    /// Each table's mode, and its columns, of which the labels are the first.
    sides: Vec<(usize, Texts)>,
}

fn borrowed(columns: &[(String, Vec<String>)]) -> impl Iterator<Item = (&String, &Vec<String>)> {
    columns.iter().map(|(name, cells)| (name, cells))
}

impl LongTable {
    pub fn columns(&self) -> Vec<Column<'static>> {
        borrowed(&self.index)
            .map(|(name, labels)| Column::new(name, labels))
            .collect()
    }

    pub fn sides(&self) -> impl Iterator<Item = Result<(usize, Side)>> {
        self.sides.iter().filter_map(|(mode, columns)| {
            let ((name, labels), columns) = columns.split_first()?;
            Some(Side::new(&Column::new(name, labels), borrowed(columns)).map(|side| (*mode, side)))
        })
    }

    /// Gives the observations their side features. `index` is from [`Self::columns`].
    pub fn describe<'a>(
        &self,
        seen: Observations<'a>,
        index: &[Column],
    ) -> Result<Observations<'a>> {
        let among = |(mode, labels)| Some(Ok((mode, Side::among(labels, borrowed(&self.others))?)));
        let mut sides = index
            .iter()
            .enumerate()
            .filter_map(among)
            .chain(self.sides());
        sides.try_fold(seen, |seen, side| {
            side.and_then(|(mode, side)| seen.with_side(mode, &side))
        })
    }
}
