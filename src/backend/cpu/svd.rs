//! Batched thin SVD.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{self, ComputeSvdVectors::Thin};
use faer::{ColMut, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::Cpu;
use super::simd::CpuReal;
use crate::backend::{Backend, Eigen, Matrices, Product, Refinement, Storage, WideSvd};
use crate::data::{convert, epsilon};
use crate::error::{Error, Result};

/// A batch uses Gram matrices if it has at least `FEWEST` matrices, with `n <= MOST_ROWS` and `m >= WIDTH n`.
const FEWEST: usize = 8;
const MOST_ROWS: usize = 32;
const WIDTH: usize = 2;
/// The error that a Gram matrix may add to the vectors, in roundings of the batch's type.
const ROUNDINGS: f64 = 500.0;

pub(super) fn run<T: CpuReal>(
    batch: Vec<T>,
    shape @ [count, n, m]: [usize; 3],
) -> Result<WideSvd<Vec<T>>> {
    let narrowed = |svd: WideSvd<Vec<f64>>| WideSvd {
        left: convert(svd.left),
        values: convert(svd.values),
        right: convert(svd.right),
    };
    if count >= FEWEST && n <= MOST_ROWS && m >= WIDTH * n {
        let least_square = f64::EPSILON / (ROUNDINGS * epsilon::<T>()).min(1e-8);
        return through_grams(convert(batch), shape, least_square).map(narrowed);
    }
    // On wide matrices faer starts with a QR that drops what is under `m` roundings of a column's
    // norm, which in f32 can be everything.
    if size_of::<T>() == 4 && 2 * m > 3 * n {
        return by_faer(&convert::<T, f64>(batch), shape).map(narrowed);
    }
    by_faer(&batch, shape)
}

/// This is several times as fast as faer, which redoes any matrix with `(s_min / s_max)^2 <= least_square`.
fn through_grams(
    batch: Vec<f64>,
    [count, n, m]: [usize; 3],
    least_square: f64,
) -> Result<WideSvd<Vec<f64>>> {
    let (cpu, wide) = (Cpu::<f64>::new(), Matrices::batch(count, n, m));
    let mut eigen = Eigen::new(&cpu, &[(count, n)]);
    let (square, mut right) = (eigen.groups[0].matrices(), cpu.zeros(wide.len()));
    cpu.product(
        &Product::gram(wide, square),
        &batch,
        &batch,
        &mut eigen.matrices,
    );
    cpu.decompose(&mut eigen, Refinement::Exact);
    cpu.product(
        &Product::packed(square, wide),
        &eigen.basis,
        &batch,
        &mut right,
    );
    let (mut left, mut values) = (eigen.basis, eigen.values);
    let parts = (
        batch.par_chunks(n * m),
        left.par_chunks_mut(n * n),
        values.par_chunks_mut(n),
        right.par_chunks_mut(n * m),
    );
    parts
        .into_par_iter()
        .try_for_each(|(matrix, left, values, right)| {
            if values[n - 1] > least_square * values[0] {
                for (value, row) in values.iter_mut().zip(right.chunks_mut(m)) {
                    *value = value.sqrt();
                    let gain = value.recip();
                    row.iter_mut().for_each(|entry| *entry *= gain);
                }
                return Ok(());
            }
            by_faer(matrix, [1, n, m]).map(|svd| {
                left.copy_from_slice(&svd.left);
                values.copy_from_slice(&svd.values);
                right.copy_from_slice(&svd.right);
            })
        })?;
    Ok(WideSvd {
        left,
        values,
        right,
    })
}

fn by_faer<T: CpuReal>(batch: &[T], [count, n, m]: [usize; 3]) -> Result<WideSvd<Vec<T>>> {
    let zeros = bytemuck::zeroed_vec::<T>;
    let mut result = WideSvd {
        left: zeros(count * n * n),
        values: zeros(count * n),
        right: zeros(count * n * m),
    };
    let need = svd::svd_scratch::<T>(m, n, Thin, Thin, Par::Seq, Default::default());
    (
        batch.par_chunks(n * m),
        result.left.par_chunks_mut(n * n),
        result.values.par_chunks_mut(n),
        result.right.par_chunks_mut(n * m),
    )
        .into_par_iter()
        .try_for_each_init(
            || MemBuffer::new(need),
            // Read by columns, each matrix is its own transpose, so the two sides trade places.
            |memory, (matrix, left, values, right)| {
                svd::svd(
                    MatRef::from_column_major_slice(matrix, m, n),
                    ColMut::from_slice_mut(values).as_diagonal_mut(),
                    Some(MatMut::from_column_major_slice_mut(right, m, n)),
                    Some(MatMut::from_column_major_slice_mut(left, n, n)),
                    Par::Seq,
                    MemStack::new(memory),
                    Default::default(),
                )
            },
        )
        .map_err(|_| Error::Numerical("the SVD did not converge".into()))?;
    Ok(result)
}
