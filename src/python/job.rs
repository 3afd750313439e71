//! Runs a call into the library without the GIL.
//!
//! Python handles signals only on its main thread, and observers are called on rayon's. So the work
//! goes to a pool, while the calling thread stays free to look for Ctrl-C and to show progress.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::to_python;
use super::{devices, json, pool};
use crate::{Device, Error, Iteration, Precision, Result};

const POLL: Duration = Duration::from_millis(100);
const MOST_THREADS: usize = 4096;

/// The settings that change how a model is fitted, not which.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Control {
    device: Option<String>,
    threads: Option<usize>,
    pub precision: Option<Precision>,
    pub tol: Option<f64>,
    pub max_iter: Option<usize>,
    pub folds: Option<usize>,
    pub seed: Option<u64>,
}

/// What the solver's threads and the calling thread share.
#[derive(Default)]
struct Watch {
    stop: AtomicBool,
    unreported: Mutex<Option<Iteration>>,
}

impl Watch {
    fn unreported(&self) -> MutexGuard<'_, Option<Iteration>> {
        self.unreported
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where and how one call runs.
#[pyclass(frozen, module = "modefold._native")]
pub struct Job {
    pub control: Control,
    progress: Option<Py<PyAny>>,
    watch: Arc<Watch>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(control: &str, progress: Option<Py<PyAny>>) -> PyResult<Self> {
        let control: Control = json::read(control)?;
        match control.threads {
            Some(threads) if !(1..=MOST_THREADS).contains(&threads) => Err(to_python(
                Error::argument("threads", threads, format!("from 1 to {MOST_THREADS}")),
            )),
            _ => Ok(Self {
                control,
                progress,
                watch: Arc::default(),
            }),
        }
    }
}

impl Job {
    pub fn observer(&self) -> impl Fn(&Iteration) -> ControlFlow<()> + Send + Sync + 'static {
        let watch = self.watch.clone();
        move |iteration| {
            *watch.unreported() = Some(*iteration);
            if watch.stop.load(Ordering::Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    }

    /// Raises what a signal handler or the progress callback raises.
    fn attend(&self, py: Python) -> PyResult<()> {
        py.check_signals()?;
        let latest = self.watch.unreported().take();
        if let Some((progress, iteration)) = self.progress.as_ref().zip(latest) {
            let step = PyDict::new(py);
            step.set_item("stage", iteration.stage.to_string())?;
            step.set_item("iteration", iteration.number)?;
            step.set_item("residual", iteration.primal.max(iteration.dual))?;
            progress.call1(py, (step,))?;
        }
        Ok(())
    }

    /// Returns only once `work` has, since it borrows Python's arrays.
    pub fn run<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Device) -> Result<R> + Send,
    ) -> PyResult<R> {
        let pool = pool::with_threads(self.control.threads)?;
        let device = self.control.device.as_deref().unwrap_or("auto");
        let outcome = py.detach(|| {
            let (sender, receiver) = mpsc::channel();
            pool.in_place_scope(|scope| {
                scope.spawn(move |_| _ = sender.send(devices::on_device(device, work)));
                loop {
                    match receiver.recv_timeout(POLL) {
                        Ok(outcome) => return outcome.map_err(to_python),
                        Err(RecvTimeoutError::Timeout) => Python::attach(|py| self.attend(py))
                            .inspect_err(|_| self.watch.stop.store(true, Ordering::Relaxed))?,
                        // The work panicked, which the scope passes on in place of this.
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(PyRuntimeError::new_err("the solver ended abruptly"));
                        }
                    }
                }
            })
        })?;
        self.attend(py)?;
        Ok(outcome)
    }
}

/// Applies a [`Job`] to a builder of the library.
macro_rules! configure {
    ($builder:expr, $job:expr, $device:expr) => {{
        let mut builder = $builder.device($device).observer($job.observer());
        if let Some(precision) = $job.control.precision {
            builder = builder.precision(precision);
        }
        if let Some(tolerance) = $job.control.tol {
            builder = builder.tol(tolerance);
        }
        if let Some(iterations) = $job.control.max_iter {
            builder = builder.max_iter(iterations);
        }
        if let Some(folds) = $job.control.folds {
            builder = builder.folds(folds);
        }
        if let Some(seed) = $job.control.seed {
            builder = builder.seed(seed);
        }
        builder
    }};
}
pub(super) use configure;
