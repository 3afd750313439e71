//! The first check of a card: that it agrees with the CPU, and how fast it is.

use std::sync::Arc;

use super::{Context, Gpu, Link, speed};
use crate::backend::cpu::Cpu;
use crate::backend::prediction::CardSpeed;
use crate::backend::{
    Backend, Entrywise, Layout, Matrices, Outputs, Product, Slot, Spectra, Systems,
};
use crate::error::{Error, Result};

/// Large enough for the blocked Jacobi and for sums over several workgroups.
const ROWS: usize = 40;
const COLS: usize = 300;
/// Of the Cholesky factors: one that shares a workgroup, one with several blocks to a thread, one in tiles.
const ORDERS: [usize; 3] = [20, 100, 140];
const TOLERANCE: f64 = 1e-3;

/// The singular values and the square of one matrix, which take products, rotations and sums.
fn decompose<B: Backend>(backend: &B) -> Result<Vec<f64>> {
    let layout = Layout::slices(1, ROWS, COLS);
    let entries = (0..layout.len()).map(|at| ((at * at) as f64).sin());
    let (mut matrix, mut sums) = (backend.upload_wide(entries.collect()), backend.zeros(2));
    let slot = Slot {
        array: &mut sums,
        index: 0,
    };
    backend.entrywise(
        Entrywise::Combine([1.0, 0.0, 0.0, 0.0]),
        &mut matrix,
        &[],
        Some(slot),
    );
    let mut values = Spectra::new(backend, vec![layout]).singular_values(backend, &[&matrix])?;
    values.push(backend.read_wide(&sums)?[0]);
    Ok(values)
}

/// The solutions of `(A A' / n + I) x = 1` for three orders, then their log determinants.
fn solve<B: Backend>(backend: &B) -> Result<Vec<f64>> {
    let systems = Systems::new(backend, ORDERS);
    let entries = (0..systems.entries).map(|at| ((at * at) as f64).sin());
    let factors = backend.upload_wide(entries.collect());
    let identity = |n: usize| (0..n * n).map(move |at| f64::from(at % (n + 1) == 0));
    let mut matrices = backend.upload_wide(ORDERS.into_iter().flat_map(identity).collect());
    for system in &systems.list {
        let square = Matrices::one(system.order, system.order).at(system.first_entry);
        let gram = Product::gram(square, square).times(1.0 / system.order as f64);
        backend.product(&gram.keeping(1.0), &factors, &factors, &mut matrices);
    }
    let (mut sides, mut logs) = (
        backend.filled(systems.rows, 1.0),
        backend.zeros(ORDERS.len()),
    );
    let outputs = Outputs::solutions(&mut sides, 1).with_log_determinants(&mut logs);
    backend.solve(&systems, &matrices, outputs);
    Ok(backend.read_all([&sides, &logs])?.concat())
}

fn check(context: &Arc<Context>) -> Result<CardSpeed> {
    let (gpu, cpu) = (Gpu::new(Link::new(context.clone())), Cpu::<f32>::new());
    let found = [decompose(&gpu)?, solve(&gpu)?].concat();
    let right = [decompose(&cpu)?, solve(&cpu)?].concat();
    let agrees =
        |(found, right): (&f64, f64)| (found - right).abs() <= TOLERANCE * right.abs().max(1.0);
    if found.iter().zip(right).all(agrees) {
        return speed::measure(&gpu);
    }
    Err(Error::Gpu(format!(
        "{} disagrees with the CPU; see `modefold devices --check`",
        context.info.name
    )))
}

/// Runs `work` on a separate thread and pool. The check holds a lock, and a rayon thread that waited
/// inside it could steal another fit that needs the same lock, and deadlock.
fn in_separate_pool(work: impl FnOnce() -> Result<CardSpeed> + Send) -> Result<CardSpeed> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let pool = pool.map_err(|cause| Error::Gpu(format!("its check did not run: {cause}")))?;
    let outcome = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(super) fn cause_of(error: Error) -> String {
    match error {
        Error::Gpu(cause) | Error::NoGpu(cause) => cause,
        other => other.to_string(),
    }
}

impl Context {
    /// The speed of a card that passes the check, or why it does not. A speed in the cache stands for a pass.
    pub fn checked_speed(self: &Arc<Self>) -> std::result::Result<CardSpeed, String> {
        let measure = || {
            let speed = in_separate_pool(|| check(self)).map_err(cause_of)?;
            self.cache
                .iter()
                .for_each(|cache| cache.store_speed(&speed));
            Ok(speed)
        };
        let cached = || self.cache.as_ref().and_then(|cache| cache.speed());
        self.speed
            .get_or_init(|| cached().map_or_else(measure, Ok))
            .clone()
    }
}
