//! The rows and other columns of a table of cells, which come back with its tensor.

use anyhow::Result;
use modefold::table::Cells;
use ndarray::Axis;

use super::csv_writer::Rows;
use super::table::Table;

/// A line of the output.
#[derive(Default)]
pub(super) struct Line {
    /// The table's rows that it stands for.
    pub rows: Vec<usize>,
    /// If it is one of several for a cell: its own value, and that as an integer, which a float might round.
    pub value: Option<f64>,
    pub integer: Option<i128>,
}

/// The table that a tensor was read from.
pub struct Source<'a> {
    pub table: &'a Table,
    pub cells: &'a Cells,
    /// Its rows, in the order of their cells.
    pub rows: Vec<usize>,
    /// Its column of values, and those that are neither that nor modes.
    pub value: usize,
    pub others: Vec<usize>,
    /// Whether each of a cell's rows is written. Otherwise they are readings in one slot of time, which are merged.
    pub keeps_repeats: bool,
    /// Each row's value, if those come back as they were.
    pub given: Option<&'a [f64]>,
}

impl Source<'_> {
    fn index(&self, row: usize) -> &[usize] {
        self.cells
            .indices()
            .index_axis_move(Axis(0), row)
            .to_slice()
            .expect("it is in C order")
    }

    /// Splits off the first of the `waiting` rows, as long as they are of this cell.
    pub(super) fn take_rows<'a>(&self, waiting: &mut &'a [usize], index: &[usize]) -> &'a [usize] {
        let count = waiting
            .iter()
            .take_while(|&&row| self.index(row) == index)
            .count();
        waiting.split_off(..count).unwrap_or_default()
    }

    /// The lines for a cell that has these `rows`, in one `turn` of an hour that may repeat.
    pub(super) fn lines(&self, rows: &[usize], turn: usize) -> Vec<Line> {
        let is_in_turn = |&row: &usize| self.cells.turn(row).unwrap_or(0) == turn;
        let rows = Vec::from_iter(rows.iter().copied().filter(is_in_turn));
        if rows.len() < 2 || !self.keeps_repeats {
            return vec![Line {
                rows,
                ..Line::default()
            }];
        }
        let alone = |row: usize| Line {
            rows: vec![row],
            value: self.given.map(|given| given[row]),
            integer: self.table.cell(row, self.value).parse().ok(),
        };
        rows.into_iter().map(alone).collect()
    }

    pub fn warning(&self) -> Option<String> {
        let cells = self.rows.chunk_by(|&a, &b| self.index(a) == self.index(b));
        let mut repeated = cells.filter(|rows| self.keeps_repeats && rows.len() > 1);
        let first = repeated.next()?[1];
        Some(format!(
            "{} repeats a cell, and {} cells in all have several rows; the fit takes each row as an observation",
            self.table.place(first, self.value),
            1 + repeated.count()
        ))
    }

    /// Writes the other columns of these `merged` rows, where they agree, and ends the row.
    pub(super) fn end_row(&self, rows: &mut Rows, merged: &[usize]) -> Result<()> {
        for &column in &self.others {
            let mut cells = merged.iter().map(|&row| self.table.cell(row, column));
            let first = cells
                .next()
                .filter(|&first| cells.all(|cell| cell == first));
            rows.text(first.unwrap_or_default())?;
        }
        match merged.first() {
            Some(&row) => rows.end_row_from(row),
            None => rows.end_row(),
        }
    }
}
