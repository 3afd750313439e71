//! Products of some rows of a sparse matrix and a dense table. A run of columns stays in registers
//! while a row's entries go by.

use rayon::prelude::*;

use super::Cpu;
use super::product;
use super::simd::{CpuReal, vectorised};
use crate::backend::{Matrices, Product, RowProduct, scramble};

/// The multiplications that are worth handing to another thread.
const WORK_GRAIN: usize = 1 << 22;
/// A batch with this share of its entries is faster as a dense product, which reuses the table in registers.
const DENSE: f64 = 0.2;

/// Calls `$run::<T, N>(start, ..)` on runs of `N` columns that make up the `$width`.
macro_rules! by_runs {
    ($width:expr, $run:ident($($argument:expr),*)) => {{
        let mut start = 0;
        by_runs!(@each start, $width, $run($($argument),*), 64);
        by_runs!(@each start, $width, $run($($argument),*), 16);
        by_runs!(@each start, $width, $run($($argument),*), 4);
        by_runs!(@each start, $width, $run($($argument),*), 1);
    }};
    (@each $start:ident, $width:expr, $run:ident($($argument:expr),*), $len:literal) => {
        for _ in 0..($width - $start) / $len {
            $run::<T, $len>($start, $($argument),*);
            $start += $len;
        }
    };
}

#[inline(always)]
fn gather_run<T: CpuReal, const N: usize>(
    start: usize,
    (columns, values): (&[u32], &[T]),
    table: &[T],
    out: &mut [T],
) {
    let mut sums = [T::of(0.0); N];
    for (&column, &value) in columns.iter().zip(values) {
        let row = &table[column as usize * out.len() + start..][..N];
        (0..N).for_each(|at| sums[at] += value * row[at]);
    }
    out[start..][..N].copy_from_slice(&sums);
}

#[inline(always)]
fn scatter_run<T: CpuReal, const N: usize>(
    start: usize,
    (columns, values): (&[u32], &[T]),
    slopes: &[T],
    table: &mut [T],
) {
    let run: [T; N] = std::array::from_fn(|at| slopes[start + at]);
    for (&column, &value) in columns.iter().zip(values) {
        let row = &mut table[column as usize * slopes.len() + start..][..N];
        (0..N).for_each(|at| row[at] += value * run[at]);
    }
}

/// The columns and values of the row at a `position` of a member's batch. `kept` holds them after dropout.
#[inline(always)]
fn entries<'a, T: CpuReal>(
    product: &'a RowProduct<Cpu<T>>,
    [member, position]: [usize; 2],
    kept: &'a mut (Vec<u32>, Vec<T>),
) -> (&'a [u32], &'a [T]) {
    let (matrix, dropout) = (product.matrix, product.dropout);
    let row = product.batch.map_or(position, |batch| {
        batch.order[member * batch.stride + batch.first + position] as usize
    });
    let range = matrix.starts[row] as usize..matrix.starts[row + 1] as usize;
    let (columns, values) = (&matrix.columns[range.clone()], &matrix.values[range]);
    if dropout.share == 0.0 {
        return (columns, values);
    }
    let first = scramble(dropout.key.wrapping_add(member as u32))
        .wrapping_add((position * matrix.shape[1]) as u32);
    let (threshold, gain) = (dropout.threshold(), T::of(dropout.gain()));
    kept.0.clear();
    kept.1.clear();
    for (&column, &value) in columns.iter().zip(values) {
        let is_spared = (column as usize) < product.first_dropped;
        if is_spared || scramble(first.wrapping_add(column)) >= threshold {
            kept.0.push(column);
            kept.1.push(if is_spared { value } else { value * gain });
        }
    }
    (&kept.0, &kept.1)
}

/// The batch as dense matrices, if it is full enough, with the views of those, of the table and of their product.
fn expanded<T: CpuReal>(product: &RowProduct<Cpu<T>>) -> Option<(Vec<T>, [Matrices; 3])> {
    let ([members, len], [rows, depth]) = (product.extents(), product.matrix.shape);
    product
        .batch
        .filter(|_| product.matrix.entries as f64 > DENSE * rows as f64 * depth as f64)?;
    let (mut dense, mut kept) = (vec![T::of(0.0); members * len * depth], Default::default());
    for (line, dense) in dense.chunks_exact_mut(depth).enumerate() {
        let (columns, values) = entries(product, [line / len, line % len], &mut kept);
        columns
            .iter()
            .zip(values)
            .for_each(|(&column, &value)| dense[column as usize] = value);
    }
    Some((
        dense,
        [[len, depth], [depth, product.width], [len, product.width]]
            .map(|[rows, cols]| Matrices::batch(members, rows, cols)),
    ))
}

pub(super) fn gather<T: CpuReal>(product: &RowProduct<Cpu<T>>, table: &[T], out: &mut [T]) {
    if let Some((dense, [inputs, weights, units])) = expanded(product) {
        return product::run(&Product::new(inputs, weights, units), &dense, table, out);
    }
    let ([members, len], width, [rows, depth]) =
        (product.extents(), product.width, product.matrix.shape);
    let band = WORK_GRAIN.div_ceil((1 + product.matrix.entries / rows.max(1)) * width.max(8));
    let bands = out[..members * len * width]
        .par_chunks_mut(band * width)
        .enumerate();
    bands.for_each(|(number, out)| {
        let mut kept = Default::default();
        vectorised(
            #[inline(always)]
            || {
                for (line, out) in (number * band..).zip(out.chunks_exact_mut(width)) {
                    let (member, position) = if members == 1 {
                        (0, line)
                    } else {
                        (line / len, line % len)
                    };
                    let (row, table) = (
                        entries(product, [member, position], &mut kept),
                        &table[member * depth * width..],
                    );
                    by_runs!(width, gather_run(row, table, out));
                }
            },
        );
    });
}

pub(super) fn scatter<T: CpuReal>(product: &RowProduct<Cpu<T>>, slopes: &[T], table: &mut [T]) {
    if let Some((dense, [inputs, weights, units])) = expanded(product) {
        return product::run(
            &Product::new(inputs.transposed(), units, weights),
            &dense,
            slopes,
            table,
        );
    }
    let ([members, len], width, mut kept) = (product.extents(), product.width, Default::default());
    let tables = table
        .chunks_mut(product.matrix.shape[1] * width)
        .take(members);
    for (member, (table, slopes)) in tables.zip(slopes.chunks(len * width)).enumerate() {
        table.fill(T::of(0.0));
        vectorised(
            #[inline(always)]
            || {
                for (position, slopes) in slopes.chunks_exact(width).enumerate() {
                    let row = entries(product, [member, position], &mut kept);
                    by_runs!(width, scatter_run(row, slopes, table));
                }
            },
        );
    }
}
