//! Symmetric eigendecompositions and inverses.

mod across_lanes;
mod job;
mod pack;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::solvers::DenseSolveCore;
use faer::{ColMut, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use self::job::Job;
use super::Cpu;
use super::simd::CpuReal;
use crate::backend::Eigen;
use crate::data::epsilon;

/// Below this much work, in units of `n^3`, waking a thread costs more than it gains.
const PARALLEL_WORK: usize = 1 << 16;
/// Divide and conquer beats the QR algorithm from this order, well below faer's default of 128.
const DIVIDED_ABOVE: usize = 24;

/// One matrix per lane beats faer from this many matrices, and up to rows of this many bytes.
const FEWEST_ACROSS_LANES: usize = 8;
const LONGEST_ACROSS_LANES: usize = 640;
/// The matrices in a batch, which is a multiple of the lane count on every processor.
const BATCH: usize = 16;

pub(super) fn decompose<T: CpuReal>(eigen: &mut Eigen<Cpu<T>>) {
    let (mut matrices, mut bases, mut values) = (
        &mut eigen.matrices[..],
        &mut eigen.basis[..],
        &mut eigen.values[..],
    );
    let mut batches: Vec<Vec<Job<T>>> = Vec::new();
    for group in &eigen.groups {
        let is_across_lanes =
            group.count >= FEWEST_ACROSS_LANES && group.n * size_of::<T>() <= LONGEST_ACROSS_LANES;
        for at in 0..group.count {
            let taken = (
                matrices.split_off_mut(..group.stride),
                bases.split_off_mut(..group.stride),
                values.split_off_mut(..group.n),
            );
            let (Some(matrix), Some(basis), Some(values)) = taken else {
                unreachable!("the groups fill the workspace")
            };
            let job = Job {
                matrix,
                basis,
                values,
            };
            match batches.last_mut() {
                Some(batch) if is_across_lanes && at % BATCH > 0 => batch.push(job),
                _ => batches.push(vec![job]),
            }
        }
    }
    let work: usize = eigen
        .groups
        .iter()
        .map(|group| group.count * group.n.pow(3))
        .sum();
    let least = if work < PARALLEL_WORK { usize::MAX } else { 1 };
    batches
        .into_par_iter()
        .with_min_len(least)
        .for_each(|mut jobs| {
            let scales: Vec<T> = jobs.iter_mut().map(normalise).collect();
            match &mut jobs[..] {
                [job] => decompose_one(job),
                jobs => across_lanes::decompose(jobs),
            }
            for (job, scale) in jobs.iter_mut().zip(scales) {
                job.values.iter_mut().for_each(|value| *value *= scale);
            }
        });
}

/// Both solvers want entries near 1, and sort upwards: negating gives the descending order. Returns
/// the divisor, which for a matrix that is not finite is NaN, so that the reader reports it.
fn normalise<T: CpuReal>(Job { matrix, values, .. }: &mut Job<T>) -> T {
    if !matrix
        .iter()
        .fold(true, |all, entry| all & entry.is_finite())
    {
        matrix.fill(T::of(0.0));
        return T::nan();
    }
    let diagonal = matrix.iter().step_by(values.len() + 1);
    let largest = diagonal.fold(0.0, |largest: f64, entry| largest.max(entry.wide().abs()));
    let scale = if largest > T::min_positive_value().wide() {
        -largest
    } else {
        -1.0
    };
    let inverse = T::of(1.0 / scale);
    matrix.iter_mut().for_each(|entry| *entry *= inverse);
    T::of(scale)
}

fn decompose_one<T: CpuReal>(
    Job {
        matrix,
        basis,
        values,
    }: &mut Job<T>,
) {
    let n = values.len();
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
    if outcome.is_err() {
        values.fill(T::nan());
    }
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
