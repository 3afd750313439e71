//! When a solver stops, and who is told of its progress.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, Result};

crate::data::choice! {
    /// Why a solver stopped. Every status comes with a result.
    Status as "status" {
        /// Both residuals are under the tolerance.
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
}

pub(crate) type Observer = Arc<dyn Fn(&Iteration) -> ControlFlow<()> + Send + Sync>;

/// One job's observer. Once it has asked to stop, every later fit of the job stops too.
#[derive(Default)]
pub(crate) struct Watch {
    observer: Option<Observer>,
    stopped: AtomicBool,
}

impl Watch {
    pub fn new(observer: Option<Observer>) -> Self {
        Self {
            observer,
            stopped: AtomicBool::new(false),
        }
    }

    pub fn stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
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
}

#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub stopping: Stopping,
    pub stage: Stage,
    pub watch: &'a Watch,
}

/// Iterations without a new best residual after which a run has stalled.
const PATIENCE: usize = 500;

/// The course of one fit.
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
        let iteration = Iteration {
            stage: limits.stage,
            number,
            primal,
            dual,
        };
        self.history.push(iteration);
        if limits
            .watch
            .observer
            .as_ref()
            .is_some_and(|observer| observer(&iteration).is_break())
        {
            limits.watch.stopped.store(true, Ordering::Relaxed);
        }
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
