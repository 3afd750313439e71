//! `out (+)= factor a b`, as sums of outer products in registers: a few rows by a few vectors.

use std::ops::Range;

use bytemuck::Zeroable;
use faer::{MatMut, MatRef};
use pulp::{Simd, WithSimd};

use super::ahead::Ahead;
use super::packing::{CacheLine, pack, row, with_buffer};
use crate::backend::cpu::simd::{CpuReal, lane_count};

/// The terms, and the entries of `b`, that are packed at a time.
const DEPTH: usize = 256;
const PACKED: usize = 48_000;
/// The rows of the last bands, where whole ones would be padded.
const SHORT: usize = 4;

/// The rows of `out` are contiguous, and so are the rows or the columns of each operand.
pub(crate) struct Outer<'a, T> {
    pub out: MatMut<'a, T>,
    pub a: MatRef<'a, T>,
    pub b: MatRef<'a, T>,
    pub factor: f64,
    pub adds: bool,
    /// Only the lower triangle is wanted.
    pub lower: bool,
}

impl<T: CpuReal> Outer<'_, T> {
    /// Fetches the next part of `b` as it goes, and during the last part whatever is `ahead`.
    pub fn run(mut self, mut ahead: Ahead) {
        let (depth, cols) = self.b.shape();
        let terms = depth.div_ceil(depth.div_ceil(DEPTH));
        let span = cols
            .div_ceil(cols.div_ceil(PACKED / terms))
            .next_multiple_of(48);
        let corners = (0..cols)
            .step_by(span)
            .flat_map(|left| (0..depth).step_by(terms).map(move |first| (first, left)));
        let part = |(first, left): (usize, usize)| {
            self.b
                .submatrix(first, left, terms.min(depth - first), span.min(cols - left))
        };
        let mut corners = corners.peekable();
        with_buffer(terms * span * size_of::<T>(), |buffer| {
            while let Some((first, left)) = corners.next() {
                let (b, top) = (part((first, left)), if self.lower { left } else { 0 });
                let rows = self.a.nrows() - top;
                let piece = Outer {
                    out: self.out.as_mut().submatrix_mut(top, left, rows, b.ncols()),
                    a: self.a.submatrix(top, first, rows, b.nrows()),
                    b,
                    adds: self.adds || first > 0,
                    ..self
                };
                let ahead = corners.peek().map_or_else(
                    || std::mem::take(&mut ahead),
                    |&next| Ahead::of(&[part(next)]),
                );
                pulp::Arch::new().dispatch(Load {
                    piece,
                    buffer,
                    ahead,
                });
            }
        });
    }
}

struct Load<'a, T> {
    piece: Outer<'a, T>,
    buffer: &'a mut [CacheLine],
    ahead: Ahead<'a>,
}

impl<T: CpuReal> WithSimd for Load<'_, T> {
    type Output = ();

    /// The sums, a row of the panel and an entry of `a` must leave a register spare. With none, the
    /// compiler keeps a sum in memory, which halves the rate.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 {
            self.run::<S, 8, 3>(simd)
        } else {
            self.run::<S, 6, 2>(simd)
        }
    }
}

impl<T: CpuReal> Load<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize, const PANEL: usize>(self, simd: S) {
        let Self {
            mut piece,
            buffer,
            mut ahead,
        } = self;
        let ((depth, cols), width) = (piece.b.shape(), PANEL * lane_count::<T, S>());
        let packed = &mut bytemuck::cast_slice_mut::<_, T::Pack<S>>(buffer)
            .as_chunks_mut::<PANEL>()
            .0[..cols.div_ceil(width) * depth];
        if piece.b.col_stride() == 1 {
            for k in 0..depth {
                for (panel, entries) in row(piece.b, k).chunks(width).enumerate() {
                    pack::<T, S>(entries, &mut packed[panel * depth + k]);
                }
            }
        } else {
            transpose(
                piece.b.transpose(),
                width,
                bytemuck::cast_slice_mut(packed.as_flattened_mut()),
            );
        }
        let rows = piece.a.nrows();
        let tall = match rows % ROWS {
            1 | 2 if ROWS < 2 * SHORT => (rows - rows % ROWS).saturating_sub(ROWS),
            rest if rest <= SHORT => rows - rest,
            _ => rows,
        };
        piece.bands::<S, ROWS, PANEL>(simd, 0..tall, packed, &mut ahead);
        piece.bands::<S, SHORT, PANEL>(simd, tall..rows, packed, &mut ahead);
    }
}

/// Packs panels from the columns of `b`, which are the rows of `columns`.
#[inline(always)]
fn transpose<T: CpuReal>(columns: MatRef<T>, width: usize, packed: &mut [T]) {
    let (cols, depth) = columns.shape();
    for (panel, packed) in packed.chunks_mut(depth * width).enumerate() {
        for (at, col) in (panel * width..cols).take(width).enumerate() {
            for (out, &entry) in packed.chunks_exact_mut(width).zip(row(columns, col)) {
                out[at] = entry;
            }
        }
    }
}

impl<T: CpuReal> Outer<'_, T> {
    #[inline(always)]
    fn bands<S: Simd, const ROWS: usize, const PANEL: usize>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        packed: &[[T::Pack<S>; PANEL]],
        ahead: &mut Ahead,
    ) {
        if rows.is_empty() {
            return;
        }
        let (depth, lanes) = (self.a.ncols(), lane_count::<T, S>());
        let mut band = [[T::of(0.0); DEPTH]; ROWS];
        for top in rows.clone().step_by(ROWS) {
            let height = ROWS.min(rows.end - top);
            if self.a.col_stride() == 1 {
                for (at, out) in band[..height].iter_mut().enumerate() {
                    out[..depth].copy_from_slice(row(self.a, top + at));
                }
            } else {
                for k in 0..depth {
                    for (out, &entry) in band.iter_mut().zip(&row(self.a.transpose(), k)[top..]) {
                        out[k] = entry;
                    }
                }
            }
            let cols = self
                .out
                .ncols()
                .min(if self.lower { top + height } else { usize::MAX });
            for (left, panel) in (0..cols).step_by(PANEL * lanes).zip(packed.chunks(depth)) {
                match (cols - left).div_ceil(lanes) {
                    1 => {
                        self.store::<S, ROWS, 1>(simd, top, left, block(simd, &band, panel, ahead))
                    }
                    2 if PANEL > 2 => {
                        self.store::<S, ROWS, 2>(simd, top, left, block(simd, &band, panel, ahead))
                    }
                    _ => self.store::<S, ROWS, PANEL>(
                        simd,
                        top,
                        left,
                        block(simd, &band, panel, ahead),
                    ),
                }
            }
        }
    }

    #[inline(always)]
    fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        top: usize,
        left: usize,
        sums: [[T::Pack<S>; VECTORS]; ROWS],
    ) {
        let (factor, lanes) = (T::of(self.factor), lane_count::<T, S>());
        for (at, sums) in (top..self.out.nrows()).zip(&sums) {
            let out = self
                .out
                .as_mut()
                .row_mut(at)
                .try_as_row_major_mut()
                .expect("rows are contiguous");
            for (out, &sum) in out.as_slice_mut()[left..].chunks_mut(lanes).zip(sums) {
                if out.len() == lanes {
                    let out: &mut [u8] = bytemuck::cast_slice_mut(out);
                    let kept = if self.adds {
                        bytemuck::pod_read_unaligned(out)
                    } else {
                        Zeroable::zeroed()
                    };
                    out.copy_from_slice(bytemuck::bytes_of(&T::fused(
                        simd,
                        T::spread(simd, factor),
                        sum,
                        kept,
                    )));
                } else {
                    for (out, &sum) in out.iter_mut().zip(bytemuck::cast_slice::<_, T>(&[sum])) {
                        *out = factor * sum + if self.adds { *out } else { T::of(0.0) };
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn block<T: CpuReal, S: Simd, const ROWS: usize, const PANEL: usize, const VECTORS: usize>(
    simd: S,
    band: &[[T; DEPTH]; ROWS],
    panel: &[[T::Pack<S>; PANEL]],
    ahead: &mut Ahead,
) -> [[T::Pack<S>; VECTORS]; ROWS] {
    let mut sums = [[T::Pack::<S>::zeroed(); VECTORS]; ROWS];
    ahead.during(
        panel.len().min(DEPTH),
        #[inline(always)]
        |k| {
            for i in 0..ROWS {
                let entry = T::spread(simd, band[i][k]);
                for j in 0..VECTORS {
                    sums[i][j] = T::fused(simd, entry, panel[k][j], sums[i][j]);
                }
            }
        },
    );
    sums
}
