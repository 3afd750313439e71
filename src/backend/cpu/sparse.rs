//! The product of a sparse matrix and a vector.

use rayon::prelude::*;

use super::Cpu;
use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::Sparse;
use crate::backend::sparse::NOTHING;

pub(super) fn run<T: CpuReal>(matrix: &Sparse<Cpu<T>>, shift: f64, source: &[T], out: &mut [T]) {
    let rows = matrix.band_rows;
    (out.par_chunks_mut(rows), &matrix.bands)
        .into_par_iter()
        .enumerate()
        .with_min_len(GRAIN.div_ceil(rows))
        .for_each(|(number, (out, band))| {
            let out = &mut out[..band.rows];
            if shift == 0.0 {
                out.fill(T::of(0.0));
            } else {
                let pairs = out.iter_mut().zip(&source[number * rows..]);
                pairs.for_each(|(out, &value)| *out = T::of(shift) * value);
            }
            let Some(weights) = &band.weights else {
                for (out, &column) in out.iter_mut().zip(&band.columns) {
                    *out += if column == NOTHING {
                        T::of(0.0)
                    } else {
                        source[column as usize]
                    };
                }
                return;
            };
            for (columns, weights) in band
                .columns
                .chunks(band.rows)
                .zip(weights.chunks(band.rows))
            {
                for ((out, &column), &weight) in out.iter_mut().zip(columns).zip(weights) {
                    *out += weight * source[column as usize];
                }
            }
        });
}
