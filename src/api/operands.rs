//! The checks of an operation's arrays, and the device that it runs on.

use ndarray::{ArrayView, Dimension};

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

pub(super) fn run<T: Real, R>(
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
pub(super) fn as_batch(name: &'static str, shape: &[usize]) -> Result<[usize; 3]> {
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
