//! Decides where each fit of a job runs, and moves it to the CPU when an automatic GPU fails.

#[cfg(feature = "gpu")]
use std::sync::Arc;
use std::sync::{Mutex, PoisonError};

use super::Engine;
#[cfg(feature = "gpu")]
use super::gpu::{self, Context, Link, Traffic};
use super::stopwatch::{Phase, Stopwatch, Timings};
use crate::error::Result;

crate::data::choice! {
    /// The arithmetic of a solve, which need not be that of its input or output.
    Precision as "precision" {
        /// Single precision, on either backend.
        F32 = "f32",
        /// Double precision, on the CPU.
        F64 = "f64",
    }
}

#[derive(Clone, Default)]
pub(crate) enum Policy {
    #[default]
    Auto,
    Cpu,
    #[cfg(feature = "gpu")]
    Gpu(Arc<Context>),
    /// What `Auto` does with a large job, on a given device.
    #[cfg(all(feature = "gpu", test))]
    AutoOn(Arc<Context>),
}

/// The multiplications an iteration, for each CPU thread, from which a GPU repays the time to open
/// it. It is an estimate, which `docs/performance.md` explains.
pub(crate) const GPU_WORK_PER_THREAD: f64 = 1e9;

pub(crate) struct Placer {
    policy: Policy,
    precision: Option<Precision>,
    cpu_default: Precision,
    #[cfg(feature = "gpu")]
    pub traffic: Arc<Traffic>,
    stopwatch: Stopwatch,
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
            (Policy::Gpu(_), Some(Precision::F64)) => {
                return Err(crate::Error::argument("precision", "f64", "f32 on a GPU"));
            }
            (Policy::Gpu(_), _) => gpu::check_not_forked().map(|()| None)?,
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
            stopwatch: Stopwatch::default(),
            abandoned: Mutex::new(abandoned),
        })
    }

    pub fn cpu(&self) -> Engine {
        match self.precision.unwrap_or(self.cpu_default) {
            Precision::F32 => Engine::Cpu32,
            Precision::F64 => Engine::Cpu64,
        }
    }

    /// Runs `job`, which does about `work` multiplications an iteration. Returns the engine that
    /// did it too.
    pub fn run<R>(&self, work: f64, job: impl Fn(&Engine) -> Result<R>) -> Result<(R, Engine)> {
        let large = work >= GPU_WORK_PER_THREAD * rayon::current_num_threads() as f64;
        if let Some((engine, may_fall_back)) = self.gpu(large) {
            match job(&engine) {
                Err(crate::Error::Gpu(cause)) if may_fall_back => self.abandon(cause),
                outcome => return Ok((outcome?, engine)),
            }
        }
        Ok((job(&self.cpu())?, self.cpu()))
    }

    /// Where a job of any size would start.
    pub fn largest(&self) -> Engine {
        self.gpu(true)
            .map_or_else(|| self.cpu(), |(engine, _)| engine)
    }

    #[cfg(feature = "gpu")]
    fn gpu(&self, large: bool) -> Option<(Engine, bool)> {
        let allowed = self.precision != Some(Precision::F64) && self.warning().is_none();
        let (context, may_fall_back) = match &self.policy {
            Policy::Gpu(context) => (context.clone(), false),
            Policy::Auto if large && allowed => {
                let chosen = gpu::shared_hardware().map_err(|cause| self.abandon(cause));
                (chosen.ok()??, true)
            }
            #[cfg(test)]
            Policy::AutoOn(context) if allowed => (context.clone(), true),
            _ => return None,
        };
        Some((
            Engine::Gpu(Link {
                context,
                traffic: self.traffic.clone(),
            }),
            may_fall_back,
        ))
    }

    #[cfg(not(feature = "gpu"))]
    fn gpu(&self, _large: bool) -> Option<(Engine, bool)> {
        let (Policy::Auto | Policy::Cpu) = self.policy;
        None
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

    /// Of a job that has taken `seconds` in all.
    pub fn timings(&self, seconds: f64) -> Timings {
        self.stopwatch.timings(seconds, self.seconds_copying())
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
