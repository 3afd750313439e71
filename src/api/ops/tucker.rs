//! The Tucker decomposition of a full array, and its expansion.

use ndarray::{ArrayD, ArrayView, Dimension, IxDyn};

use super::{check_filled, check_finite, flat, run, shaped, size};
use crate::api::Device;
use crate::backend::{Engine, on_engine};
use crate::data::{Floats, Real};
use crate::error::{Result, require};
use crate::model::tucker::{Tucker, check_ranks, hooi};

/// How large a Tucker decomposition is to be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TuckerSize {
    /// The core's shape.
    Ranks(Vec<usize>),
    /// Ranks that keep the error within this share of the tensor's norm.
    Tolerance(f64),
}

/// The Tucker decomposition of a full array, with orthonormal factors: HOSVD, refined by
/// higher-order orthogonal iteration.
///
/// # Errors
/// If an entry is not finite, a rank is above its mode's size, or the device fails.
pub fn tucker<T: Real, D: Dimension>(
    device: &Device,
    tensor: ArrayView<T, D>,
    size: TuckerSize,
) -> Result<Tucker<T>> {
    let shape = tensor.shape();
    check_filled("tensor", shape, 1)?;
    check_finite(&tensor)?;
    let target = match size {
        TuckerSize::Ranks(ranks) => check_ranks(&ranks, shape, |mode| format!("mode {mode}"))
            .map(|()| hooi::Size::Ranks(ranks))?,
        TuckerSize::Tolerance(error) => require("tolerance", Some(error), "from 0 to 1", |error| {
            (0.0..=1.0).contains(&error)
        })
        .map(|()| hooi::Size::Error(error))?,
    };
    let work = 5.0 * tensor.len() as f64 * shape.iter().sum::<usize>() as f64;
    let model = run::<T, _>(device, work, 4.0 * tensor.len() as f64, |engine| {
        hooi::decompose_on(engine, flat(&tensor), shape, &target, true)
    })?;
    Ok(Tucker {
        core: model.core.mapv(T::of),
        factors: model
            .factors
            .iter()
            .map(|factor| factor.mapv(T::of))
            .collect(),
    })
}

/// The tensor that a Tucker model stands for.
///
/// # Errors
/// If it is too large for memory, or the device fails.
pub fn expand<T: Real>(device: &Device, model: &Tucker<T>) -> Result<ArrayD<T>> {
    let shape = model.shape();
    let expand = |engine: &Engine| {
        on_engine!(engine, |backend| model
            .expand(&backend)
            .map(Floats::from_vec))
    };
    Ok(shaped::<T, IxDyn>(
        &shape,
        run::<T, _>(
            device,
            size(&shape) * model.core.shape()[0] as f64,
            3.0 * size(&shape),
            expand,
        )?,
    ))
}
