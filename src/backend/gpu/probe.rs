//! A moment's check of a card against the CPU, before `auto` trusts it.

use std::sync::Arc;

use super::{Context, Gpu, Link};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Entrywise, Layout, Slot, Spectra};
use crate::error::{Error, Result};

/// Large enough for the blocked Jacobi and for sums over several workgroups.
const SHAPE: [usize; 2] = [40, 300];
const TOLERANCE: f64 = 1e-3;

/// The singular values and the square of one matrix, which take products, rotations and sums.
fn measure<B: Backend>(backend: &B) -> Result<Vec<f64>> {
    let layout = Layout::slices(1, SHAPE[0], SHAPE[1]);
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

pub(super) fn run(context: &Arc<Context>) -> Result<()> {
    let found = measure(&Gpu::new(Link::new(context.clone())))?;
    let agrees = |(found, right): (&f64, f64)| (found - right).abs() <= TOLERANCE * right;
    if found.iter().zip(measure(&Cpu::<f32>::new())?).all(agrees) {
        return Ok(());
    }
    Err(Error::Gpu(format!(
        "{} disagrees with the CPU; see `modefold devices --check`",
        context.info.name
    )))
}
