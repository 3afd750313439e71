//! `X X'` for a few long rows, as inner products of a block of rows with another.

use bytemuck::Zeroable;
use faer::{MatMut, MatRef};
use pulp::{Simd, WithSimd};

use super::ahead::Ahead;
use super::packing::{CacheLine, pack, row, with_buffer};
use crate::backend::cpu::simd::{CpuReal, lane_count};

/// Entries that are packed at a time: they and the next stay in the second-level cache.
const PACKED: usize = 72_000;

/// Adds `factor X X'` to the lower triangle of `out`. `X` is `pieces` side by side, and their rows
/// are contiguous.
pub(crate) fn add_gram<T: CpuReal>(mut out: MatMut<T>, pieces: &[MatRef<T>], factor: f64) {
    let (order, mut loads, mut filled) =
        (out.nrows(), Vec::<Vec<MatRef<T>>>::new(), usize::MAX / 2);
    let span = (PACKED / order).clamp(256, 4096) / 16 * 16;
    for piece in pieces {
        for start in (0..piece.ncols()).step_by(span) {
            let part = piece.subcols(start, span.min(piece.ncols() - start));
            filled += part.ncols().next_multiple_of(16);
            if filled > span {
                filled = part.ncols().next_multiple_of(16);
                loads.push(Vec::new());
            }
            loads.last_mut().expect("there is a load").push(part);
        }
    }
    with_buffer((order + 4) * (span + 32) * size_of::<T>(), |buffer| {
        for (at, parts) in loads.iter().enumerate() {
            let ahead = loads
                .get(at + 1)
                .map(|next| Ahead::of(next))
                .unwrap_or_default();
            pulp::Arch::new().dispatch(Load {
                out: out.as_mut(),
                parts,
                factor: T::of(factor),
                buffer,
                ahead,
            });
        }
    });
}

struct Load<'a, T> {
    out: MatMut<'a, T>,
    parts: &'a [MatRef<'a, T>],
    factor: T,
    buffer: &'a mut [CacheLine],
    ahead: Ahead<'a>,
}

impl<T: CpuReal> WithSimd for Load<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 {
            self.run::<S, 4>(simd)
        } else {
            self.run::<S, 3>(simd)
        }
    }
}

impl<T: CpuReal> Load<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const BLOCK: usize>(mut self, simd: S) {
        let (order, lanes) = (self.out.nrows(), lane_count::<T, S>());
        let depth: usize = self
            .parts
            .iter()
            .map(|part| part.ncols().div_ceil(lanes))
            .sum();
        // An odd pitch spreads the rows over the cache's sets.
        let (packed, pitch, mut start) = (
            bytemuck::cast_slice_mut::<_, T::Pack<S>>(self.buffer),
            depth | 1,
            0,
        );
        for &part in self.parts {
            for index in 0..order {
                pack::<T, S>(row(part, index), &mut packed[index * pitch + start..]);
            }
            start += part.ncols().div_ceil(lanes);
        }
        for top in (0..order).step_by(BLOCK) {
            for left in (0..=top).step_by(BLOCK) {
                // Rows past the last repeat it, and their sums are not stored.
                let (mut upper, mut lower) = ([&packed[..depth]; BLOCK], [&packed[..depth]; BLOCK]);
                for at in 0..BLOCK {
                    upper[at] = &packed[(top + at).min(order - 1) * pitch..][..depth];
                    lower[at] = &packed[(left + at).min(order - 1) * pitch..][..depth];
                }
                let mut sums = [[T::Pack::<S>::zeroed(); BLOCK]; BLOCK];
                self.ahead.during(
                    depth,
                    #[inline(always)]
                    |k| {
                        for i in 0..BLOCK {
                            for j in 0..BLOCK {
                                sums[i][j] = T::fused(simd, upper[i][k], lower[j][k], sums[i][j]);
                            }
                        }
                    },
                );
                let mut totals = [[T::of(0.0); BLOCK]; BLOCK];
                for i in 0..BLOCK {
                    for j in 0..BLOCK {
                        totals[i][j] = T::total(simd, sums[i][j]);
                    }
                }
                for (i, totals) in (top..order).zip(totals) {
                    for (j, total) in (left..order).zip(totals) {
                        self.out[(i, j)] += self.factor * total;
                    }
                }
            }
        }
    }
}
