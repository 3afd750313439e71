//! The rows and other columns of a table of cells, which come back with its tensor.

use anyhow::Result;
use modefold::table::Cells;
use ndarray::Axis;

use super::csv_writer::Rows;
use super::table::Table;

/// A line of the output.
#[derive(Default)]
pub(super) struct Line<'a> {
    /// The table's rows that it stands for.
    pub rows: Vec<usize>,
    /// The value of its one row, if that comes back as it was.
    pub value: Option<f64>,
    /// That value as it was typed, since a float might round it. `None` if it is not in plain digits.
    pub text: Option<&'a str>,
}

/// The table that a tensor was read from.
pub struct Source<'a> {
    pub table: &'a Table,
    pub cells: &'a Cells,
    /// Its rows, in the order of their cells.
    pub rows: Vec<usize>,
    /// Its column of values.
    pub value: usize,
    /// Its columns that are neither the values nor modes.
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
    pub(super) fn lines(&self, rows: &[usize], turn: usize) -> Vec<Line<'_>> {
        let is_in_turn = |&row: &usize| self.cells.turn(row).unwrap_or(0) == turn;
        let rows = Vec::from_iter(rows.iter().copied().filter(is_in_turn));
        if rows.is_empty() || (rows.len() > 1 && !self.keeps_repeats) {
            return vec![Line {
                rows,
                ..Line::default()
            }];
        }
        // Under decimal commas, 1.234 is another number. A long integer is given as an offset.
        let is_plain = |text: &str, row: usize| {
            text.parse::<i128>().is_ok() || text.parse().ok() == self.given.map(|given| given[row])
        };
        let alone = |row: usize| Line {
            rows: vec![row],
            value: self.given.map(|given| given[row]),
            text: Some(self.table.cell(row, self.value)).filter(|text| is_plain(text, row)),
        };
        rows.into_iter().map(alone).collect()
    }

    pub fn warning(&self) -> Option<String> {
        let cells = self.rows.chunk_by(|&a, &b| self.index(a) == self.index(b));
        let mut repeated = cells.filter(|rows| self.keeps_repeats && rows.len() > 1);
        let first = repeated.next()?[1];
        Some(format!(
            "{} repeats a cell (cells with several rows: {}); the fit takes each row as an observation",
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
