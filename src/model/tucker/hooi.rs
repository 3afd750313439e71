//! The Tucker decomposition of a full array: sequentially truncated HOSVD, then higher-order
//! orthogonal iteration (De Lathauwer, De Moor and Vandewalle 2000).

use ndarray::{Array2, ArrayD};

use super::Tucker;
use crate::backend::{Backend, Dense, Engine, Matrices, ascending_order, host, on_engine};
use crate::data::{Floats, convert};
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

/// Factors are orthonormal. `values` should be scaled to about 1. Without `refine` this is the
/// HOSVD alone.
pub(crate) fn decompose<B: Backend>(
    backend: &B,
    values: Vec<B::Real>,
    shape: &[usize],
    size: &Size,
    refine: bool,
) -> Result<Tucker<f64>> {
    let [order, back] = ascending_order(shape);
    let whole = Dense::<B> {
        array: backend.upload(values),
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
        energy = energy.max(basis.values.iter().map(|value| value * value).sum());
        let mut rank = if let Size::Error(_) = size {
            basis.values.len()
        } else {
            wanted
        };
        if let Size::Error(error) = size {
            // Each mode may spend an equal share of what the earlier ones left.
            let allowed = dropped + (error * error * energy - dropped) / (mode + 1) as f64;
            while *error >= 0.0 && rank > 1 && dropped + basis.values[rank - 1].powi(2) <= allowed {
                rank -= 1;
                dropped += basis.values[rank].powi(2);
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
            kept = basis.values[..ranks[mode]]
                .iter()
                .map(|value| value * value)
                .sum();
            done = Some(project(tensor, mode, ranks[mode], &basis.rows));
            factors[mode] = basis.rows;
        }
        core = done.expect("a tensor has a mode");
        let previous = std::mem::replace(&mut error, (1.0 - kept / energy).max(0.0).sqrt());
        if previous - error < TOLERANCE {
            break;
        }
    }

    let core = core.permuted(backend, &back);
    let factor = |&mode: &usize| {
        let rows = backend.read_wide(&factors[mode])?;
        Ok(Array2::from_shape_fn(
            (whole.shape[mode], ranks[mode]),
            |(index, vector)| rows[vector * whole.shape[mode] + index],
        ))
    };
    Ok(Tucker {
        factors: back.iter().map(factor).collect::<Result<_>>()?,
        core: ArrayD::from_shape_vec(core.shape, convert(backend.download(core.array)?))
            .expect("the shape is the array's"),
    })
}

/// As [`decompose`], for values of any scale.
pub(crate) fn decompose_on(
    engine: &Engine,
    values: Floats,
    shape: &[usize],
    size: &Size,
    refine: bool,
) -> Result<Tucker<f64>> {
    on_engine!(engine, |backend| {
        let mut values = values.into_vec();
        let scale = host::normalise(&mut values, shape.iter().product())[0];
        let mut model = decompose(&backend, values, shape, size, refine)?;
        model.core *= scale;
        Ok(model)
    })
}
