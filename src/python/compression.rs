//! Compression to an error bound.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Floats, give, view, with_floats};
use super::errors::to_python;
use super::job::Job;
use crate::Compression;

/// The bytes of the file, and any warnings.
#[pyfunction]
pub fn compress<'py>(
    py: Python<'py>,
    job: &Job,
    values: Floats<'py>,
    element: &str,
    bounds: [Option<f64>; 3],
    missing: Vec<f64>,
) -> PyResult<(Bound<'py, PyBytes>, Vec<String>)> {
    let bounded = match bounds {
        [Some(decibels), None, None] => Compression::psnr(decibels),
        [None, Some(error), None] => Compression::relative_error(error),
        [None, None, Some(error)] => Compression::max_error(error),
        _ => {
            return Err(PyValueError::new_err(
                "give exactly one of psnr and error, or max_error alone",
            ));
        }
    };
    let typed = bounded.element(element.parse().map_err(to_python)?);
    let compression = missing.into_iter().fold(typed, Compression::missing);
    let compressed = with_floats!(values, |values| {
        let values = view(values)?;
        job.run(py, |device| compression.device(device).compress(values))?
    });
    let warnings = compressed.report().warnings.clone();
    Ok((PyBytes::new(py, compressed.bytes()), warnings))
}

/// The numbers, and the type that they had.
#[pyfunction]
pub fn decompress<'py>(
    py: Python<'py>,
    job: &Job,
    file: &[u8],
) -> PyResult<(Bound<'py, PyAny>, String)> {
    let decoded = job.run(py, |_| crate::decompress(file))?;
    let element = decoded.element().to_string();
    Ok((give(py, decoded.into_array())?, element))
}
