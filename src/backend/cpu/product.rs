//! Batched matrix products, cut along whichever axis is long.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::ReborrowMut;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::simd::CpuReal;
use super::skinny::{Ahead, Outer, add_gram};
use crate::backend::{Matrices, Product};

/// Multiplications that are worth handing to another thread.
const WORK_GRAIN: usize = 1 << 21;
/// The least entries of an operand in one share of a long sum, so that fetching ahead pays.
const SHARE: usize = 1 << 18;
/// The most partial sums of one deep product.
const MOST_PARTIALS: usize = 32;
/// The most terms in one running sum.
const DEPTH_RUN: usize = 4096;
/// The side of a tile of a large product.
const TILE: usize = 512;
/// The longest side for which the skinny kernels beat faer's.
const SKINNY: usize = 320;

/// Matrix `index` of a batch.
pub(super) fn view<'a, T>(matrices: &Matrices, index: usize, data: &'a [T]) -> MatRef<'a, T> {
    let data = &data[matrices.offset + index * matrices.batch_stride()..];
    let ([_, rows, cols], [_, row_stride, col_stride]) = (matrices.shape, matrices.strides);
    if col_stride == 1 && row_stride >= cols {
        MatRef::from_column_major_slice_with_stride(data, cols, rows, row_stride).transpose()
    } else {
        MatRef::from_column_major_slice_with_stride(data, rows, cols, col_stride)
    }
}

pub(super) fn view_mut<T>(
    data: &mut [T],
    rows: usize,
    cols: usize,
    row_stride: usize,
) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_with_stride_mut(data, cols, rows, row_stride).transpose_mut()
}

/// `out (+)= factor a b` on this thread. A symmetric product fills the lower triangle only.
fn multiply<T: CpuReal>(
    out: MatMut<T>,
    accum: Accum,
    a: MatRef<T>,
    b: MatRef<T>,
    factor: f64,
    symmetric: bool,
) {
    let full = BlockStructure::Rectangular;
    let sides = [a.nrows(), b.ncols(), a.ncols()];
    let copies_little =
        (a.col_stride() == 1 || sides[1] >= 32) && (b.col_stride() == 1 || sides[0] >= 64);
    if out.col_stride() == 1
        && copies_little
        && sides[0] > 1
        && sides[1] >= 16
        && sides[2] > 1
        && sides.iter().any(|&side| side <= SKINNY)
    {
        return Outer {
            out,
            a,
            b,
            factor,
            adds: accum == Accum::Add,
            lower: symmetric,
        }
        .run(Ahead::default());
    }
    if symmetric {
        triangular::matmul(
            out,
            BlockStructure::TriangularLower,
            accum,
            a,
            full,
            b,
            full,
            T::of(factor),
            Par::Seq,
        );
    } else {
        faer::linalg::matmul::matmul(out, accum, a, b, T::of(factor), Par::Seq);
    }
}

pub(super) fn run<T: CpuReal>(product: &Product, a: &[T], b: &[T], out: &mut [T]) {
    let [count, rows, cols, depth] = product.extents();
    let out = &mut out[product.out.offset..];
    let row_stride = product.out.strides[1];
    let multiply = |index: usize, out: MatMut<T>, accum: Accum| {
        let (a, b) = (view(&product.a, index, a), view(&product.b, index, b));
        tiled(product, out, accum, a, b);
    };
    if product.is_summed() || count == 1 {
        let mut out = view_mut(out, rows, cols, row_stride);
        let accum = prepare(out.rb_mut(), product.keep);
        if (count > 1 && product.symmetric) || count * depth > DEPTH_RUN.max(4 * rows.max(cols)) {
            summed(product, a, b, out.rb_mut(), accum);
        } else {
            for index in 0..count {
                let accum = if index == 0 { accum } else { Accum::Add };
                multiply(index, out.rb_mut(), accum);
            }
        }
        return mirror(product, out);
    }
    let least = WORK_GRAIN / (rows * cols * depth).max(256);
    let items = out
        .par_chunks_mut(product.out.strides[0])
        .take(count)
        .enumerate();
    items.with_min_len(least.max(1)).for_each(|(index, out)| {
        let mut out = view_mut(out, rows, cols, row_stride);
        let accum = prepare(out.rb_mut(), product.keep);
        multiply(index, out.rb_mut(), accum);
        mirror(product, out);
    });
}

fn prepare<T: CpuReal>(mut out: MatMut<T>, keep: f64) -> Accum {
    if keep != 0.0 && keep != 1.0 {
        out *= faer::Scale(T::of(keep));
    }
    if keep == 0.0 {
        Accum::Replace
    } else {
        Accum::Add
    }
}

fn mirror<T: CpuReal>(product: &Product, mut out: MatMut<T>) {
    if product.symmetric {
        for row in 1..out.nrows() {
            for col in 0..row {
                out[(col, row)] = out[(row, col)];
            }
        }
    }
}

/// Halves the longer side of the output until a piece is one thread's work.
fn tiled<T: CpuReal>(product: &Product, out: MatMut<T>, accum: Accum, a: MatRef<T>, b: MatRef<T>) {
    let (rows, cols) = out.shape();
    if rows * cols * a.ncols() <= 2 * WORK_GRAIN || rows.max(cols) <= TILE {
        return multiply(out, accum, a, b, product.factor, product.symmetric);
    }
    let half = (rows.max(cols) / 2).next_multiple_of(64);
    if product.symmetric {
        let (first, _, below, second) = out.split_at_mut(half, half);
        let ((a0, a1), (b0, b1)) = (a.split_at_row(half), b.split_at_col(half));
        let plain = Product {
            symmetric: false,
            ..*product
        };
        rayon::join(
            || tiled(&plain, below, accum, a1, b0),
            || {
                rayon::join(
                    || tiled(product, first, accum, a0, b0),
                    || tiled(product, second, accum, a1, b1),
                )
            },
        );
    } else if rows >= cols {
        let ((top, bottom), (a0, a1)) = (out.split_at_row_mut(half), a.split_at_row(half));
        rayon::join(
            || tiled(product, top, accum, a0, b),
            || tiled(product, bottom, accum, a1, b),
        );
    } else {
        let ((left, right), (b0, b1)) = (out.split_at_col_mut(half), b.split_at_col(half));
        rayon::join(
            || tiled(product, left, accum, a, b0),
            || tiled(product, right, accum, a, b1),
        );
    }
}

/// A small output with a long sum: each thread takes a share of the sum, and holds it by rows.
fn summed<T: CpuReal>(product: &Product, a: &[T], b: &[T], mut out: MatMut<T>, accum: Accum) {
    let [count, rows, cols, depth] = product.extents();
    let runs_each = depth.div_ceil(DEPTH_RUN);
    let runs = count * runs_each;
    let work = count * rows * cols.max(16) * depth;
    let shares = (work / WORK_GRAIN)
        .min(count * depth / (16 * rows.max(cols)))
        .min(
            (count * depth * rows.max(cols) / SHARE)
                .next_power_of_two()
                .max(2),
        )
        .clamp(1, MOST_PARTIALS)
        .min(runs);
    let is_gram = product.symmetric
        && std::ptr::eq(
            view(&product.a, 0, a).as_ptr(),
            view(&product.b, 0, b).as_ptr(),
        );
    let partial = |share: usize| {
        let mut sum = Mat::<T>::zeros(cols, rows);
        let operands = (share * runs / shares..(share + 1) * runs / shares).map(|run| {
            let (index, start) = (run / runs_each, run % runs_each * DEPTH_RUN);
            let len = DEPTH_RUN.min(depth - start);
            (
                view(&product.a, index, a).subcols(start, len),
                view(&product.b, index, b).subrows(start, len),
            )
        });
        if is_gram && product.a.strides[2] == 1 && depth >= 8 && rows <= SKINNY {
            add_gram(
                sum.as_mut().transpose_mut(),
                &operands.map(|(a, _)| a).collect::<Vec<_>>(),
                product.factor,
            );
        } else {
            operands
                .for_each(|(a, b)| tiled(product, sum.as_mut().transpose_mut(), Accum::Add, a, b));
        }
        sum
    };
    let partials: Vec<Mat<T>> = (0..shares).into_par_iter().map(partial).collect();
    let total = partials
        .into_iter()
        .reduce(|total, partial| total + partial)
        .expect("there is a share");
    match accum {
        Accum::Replace => out.copy_from(total.transpose()),
        Accum::Add => out += total.transpose(),
    }
}
