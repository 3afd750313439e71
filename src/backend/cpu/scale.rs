//! Multiplication by broadcast gains.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::Scaling;

pub(super) fn run<T: CpuReal>(scaling: &Scaling, gains: &[T], source: &[T], out: &mut [T]) {
    let Scaling {
        data,
        gain_offset,
        gain_strides,
        ..
    } = *scaling;
    let ([count, rows, cols], [batch_stride, row_stride, _]) = (data.shape, data.strides);
    let (factor, keep, zero) = (T::of(scaling.factor), T::of(scaling.keep), T::of(0.0));
    let read = scaling.source.unwrap_or(data);
    let rows_at_once = GRAIN.div_ceil(cols);
    let matrices = out[data.offset..]
        .par_chunks_mut(batch_stride)
        .take(count)
        .enumerate();
    matrices
        .with_min_len(GRAIN.div_ceil(rows * cols))
        .for_each(|(index, out)| {
            let bands = out
                .par_chunks_mut(rows_at_once * row_stride)
                .take(rows.div_ceil(rows_at_once));
            bands.enumerate().for_each(|(band, out)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for (row, out) in
                            (band * rows_at_once..rows).zip(out.chunks_mut(row_stride))
                        {
                            let source = &source
                                [read.offset + index * read.strides[0] + row * read.strides[1]..]
                                [..cols];
                            let gains = &gains
                                [gain_offset + index * gain_strides[0] + row * gain_strides[1]..];
                            let update = |out: &mut T, value: T| {
                                *out =
                                    if keep == zero { zero } else { keep * *out } + factor * value
                            };
                            let entries = out.iter_mut().zip(source);
                            if gain_strides[2] == 0 {
                                let gain = gains[0];
                                entries.for_each(|(out, &value)| update(out, gain * value));
                            } else {
                                entries
                                    .zip(gains)
                                    .for_each(|((out, &value), &gain)| update(out, gain * value));
                            }
                        }
                    },
                );
            });
        });
}
