//! Multiplication by broadcast gains.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::slabs::Nest;
use super::{Array, Gpu};
use crate::backend::Scaling;

static SCALE: Kernel = kernel!("scale");

pub(super) fn run(gpu: &Gpu, scaling: &Scaling, gains: &Array, source: &Array, out: &Array) {
    let Scaling {
        data,
        source: read,
        gain_offset,
        gain_strides,
        factor,
        keep,
    } = *scaling;
    let read = read.unwrap_or(data);
    let nest = Nest::new(
        data.shape,
        [
            (data.offset, data.strides),
            (read.offset, read.strides),
            (gain_offset, gain_strides),
        ],
    );
    for ([in_data, in_source, in_gains], piece) in nest.pieces(gpu.link.context.slab_len) {
        let ([count, rows, cols], [data, read, gain]) = (piece.extents, piece.arrays);
        let len = count * rows * cols;
        gpu.dispatch(Call {
            kernel: &SCALE,
            constants: &[],
            params: &scalars![
                len,
                rows,
                cols,
                factor,
                keep,
                offset = data.offset,
                batch_stride = data.strides[0],
                row_stride = data.strides[1],
                source_offset = read.offset,
                source_batch = read.strides[0],
                source_row = read.strides[1],
                gain_offset = gain.offset,
                gain_batch = gain.strides[0],
                gain_row = gain.strides[1],
                gain_col = gain.strides[2],
            ],
            reads: &[&gains.slabs[in_gains], &source.slabs[in_source]],
            writes: &[&out.slabs[in_data]],
            workgroups: len.div_ceil(THREADS),
        });
    }
}
