//! Products of some rows of a sparse matrix and a dense table. WGSL has no atomic sum of floats, so the
//! adjoint expands its batch and takes a dense product.

use super::arena::{Scratch, Slab};
use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu, product};
use crate::backend::{Matrices, Product, RowProduct};

static GATHER: Kernel = kernel!("sparse_rows_gather", "scramble", "dropout", "sparse_rows");
static EXPAND: Kernel = kernel!("sparse_rows_expand", "scramble", "dropout", "sparse_rows");

/// Runs a kernel with a thread for each of the `each` entries that a row has in `out`.
fn run(
    gpu: &Gpu,
    kernel: &'static Kernel,
    rows: &RowProduct<Gpu>,
    table: Option<&Array>,
    (out, each): (&Array, usize),
) {
    let ([members, batch], matrix, dropout) = (rows.extents(), rows.matrix, rows.dropout);
    let (order, stride, first) = rows.batch.map_or((&matrix.starts, 0, 0), |batch| {
        (batch.order, batch.stride, batch.first)
    });
    let reads = [order, &matrix.starts, &matrix.columns, &matrix.values]
        .into_iter()
        .chain(table);
    let reads: Vec<&Slab> = reads.map(|array| array.whole(gpu)).collect();
    let len = members * batch * each;
    let trips = table.map_or(1, |_| matrix.entries.div_ceil(matrix.shape[0].max(1)));
    let call = Call {
        kernel,
        constants: &scalars![batched = rows.batch.is_some()],
        params: &scalars![
            len,
            batch,
            stride,
            first,
            width = rows.width,
            depth = matrix.shape[1],
            first_dropped = rows.first_dropped,
            key = dropout.key as usize,
            threshold = dropout.threshold() as usize,
            gain = dropout.gain()
        ],
        reads: &reads,
        writes: &[out.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    };
    gpu.dispatch_long(UNTILED * len * trips, call);
}

pub(super) fn gather(gpu: &Gpu, rows: &RowProduct<Gpu>, table: &Array, out: &Array) {
    run(gpu, &GATHER, rows, Some(table), (out, rows.width));
}

pub(super) fn scatter(gpu: &Gpu, rows: &RowProduct<Gpu>, slopes: &Array, table: &mut Array) {
    let ([members, len], depth) = (rows.extents(), rows.matrix.shape[1]);
    gpu.with_scratch(Scratch::Tensor, members * len * depth, |dense| {
        run(gpu, &EXPAND, rows, None, (dense, depth));
        let [left, right] = [depth, rows.width].map(|cols| Matrices::batch(members, len, cols));
        product::run(
            gpu,
            &Product::packed(left.transposed(), right),
            dense,
            slopes,
            table,
        );
    });
}
