//! Between cells and hats. One pass serves every level, since it goes straight from a hat to its cells.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::Hats;
use crate::backend::sparse::NOTHING;

static RESTRICT: Kernel = kernel!("hats_restrict", "sums");
static PROLONG: Kernel = kernel!("hats_prolong");

/// The levels whose hats each take one thread, which then sums at most 63 cells.
const NARROW_LEVELS: usize = 6;

pub(super) fn restrict(gpu: &Gpu, hats: &Hats<Gpu>, values: &Array, out: &Array) {
    let (levels, positions) = (hats.starts.len() - 1, &hats.positions);
    let narrow = hats.starts[levels.min(NARROW_LEVELS)];
    let reads = [
        &positions.starts,
        &positions.centres,
        &positions.in_line,
        values,
    ];
    gpu.dispatch(Call {
        kernel: &RESTRICT,
        constants: &[],
        params: &scalars![levels, narrow],
        reads: &reads.map(|array| array.whole(gpu)),
        writes: &[out.whole(gpu)],
        workgroups: narrow.div_ceil(THREADS) + hats.len() - narrow,
    });
}

pub(super) fn prolong(gpu: &Gpu, hats: &Hats<Gpu>, values: &Array, divisors: &Array, out: &Array) {
    let reads = [&hats.parents, &hats.positions.centres, values, divisors];
    gpu.dispatch(Call {
        kernel: &PROLONG,
        constants: &scalars![nothing = NOTHING as usize],
        params: &scalars![cells = hats.cells(), levels = hats.starts.len() - 1],
        reads: &reads.map(|array| array.whole(gpu)),
        writes: &[out.whole(gpu)],
        workgroups: hats.cells().div_ceil(THREADS),
    });
}
