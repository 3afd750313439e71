//! Passes that treat each short row alone.

use rayon::prelude::*;

use super::{CpuReal, GRAIN};
use crate::backend::Ball;

pub(super) fn khatri_rao<T: CpuReal>(
    [rows, outer, inner]: [usize; 3],
    left: &[T],
    factor: &[T],
    index: &[u32],
    out: &mut [T],
) {
    let band = GRAIN.div_ceil(outer * inner);
    let out = out[..rows * outer * inner].par_chunks_mut(band * outer * inner);
    (out, left.par_chunks(band * outer), index.par_chunks(band))
        .into_par_iter()
        .for_each(|(out, left, index)| {
            for ((out, left), &index) in out
                .chunks_exact_mut(outer * inner)
                .zip(left.chunks_exact(outer))
                .zip(index)
            {
                let picked = &factor[index as usize * inner..][..inner];
                for (out, &scale) in out.chunks_exact_mut(inner).zip(left) {
                    out.iter_mut()
                        .zip(picked)
                        .for_each(|(out, &entry)| *out = scale * entry);
                }
            }
        });
}

pub(super) fn project<T: CpuReal>(ball: Ball, width: usize, rows: &mut [T]) {
    rows.par_chunks_mut(width)
        .with_min_len(GRAIN.div_ceil(4 * width))
        .for_each(|row| match ball {
            Ball::UnitL2 => {
                let norm = row
                    .iter()
                    .map(|entry| entry.wide().powi(2))
                    .sum::<f64>()
                    .sqrt();
                row.iter_mut()
                    .for_each(|entry| *entry = T::of(entry.wide() / norm.max(1.0)));
            }
            Ball::L1(radius) => {
                let cut = l1_cut(row, radius);
                row.iter_mut().for_each(|entry| {
                    *entry = T::of((entry.wide().abs() - cut).max(0.0).copysign(entry.wide()))
                });
            }
        });
}

/// The soft threshold that brings a row onto the l1 ball, by Michelot's iteration: spread the
/// excess over the entries still above the cut until none drops out.
fn l1_cut<T: CpuReal>(row: &[T], radius: f64) -> f64 {
    let mut cut = 0.0;
    loop {
        let above = row
            .iter()
            .map(|entry| entry.wide().abs())
            .filter(|&size| size > cut);
        let (count, sum) = above.fold((0.0, 0.0), |(count, sum), size| (count + 1.0, sum + size));
        let next = (sum - radius) / count;
        if next > cut {
            cut = next;
        } else {
            return cut;
        }
    }
}
