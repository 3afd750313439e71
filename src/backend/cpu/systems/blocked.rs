//! Cholesky of one large system, by faer's blocked kernels.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::work::Work;
use crate::backend::cpu::simd::CpuReal;
use crate::backend::{Inversion, System};

/// A matrix that is not definite has its diagonal raised by this many epsilons, then by this factor each try.
const RAISE: f64 = 16.0;

/// Returns the lower factor, and true if the diagonal did not have to be raised.
fn factor<T: CpuReal>(matrix: MatRef<T>) -> (Mat<T>, bool) {
    let n = matrix.nrows();
    let need = llt::factor::cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default());
    let (mut buffer, mut raise) = (MemBuffer::new(need), 0.0);
    loop {
        let mut lower = matrix.to_owned();
        for at in 0..n {
            lower[(at, at)] += T::of(raise) * (matrix[(at, at)].abs() + T::min_positive_value());
        }
        let outcome = llt::factor::cholesky_in_place(
            lower.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut buffer),
            Default::default(),
        );
        let is_sound = |at: usize| lower[(at, at)].powi(2) > T::epsilon() * matrix[(at, at)];
        if (outcome.is_ok() && (0..n).all(is_sound)) || raise > 1.0 {
            return (lower, raise == 0.0);
        }
        raise = RAISE * raise.max(T::epsilon().wide());
    }
}

pub(super) fn solve<T: CpuReal>(number: usize, system: System, work: &mut Work<T>) {
    let (n, entries) = (
        system.order,
        system.first_entry..system.first_entry + system.order.pow(2),
    );
    let (lower, is_unmodified) = factor(MatRef::from_row_major_slice(
        &work.matrices[entries.clone()],
        n,
        n,
    ));
    if let Some(out) = work.log_determinants.get_mut(number) {
        let sum: f64 = (0..n).map(|at| lower[(at, at)].wide().ln()).sum();
        *out = T::of(if is_unmodified { 2.0 * sum } else { f64::NAN });
    }
    if work.columns > 0 {
        let sides = &mut work.sides[system.first_row * work.columns..][..n * work.columns];
        // `L e` on the right side becomes `R' e` in the solution.
        for (column, &shake) in work.noise.iter().skip(system.first_row).take(n).enumerate() {
            (column..n).for_each(|row| sides[row] += lower[(row, column)] * shake);
        }
        let sides = MatMut::from_row_major_slice_mut(sides, n, work.columns);
        llt::solve::solve_in_place(lower.as_ref(), sides, Par::Seq, MemStack::new(&mut []));
    }
    if let Some(out) = work.inverses.get_mut(entries) {
        let (mut out, mut root) = (
            MatMut::from_row_major_slice_mut(out, n, n),
            Mat::zeros(n, n),
        );
        invert_lower_triangular(root.as_mut(), lower.as_ref(), Par::Seq);
        match work.inversion {
            Inversion::Root => out.copy_from(root),
            Inversion::Whole => {
                let (a, b) = (root.transpose(), root.as_ref());
                faer::linalg::matmul::matmul(out, Accum::Replace, a, b, T::of(1.0), Par::Seq);
            }
        }
    }
}
