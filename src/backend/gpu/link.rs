//! One job's handle on a device, which counts its transfers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::Context;

/// A device, and the tally of one job's transfers.
#[derive(Clone)]
pub(crate) struct Link {
    pub context: Arc<Context>,
    pub traffic: Arc<Traffic>,
}

impl Link {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            traffic: Arc::default(),
        }
    }
}

/// The bytes are those of arrays. The few scalars that accompany each dispatch are not counted.
#[derive(Default)]
pub(crate) struct Traffic {
    pub reads: AtomicU64,
    pub bytes_up: AtomicU64,
    pub bytes_down: AtomicU64,
    pub dispatches: AtomicU64,
    pub submissions: AtomicU64,
    pub buffers: AtomicU64,
    /// The time spent copying, without the waits for arithmetic.
    nanoseconds: AtomicU64,
}

impl Traffic {
    pub fn seconds(&self) -> f64 {
        self.nanoseconds.load(Relaxed) as f64 / 1e9
    }

    pub(super) fn add_time(&self, since: Instant) {
        self.nanoseconds
            .fetch_add(since.elapsed().as_nanos() as u64, Relaxed);
    }
}
