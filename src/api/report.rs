//! The report of a fit: its status, settings, timings and validation.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::backend::{DeviceKind, Engine, Timings};
use crate::data::{Metric, Observations, Standardiser};
use crate::error::Result;
use crate::model::cp::Soundness;
use crate::model::{Decomposition, Factors};
use crate::select::completion::ExpectedErrors;
use crate::select::multitask::LatestError;
use crate::select::{Candidate, Choice, Job};
use crate::solver::{Iteration, Run, Status};

/// The hardware that did the work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend.
    pub kind: DeviceKind,
    /// The adapter's name, or the CPU's threads and precision.
    pub name: String,
}

/// What crossed to and from a GPU, validation included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfers {
    /// The times that the host waited for results.
    pub reads: u64,
    /// Bytes sent.
    pub bytes_up: u64,
    /// Bytes received.
    pub bytes_down: u64,
    /// The shaders that were run.
    #[serde(default)]
    pub dispatches: u64,
    /// The batches in which they were handed to the driver.
    #[serde(default)]
    pub submissions: u64,
    /// The buffers that were created. An open device keeps some from one job to the next.
    #[serde(default)]
    pub buffers: u64,
}

impl Transfers {
    pub(crate) fn add(&mut self, other: &Self) {
        self.reads += other.reads;
        self.bytes_up += other.bytes_up;
        self.bytes_down += other.bytes_down;
        self.dispatches += other.dispatches;
        self.submissions += other.submissions;
        self.buffers += other.buffers;
    }
}

/// How a fit went, with its settings `P`. As JSON, this is the command's report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report<P> {
    /// Why the final fit stopped.
    pub status: Status,
    /// The iterations of the final fit: 0 for a direct solve. Of a blend, these and the objective,
    /// the ranks and the history are the heaviest part's.
    pub iterations: usize,
    /// The objective at the result, before clipping. For an exact fit, the penalty alone. For `mixed`
    /// and `clustered`, the mean deviance of the training rows, and for `network` that of the held-out ones.
    pub objective: f64,
    /// A bound on how far the objective is above its optimum, for models that have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duality_gap: Option<f64>,
    /// For `mixed`: the log likelihood at the estimates, summed over the targets. It is the restricted one
    /// under REML, and Laplace's under any loss but the squared one. Where there is none, a note says why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_likelihood: Option<f64>,
    /// The number of shared weights, variances and covariances behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<usize>,
    /// Akaike's criterion, `2 parameters - 2 log_likelihood`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aic: Option<f64>,
    /// Schwarz's criterion, `log(rows) parameters - 2 log_likelihood`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bic: Option<f64>,
    /// From arrays in memory to result in memory, validation and transfers included.
    pub seconds: f64,
    /// Those seconds by part. They are zero if a model file lacks them.
    #[serde(default)]
    pub timings: Timings,
    /// The process's CPU time outside the backend's kernels, which a faster device would not shorten. It is
    /// summed over threads, and is no part of the timings.
    #[serde(default)]
    pub host_seconds: f64,
    /// What ran the final fit.
    pub device: DeviceInfo,
    /// The settings used, whether given or chosen. Passing them to another fit skips validation.
    pub params: P,
    /// The rank of each penalised unfolding. For slices, the largest of each block, and for `cp` its one rank.
    pub ranks: Vec<usize>,
    /// The best trial of each candidate, in each round.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub validation: Vec<Candidate<P>>,
    /// The winner's validated error: what to expect on entries or rows that were not seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_error: Option<f64>,
    /// What the validated errors of a multi-task model measure. A completion's are RMSEs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// For tasks whose rows follow a date: the error on the latest ones, which is what a forecast can expect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_error: Option<LatestError>,
    /// The validated error by column and by kind of gap, for a completion under `auto` or with an interval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_errors: Option<ExpectedErrors>,
    /// The validated errors of the simple alternatives: `ridge` and `pooled` for tasks, and for a
    /// completion `mean`, `effects`, `smooth` and `profile`, where they apply.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub baselines: BTreeMap<String, f64>,
    /// Present if a GPU did any of the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transfers: Option<Transfers>,
    /// Warnings about the result.
    pub warnings: Vec<String>,
    /// What `auto` left untried, or which rank `cp` chose, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a least-squares `cp`, whether its components can be trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soundness: Option<Soundness>,
    /// The components of a completion by `tucker` or a least-squares `cp`. They are left out of JSON.
    #[serde(skip)]
    pub factors: Option<Factors>,
    /// The residuals of the final fit. They are left out of JSON and of model files.
    #[serde(skip)]
    pub history: Vec<Iteration>,
}

impl DeviceInfo {
    pub(crate) fn of(engine: &Engine) -> Self {
        let cpu = |precision| Self {
            kind: DeviceKind::Cpu,
            name: format!("CPU, {} threads, {precision}", rayon::current_num_threads()),
        };
        match engine {
            Engine::Cpu32 => cpu("f32"),
            Engine::Cpu64 => cpu("f64"),
            #[cfg(feature = "gpu")]
            Engine::Gpu(link) => Self {
                kind: DeviceKind::Gpu,
                name: link.context.info.name.clone(),
            },
        }
    }
}

/// What may help a fit that ended with this `status`, unless it converged.
fn advice(status: Status, residuals: &[f64], is_f64: bool) -> Option<&'static str> {
    // Residuals oscillate, so the two halves of the run are compared by their least.
    let least = |part: &[f64]| part.iter().copied().fold(f64::INFINITY, f64::min);
    let (earlier, later) = residuals.split_at(residuals.len() / 2);
    let is_growing = earlier.len() >= 5 && least(later) >= least(earlier);
    Some(match status {
        Status::MaxIterations | Status::Stalled if is_growing && least(later) > 0.01 => {
            "the residual is not falling, so try another method, or other settings"
        }
        Status::MaxIterations if !is_growing => "raise max-iter, or loosen tol",
        Status::Stalled if !is_f64 => "loosen tol, or use f64",
        Status::MaxIterations | Status::Stalled => "loosen tol",
        Status::Interrupted => "the result is the estimate so far",
        _ => return None,
    })
}

impl<P> Report<P> {
    /// The parts that all fits share. The caller fills in the rest.
    pub(crate) fn new(job: &Job, engine: &Engine, run: Run, params: P, started: Instant) -> Self {
        let residuals = Vec::from_iter(run.history.iter().map(|step| step.primal.max(step.dual)));
        let residual = residuals.last().copied().unwrap_or(0.0);
        let unfinished = advice(run.status, &residuals, matches!(engine, Engine::Cpu64));
        let unfinished = unfinished.map(|advice| format!("not converged: {} after {} iterations, with a residual of {residual:.1e}; {advice}", run.status, run.history.len()));
        let mut report = Self {
            status: run.status,
            iterations: run.history.len(),
            objective: 0.0,
            duality_gap: None,
            log_likelihood: None,
            parameters: None,
            aic: None,
            bic: None,
            seconds: 0.0,
            timings: Timings::default(),
            host_seconds: 0.0,
            device: DeviceInfo::of(engine),
            params,
            ranks: Vec::new(),
            validation: Vec::new(),
            expected_error: None,
            metric: None,
            latest_error: None,
            expected_errors: None,
            notes: Vec::new(),
            soundness: None,
            factors: None,
            baselines: BTreeMap::new(),
            transfers: None,
            warnings: job.placer.warning().into_iter().chain(unfinished).collect(),
            history: run.history,
        };
        report.stamp(job, started);
        report
    }

    /// Brings the times and the transfers up to now.
    pub(crate) fn stamp(&mut self, job: &Job, started: Instant) {
        self.seconds = started.elapsed().as_secs_f64();
        self.timings = job.placer.timings(self.seconds);
        self.host_seconds = job.placer.host_seconds();
        #[cfg(feature = "gpu")]
        {
            use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
            let traffic = &job.placer.traffic;
            let count = |counter| AtomicU64::load(counter, Relaxed);
            self.transfers = (count(&traffic.reads) > 0).then(|| Transfers {
                reads: count(&traffic.reads),
                bytes_up: count(&traffic.bytes_up),
                bytes_down: count(&traffic.bytes_down),
                dispatches: count(&traffic.dispatches),
                submissions: count(&traffic.submissions),
                buffers: count(&traffic.buffers),
            });
        }
    }
}

impl<P: Clone> Report<P> {
    /// Adds a model's factors, and any warnings about them.
    pub(crate) fn describe(
        &mut self,
        model: &Decomposition,
        seen: &Observations,
        preparation: (&Standardiser, bool),
    ) -> Result<()> {
        self.factors = model.factors(&seen.labels, preparation)?;
        self.soundness = model.cp().and_then(|fit| fit.soundness.clone());
        let flaws: Vec<String> = self.soundness.iter().flat_map(Soundness::flaws).collect();
        if !flaws.is_empty() {
            self.warnings.push(format!(
                "the model {}; before reading its loadings, try a lower rank or non-negative ones",
                flaws.join(" and ")
            ));
        }
        Ok(())
    }

    /// Merges in the status and the warnings of a later fit of the same job.
    pub(crate) fn absorb(&mut self, later: Self) {
        if self.status == Status::Converged || later.status == Status::Interrupted {
            self.status = later.status;
        }
        for warning in later.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub(crate) fn with_evidence(self, choice: &Choice<P>) -> Self {
        Self {
            validation: choice.candidates.clone(),
            expected_error: choice.expected_error,
            baselines: choice.baselines.clone(),
            notes: [&self.notes[..], &choice.notes].concat(),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_can_help() {
        let by_rate = |rate: f64| Vec::from_iter((0..20).map(|step| 0.1 * rate.powi(step)));
        let says = |status, rate, is_f64, word| {
            advice(status, &by_rate(rate), is_f64)
                .unwrap()
                .contains(word)
        };
        assert!(says(Status::Stalled, 0.5, false, "f64"));
        assert!(!says(Status::Stalled, 0.5, true, "f64"));
        assert!(says(Status::MaxIterations, 0.9, true, "max-iter"));
        assert!(says(Status::MaxIterations, 1.1, true, "another method"));
    }
}
