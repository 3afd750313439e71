//! A filter in time.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::{Direction, Taps};

static TAPS: Kernel = kernel!("taps");

pub(super) fn run(gpu: &Gpu, taps: &Taps<Gpu>, direction: Direction, source: &Array, out: &Array) {
    let Taps {
        reach,
        series,
        times,
        ..
    } = *taps;
    gpu.dispatch_long(
        UNTILED * series * times * taps.lags.len,
        Call {
            kernel: &TAPS,
            constants: &scalars![adjoint = direction == Direction::Adjoint],
            params: &scalars![series, times, reach, count = taps.lags.len],
            reads: &[&taps.lags, &taps.values, source].map(|array| array.whole(gpu)),
            writes: &[out.whole(gpu)],
            workgroups: (series * times).div_ceil(THREADS),
        },
    );
}
