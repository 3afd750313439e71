//! Whole operations from host arrays to host arrays, which models and `ops` share.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::cpu::Cpu;
use super::{Backend, Eigen, Engine, Matrices, Product, Refinement, on_engine};
use crate::data::{Floats, Real, Sealed};
use crate::error::Result;

/// Divides each piece of `len` entries by its largest, so that squares neither overflow nor vanish.
/// Returns the divisors, which are 0 for a piece of zeros.
pub(crate) fn normalise<T: Real>(values: &mut [T], len: usize) -> Vec<f64> {
    let piece = |piece: &mut [T]| {
        let largest = piece
            .iter()
            .fold(T::zero(), |largest, value| largest.max(value.abs()));
        if largest > T::zero() {
            piece.iter_mut().for_each(|value| *value = *value / largest);
        }
        largest.wide()
    };
    values.par_chunks_mut(len).map(piece).collect()
}

pub(crate) fn matmul(
    engine: &Engine,
    [(left, a), (right, b)]: [(Matrices, Floats); 2],
) -> Result<Floats> {
    let product = Product::packed(left, right);
    on_engine!(engine, |backend| {
        let mut out = backend.zeros(product.out.len());
        backend.product(&product, &backend.send(a), &backend.send(b), &mut out);
        backend.fetch(out)
    })
}

/// `u`, `s` and `vt` of a batch.
pub(crate) fn svd<B: Backend>(
    backend: &B,
    mut values: Vec<B::Real>,
    [count, rows, cols]: [usize; 3],
) -> Result<[Vec<B::Real>; 3]> {
    let scales = normalise(&mut values, rows * cols);
    let transposed = |array: B::Array, rows: usize, cols: usize| {
        backend.permute(array, &[count, rows, cols], &[0, 2, 1])
    };
    let (k, batch) = (rows.min(cols), backend.upload(values));
    let (u, values, vt) = if rows <= cols {
        let svd = backend.svd(batch, [count, rows, cols])?;
        (transposed(svd.left, k, rows), svd.values, svd.right)
    } else {
        let svd = backend.svd(transposed(batch, rows, cols), [count, cols, rows])?;
        (transposed(svd.right, k, rows), svd.values, svd.left)
    };
    let mut values = backend.download(values)?;
    for (values, scale) in values.chunks_mut(k).zip(scales) {
        values
            .iter_mut()
            .for_each(|value| *value = Sealed::of(value.wide() * scale));
    }
    Ok([backend.download(u)?, values, backend.download(vt)?])
}

/// `u`, `s` and `vt` of one matrix, on the CPU.
pub(crate) fn thin_svd(matrix: ArrayView2<f64>) -> Result<(Array2<f64>, Vec<f64>, Array2<f64>)> {
    let (rows, cols) = matrix.dim();
    let entries = matrix.iter().copied().collect();
    let [u, values, vt] = svd(&Cpu::<f64>::new(), entries, [1, rows, cols])?;
    let shaped =
        |shape, entries| Array2::from_shape_vec(shape, entries).expect("the shape is the array's");
    let (u, vt) = (
        shaped((rows, values.len()), u),
        shaped((values.len(), cols), vt),
    );
    Ok((u, values, vt))
}

/// The singular values of one matrix, with a right vector in each row, on the CPU.
pub(crate) fn right_vectors(matrix: ArrayView2<f64>) -> Result<(Vec<f64>, Array2<f64>)> {
    thin_svd(matrix).map(|(_, values, vectors)| (values, vectors))
}

/// The descending eigenvalues of one symmetric matrix, with a vector in each row, on the CPU.
pub(crate) fn eigenvectors(symmetric: Array2<f64>) -> (Vec<f64>, Array2<f64>) {
    let (cpu, order) = (Cpu::<f64>::new(), symmetric.nrows());
    let mut eigen = Eigen::new(&cpu, &[(1, order)]);
    eigen.matrices = symmetric.into_iter().collect();
    cpu.decompose(&mut eigen, Refinement::Exact);
    let vectors = Array2::from_shape_vec((order, order), eigen.basis);
    (eigen.values, vectors.expect("the shape is the array's"))
}
