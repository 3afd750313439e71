//! The normal equations of a CP factor's rows: residuals, sums over short pieces, and their totals.

use super::arena::Scratch;
use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::{RowCells, RowSums};

static RESIDUALS: Kernel = kernel!("row_cells_residuals", "stack");
static PIECES: Kernel = kernel!("row_cells_pieces", "stack");
static TOTAL: Kernel = kernel!("row_cells_total");

pub(super) fn run(
    gpu: &Gpu,
    cells: &RowCells<Gpu>,
    [rank, width]: [usize; 2],
    stack: &Array,
    out: RowSums<Array>,
) {
    let RowCells {
        first_row,
        rows,
        count,
        others,
        ref partners,
        ref pieces,
        ..
    } = *cells;
    if pieces.most_in_a_row > MOST_TRIPS {
        return gpu.fail("one index has too many observations for it".into());
    }
    let square = (width + 1).pow(2);
    let entries = (pieces.starts.len - 1) * square;
    // A workgroup of 64 threads takes a square of up to 8 x 8 blocks of 4 x 4.
    let quads = (width + 1).div_ceil(4);
    let side = quads.next_power_of_two().min(8);
    let tiles = quads.div_ceil(side);
    gpu.with_scratch(Scratch::Thin, count, |residuals| {
        gpu.dispatch_long(
            UNTILED * count * width * others,
            Call {
                kernel: &RESIDUALS,
                constants: &[],
                params: &scalars![count, others, rank, width, rows, first_row],
                reads: &[stack, partners, &cells.starts, &cells.values]
                    .map(|array| array.whole(gpu)),
                writes: &[residuals.whole(gpu)],
                workgroups: count.div_ceil(THREADS),
            },
        );
        gpu.with_scratch(Scratch::Tensor, entries, |partials| {
            gpu.dispatch_long(
                count * (square + UNTILED * tiles * width * others),
                Call {
                    kernel: &PIECES,
                    constants: &scalars![side],
                    params: &scalars![count, others, rank, width, tiles],
                    reads: &[stack, partners, &pieces.starts, residuals]
                        .map(|array| array.whole(gpu)),
                    writes: &[partials.whole(gpu)],
                    workgroups: (pieces.starts.len - 1) * tiles * tiles,
                },
            );
            gpu.dispatch(Call {
                kernel: &TOTAL,
                constants: &[],
                params: &scalars![width, entries = rows * square],
                reads: &[&pieces.firsts, partials].map(|array| array.whole(gpu)),
                writes: &[&*out.curvatures, out.pulls, out.squares].map(|array| array.whole(gpu)),
                workgroups: (rows * square).div_ceil(THREADS),
            });
        });
    });
}
