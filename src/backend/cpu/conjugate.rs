//! The two halves of a step of conjugate gradients.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use super::{Cpu, entrywise};
use crate::backend::entrywise::LEAST_DIVISOR;
use crate::backend::{Entrywise, LinearSystem};

/// A system that is already solved has nothing to divide by.
fn ratio<T: CpuReal>(above: T, below: T) -> T {
    if below <= T::of(LEAST_DIVISOR) {
        T::of(0.0)
    } else {
        above / below
    }
}

/// `x = rule(x, a, b)`, entry by entry.
fn update<T: CpuReal>(x: &mut [T], [a, b]: [&[T]; 2], rule: impl Fn(T, T, T) -> T + Sync) {
    const PIECE: usize = 2 * GRAIN;
    x.par_chunks_mut(PIECE).enumerate().for_each(|(at, x)| {
        let entries = x.iter_mut().zip(&a[at * PIECE..]).zip(&b[at * PIECE..]);
        vectorised(
            #[inline(always)]
            || entries.for_each(|((x, &a), &b)| *x = rule(*x, a, b)),
        )
    });
}

pub(super) fn advance<T: CpuReal>(system: &mut LinearSystem<Cpu<T>>, floor: f64) {
    let (size, first_size) = (system.sizes[0], system.sizes[1]);
    if size <= T::of(floor) * first_size {
        return;
    }
    let [curvature, _] = entrywise::run(Entrywise::Dot, &mut system.spare, &[&system.direction]);
    let length = ratio(size, T::of(curvature));
    update(
        &mut system.solution,
        [&system.direction; 2],
        move |x, a, _| x + length * a,
    );
    update(&mut system.residual, [&system.spare; 2], move |x, a, _| {
        x - length * a
    });
}

pub(super) fn turn<T: CpuReal>(
    system: &mut LinearSystem<Cpu<T>>,
    diagonal: Option<&Vec<T>>,
    restarts: bool,
) {
    if let Some(diagonal) = diagonal {
        update(
            &mut system.spare,
            [&system.residual, diagonal],
            |_, a, b| a * b,
        );
    }
    let size = T::of(entrywise::run(Entrywise::Dot, &mut system.spare, &[&system.residual])[0]);
    if restarts {
        std::mem::swap(&mut system.direction, &mut system.spare);
        system.sizes[1] = size;
    } else {
        let growth = ratio(size, system.sizes[0]);
        update(&mut system.direction, [&system.spare; 2], move |x, a, _| {
            a + growth * x
        });
    }
    system.sizes[0] = size;
}
