//! The product of a sparse matrix and a vector.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::Sparse;
use crate::backend::sparse::NOTHING;

static SPARSE: Kernel = kernel!("sparse");

pub(super) fn run(gpu: &Gpu, matrix: &Sparse<Gpu>, shift: f64, source: &Array, out: &Array) {
    for (band, first) in matrix
        .bands
        .iter()
        .zip((0_usize..).step_by(matrix.band_rows))
    {
        let rows = band.rows;
        gpu.dispatch(Call {
            kernel: &SPARSE,
            constants: &scalars![
                width = band.columns.len / rows,
                weighted = band.weights.is_some(),
                nothing = NOTHING as usize
            ],
            params: &scalars![rows, first, shift],
            reads: &[
                &band.columns,
                band.weights.as_ref().unwrap_or(source),
                source,
            ]
            .map(|array| array.whole(gpu)),
            writes: &[out.whole(gpu)],
            workgroups: rows.div_ceil(THREADS),
        });
    }
}
