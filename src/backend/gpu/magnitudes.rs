//! The size of each row's largest entry.

use super::kernel::{Call, Kernel, kernel, scalars};
use super::slabs::Nest;
use super::{Array, Gpu};
use crate::backend::Storage;

static MAGNITUDES: Kernel = kernel!("magnitudes");

const SPAN: usize = 4096;

pub(super) fn run(gpu: &Gpu, [count, len]: [usize; 2], source: &Array) -> Array {
    let out = gpu.zeros(count);
    let nest = Nest::new([count, len], [(0, [len, 1]), (0, [1, 0])]);
    for ([in_source, in_out], piece) in nest.pieces(gpu.slab_len()) {
        let ([count, width], [read, written]) = (piece.extents, piece.arrays);
        let spans = width.div_ceil(SPAN);
        gpu.dispatch(Call {
            kernel: &MAGNITUDES,
            constants: &scalars![span = SPAN],
            params: &scalars![
                spans,
                len = width,
                stride = len,
                offset = read.offset,
                out_offset = written.offset
            ],
            reads: &[&source.slabs[in_source]],
            writes: &[&out.slabs[in_out]],
            workgroups: count * spans,
        });
    }
    out
}
