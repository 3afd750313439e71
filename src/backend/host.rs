//! Whole operations from host arrays to host arrays, which models and `ops` share.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::cpu::{self, Cpu, CpuReal};
use super::{Backend, Eigen, Engine, Matrices, Outputs, Product, Refinement, Systems, on_engine};
use crate::data::{Floats, Real, Sealed};
use crate::error::Result;

/// The entries that are checked and solved at a time, while they are in a core's cache.
const CACHED: usize = 1 << 15;
/// The share of their diagonal by which two mirrored entries may differ.
const ASYMMETRY: f64 = 1e-5;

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

/// False too if an entry is NaN.
pub(crate) fn is_symmetric<T: Real>(matrix: &[T], n: usize) -> bool {
    let row_agrees = |(at, row): (usize, &[T])| {
        let (allowed, column) = (T::of(ASYMMETRY) * row[at].abs(), matrix.chunks_exact(n));
        let pairs = row[..at].iter().zip(column);
        pairs.fold(allowed.is_finite(), |agree, (&own, mirror)| {
            agree & ((own - mirror[at]).abs() <= allowed + T::of(ASYMMETRY) * own.abs())
        })
    };
    matrix.chunks_exact(n).enumerate().all(row_agrees)
}

/// Replaces the `sides` by the solutions. Returns the first matrix that is not symmetric and definite.
/// `T` is the engine's type.
pub(crate) fn solve<T: Real>(
    engine: &Engine,
    matrices: &[T],
    sides: &mut [T],
    shape: [usize; 2],
) -> Result<Option<usize>> {
    use bytemuck::{cast_slice, cast_slice_mut};
    match engine {
        Engine::Cpu32 => Ok(solve_in_place::<f32>(
            cast_slice(matrices),
            cast_slice_mut(sides),
            shape,
        )),
        Engine::Cpu64 => Ok(solve_in_place::<f64>(
            cast_slice(matrices),
            cast_slice_mut(sides),
            shape,
        )),
        #[cfg(feature = "gpu")]
        Engine::Gpu(link) => {
            let gpu = super::gpu::Gpu::new(link.clone());
            solve_in_slabs(&gpu, cast_slice(matrices), cast_slice_mut(sides), shape)
        }
    }
}

/// A copy of the matrices would take longer than their solution.
fn solve_in_place<T: CpuReal>(
    matrices: &[T],
    sides: &mut [T],
    [n, columns]: [usize; 2],
) -> Option<usize> {
    // Whole vectors of systems, unless each is work enough.
    let at_once = (CACHED / (n * n)).next_multiple_of(16).max(1);
    let piece = |(number, (matrices, sides)): (usize, (&[T], &mut [T]))| {
        let count = matrices.len() / (n * n);
        let asymmetric = matrices.chunks(n * n).position(|own| !is_symmetric(own, n));
        let (systems, mut logs) = (
            Systems::uniform(&Cpu::new(), count, n),
            vec![T::of(0.0); count],
        );
        let outputs = Outputs::solutions(sides, columns).with_log_determinants(&mut logs);
        cpu::systems::solve(&systems, matrices, outputs);
        let flawed = asymmetric.or(logs.iter().position(|log| !log.is_finite()))?;
        Some(number * at_once + flawed)
    };
    let pieces = (
        matrices.par_chunks(at_once * n * n),
        sides.par_chunks_mut(at_once * n * columns),
    );
    pieces.into_par_iter().enumerate().filter_map(piece).min()
}

#[cfg(feature = "gpu")]
fn solve_in_slabs<B: Backend>(
    backend: &B,
    matrices: &[B::Real],
    sides: &mut [B::Real],
    [n, columns]: [usize; 2],
) -> Result<Option<usize>> {
    if let Some(flawed) = matrices
        .par_chunks(n * n)
        .position_first(|own| !is_symmetric(own, n))
    {
        return Ok(Some(flawed));
    }
    let at_once = (backend.slab_len() / (n * n.max(columns)).max(4)).max(1);
    let pieces = matrices
        .chunks(at_once * n * n)
        .zip(sides.chunks_mut(at_once * n * columns));
    for (number, (matrices, sides)) in pieces.enumerate() {
        let count = matrices.len() / (n * n);
        let (mut solutions, mut logs) = (backend.upload(sides.to_vec()), backend.zeros(count));
        backend.solve(
            &Systems::uniform(backend, count, n),
            &backend.upload(matrices.to_vec()),
            Outputs::solutions(&mut solutions, columns).with_log_determinants(&mut logs),
        );
        let read = backend.read(&[&solutions, &logs])?;
        if let Some(flawed) = read[1].iter().position(|log| !log.wide().is_finite()) {
            return Ok(Some(number * at_once + flawed));
        }
        sides.copy_from_slice(&read[0]);
    }
    Ok(None)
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

/// The singular values of one matrix, with a right vector in each row, on the CPU.
pub(crate) fn right_vectors(matrix: ArrayView2<f64>) -> Result<(Vec<f64>, Array2<f64>)> {
    let (rows, cols) = matrix.dim();
    let entries = matrix.iter().copied().collect();
    let [_, values, vectors] = svd(&Cpu::<f64>::new(), entries, [1, rows, cols])?;
    let vectors = Array2::from_shape_vec((values.len(), cols), vectors);
    Ok((values, vectors.expect("the shape is the array's")))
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
