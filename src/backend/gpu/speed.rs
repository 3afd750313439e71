//! Measures a card's speed, in a tenth of a second or so.

use std::time::Instant;

use super::{Array, Gpu};
use crate::backend::prediction::{CardSpeed, SHARE_OF_PEAK};
use crate::backend::{Backend, Matrices, Product, Storage};
use crate::error::Result;

/// Products grow through these orders, until one takes long enough to time.
const ORDERS: [usize; 4] = [256, 512, 1024, 2048];
const LONG_ENOUGH: f64 = 5e-3;
const DISPATCHES: usize = 96;
const UPLOADED: usize = 1 << 21;
/// What a job takes beyond opening the device, to load the driver and fetch its pipelines.
const WARMING_SECONDS: f64 = 0.15;

/// Returns the least time of three runs, each up to the end of a read. The first run also compiles.
fn seconds(gpu: &Gpu, fence: &Array, mut work: impl FnMut()) -> Result<f64> {
    (0..3).try_fold(f64::INFINITY, |least, _| {
        let started = Instant::now();
        work();
        gpu.read(&[fence])?;
        Ok(least.min(started.elapsed().as_secs_f64()))
    })
}

pub(super) fn measure(gpu: &Gpu) -> Result<CardSpeed> {
    let (fence, mut small) = (gpu.zeros(1), gpu.zeros(1));
    let read_seconds = seconds(gpu, &fence, || {})?;
    // The read's own time is taken off, but not so much that noise could leave nothing.
    let net = |seconds: f64| (seconds - read_seconds).max(seconds / 4.0);
    let dispatching = seconds(gpu, &fence, || {
        (0..DISPATCHES).for_each(|_| gpu.fill(&mut small, 1.0))
    })?;
    let uploading = seconds(gpu, &fence, || drop(gpu.upload(vec![1.0; UPLOADED])))?;

    let mut peak = 0.0;
    for order in ORDERS {
        let (square, factor) = (Matrices::one(order, order), gpu.filled(order * order, 1.0));
        let (product, mut out) = (Product::packed(square, square), gpu.zeros(order * order));
        let multiplying = net(seconds(gpu, &fence, || {
            gpu.product(&product, &factor, &factor, &mut out)
        })?);
        peak = (order as f64).powi(3) / multiplying;
        if multiplying > LONG_ENOUGH {
            break;
        }
    }
    Ok(CardSpeed {
        multiplications_per_second: SHARE_OF_PEAK * peak,
        numbers_per_second: UPLOADED as f64 / net(uploading),
        // A solver's smallest dispatches still wait for a few loads in turn, which a fill does not.
        dispatch_seconds: (net(dispatching) / DISPATCHES as f64)
            .max(CardSpeed::ASSUMED.dispatch_seconds),
        read_seconds,
        opening_seconds: gpu.link.context.opening_seconds + WARMING_SECONDS,
    })
}
