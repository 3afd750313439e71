//! When a solver stops, and who is told of its progress.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

crate::data::choice! {
    /// Why a solver stopped. Every status comes with a result.
    Status as "status" {
        /// Both residuals are under the tolerance, and any duality gap is well under the objective.
        Converged = "converged",
        /// The cap on iterations was reached.
        MaxIterations = "max-iterations",
        /// The residuals stopped falling, as they do at the limit of the precision.
        Stalled = "stalled",
        /// The observer asked to stop.
        Interrupted = "interrupted",
    }
}

crate::data::choice! {
    /// The part of a job that an iteration belongs to.
    Stage as "stage" {
        /// One of the trial fits that choose the settings left out.
        Validating = "validating",
        /// The final fit.
        Fitting = "fitting",
    }
}

/// What an observer sees of one iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Iteration {
    /// The part of the job.
    pub stage: Stage,
    /// Counts from 1 within each fit.
    pub number: usize,
    /// The relative primal residual. Solvers other than ADMM give their relative change here.
    pub primal: f64,
    /// The relative dual residual, or again the relative change.
    pub dual: f64,
    /// The candidates that validation has begun so far.
    pub candidates: usize,
    /// Under `auto`, an estimate of the share of validation that is done. Otherwise 0.
    pub validated: f64,
}

pub(crate) type Observer = Arc<dyn Fn(&Iteration) -> ControlFlow<()> + Send + Sync>;

/// One job's observer. Once it has asked to stop, every later fit of the job stops too.
#[derive(Default)]
pub(crate) struct Watch {
    observer: Option<Observer>,
    stopped: AtomicBool,
    state: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    candidates: usize,
    validated: f64,
    grace_ends: Option<Instant>,
}

impl Watch {
    pub fn new(observer: Option<Observer>) -> Self {
        Self {
            observer,
            ..Self::default()
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the observer has asked to stop, even if a grace period is still running.
    pub fn was_interrupted(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn stopped(&self) -> bool {
        self.was_interrupted()
            && self
                .progress()
                .grace_ends
                .is_none_or(|end| Instant::now() > end)
    }

    /// Lets an interrupted job go on for a moment, to make a result of what it has learned.
    pub fn grant_grace_period(&self, period: Duration) {
        self.progress()
            .grace_ends
            .get_or_insert(Instant::now() + period);
    }

    /// Counts a candidate, which begins with this share of validation done.
    pub fn begin_candidate(&self, validated: f64) {
        self.progress().candidates += 1;
        self.advance(validated);
    }

    /// Notes that this share of validation is done.
    pub fn advance(&self, validated: f64) {
        let mut progress = self.progress();
        progress.validated = progress.validated.max(validated.min(1.0));
    }

    /// Calls the observer during a long set-up, and returns whether to stop.
    pub fn poll(&self, stage: Stage) -> bool {
        self.show(stage, 1, [1.0; 2]);
        self.stopped()
    }

    fn show(&self, stage: Stage, number: usize, [primal, dual]: [f64; 2]) -> Iteration {
        let Progress {
            candidates,
            validated,
            ..
        } = *self.progress();
        let iteration = Iteration {
            stage,
            number,
            primal,
            dual,
            candidates,
            validated,
        };
        if self
            .observer
            .as_ref()
            .is_some_and(|observer| observer(&iteration).is_break())
        {
            self.stopped.store(true, Ordering::Relaxed);
        }
        iteration
    }
}

/// When a solver has done enough.
#[derive(Clone, Copy)]
pub(crate) struct Stopping {
    pub tolerance: f64,
    /// Replaces `tolerance` while the estimate is of low rank. An exact fit of such data can be
    /// right to many digits, and its objective converges no faster than its residuals.
    pub low_rank_tolerance: f64,
    pub max_iterations: usize,
}

impl Stopping {
    pub const fn new(tolerance: f64, max_iterations: usize) -> Self {
        Self {
            tolerance,
            low_rank_tolerance: tolerance,
            max_iterations,
        }
    }

    pub fn tighten(&mut self, factor: f64) {
        self.tolerance *= factor;
        self.low_rank_tolerance *= factor;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub stopping: Stopping,
    pub stage: Stage,
    pub watch: &'a Watch,
}

/// Iterations without a new best residual after which a run has stalled.
const PATIENCE: usize = 500;

/// The status and history of one fit.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub status: Status,
    pub history: Vec<Iteration>,
    /// The least residual so far, and its iteration.
    best: (f64, usize),
}

impl Run {
    /// A run with no iterations yet, which is all that a direct solve has.
    pub fn new() -> Self {
        Self {
            status: Status::Converged,
            history: Vec::new(),
            best: (f64::INFINITY, 0),
        }
    }

    /// Appends a run that continued from where this one ended.
    pub fn extend(&mut self, later: Self) {
        let done = self.history.len();
        let renumbered = |step: Iteration| Iteration {
            number: done + step.number,
            ..step
        };
        self.history
            .extend(later.history.into_iter().map(renumbered));
        self.status = later.status;
    }

    /// Appends the run of another part of the same fit. A part that did not converge decides the status.
    pub fn join(&mut self, other: Self) {
        let earlier = self.status;
        self.extend(other);
        if self.status == Status::Converged {
            self.status = earlier;
        }
    }

    /// Records a sweep of a solver that only descends. Its residual is the root of the objective's
    /// relative fall, which is on the scale of ADMM's. An objective under `floor` counts as that.
    pub fn record_fall(
        &mut self,
        limits: &Limits,
        previous: f64,
        objective: f64,
        floor: f64,
    ) -> Result<ControlFlow<()>> {
        if !objective.is_finite() {
            return Err(Error::Numerical("the factors overflowed".into()));
        }
        let change = ((previous - objective).abs() / objective.max(floor))
            .sqrt()
            .min(1.0);
        Ok(self.record(limits, change, change))
    }

    /// Records an iteration, and breaks if it is the last.
    pub fn record(&mut self, limits: &Limits, primal: f64, dual: f64) -> ControlFlow<()> {
        let (number, residual) = (self.history.len() + 1, primal.max(dual));
        self.history
            .push(limits.watch.show(limits.stage, number, [primal, dual]));
        if residual < self.best.0 {
            self.best = (residual, number);
        }
        self.status = if limits.watch.stopped() {
            Status::Interrupted
        } else if residual < limits.stopping.tolerance {
            Status::Converged
        } else if number >= limits.stopping.max_iterations {
            Status::MaxIterations
        } else if number - self.best.1 > PATIENCE.max(self.best.1) {
            Status::Stalled
        } else {
            return ControlFlow::Continue(());
        };
        ControlFlow::Break(())
    }
}
