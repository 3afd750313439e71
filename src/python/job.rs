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
use crate::{Control, Device, Error, Iteration, Precision, Result};

const POLL: Duration = Duration::from_millis(100);
const MOST_THREADS: usize = 4096;

/// The settings that control how a fit runs, and not which model it fits.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Options {
    device: Option<String>,
    threads: Option<usize>,
    precision: Option<Precision>,
    tol: Option<f64>,
    max_iter: Option<usize>,
    folds: Option<usize>,
    seed: Option<u64>,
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
    options: Options,
    progress: Option<Py<PyAny>>,
    watch: Arc<Watch>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(options: &str, progress: Option<Py<PyAny>>) -> PyResult<Self> {
        let options: Options = json::read(options)?;
        match options.threads {
            Some(threads) if !(1..=MOST_THREADS).contains(&threads) => Err(to_python(
                Error::argument("threads", threads, format!("from 1 to {MOST_THREADS}")),
            )),
            _ => Ok(Self {
                options,
                progress,
                watch: Arc::default(),
            }),
        }
    }
}

impl Job {
    /// The `Control` to pass to one of the library's builders.
    pub fn control(&self, device: &Device) -> Control {
        let (options, mut control) = (&self.options, Control::default().observer(self.observer()));
        control.device = device.clone();
        control.precision = options.precision;
        control.tol = options.tol;
        control.max_iter = options.max_iter;
        control.folds = options.folds;
        control.seed = options.seed.unwrap_or_default();
        control
    }

    fn observer(&self) -> impl Fn(&Iteration) -> ControlFlow<()> + Send + Sync + 'static {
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

    /// Checks for signals and reports progress. An exception from either is passed on.
    fn attend(&self, py: Python) -> PyResult<()> {
        py.check_signals()?;
        let latest = self.watch.unreported().take();
        if let Some((progress, iteration)) = self.progress.as_ref().zip(latest) {
            let step = PyDict::new(py);
            step.set_item("stage", iteration.stage.to_string())?;
            step.set_item("candidates", iteration.candidates)?;
            step.set_item("iteration", iteration.number)?;
            step.set_item("residual", iteration.primal.max(iteration.dual))?;
            progress.call1(py, (step,))?;
        }
        Ok(())
    }

    /// Runs `work` on the pool, and always waits for it to end, since it borrows Python's arrays.
    pub fn run<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Device) -> Result<R> + Send,
    ) -> PyResult<R> {
        let pool = pool::with_threads(self.options.threads)?;
        let device = self.options.device.as_deref().unwrap_or("auto");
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
