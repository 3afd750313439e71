//! Passes that treat each short row alone.

use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::Ball;

static KHATRI_RAO: Kernel = kernel!("rows_khatri_rao");
static NONNEGATIVE: Kernel = kernel!("rows_nonnegative");
static PROJECT: Kernel = kernel!("rows_project");

/// The most rounds of the l1 projection, which usually settles within ten.
const ROUNDS: usize = 24;

pub(super) fn khatri_rao(
    gpu: &Gpu,
    [rows, outer, inner]: [usize; 3],
    left: &Array,
    factor: &Array,
    index: &Array,
    out: &Array,
) {
    let len = rows * outer * inner;
    gpu.dispatch(Call {
        kernel: &KHATRI_RAO,
        constants: &[],
        params: &scalars![len, outer, inner],
        reads: &[left, factor, index].map(|array| array.whole(gpu)),
        writes: &[out.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    });
}

pub(super) fn project(gpu: &Gpu, ball: Ball, width: usize, rows: &Array) {
    let (l1, radius, passes) = match ball {
        Ball::L1(radius) => (true, radius, ROUNDS + 1),
        Ball::UnitL2 => (false, 1.0, 2),
    };
    if width * passes > MOST_TRIPS {
        return gpu.fail(format!(
            "rows of {width} entries are too long for it to project"
        ));
    }
    let count = rows.len / width;
    gpu.dispatch(Call {
        kernel: &PROJECT,
        constants: &scalars![l1, rounds = ROUNDS],
        params: &scalars![count, width, radius],
        reads: &[],
        writes: &[rows.whole(gpu)],
        workgroups: count.div_ceil(THREADS),
    });
}

pub(super) fn descend_nonnegative(
    gpu: &Gpu,
    width: usize,
    rounds: usize,
    inputs: [&Array; 3],
    steps: &Array,
) {
    if width > THREADS {
        return gpu.fail(format!(
            "rows of {width} entries are too long for it to keep non-negative"
        ));
    }
    let count = steps.len / width;
    gpu.dispatch_long(
        UNTILED * count * rounds * width * width,
        Call {
            kernel: &NONNEGATIVE,
            constants: &[],
            params: &scalars![count, width, rounds],
            reads: &inputs.map(|array| array.whole(gpu)),
            writes: &[steps.whole(gpu)],
            workgroups: count.div_ceil(THREADS / width),
        },
    );
}
