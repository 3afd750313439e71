//! Passes that treat each short row alone.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::ragged::dot;
use super::simd::CpuReal;
use crate::backend::Ball;

pub(super) fn khatri_rao<T: CpuReal>(
    [rows, outer, inner]: [usize; 3],
    left: &[T],
    factor: &[T],
    index: &[u32],
    out: &mut [T],
) {
    let band = GRAIN.div_ceil(outer * inner);
    // With a constant length, a short row is a vector instruction or two, not a loop.
    let multiply = match inner {
        2 => multiply_rows::<T, 2>,
        3 => multiply_rows::<T, 3>,
        4 => multiply_rows::<T, 4>,
        5 => multiply_rows::<T, 5>,
        6 => multiply_rows::<T, 6>,
        7 => multiply_rows::<T, 7>,
        8 => multiply_rows::<T, 8>,
        _ => multiply_rows::<T, 0>,
    };
    let out = out[..rows * outer * inner].par_chunks_mut(band * outer * inner);
    (out, left.par_chunks(band * outer), index.par_chunks(band))
        .into_par_iter()
        .for_each(|(out, left, index)| multiply([outer, inner], left, factor, index, out));
}

/// `INNER` is `inner`, or 0 for any length.
fn multiply_rows<T: CpuReal, const INNER: usize>(
    [outer, inner]: [usize; 2],
    left: &[T],
    factor: &[T],
    index: &[u32],
    out: &mut [T],
) {
    let inner = if INNER == 0 { inner } else { INNER };
    for (row, &index) in index.iter().enumerate().take(out.len() / (outer * inner)) {
        let picked = &factor[index as usize * inner..][..inner];
        for at in row * outer..(row + 1) * outer {
            let (scale, out) = (left[at], &mut out[at * inner..][..inner]);
            out.iter_mut()
                .zip(picked)
                .for_each(|(out, &entry)| *out = scale * entry);
        }
    }
}

pub(super) fn descend_nonnegative<T: CpuReal>(
    width: usize,
    rounds: usize,
    [curvatures, rows, pulls]: [&[T]; 3],
    steps: &mut [T],
) {
    let arrays = (
        curvatures.par_chunks(width * width),
        rows.par_chunks(width),
        pulls.par_chunks(width),
        steps.par_chunks_mut(width),
    );
    let arrays = arrays.into_par_iter();
    arrays
        .with_min_len(GRAIN.div_ceil(rounds * width * width))
        .for_each(|(curvature, row, pull, step)| {
            for _ in 0..rounds {
                for (at, line) in curvature.chunks_exact(width).enumerate() {
                    let slope = pull[at] - dot(line, step);
                    step[at] = (step[at] + slope / line[at]).max(-row[at]);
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
