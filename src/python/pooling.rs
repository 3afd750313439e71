//! Rubin's rules.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::arrays::view;
use super::errors::to_python;

/// For each quantity: its estimate, error, lower and upper bound, and missing information.
#[pyfunction]
pub fn pool_estimates(
    estimates: PyReadonlyArray2<f64>,
    variances: PyReadonlyArray2<f64>,
    level: f64,
    freedom: Option<f64>,
) -> PyResult<Vec<[f64; 5]>> {
    let pooled =
        crate::pool(view(&estimates)?, view(&variances)?, level, freedom).map_err(to_python)?;
    Ok(pooled
        .iter()
        .map(|it| {
            [
                it.estimate,
                it.error,
                it.lower,
                it.upper,
                it.missing_information,
            ]
        })
        .collect())
}
