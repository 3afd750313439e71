//! A rayon pool for each Python thread that calls in.
//!
//! The global pool will not do: its size is fixed, and a forked process waits for ever on threads
//! that it did not inherit.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::PyResult;
use pyo3::exceptions::PyRuntimeError;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Workers get the stack size of a main thread, on which the command runs the same code.
const STACK_BYTES: usize = 8 << 20;

struct Kept {
    process: u32,
    threads: Option<usize>,
    pool: Arc<ThreadPool>,
}

thread_local! {
    static KEPT: Cell<Option<Kept>> = const { Cell::new(None) };
}

/// `None` leaves the number of threads to rayon.
pub fn with_threads(threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    let process = std::process::id();
    let reusable = match KEPT.take() {
        Some(inherited) if inherited.process != process => {
            // Dropping it would take locks that the parent's threads may have held at the fork.
            std::mem::forget(inherited);
            None
        }
        kept => kept.filter(|kept| kept.threads == threads),
    };
    let pool = match reusable {
        Some(kept) => kept.pool,
        None => ThreadPoolBuilder::new()
            .num_threads(threads.unwrap_or(0))
            .stack_size(STACK_BYTES)
            .build()
            .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?
            .into(),
    };
    KEPT.set(Some(Kept {
        process,
        threads,
        pool: pool.clone(),
    }));
    Ok(pool)
}
