//! Mode-n unfolding and folding.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::slabs::Nest;
use super::{Array, Gpu};
use crate::backend::ModeView;

static RUNS: Kernel = kernel!("unfold");
static TILES: Kernel = kernel!("unfold_last");

pub(super) fn run(
    gpu: &Gpu,
    ModeView {
        before,
        size,
        after,
    }: ModeView,
    source: &Array,
    out: &Array,
) {
    let nest = Nest::new(
        [before, size, after],
        [
            (0, [size * after, after, 1]),
            (0, [after, before * after, 1]),
        ],
    );
    let by_tiles = after == 1 && before.min(size) >= 16;
    for ([in_source, in_out], piece) in nest.pieces(gpu.link.context.slab_len) {
        let ([befores, sizes, run], [from, to]) = (piece.extents, piece.arrays);
        let len = befores * sizes * run;
        gpu.dispatch(Call {
            kernel: if by_tiles { &TILES } else { &RUNS },
            constants: &[],
            params: &scalars![
                len,
                befores,
                sizes,
                run,
                after,
                source_offset = from.offset,
                source_stride = from.strides[0],
                out_offset = to.offset,
                out_stride = to.strides[1],
            ],
            reads: &[&source.slabs[in_source]],
            writes: &[&out.slabs[in_out]],
            workgroups: if by_tiles {
                befores.div_ceil(32) * sizes.div_ceil(32)
            } else {
                len.div_ceil(4 * THREADS)
            },
        });
    }
}
