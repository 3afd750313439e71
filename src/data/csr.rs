//! A sparse matrix on the host, in compressed rows.

use std::ops::Range;

use rayon::prelude::*;

use super::Real;

/// The rows that one thread builds at a time.
const BAND: usize = 1 << 12;

#[derive(Clone, Debug)]
pub(crate) struct Csr<T = f64> {
    pub width: usize,
    /// Row `i` has the entries `starts[i]..starts[i + 1]`.
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Real> Csr<T> {
    /// A matrix with no rows yet.
    pub fn new(width: usize) -> Self {
        Self {
            width,
            starts: vec![0],
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    /// `fill` appends the rows of its range. It is called on several threads.
    pub fn from_bands(
        [rows, width]: [usize; 2],
        fill: impl Fn(Range<usize>, &mut Self) + Sync,
    ) -> Self {
        let band = |band: usize| {
            let mut part = Self::new(width);
            fill(band * BAND..rows.min((band + 1) * BAND), &mut part);
            part
        };
        let parts: Vec<Self> = (0..rows.div_ceil(BAND)).into_par_iter().map(band).collect();
        let mut whole = Self::new(width);
        for part in parts {
            let first = whole.values.len();
            whole
                .starts
                .extend(part.starts[1..].iter().map(|start| first + start));
            whole.columns.extend(part.columns);
            whole.values.extend(part.values);
        }
        whole
    }

    /// A matrix of ones, at the `columns` of each row.
    pub fn indicating<I: IntoIterator<Item = usize>>(
        [rows, width]: [usize; 2],
        columns: impl Fn(usize) -> I,
    ) -> Self {
        let mut matrix = Self::new(width);
        for row in 0..rows {
            columns(row)
                .into_iter()
                .for_each(|column| matrix.push(column, 1.0));
            matrix.end_row();
        }
        matrix
    }

    /// Adds an entry to the row being built, unless it is zero.
    pub fn push(&mut self, column: usize, value: f64) {
        if value != 0.0 {
            self.columns.push(column as u32);
            self.values.push(T::of(value));
        }
    }

    pub fn end_row(&mut self) {
        self.starts.push(self.values.len());
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The column and the value of each of a row's entries.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.starts[row]..self.starts[row + 1];
        let pairs = self.columns[entries.clone()]
            .iter()
            .zip(&self.values[entries]);
        pairs.map(|(&column, value)| (column as usize, value.wide()))
    }

    pub fn transposed(&self) -> Self {
        let mut starts = vec![0; self.width + 1];
        self.columns
            .iter()
            .for_each(|&column| starts[column as usize + 1] += 1);
        (0..self.width).for_each(|column| starts[column + 1] += starts[column]);
        let (mut next, mut columns, mut values) =
            (starts.clone(), self.columns.clone(), self.values.clone());
        for row in 0..self.rows() {
            for (column, value) in self.row(row) {
                (columns[next[column]], values[next[column]]) = (row as u32, T::of(value));
                next[column] += 1;
            }
        }
        Self {
            width: self.rows(),
            starts,
            columns,
            values,
        }
    }
}
