//! How long a fit is likely to take on the CPU, and on a GPU.

#![cfg_attr(not(feature = "gpu"), expect(dead_code))]

use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

/// The multiplications that one CPU thread makes in a second of a solver. That is about a quarter of its
/// rate in a large matrix product, and a GPU is given the same share of its own.
const THREAD_RATE: f64 = 1e10;
pub(super) const SHARE_OF_PEAK: f64 = 0.25;
/// The CPU's speed grows as this power of its threads, which share memory and wait for each other.
const THREAD_SCALING: f64 = 0.75;

/// What a fit asks of its backend. The host's part is the same wherever the fit runs, and is left out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Workload {
    /// Slower work, such as a pass over memory, counts as the product that would take as long.
    pub multiplications: f64,
    pub dispatches: f64,
    pub reads: f64,
    /// The numbers that go to a GPU or come back.
    pub transferred: f64,
}

impl Workload {
    /// A workload with more arithmetic than any real job, and no overheads.
    pub const ENDLESS: Self = Self {
        multiplications: 1e30,
        dispatches: 0.0,
        reads: 0.0,
        transferred: 0.0,
    };

    /// The workload of an iterative solver that reads once in each iteration.
    pub fn iterating(iterations: f64, multiplications: f64, dispatches: f64) -> Self {
        let one = Self {
            multiplications,
            dispatches,
            reads: 1.0,
            transferred: 0.0,
        };
        one.times(iterations)
    }

    /// The workload of a direct computation, with a few passes and one read.
    pub fn direct(multiplications: f64, transferred: f64) -> Self {
        Self::iterating(1.0, multiplications, 20.0).transferring(transferred)
    }

    pub fn transferring(self, numbers: f64) -> Self {
        Self {
            transferred: self.transferred + numbers,
            ..self
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            multiplications: factor * self.multiplications,
            dispatches: factor * self.dispatches,
            reads: factor * self.reads,
            transferred: factor * self.transferred,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            multiplications: self.multiplications + other.multiplications,
            dispatches: self.dispatches + other.dispatches,
            reads: self.reads + other.reads,
            transferred: self.transferred + other.transferred,
        }
    }

    /// The seconds that an open card saves over these CPU threads. It is negative if the card is slower.
    pub(super) fn gain(&self, card: &CardSpeed, threads: usize) -> f64 {
        let on_card = self.multiplications / card.multiplications_per_second
            + self.dispatches * card.dispatch_seconds
            + self.reads * card.read_seconds
            + self.transferred / card.numbers_per_second;
        self.multiplications / cpu_rate(threads) - on_card
    }
}

/// The CPU's speed, in multiplications a second.
pub(super) fn cpu_rate(threads: usize) -> f64 {
    THREAD_RATE * (threads as f64).powf(THREAD_SCALING)
}

/// The dispatches of one eigendecomposition in an iteration, with its Gram matrix and its prox. Above
/// order 32 it takes about three sweeps of block Jacobi, with two dispatches in each round.
pub(crate) fn spectral_dispatches(order: f64) -> f64 {
    let rounds = 2.0 * (order / 32.0).ceil() - 1.0;
    10.0 + if order > 32.0 { 6.0 * rounds } else { 0.0 }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CardSpeed {
    /// The rate that a solver sustains, which is below the peak.
    pub multiplications_per_second: f64,
    /// The transfer rate between the host and the card.
    pub numbers_per_second: f64,
    /// The time of a near-empty dispatch, with its barrier.
    pub dispatch_seconds: f64,
    pub read_seconds: f64,
    /// The time to load the driver, open the card and fetch a job's pipelines from the cache.
    pub opening_seconds: f64,
}

impl CardSpeed {
    /// What is assumed of a card until it has been measured: a mid-range discrete one. Compiling its shaders
    /// for the first time is not counted, since every later job gains by it.
    pub const ASSUMED: Self = Self {
        multiplications_per_second: 1e12,
        numbers_per_second: 1e9,
        dispatch_seconds: 10e-6,
        read_seconds: 100e-6,
        opening_seconds: 0.3,
    };
}

/// The time that a card would save one job, which decides when to open it.
#[derive(Default)]
pub(super) struct Savings {
    /// The seconds that it would have saved the fits so far.
    so_far: Mutex<f64>,
    foreseen: Mutex<Vec<Workload>>,
}

impl Savings {
    pub fn foresee(&self, workloads: Vec<Workload>) {
        *self.foreseen.lock().unwrap_or_else(PoisonError::into_inner) = workloads;
    }

    /// Whether the card speeds up this fit, and saves more than its opening time over the announced fits or
    /// over the fits so far. A job that announces nothing thus loses at most one opening time.
    pub fn repay(&self, workload: &Workload, card: &CardSpeed, threads: usize) -> bool {
        let gain = |workload: &Workload| workload.gain(card, threads).max(0.0);
        let mut so_far = self.so_far.lock().unwrap_or_else(PoisonError::into_inner);
        *so_far += gain(workload);
        let foreseen = self.foreseen.lock().unwrap_or_else(PoisonError::into_inner);
        gain(workload) > 0.0 && so_far.max(foreseen.iter().map(gain).sum()) > card.opening_seconds
    }
}
