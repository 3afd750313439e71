//! The Tucker decomposition of a full array: sequentially truncated HOSVD, then higher-order
//! orthogonal iteration (De Lathauwer, De Moor and Vandewalle 2000).

use super::Tucker;
use crate::backend::{
    Backend, Dense, Engine, Matrices, ModeView, Normalised, Storage, ascending_order, on_engine,
    unfolded,
};
use crate::data::Floats;
use crate::error::Result;

const MOST_SWEEPS: usize = 50;
/// Sweeps end when one lowers the relative error by less than this.
const TOLERANCE: f64 = 2e-6;

#[derive(Clone)]
pub(crate) enum Size {
    Ranks(Vec<usize>),
    /// The least ranks that keep the error within this share of the norm. Below 0, all.
    Error(f64),
}

/// A Tucker model on a backend. Each factor has a row for each index of its mode.
pub(crate) struct Parts<B: Backend> {
    pub core: Dense<B>,
    pub factors: Vec<B::Array>,
}

/// Factors are orthonormal. Without `refine` this is the HOSVD alone.
pub(crate) fn decompose<B: Backend>(
    backend: &B,
    (values, shape): (&B::Array, &[usize]),
    size: &Size,
    refine: bool,
) -> Result<Parts<B>> {
    let Normalised {
        rows, magnitudes, ..
    } = Normalised::of(backend, values, [1, shape.iter().product()]);
    let [order, back] = ascending_order(shape);
    let whole = Dense::<B> {
        array: rows,
        shape: shape.to_vec(),
    }
    .permuted(backend, &order);
    let modes = shape.len();
    let project = |tensor: &Dense<B>, mode: usize, rank: usize, rows: &B::Array| {
        tensor.multiply(backend, mode, Matrices::one(rank, whole.shape[mode]), rows)
    };

    // The longest mode goes first, since it shrinks the tensor most.
    let (mut core, mut factors, mut energy, mut dropped) =
        (None::<Dense<B>>, Vec::new(), 0.0f64, 0.0);
    for mode in (0..modes).rev() {
        let tensor = core.as_ref().unwrap_or(&whole);
        let wanted = if let Size::Ranks(ranks) = size {
            ranks[order[mode]]
        } else {
            1
        };
        let basis = tensor.basis(backend, mode, wanted)?;
        let values = basis.read_values(backend)?;
        energy = energy.max(values.iter().map(|value| value * value).sum());
        let mut rank = if let Size::Error(_) = size {
            values.len()
        } else {
            wanted
        };
        if let Size::Error(error) = size {
            // Each mode may spend an equal share of what the earlier ones left.
            let allowed = dropped + (error * error * energy - dropped) / (mode + 1) as f64;
            while *error >= 0.0 && rank > 1 && dropped + values[rank - 1].powi(2) <= allowed {
                rank -= 1;
                dropped += values[rank].powi(2);
            }
        }
        core = Some(project(tensor, mode, rank, &basis.rows));
        factors.insert(0, basis.rows);
    }
    let mut core = core.expect("a tensor has a mode");
    let ranks = core.shape.clone();

    let mut error = f64::INFINITY;
    for _ in 0..if refine { MOST_SWEEPS } else { 0 } {
        // `done` has been projected along the modes that this sweep has updated.
        let (mut done, mut kept) = (None::<Dense<B>>, 0.0);
        for mode in (0..modes).rev() {
            let tensor = done.as_ref().unwrap_or(&whole);
            let others = (0..mode)
                .rev()
                .fold(None, |partial: Option<Dense<B>>, other| {
                    Some(project(
                        partial.as_ref().unwrap_or(tensor),
                        other,
                        ranks[other],
                        &factors[other],
                    ))
                });
            let basis = others
                .as_ref()
                .unwrap_or(tensor)
                .basis(backend, mode, ranks[mode])?;
            if mode == 0 {
                let values = basis.read_values(backend)?;
                kept = values[..ranks[0]].iter().map(|value| value * value).sum();
            }
            done = Some(project(tensor, mode, ranks[mode], &basis.rows));
            factors[mode] = basis.rows;
        }
        core = done.expect("a tensor has a mode");
        let previous = std::mem::replace(&mut error, (1.0 - kept / energy).max(0.0).sqrt());
        if previous - error < TOLERANCE {
            break;
        }
    }

    let (mut core, len) = (core.permuted(backend, &back), ranks.iter().product());
    let relative = std::mem::replace(&mut core.array, backend.zeros(len));
    backend.add_multiple(len, (1.0, &magnitudes), &relative, &mut core.array);
    let factor = |&mode: &usize| {
        unfolded(
            backend,
            ModeView::of(&[ranks[mode], whole.shape[mode]], 1),
            &factors[mode],
        )
    };
    Ok(Parts {
        core,
        factors: back.iter().map(factor).collect(),
    })
}

/// The HOSVD of an array on the host.
pub(crate) fn hosvd(
    engine: &Engine,
    values: Floats,
    shape: &[usize],
    size: &Size,
) -> Result<Tucker<f64>> {
    on_engine!(engine, |backend| {
        let Parts { core, factors } =
            decompose(&backend, (&backend.send(values), shape), size, false)?;
        Tucker::read(&backend, &core, &factors)
    })
}
