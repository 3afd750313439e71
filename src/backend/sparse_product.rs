//! The product of a sparse matrix, whose rows may be of any length, and a dense table.

use super::{Backend, Dropout, RowProduct, SparseRows};
use crate::data::{Csr, convert};

/// A longer row is summed in pieces, which bounds a shader's loop and the rounding error.
const LONGEST_ROW: usize = 2048;

pub(crate) struct SparseProduct<B: Backend> {
    /// Each matrix but the last sums pieces of rows into its array, which is the next one's table.
    pieces: Vec<(SparseRows<B>, B::Array)>,
    last: SparseRows<B>,
    width: usize,
}

impl<B: Backend> SparseProduct<B> {
    /// `width` is that of the table and of the result.
    pub fn new(backend: &B, mut matrix: Csr, width: usize) -> Self {
        let upload = |matrix: Csr| {
            let Csr {
                width,
                starts,
                columns,
                values,
            } = matrix;
            SparseRows::new(
                backend,
                Csr {
                    width,
                    starts,
                    columns,
                    values: convert(values),
                },
            )
        };
        let mut pieces = Vec::new();
        while matrix
            .starts
            .windows(2)
            .any(|ends| ends[1] - ends[0] > LONGEST_ROW)
        {
            let (mut starts, mut firsts) = (Vec::new(), vec![0]);
            for ends in matrix.starts.windows(2) {
                starts.extend((ends[0]..ends[1]).step_by(LONGEST_ROW));
                firsts.push(starts.len());
            }
            let count = starts.len();
            let merging =
                Csr::indicating([matrix.rows(), count], |row| firsts[row]..firsts[row + 1]);
            starts.push(matrix.values.len());
            pieces.push((
                upload(Csr { starts, ..matrix }),
                backend.zeros(count * width),
            ));
            matrix = merging;
        }
        Self {
            pieces,
            last: upload(matrix),
            width,
        }
    }

    pub fn apply(&mut self, backend: &B, table: &B::Array, out: &mut B::Array) {
        let width = self.width;
        let of = |matrix| RowProduct {
            matrix,
            batch: None,
            width,
            dropout: Dropout::default(),
            first_dropped: 0,
        };
        let mut table = table;
        for (matrix, sums) in &mut self.pieces {
            backend.gather_rows(&of(matrix), table, sums);
            table = sums;
        }
        backend.gather_rows(&of(&self.last), table, out);
    }
}
