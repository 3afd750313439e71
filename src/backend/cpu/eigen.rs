//! Symmetric eigendecompositions and inverses, a matrix to a thread.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::solvers::DenseSolveCore;
use faer::{ColMut, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use super::{Cpu, CpuReal};
use crate::backend::Eigen;
use crate::data::epsilon;

/// Below this much work, in units of `n^3`, waking a thread costs more than it gains.
const PARALLEL_WORK: usize = 1 << 16;
/// Divide and conquer beats the QR algorithm from this order, well below faer's default of 128.
const DIVIDED_ABOVE: usize = 24;

pub(super) fn decompose<T: CpuReal>(eigen: &mut Eigen<Cpu<T>>) {
    let (mut matrices, mut bases, mut values) = (
        &mut eigen.matrices[..],
        &mut eigen.basis[..],
        &mut eigen.values[..],
    );
    let mut jobs = Vec::new();
    for group in &eigen.groups {
        for _ in 0..group.count {
            let taken = (
                matrices.split_off_mut(..group.stride),
                bases.split_off_mut(..group.stride),
                values.split_off_mut(..group.n),
            );
            let (Some(matrix), Some(basis), Some(values)) = taken else {
                unreachable!("the groups fill the workspace")
            };
            jobs.push((matrix, basis, values));
        }
    }
    let work: usize = eigen
        .groups
        .iter()
        .map(|group| group.count * group.n.pow(3))
        .sum();
    let least = if work < PARALLEL_WORK { usize::MAX } else { 1 };
    jobs.into_par_iter()
        .with_min_len(least)
        .for_each(|(matrix, basis, values)| decompose_one(matrix, basis, values));
}

/// A failure leaves NaN in the values, which the reader reports.
fn decompose_one<T: CpuReal>(matrix: &mut [T], basis: &mut [T], values: &mut [T]) {
    let n = values.len();
    let largest = matrix
        .iter()
        .step_by(n + 1)
        .fold(0.0, |largest: f64, entry| largest.max(entry.wide().abs()));
    if !matrix.iter().all(|entry| entry.is_finite()) {
        return values.fill(T::nan());
    }
    // faer wants entries near 1, and sorts upwards: negating gives the descending order.
    let scale = if largest > T::min_positive_value().wide() {
        -largest
    } else {
        -1.0
    };
    let inverse = T::of(1.0 / scale);
    matrix.iter_mut().for_each(|entry| *entry *= inverse);
    let mut params: SelfAdjointEvdParams = faer::Auto::<T>::auto();
    params.recursion_threshold = DIVIDED_ABOVE;
    let need =
        evd::self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, Par::Seq, params.into());
    let outcome = evd::self_adjoint_evd(
        MatRef::from_column_major_slice(matrix, n, n),
        ColMut::from_slice_mut(values).as_diagonal_mut(),
        Some(MatMut::from_column_major_slice_mut(basis, n, n)),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        params.into(),
    );
    let scale = if outcome.is_ok() {
        T::of(scale)
    } else {
        T::nan()
    };
    values.iter_mut().for_each(|value| *value *= scale);
}

/// Cholesky is several times cheaper than a decomposition, and safe while its pivots keep half
/// their digits.
pub(super) fn invert_definite<T: CpuReal>(matrices: &mut [T], n: usize) -> bool {
    let invert = |matrix: &[T]| {
        let matrix = MatRef::from_column_major_slice(matrix, n, n);
        let factor = matrix.llt(Side::Lower).ok()?;
        let sound = |at: usize| {
            factor.L()[(at, at)].wide().powi(2) > epsilon::<T>().sqrt() * matrix[(at, at)].wide()
        };
        (0..n).all(sound).then(|| factor.inverse())
    };
    let Some(inverses) = matrices
        .par_chunks(n * n)
        .map(invert)
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    for (matrix, inverse) in matrices.chunks_mut(n * n).zip(inverses) {
        MatMut::from_column_major_slice_mut(matrix, n, n).copy_from(inverse);
    }
    true
}
