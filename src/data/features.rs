//! A table's numeric features, which are stored whole or without their zeros.

use std::ops::Range;

use ndarray::Array2;

use super::Csr;

/// NaN is a blank.
#[derive(Clone, Debug)]
pub(crate) enum Features {
    Dense(Array2<f64>),
    /// The columns rise within each row.
    Sparse(Csr),
}

/// Takes the column and the value of each entry of a row, from the left.
pub(super) type Sink<'a> = &'a mut dyn FnMut(usize, f64);

impl Features {
    /// `fill` gives a row's entries. Those that it leaves out are zero.
    pub(super) fn from_rows(
        is_sparse: bool,
        [rows, width]: [usize; 2],
        fill: impl Fn(usize, Sink) + Sync,
    ) -> Self {
        if is_sparse {
            return Self::Sparse(Csr::from_bands([rows, width], |band: Range<usize>, out| {
                for row in band {
                    fill(row, &mut |column, value| out.push(column, value));
                    out.end_row();
                }
            }));
        }
        let mut matrix = Array2::zeros((rows, width));
        for (row, mut out) in matrix.rows_mut().into_iter().enumerate() {
            fill(row, &mut |column, value| out[column] = value);
        }
        Self::Dense(matrix)
    }

    pub fn nrows(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.nrows(),
            Self::Sparse(matrix) => matrix.rows(),
        }
    }

    pub fn ncols(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.ncols(),
            Self::Sparse(matrix) => matrix.width,
        }
    }

    /// The count of numbers that are stored.
    pub fn len(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.len(),
            Self::Sparse(matrix) => matrix.values.len(),
        }
    }

    pub fn dense(&self) -> Option<&Array2<f64>> {
        match self {
            Self::Dense(matrix) => Some(matrix),
            Self::Sparse(_) => None,
        }
    }

    pub fn is_sparse(&self) -> bool {
        self.dense().is_none()
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Dense(matrix) => matrix[[row, column]],
            Self::Sparse(matrix) => matrix
                .row(row)
                .find(|entry| entry.0 == column)
                .map_or(0.0, |entry| entry.1),
        }
    }

    /// Visits the column and the value of each entry that is not zero, from the left.
    pub fn visit_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(matrix) => {
                for (column, &value) in matrix
                    .row(row)
                    .iter()
                    .enumerate()
                    .filter(|entry| *entry.1 != 0.0)
                {
                    visit(column, value);
                }
            }
            Self::Sparse(matrix) => matrix
                .row(row)
                .for_each(|(column, value)| visit(column, value)),
        }
    }

    /// Each column's values in these `rows`, without its zeros.
    pub fn nonzeros(&self, rows: &[usize]) -> Vec<Vec<f64>> {
        let mut columns = vec![Vec::new(); self.ncols()];
        for &row in rows {
            self.visit_row(row, |column, value| columns[column].push(value));
        }
        columns
    }

    /// Each column's rows that are blank.
    pub fn blanks(&self) -> Vec<Vec<usize>> {
        let mut columns = vec![Vec::new(); self.ncols()];
        for row in 0..self.nrows() {
            self.visit_row(row, |column, value| {
                columns[column].extend(value.is_nan().then_some(row))
            });
        }
        columns
    }
}
