//! The normal equations of a CP factor's rows: residuals, sums over short pieces, and their totals.

use super::array::Scratch;
use super::kernel::{Call, Kernel, kernel, scalars};
use super::{Array, Gpu, MOST_TRIPS, THREADS};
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
    gpu.expect((count * square * others) as u64);
    gpu.with_scratch(Scratch::Thin, count, |residuals| {
        gpu.dispatch(Call {
            kernel: &RESIDUALS,
            constants: &[],
            params: &scalars![count, others, rank, width, rows, first_row],
            reads: &[stack, partners, &cells.starts, &cells.values].map(|array| array.whole(gpu)),
            writes: &[residuals.whole(gpu)],
            workgroups: count.div_ceil(THREADS),
        });
        gpu.with_scratch(Scratch::Tensor, entries, |partials| {
            gpu.dispatch(Call {
                kernel: &PIECES,
                constants: &[],
                params: &scalars![count, others, rank, width, entries],
                reads: &[stack, partners, &pieces.starts, residuals].map(|array| array.whole(gpu)),
                writes: &[partials.whole(gpu)],
                workgroups: entries.div_ceil(THREADS),
            });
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
