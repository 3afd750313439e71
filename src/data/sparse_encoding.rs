//! Encoded rows that stay sparse, though they are centred.

use ndarray::{Array1, Array2};

use super::Csr;

/// Row `i` is row `i` of the `entries`, plus the `common` one.
pub(crate) struct SparseEncoding {
    pub entries: Csr,
    pub common: Array1<f64>,
}

impl SparseEncoding {
    pub fn to_dense(&self) -> Array2<f64> {
        let mut rows = Array2::zeros((self.entries.rows(), self.common.len())) + &self.common;
        for (row, mut out) in rows.rows_mut().into_iter().enumerate() {
            self.entries
                .row(row)
                .for_each(|(column, value)| out[column] += value);
        }
        rows
    }

    /// A function from a row, and a row of the `weights`, to their inner product.
    pub fn times(&self, weights: &Array2<f64>) -> impl Fn([usize; 2]) -> f64 {
        let constants = weights.dot(&self.common);
        move |[row, task]| {
            let weights = weights.row(task);
            constants[task]
                + self
                    .entries
                    .row(row)
                    .map(|(column, value)| value * weights[column])
                    .sum::<f64>()
        }
    }
}
