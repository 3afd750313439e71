//! Batched thin SVD, a matrix to a thread.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{self, ComputeSvdVectors::Thin};
use faer::{ColMut, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::CpuReal;
use crate::backend::WideSvd;
use crate::data::convert;
use crate::error::{Error, Result};

pub(super) fn run<T: CpuReal>(batch: &[T], [count, n, m]: [usize; 3]) -> Result<WideSvd<Vec<T>>> {
    // On wide matrices faer starts with a QR that drops what is under `m` roundings of a column's
    // norm, which in f32 can be everything.
    if size_of::<T>() == 4 && 2 * m > 3 * n {
        let WideSvd {
            left,
            values,
            right,
        } = run(
            &batch.iter().map(|entry| entry.wide()).collect::<Vec<f64>>(),
            [count, n, m],
        )?;
        return Ok(WideSvd {
            left: convert(left),
            values: convert(values),
            right: convert(right),
        });
    }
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
