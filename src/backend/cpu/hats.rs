//! Between cells and hats, a level at a time. A hat is its central child plus half of each neighbour.

use rayon::prelude::*;

use super::Cpu;
use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::Hats;

/// Each entry takes several scattered reads, so fewer of them are worth another thread.
const PIECE: usize = GRAIN / 8;

/// An absent hat's number is past the end, and counts as 0.
fn entry<T: CpuReal>(level: &[T], first: usize, hat: u32) -> T {
    let found = level.get((hat as usize).wrapping_sub(first));
    found.copied().unwrap_or(T::of(0.0))
}

pub(super) fn restrict<T: CpuReal>(hats: &Hats<Cpu<T>>, values: &[T], out: &mut [T]) {
    out[..hats.cells()].copy_from_slice(&values[..hats.cells()]);
    for &[start, end] in hats.starts[1..].array_windows() {
        let (finer, level) = out[..end].split_at_mut(start);
        let children = &hats.children[start - hats.cells()..end - hats.cells()];
        let pieces = level.par_chunks_mut(PIECE).zip(children.par_chunks(PIECE));
        pieces.for_each(|(level, children)| {
            for (out, children) in level.iter_mut().zip(children) {
                let [left, centre, right] = children.map(|child| entry(finer, 0, child));
                *out = centre + T::of(0.5) * (left + right);
            }
        });
    }
}

pub(super) fn prolong<T: CpuReal>(
    hats: &Hats<Cpu<T>>,
    values: &mut [T],
    divisors: &[T],
    out: &mut [T],
) {
    let (parents, _) = hats.parents.as_chunks::<2>();
    for &[start, end] in hats.starts.array_windows().rev() {
        let (level, coarser) = values[start..].split_at_mut(end - start);
        let pieces = level.par_chunks_mut(PIECE).enumerate();
        pieces.for_each(|(piece, level)| {
            let first = start + piece * PIECE;
            let inputs = divisors[first..].iter().zip(&parents[first..]);
            for (value, (&divisor, parents)) in level.iter_mut().zip(inputs) {
                let [left, right] = parents.map(|parent| entry(coarser, end, parent));
                *value = *value / divisor + T::of(0.5) * (left + right);
            }
        });
    }
    out.copy_from_slice(&values[..hats.cells()]);
}
