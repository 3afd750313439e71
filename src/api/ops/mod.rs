//! The kernels, on ndarray's arrays in any layout.
//!
//! Each call sends its operands to the device and brings the result back. To chain calls without
//! that, use the methods of [`DeviceArray`](crate::DeviceArray). Modes count from 0, and an
//! unfolding's columns are in C order. The CPU computes in the arrays' own type. A GPU computes
//! in f32, so [`Device::auto`] keeps f64 on the CPU and a named GPU refuses it.
//!
//! ```
//! use modefold::ndarray::array;
//! use modefold::{Device, ops};
//!
//! let svd = ops::svd(&Device::cpu(), array![[3.0, 0.0], [0.0, -4.0f64]].view())?;
//! assert!((svd.s[[0]] - 4.0).abs() < 1e-12);
//! # Ok::<(), modefold::Error>(())
//! ```

mod cp;
mod products;
mod solve;
mod spectral;
mod tucker;

use ndarray::{ArrayView, Dimension};

pub use self::cp::{DeviceCp, cp};
pub use self::products::{fold, matmul, mode_product, unfold};
pub use self::solve::solve;
pub use self::spectral::{DeviceSvd, Prox, Spectral, Svd, prox, svd};
pub use self::tucker::{DeviceTucker, TuckerSize, expand, tucker};
use super::Device;
use crate::backend::{Engine, Placer, Precision, Purpose, Workload};
use crate::data::Real;
use crate::error::{Error, Result};

pub(super) fn precision_of<T>() -> Precision {
    if size_of::<T>() == 4 {
        Precision::F32
    } else {
        Precision::F64
    }
}

fn run<T: Real, R>(
    device: &Device,
    work: f64,
    elements: f64,
    job: impl Fn(&Engine) -> Result<R>,
) -> Result<R> {
    let precision = precision_of::<T>();
    let admitted = |engine: &Engine| {
        engine
            .admit(
                || format!("an operation on {elements:.3e} numbers"),
                elements,
                elements,
            )
            .and_then(|()| job(engine))
    };
    Ok(Placer::new(&device.0, Some(precision), precision)?
        .run(Purpose::Result, Workload::direct(work, elements), admitted)?
        .0)
}

pub(super) fn size(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

pub(crate) fn check_filled(name: &'static str, shape: &[usize], least_axes: usize) -> Result<()> {
    if shape.len() < least_axes || shape.contains(&0) {
        return Err(Error::argument(
            name,
            format!("of shape {shape:?}"),
            format!("not empty, with {least_axes} or more axes"),
        ));
    }
    Ok(())
}

/// Count, rows and columns of an array whose last two axes are matrices.
fn as_batch(name: &'static str, shape: &[usize]) -> Result<[usize; 3]> {
    check_filled(name, shape, 2)?;
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    Ok([batch.iter().product(), matrix[0], matrix[1]])
}

pub(crate) fn check_finite<T: Real, D: Dimension>(array: &ArrayView<T, D>) -> Result<()> {
    if array.fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    let found = array
        .view()
        .into_dyn()
        .indexed_iter()
        .find(|(_, value)| !value.is_finite())
        .map(|(index, value)| format!("the entry at {:?} is {value}", index.slice()));
    Err(Error::data(format!(
        "{}, and every entry must be finite",
        found.unwrap_or_default()
    )))
}
