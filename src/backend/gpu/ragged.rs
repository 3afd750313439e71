//! Products between each task's rows and its weights.

use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::Ragged;

static PREDICT: Kernel = kernel!("ragged_predict");
static GATHER: Kernel = kernel!("ragged_gather");

/// The threads that share one row.
const LANES: usize = 8;
/// The most rows in one running sum.
const WINDOW: usize = 4096;

pub(super) fn predict(gpu: &Gpu, ragged: &Ragged<Gpu>, rows: &Array, weights: &Array, out: &Array) {
    if ragged.width > LANES * MOST_TRIPS {
        return gpu.fail(format!(
            "rows of {} features are too long for it",
            ragged.width
        ));
    }
    gpu.dispatch_long(
        UNTILED * ragged.outputs * ragged.width,
        Call {
            kernel: &PREDICT,
            constants: &[],
            params: &scalars![
                segments = ragged.table.len / 4,
                width = ragged.width,
                outputs = ragged.outputs
            ],
            reads: &[&ragged.table, rows, weights].map(|array| array.whole(gpu)),
            writes: &[out.whole(gpu)],
            workgroups: ragged.outputs.div_ceil(THREADS / LANES),
        },
    );
}

pub(super) fn gather(
    gpu: &Gpu,
    ragged: &Ragged<Gpu>,
    rows: &Array,
    coefficients: &Array,
    depth: usize,
    out: &Array,
) {
    let entries = ragged.table.len / 4 * depth * ragged.width;
    for first in (0..ragged.longest).step_by(WINDOW) {
        gpu.dispatch_long(
            UNTILED * ragged.outputs * depth * ragged.width,
            Call {
                kernel: &GATHER,
                constants: &[],
                params: &scalars![
                    entries,
                    depth,
                    width = ragged.width,
                    first,
                    end = first + WINDOW
                ],
                reads: &[&ragged.table, rows, coefficients].map(|array| array.whole(gpu)),
                writes: &[out.whole(gpu)],
                workgroups: entries.div_ceil(THREADS),
            },
        );
    }
}
