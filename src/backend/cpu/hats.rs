//! Between cells and hats, a level at a time: a hat is the sum of halves of its children.

use super::{Cpu, CpuReal};
use crate::backend::Hats;
use crate::backend::sparse::NOTHING;

pub(super) fn restrict<T: CpuReal>(hats: &Hats<Cpu<T>>, values: &[T], out: &mut [T]) {
    let (cells, coarse) = out.split_at_mut(hats.cells());
    cells.copy_from_slice(&values[..cells.len()]);
    coarse.fill(T::of(0.0));
    for (hat, parents) in hats.parents.chunks_exact(2).enumerate() {
        let half = T::of(0.5) * out[hat];
        for &parent in parents.iter().filter(|&&parent| parent != NOTHING) {
            out[parent as usize] += half;
        }
    }
}

pub(super) fn prolong<T: CpuReal>(
    hats: &Hats<Cpu<T>>,
    values: &mut [T],
    divisors: &[T],
    out: &mut [T],
) {
    let pairs = values.iter_mut().zip(divisors);
    pairs.for_each(|(value, &divisor)| *value /= divisor);
    for (hat, parents) in hats.parents.chunks_exact(2).enumerate().rev() {
        let at = |parent: u32| values.get(parent as usize).copied().unwrap_or(T::of(0.0));
        let inherited = T::of(0.5) * (at(parents[0]) + at(parents[1]));
        values[hat] += inherited;
    }
    out.copy_from_slice(&values[..hats.cells()]);
}
