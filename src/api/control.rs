//! The settings that every builder has: they change how a model is fitted, not which.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::Device;
use crate::backend::{Placer, Precision};
use crate::error::{Error, Result, require_positive};
use crate::select::{Effort, Job};
use crate::solver::{Iteration, Limits, Observer, Stage, Stopping, Watch};

/// How a model is fitted, as opposed to which. `None` leaves a setting to the method's default.
/// [`Completion`](crate::Completion) and [`MultiTask`](crate::MultiTask) also set each on its own.
///
/// ```
/// use modefold::{Completion, Control, Device, MultiTask};
///
/// let mut control = Control::default();
/// (control.device, control.seed) = (Device::cpu(), 7);
/// let builders = (Completion::new().control(control.clone()), MultiTask::new().control(control));
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Control {
    /// Where to run.
    pub device: Device,
    /// The arithmetic of the solve.
    pub precision: Option<Precision>,
    /// The bound on both relative residuals of the final fit.
    pub tol: Option<f64>,
    /// The cap on the final fit's iterations.
    pub max_iter: Option<usize>,
    /// The number of validation folds.
    pub folds: Option<usize>,
    /// The seed of the folds, and of the starts and draws of `cp`.
    pub seed: u64,
    observer: Option<Observer>,
}

impl std::fmt::Debug for Control {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            device,
            precision,
            tol,
            max_iter,
            folds,
            seed,
            ..
        } = self;
        write!(
            formatter,
            "{device:?}, precision {precision:?}, tol {tol:?}, max_iter {max_iter:?}, folds {folds:?}, seed {seed}"
        )
    }
}

impl Control {
    /// As [`Completion::observer`](crate::Completion::observer).
    #[must_use]
    pub fn observer(
        mut self,
        observer: impl Fn(&Iteration) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    pub(super) fn job(&self, cpu_default: Precision) -> Result<Job> {
        require_positive("tol", self.tol)?;
        if self.max_iter == Some(0) {
            return Err(Error::argument("max-iter", 0, "1 or more"));
        }
        if let Some(folds) = self.folds.filter(|folds| !(2..=1000).contains(folds)) {
            return Err(Error::argument("folds", folds, "from 2 to 1000"));
        }
        let placer = Placer::new(&self.device.0, self.precision, cpu_default)?;
        Ok(Job {
            placer,
            watch: Watch::new(self.observer.clone()),
            seed: self.seed,
            folds: self.folds,
            effort: Effort::default(),
        })
    }

    /// The limits of the final fit, from the defaults of its kind.
    pub(super) fn limits<'a>(&self, job: &'a Job, default: Stopping) -> Limits<'a> {
        Limits {
            stopping: Stopping {
                tolerance: self.tol.unwrap_or(default.tolerance),
                low_rank_tolerance: self.tol.unwrap_or(default.low_rank_tolerance),
                max_iterations: self.max_iter.unwrap_or(default.max_iterations),
            },
            stage: Stage::Fitting,
            watch: &job.watch,
        }
    }
}

/// Builder methods that each set one field, wrapping the argument as given.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($argument:ident: $type:ty) => $($field:ident).+ = $value:expr;)+) => {
        $($(#[$doc])*
        pub fn $name(mut self, $argument: $type) -> Self {
            self.$($field).+ = $value;
            self
        })+
    };
}

/// The builder methods of [`Control`].
macro_rules! control_setters {
    () => {
        $crate::api::control::setters! {
            /// Replaces the device, precision, limits, folds, seed and observer.
            control(control: $crate::Control) => control = control;
            /// Where to run. The default is [`Device::auto`](crate::Device::auto).
            device(device: &$crate::Device) => control.device = device.clone();
            /// The arithmetic of the solve. A GPU has f32 only.
            precision(precision: $crate::Precision) => control.precision = Some(precision);
            /// The bound on both relative residuals of the final fit.
            tol(tolerance: f64) => control.tol = Some(tolerance);
            /// The cap on the final fit's iterations.
            max_iter(iterations: usize) => control.max_iter = Some(iterations);
            /// The number of validation folds.
            folds(folds: usize) => control.folds = Some(folds);
            /// The seed of the folds. The same seed gives the same choices at any thread count.
            seed(seed: u64) => control.seed = seed;
        }

        /// Shows each iteration to `observer`, which may be called from several threads while
        /// validating. If it breaks, the job ends with the estimate so far and
        /// [`Status::Interrupted`](crate::Status::Interrupted).
        pub fn observer(mut self, observer: impl Fn(&$crate::Iteration) -> std::ops::ControlFlow<()> + Send + Sync + 'static) -> Self {
            self.control = self.control.observer(observer);
            self
        }
    };
}
pub(super) use {control_setters, setters};
