//! Products between each task's rows and its weights.

use super::Cpu;
use super::entrywise::halve;
use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::Ragged;

/// Task, first row, first output and length.
type Segment = [u32; 4];

/// Shares the segments among threads. `start_of` says where a segment's part of `out` begins, and
/// `work` receives that part.
fn share<T: Send>(
    segments: &[Segment],
    cost_of_row: usize,
    out: &mut [T],
    start_of: &(impl Fn(&Segment) -> usize + Sync),
    work: &(impl Fn([usize; 4], &mut [T]) + Sync),
) {
    let (Some(first), Some(last)) = (segments.first(), segments.last()) else {
        return;
    };
    let rows = (last[2] + last[3] - first[2]) as usize;
    if segments.len() > 1 && rows * cost_of_row > 4 * GRAIN {
        let (early, late) = segments.split_at(segments.len() / 2);
        let (head, tail) = out.split_at_mut(start_of(&late[0]) - start_of(first));
        rayon::join(
            || share(early, cost_of_row, head, start_of, work),
            || share(late, cost_of_row, tail, start_of, work),
        );
    } else {
        for segment in segments {
            work(
                segment.map(|entry| entry as usize),
                &mut out[start_of(segment) - start_of(first)..],
            );
        }
    }
}

pub(super) fn predict<T: CpuReal>(
    ragged: &Ragged<Cpu<T>>,
    rows: &[T],
    weights: &[T],
    out: &mut [T],
) {
    let width = ragged.width;
    share(
        ragged.table.as_chunks().0,
        width,
        out,
        &|segment| segment[2] as usize,
        &|[task, row, _, len], out| {
            let weights = &weights[task * width..][..width];
            vectorised(
                #[inline(always)]
                || {
                    for (out, row) in out[..len]
                        .iter_mut()
                        .zip(rows[row * width..].chunks_exact(width))
                    {
                        *out = dot(row, weights);
                    }
                },
            );
        },
    );
}

pub(super) fn gather<T: CpuReal>(
    ragged: &Ragged<Cpu<T>>,
    rows: &[T],
    coefficients: &[T],
    depth: usize,
    out: &mut [T],
) {
    let (width, segments) = (ragged.width, ragged.table.as_chunks::<4>().0);
    let start_of = |segment: &Segment| segment[0] as usize * depth * width;
    let out = &mut out[segments.first().map_or(0, start_of)..];
    share(
        segments,
        depth * width,
        out,
        &start_of,
        &|[_, row, output, len], out| {
            let rows = rows[row * width..][..len * width].chunks_exact(width);
            vectorised(
                #[inline(always)]
                || {
                    for (row, coefficients) in
                        rows.zip(coefficients[output * depth..].chunks_exact(depth))
                    {
                        for (out, &coefficient) in out.chunks_exact_mut(width).zip(coefficients) {
                            out.iter_mut()
                                .zip(row)
                                .for_each(|(out, &entry)| *out += coefficient * entry);
                        }
                    }
                },
            );
        },
    );
}

#[inline(always)]
pub(super) fn dot<T: CpuReal>(a: &[T], b: &[T]) -> T {
    let (a, b) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [T::of(0.0); 8];
    for (a, b) in a.0.iter().zip(b.0) {
        for lane in 0..8 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    a.1.iter()
        .zip(b.1)
        .fold(halve(lanes), |sum, (&a, &b)| sum + a * b)
}
