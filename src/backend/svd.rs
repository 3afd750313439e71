//! Singular value decompositions of matrices of any shape and size, without leaving the device.

use super::{Backend, Entrywise, Matrices, Scaling};
use crate::error::Result;

/// Rows divided by their magnitudes, so that squares neither overflow nor underflow.
pub(crate) struct Normalised<B: Backend> {
    pub rows: B::Array,
    pub magnitudes: B::Array,
    count: usize,
}

impl<B: Backend> Normalised<B> {
    pub fn of(backend: &B, source: &B::Array, [count, len]: [usize; 2]) -> Self {
        let magnitudes = backend.magnitudes([count, len], source);
        let (mut gains, mut rows) = (backend.zeros(count), backend.zeros(count * len));
        backend.entrywise(
            Entrywise::PseudoInvert { cutoff: 0.0 },
            &mut gains,
            &[&magnitudes],
            None,
        );
        backend.scale(
            &Scaling::by_row(Matrices::one(count, len), 0),
            &gains,
            source,
            &mut rows,
        );
        Self {
            rows,
            magnitudes,
            count,
        }
    }
}

/// `u`, `s` and `vt` of a batch.
pub(crate) fn thin_svd<B: Backend>(
    backend: &B,
    batch: Normalised<B>,
    [rows, cols]: [usize; 2],
) -> Result<[B::Array; 3]> {
    let (count, k) = (batch.count, rows.min(cols));
    let transposed = |array: B::Array, rows: usize, cols: usize| {
        backend.permute(array, &[count, rows, cols], &[0, 2, 1])
    };
    let (u, relative, vt) = if rows <= cols {
        let svd = backend.svd(batch.rows, [count, rows, cols])?;
        (transposed(svd.left, k, rows), svd.values, svd.right)
    } else {
        let svd = backend.svd(transposed(batch.rows, rows, cols), [count, cols, rows])?;
        (transposed(svd.right, k, rows), svd.values, svd.left)
    };
    let restoring = Scaling::by_row(Matrices::one(count, k), 0);
    let mut values = backend.zeros(count * k);
    backend.scale(&restoring, &batch.magnitudes, &relative, &mut values);
    Ok([u, values, vt])
}
