//! Where a job's time goes.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::host_clock;

/// A job's seconds, in parts that add up to the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timings {
    /// All that the other three leave: checking, scaling and setting up, and putting the result
    /// together. Most of it is the host's work, whichever device solves.
    pub prepare: f64,
    /// Choosing the settings that were left out and calibrating intervals, with all their transfers.
    pub validate: f64,
    /// The iterations of the final fit.
    pub solve: f64,
    /// Copying to and from a GPU, outside validation.
    pub transfer: f64,
}

impl Timings {
    pub(crate) fn add(&mut self, other: &Self) {
        self.prepare += other.prepare;
        self.validate += other.validate;
        self.solve += other.solve;
        self.transfer += other.transfer;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Validate,
    Solve,
}

pub(super) struct Stopwatch {
    laps: Mutex<Laps>,
    /// The host clock at the start.
    host_started: f64,
}

#[derive(Default)]
struct Laps {
    is_running: bool,
    validate: f64,
    solve: f64,
    copied_validating: f64,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self {
            laps: Mutex::default(),
            host_started: host_clock::seconds(),
        }
    }

    pub fn host_seconds(&self) -> f64 {
        host_clock::seconds() - self.host_started
    }

    fn laps(&self) -> std::sync::MutexGuard<'_, Laps> {
        self.laps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A phase within another counts as the outer one. `copied` gives the seconds of transfer so far.
    pub fn time<R>(&self, phase: Phase, copied: impl Fn() -> f64, work: impl FnOnce() -> R) -> R {
        let is_nested = std::mem::replace(&mut self.laps().is_running, true);
        let (started, before, result) = (Instant::now(), copied(), work());
        if !is_nested {
            let (seconds, copied, mut laps) = (
                started.elapsed().as_secs_f64(),
                copied() - before,
                self.laps(),
            );
            match phase {
                Phase::Validate => {
                    laps.validate += seconds;
                    laps.copied_validating += copied;
                }
                Phase::Solve => laps.solve += (seconds - copied).max(0.0),
            }
            laps.is_running = false;
        }
        result
    }

    pub fn timings(&self, seconds: f64, copied: f64) -> Timings {
        let laps = self.laps();
        let transfer = (copied - laps.copied_validating).max(0.0);
        Timings {
            prepare: (seconds - laps.validate - laps.solve - transfer).max(0.0),
            validate: laps.validate,
            solve: laps.solve,
            transfer,
        }
    }
}
