//! The product of a sparse matrix and a vector.

use rayon::prelude::*;

use super::{Cpu, CpuReal, GRAIN};
use crate::backend::Sparse;

pub(super) fn run<T: CpuReal>(matrix: &Sparse<Cpu<T>>, shift: f64, source: &[T], out: &mut [T]) {
    let (rows, shift) = (matrix.band_rows, T::of(shift));
    (
        out.par_chunks_mut(rows),
        source.par_chunks(rows),
        &matrix.bands,
    )
        .into_par_iter()
        .with_min_len(GRAIN.div_ceil(rows))
        .for_each(|(out, own, band)| {
            out.iter_mut()
                .zip(own)
                .for_each(|(out, &own)| *out = shift * own);
            for (columns, weights) in band
                .columns
                .chunks(own.len())
                .zip(band.weights.chunks(own.len()))
            {
                for ((out, &column), &weight) in out.iter_mut().zip(columns).zip(weights) {
                    *out += weight * source[column as usize];
                }
            }
        });
}
