//! Solves a user's batch of positive definite systems, and finds those that are not.

use rayon::prelude::*;

#[cfg(feature = "gpu")]
use super::Backend;
use super::cpu::{self, Cpu, CpuReal};
use super::{Engine, Outputs, Systems};
use crate::data::Real;
#[cfg(feature = "gpu")]
use crate::data::Sealed;
use crate::error::Result;

/// The entries that are checked and solved at a time, while they are in a core's cache.
const CACHED: usize = 1 << 15;
/// Two mirrored entries may differ by this fraction of their row's diagonal entry.
const ASYMMETRY: f64 = 1e-5;

/// Returns false if an entry is NaN.
pub(crate) fn is_symmetric<T: Real>(matrix: &[T], n: usize) -> bool {
    let row_agrees = |(at, row): (usize, &[T])| {
        let (allowed, column) = (T::of(ASYMMETRY) * row[at].abs(), matrix.chunks_exact(n));
        let pairs = row[..at].iter().zip(column);
        pairs.fold(allowed.is_finite(), |agree, (&entry, mirror)| {
            agree & ((entry - mirror[at]).abs() <= allowed + T::of(ASYMMETRY) * entry.abs())
        })
    };
    matrix.chunks_exact(n).enumerate().all(row_agrees)
}

/// Replaces the `sides` by the solutions. Returns the first matrix that is not symmetric and definite.
/// `T` is the engine's type.
pub(crate) fn solve<T: Real>(
    engine: &Engine,
    matrices: &[T],
    sides: &mut [T],
    shape: [usize; 2],
) -> Result<Option<usize>> {
    use bytemuck::{cast_slice, cast_slice_mut};
    match engine {
        Engine::Cpu32 => Ok(solve_in_place::<f32>(
            cast_slice(matrices),
            cast_slice_mut(sides),
            shape,
        )),
        Engine::Cpu64 => Ok(solve_in_place::<f64>(
            cast_slice(matrices),
            cast_slice_mut(sides),
            shape,
        )),
        #[cfg(feature = "gpu")]
        Engine::Gpu(link) => {
            let gpu = super::gpu::Gpu::new(link.clone());
            solve_in_slabs(&gpu, cast_slice(matrices), cast_slice_mut(sides), shape)
        }
    }
}

/// Reads the matrices where they are, since copying them would take longer than solving them.
fn solve_in_place<T: CpuReal>(
    matrices: &[T],
    sides: &mut [T],
    [n, columns]: [usize; 2],
) -> Option<usize> {
    // A chunk is a multiple of 16 systems, to fill the SIMD lanes, or one very large system.
    let at_once = (CACHED / (n * n)).next_multiple_of(16).max(1);
    let piece = |(number, (matrices, sides)): (usize, (&[T], &mut [T]))| {
        let count = matrices.len() / (n * n);
        let asymmetric = matrices
            .chunks(n * n)
            .position(|matrix| !is_symmetric(matrix, n));
        let (systems, mut logs) = (
            Systems::uniform(&Cpu::new(), count, n),
            vec![T::of(0.0); count],
        );
        let outputs = Outputs::solutions(sides, columns).with_log_determinants(&mut logs);
        cpu::systems::solve(&systems, matrices, outputs);
        let flawed = asymmetric.or(logs.iter().position(|log| !log.is_finite()))?;
        Some(number * at_once + flawed)
    };
    let pieces = (
        matrices.par_chunks(at_once * n * n),
        sides.par_chunks_mut(at_once * n * columns),
    );
    pieces.into_par_iter().enumerate().filter_map(piece).min()
}

#[cfg(feature = "gpu")]
fn solve_in_slabs<B: Backend>(
    backend: &B,
    matrices: &[B::Real],
    sides: &mut [B::Real],
    [n, columns]: [usize; 2],
) -> Result<Option<usize>> {
    if let Some(flawed) = matrices
        .par_chunks(n * n)
        .position_first(|matrix| !is_symmetric(matrix, n))
    {
        return Ok(Some(flawed));
    }
    let at_once = (backend.slab_len() / (n * n.max(columns)).max(4)).max(1);
    let pieces = matrices
        .chunks(at_once * n * n)
        .zip(sides.chunks_mut(at_once * n * columns));
    for (number, (matrices, sides)) in pieces.enumerate() {
        let count = matrices.len() / (n * n);
        let (mut solutions, mut logs) = (backend.upload(sides.to_vec()), backend.zeros(count));
        backend.solve(
            &Systems::uniform(backend, count, n),
            &backend.upload(matrices.to_vec()),
            Outputs::solutions(&mut solutions, columns).with_log_determinants(&mut logs),
        );
        let read = backend.read(&[&solutions, &logs])?;
        if let Some(flawed) = read[1].iter().position(|log| !log.wide().is_finite()) {
            return Ok(Some(number * at_once + flawed));
        }
        sides.copy_from_slice(&read[0]);
    }
    Ok(None)
}
