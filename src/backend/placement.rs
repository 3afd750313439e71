//! Decides where each fit of a job runs, by the time that it would take there, and moves it to the CPU when
//! an automatic GPU fails.

#[cfg(all(feature = "gpu", test))]
mod tests;

#[cfg(feature = "gpu")]
use std::sync::Arc;
use std::sync::{Mutex, PoisonError};

#[cfg(feature = "gpu")]
use super::gpu::{self, Context, Link, Traffic};
use super::prediction::Savings;
use super::stopwatch::{Phase, Stopwatch, Timings};
use super::{Engine, Precision, Workload};
use crate::error::Result;

#[derive(Clone, Default)]
pub(crate) enum Policy {
    #[default]
    Auto,
    Cpu,
    /// Fits run on this GPU, except for trials that it would not speed up.
    #[cfg(feature = "gpu")]
    Gpu(Arc<Context>),
    #[cfg(feature = "gpu")]
    GpuOnly(Arc<Context>),
    /// Acts as `Auto` does with a large job, on a given device.
    #[cfg(all(feature = "gpu", test))]
    AutoOn(Arc<Context>),
    /// Records `Auto`'s decisions for a simulated card.
    #[cfg(all(feature = "gpu", test))]
    Simulated(Arc<tests::SimulatedCard>),
}

#[cfg(feature = "gpu")]
impl Policy {
    /// The GPU that was asked for.
    pub fn named(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Gpu(context) | Self::GpuOnly(context) => Some(context),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// The fit only chooses settings or calibrates intervals.
    Trial,
    /// The fit's result goes to the caller.
    Result,
}

pub(crate) struct Placer {
    policy: Policy,
    precision: Option<Precision>,
    cpu_default: Precision,
    #[cfg(feature = "gpu")]
    pub traffic: Arc<Traffic>,
    stopwatch: Stopwatch,
    savings: Savings,
    /// Why the GPU was given up.
    abandoned: Mutex<Option<String>>,
}

impl Placer {
    pub fn new(
        policy: &Policy,
        precision: Option<Precision>,
        cpu_default: Precision,
    ) -> Result<Self> {
        #[cfg(feature = "gpu")]
        let abandoned = match (policy, precision) {
            (Policy::Gpu(_) | Policy::GpuOnly(_), Some(Precision::F64)) => {
                return Err(crate::Error::argument("precision", "f64", "f32 on a GPU"));
            }
            (Policy::Gpu(_) | Policy::GpuOnly(_), _) => gpu::check_not_forked().map(|()| None)?,
            (Policy::Auto, None | Some(Precision::F32)) => gpu::lost_to_fork(),
            _ => None,
        };
        #[cfg(not(feature = "gpu"))]
        let abandoned = None;
        Ok(Self {
            policy: policy.clone(),
            precision,
            cpu_default,
            #[cfg(feature = "gpu")]
            traffic: Arc::default(),
            stopwatch: Stopwatch::start(),
            savings: Savings::default(),
            abandoned: Mutex::new(abandoned),
        })
    }

    pub fn cpu(&self) -> Engine {
        match self.precision.unwrap_or(self.cpu_default) {
            Precision::F32 => Engine::Cpu32,
            Precision::F64 => Engine::Cpu64,
        }
    }

    /// The `engine`, or the CPU's in f32 unless f64 was asked for.
    pub fn narrowed(&self, engine: &Engine) -> Engine {
        match engine {
            Engine::Cpu64 if self.precision.is_none() => Engine::Cpu32,
            _ => engine.clone(),
        }
    }

    /// Announces the fits that the job is likely to make. If together they repay the time to open a card,
    /// it is opened for the first of them.
    pub fn foresee(&self, workloads: Vec<Workload>) {
        self.savings.foresee(workloads);
    }

    /// Runs the job, and returns its result with the engine that produced it.
    pub fn run<R>(
        &self,
        purpose: Purpose,
        workload: Workload,
        job: impl Fn(&Engine) -> Result<R>,
    ) -> Result<(R, Engine)> {
        let engine = self.place(purpose, &workload);
        let outcome = job(&engine);
        engine.save_pipelines();
        match outcome {
            Err(crate::Error::Gpu(cause)) if self.may_fall_back() => self.abandon(cause),
            // Where the CPU has f64, `auto` must not fail for having chosen f32.
            Err(crate::Error::Numerical(_))
                if self.may_fall_back() && self.cpu().resolution() < engine.resolution() => {}
            outcome => return Ok((outcome?, engine)),
        }
        Ok((job(&self.cpu())?, self.cpu()))
    }

    /// The engine on which an arbitrarily large job would start.
    pub fn largest(&self) -> Engine {
        self.place(Purpose::Result, &Workload::ENDLESS)
    }

    fn may_fall_back(&self) -> bool {
        #[cfg(feature = "gpu")]
        return self.policy.named().is_none();
        #[cfg(not(feature = "gpu"))]
        false
    }

    #[cfg(feature = "gpu")]
    fn place(&self, purpose: Purpose, workload: &Workload) -> Engine {
        let threads = rayon::current_num_threads();
        // A software adapter is the CPU, with slower kernels.
        let gains = |context: &Arc<Context>| {
            !context.is_software()
                && context
                    .checked_speed()
                    .is_ok_and(|speed| workload.gain(&speed, threads) > 0.0)
        };
        let may_leave = self.precision != Some(Precision::F64) && self.warning().is_none();
        let context = match &self.policy {
            // A trial is to show how the final fit will do, so it has the same precision.
            Policy::Gpu(context) if purpose == Purpose::Trial && !gains(context) => {
                return Engine::Cpu32;
            }
            Policy::Gpu(context) | Policy::GpuOnly(context) => Some(context.clone()),
            Policy::Auto
                if may_leave
                    && self
                        .savings
                        .repay(workload, &gpu::expected_speed(), threads) =>
            {
                let opened = gpu::shared_hardware().map_err(|cause| self.abandon(cause));
                opened.ok().flatten().filter(gains)
            }
            #[cfg(test)]
            Policy::AutoOn(context) if may_leave => Some(context.clone()),
            #[cfg(test)]
            Policy::Simulated(card) => {
                card.decide(purpose, workload, &self.savings);
                None
            }
            _ => None,
        };
        context.map_or_else(
            || self.cpu(),
            |context| {
                Engine::Gpu(Link {
                    context,
                    traffic: self.traffic.clone(),
                })
            },
        )
    }

    #[cfg(not(feature = "gpu"))]
    fn place(&self, _: Purpose, _: &Workload) -> Engine {
        let (Policy::Auto | Policy::Cpu) = self.policy;
        self.cpu()
    }

    fn abandon(&self, cause: String) {
        *self
            .abandoned
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = Some(cause);
    }

    fn seconds_copying(&self) -> f64 {
        #[cfg(feature = "gpu")]
        return self.traffic.seconds();
        #[cfg(not(feature = "gpu"))]
        0.0
    }

    pub fn time<R>(&self, phase: Phase, work: impl FnOnce() -> R) -> R {
        self.stopwatch.time(phase, || self.seconds_copying(), work)
    }

    /// Splits the job's total `seconds` into phases.
    pub fn timings(&self, seconds: f64) -> Timings {
        self.stopwatch.timings(seconds, self.seconds_copying())
    }

    /// The CPU time outside kernels since the job began.
    pub fn host_seconds(&self) -> f64 {
        self.stopwatch.host_seconds()
    }

    pub fn warning(&self) -> Option<String> {
        let cause = self
            .abandoned
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()?;
        Some(format!(
            "the GPU failed, so the job ran on the CPU: {cause}"
        ))
    }
}
