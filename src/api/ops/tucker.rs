//! The Tucker decomposition of a full array, and its expansion.

use ndarray::{ArrayD, ArrayView, Dimension};

use crate::api::device_array::Stream;
use crate::api::operands::{self, check_filled, check_finite, run, size};
use crate::api::{Device, DeviceArray};
use crate::backend::on_engine;
use crate::data::{Real, convert};
use crate::error::{Error, Result, require};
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
    size.checked(shape)?;
    let work = 5.0 * tensor.len() as f64 * shape.iter().sum::<usize>() as f64;
    run::<T, _>(device, work, 4.0 * tensor.len() as f64, |engine| {
        let DeviceTucker { core, factors } =
            DeviceArray::send(engine, &tensor)?.tucker(size.clone())?;
        Ok(Tucker {
            core: core.into_host()?,
            factors: factors
                .into_iter()
                .map(DeviceArray::into_host)
                .collect::<Result<_>>()?,
        })
    })
}

/// The tensor that a Tucker model stands for.
///
/// # Errors
/// If it is too large for memory, or the device fails.
pub fn expand<T: Real>(device: &Device, model: &Tucker<T>) -> Result<ArrayD<T>> {
    let shape = model.shape();
    let work = size(&shape) * model.core.shape()[0] as f64;
    let values = run::<T, _>(device, work, 3.0 * size(&shape), |engine| {
        on_engine!(engine, |backend| model.expand(&backend).map(convert))
    })?;
    Ok(ArrayD::from_shape_vec(shape, values).expect("the shape is the array's"))
}

/// A [`Tucker`] model that is still on its device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceTucker<T> {
    /// Its shape is the ranks.
    pub core: DeviceArray<T>,
    /// `[size, rank]` for each mode, with orthonormal columns.
    pub factors: Vec<DeviceArray<T>>,
}

impl TuckerSize {
    fn checked(&self, shape: &[usize]) -> Result<hooi::Size> {
        match *self {
            Self::Ranks(ref ranks) => check_ranks(ranks, shape, |mode| format!("mode {mode}"))
                .map(|()| hooi::Size::Ranks(ranks.clone())),
            Self::Tolerance(error) => require("tolerance", Some(error), "from 0 to 1", |error| {
                (0.0..=1.0).contains(&error)
            })
            .map(|()| hooi::Size::Error(error)),
        }
    }
}

impl<T: Real> DeviceArray<T> {
    /// As [`tucker`], but entries are not checked. Each sweep waits for one spectrum.
    pub fn tucker(&self, size: TuckerSize) -> Result<DeviceTucker<T>> {
        let (shape, target) = (self.shape(), size.checked(self.shape())?);
        let engine = self.engine_for(&[], 3.0 * operands::size(shape))?;
        on_engine!(engine, |backend| {
            let hooi::Parts { core, factors } =
                hooi::decompose(&backend, (backend.borrow(self), shape), &target, true)?;
            let factor =
                |(mode, entries)| backend.leave(engine, &[shape[mode], core.shape[mode]], entries);
            let factors = factors
                .into_iter()
                .enumerate()
                .map(factor)
                .collect::<Result<_>>()?;
            Ok(DeviceTucker {
                core: backend.leave(engine, &core.shape, core.array)?,
                factors,
            })
        })
    }

    /// As [`expand`], with this array as the core.
    ///
    /// # Errors
    /// If there is not a factor for each mode, with a column for each of its indices, or the device fails.
    pub fn expand(&self, factors: &[Self]) -> Result<Self> {
        if factors.len() != self.shape().len() {
            let allowed = format!("{}, one for each mode", self.shape().len());
            return Err(Error::argument(
                "the number of factors",
                factors.len(),
                allowed,
            ));
        }
        let mut modes = factors.iter().enumerate().rev();
        modes.try_fold(self.clone(), |tensor, (mode, factor)| {
            tensor.mode_product(factor, mode)
        })
    }
}
