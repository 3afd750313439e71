//! The CP decomposition of an array that may have gaps.

use ndarray::{ArrayView, Dimension};

use crate::api::operands::{check_filled, precision_of};
use crate::api::{Completion, Device, DeviceArray};
use crate::data::{Observations, Real};
use crate::error::Result;
use crate::model::cp::Cp;

/// The least-squares CP decomposition of the entries that are not NaN: the best of a few starts, and
/// uncentred. [`Completion::factors`] gives the same with a seed, a choice of rank and warnings of
/// degenerate components.
///
/// # Errors
/// If nothing is observed, an entry is infinite, the rank is not from 1 to 120, or the device fails.
pub fn cp<T: Real, D: Dimension>(
    device: &Device,
    tensor: ArrayView<T, D>,
    rank: usize,
    nonnegative: bool,
) -> Result<Cp<T>> {
    check_filled("tensor", tensor.shape(), 2)?;
    let builder = Completion::new()
        .rank(rank)
        .nonnegative(nonnegative)
        .factors(true);
    let model = builder
        .device(device)
        .precision(precision_of::<T>())
        .fit_cp(&Observations::from_array(tensor))?;
    let (Cp { weights, factors }, spread) = (&model.fit().model, model.standardiser.spread);
    Ok(Cp {
        weights: weights.mapv(|weight| T::of(weight * spread)),
        factors: factors.iter().map(|factor| factor.mapv(T::of)).collect(),
    })
}

/// A [`Cp`] model on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceCp<T> {
    /// `[rank]`, descending.
    pub weights: DeviceArray<T>,
    /// `[size, rank]` for each mode, with unit columns.
    pub factors: Vec<DeviceArray<T>>,
}

impl<T: Real> DeviceArray<T> {
    /// As [`cp`], whose errors it has. The host lists the observed entries, so the array passes through
    /// its memory.
    pub fn cp(&self, rank: usize, nonnegative: bool) -> Result<DeviceCp<T>> {
        let Cp { weights, factors } =
            cp(&self.device(), self.to_array()?.view(), rank, nonnegative)?;
        let factors = factors
            .iter()
            .map(|factor| Self::send(&self.engine, &factor.view()));
        Ok(DeviceCp {
            weights: Self::send(&self.engine, &weights.view())?,
            factors: factors.collect::<Result<_>>()?,
        })
    }
}
