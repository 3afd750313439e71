//! Whole operations from host arrays to host arrays, which models and `ops` share.

use ndarray::{Array2, ArrayView2};

use super::cpu::Cpu;
use super::{
    Backend, Eigen, Engine, Matrices, Normalised, Product, Refinement, Storage, on_engine,
};
use crate::data::Floats;
use crate::error::Result;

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

/// A large product on the CPU, whose kernels use wider vectors than ndarray's.
pub(crate) fn product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let [left, right] = [a, b].map(|side| Matrices::one(side.nrows(), side.ncols()));
    let (cpu, mut out) = (Cpu::<f64>::new(), vec![0.0; a.nrows() * b.ncols()]);
    cpu.product(
        &Product::packed(left, right),
        &cpu.upload_view(a),
        &cpu.upload_view(b),
        &mut out,
    );
    Array2::from_shape_vec((a.nrows(), b.ncols()), out).expect("the shape is the array's")
}

/// Returns `u`, `s` and `vt` of one matrix, computed on the CPU.
pub(crate) fn thin_svd(matrix: ArrayView2<f64>) -> Result<(Array2<f64>, Vec<f64>, Array2<f64>)> {
    let (rows, cols) = matrix.dim();
    let cpu = Cpu::<f64>::new();
    let entries = Normalised::of(&cpu, &matrix.iter().copied().collect(), [1, rows * cols]);
    let [u, values, vt] = super::thin_svd(&cpu, entries, [rows, cols])?;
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
