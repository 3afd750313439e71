//! A completion's factors, as NumPy's arrays.

use numpy::{PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Floats, give, view, with_floats};
use super::job::Job;
use super::json;
use crate::{CompletionParams, Factors, Observations, Report};

type Array<'py> = Bound<'py, PyAny>;

/// For each mode its name, labels, weights and loadings; any core; and as JSON, what a projection needs besides.
pub type Components<'py> = (
    Vec<(String, Vec<String>, Array<'py>, Array<'py>)>,
    Option<Array<'py>>,
    String,
);

pub fn of<'py>(
    py: Python<'py>,
    report: &Report<CompletionParams>,
) -> PyResult<Option<Components<'py>>> {
    let Some(factors) = &report.factors else {
        return Ok(None);
    };
    let mut modes = Vec::new();
    for (((name, labels), weights), loadings) in factors
        .modes()
        .iter()
        .zip(factors.weights())
        .zip(factors.loadings())
    {
        modes.push((
            name.clone(),
            labels.clone(),
            give(py, weights.to_owned())?,
            give(py, loadings.to_owned())?,
        ));
    }
    let core = factors.core().map(|core| give(py, core.to_owned()));
    let preparation = json::write(&(&factors.scaling, factors.is_nonnegative))?;
    Ok(Some((modes, core.transpose()?, preparation)))
}

/// [`Components`], as they come back.
type Given<'py> = (
    Vec<(
        String,
        Vec<String>,
        PyReadonlyArray1<'py, f64>,
        PyReadonlyArray2<'py, f64>,
    )>,
    Option<PyReadonlyArrayDyn<'py, f64>>,
    String,
);

#[pyfunction]
pub fn project<'py>(
    py: Python<'py>,
    job: &Job,
    components: Given,
    slices: Floats,
) -> PyResult<Array<'py>> {
    let (modes, core, preparation) = components;
    let (scaling, is_nonnegative) = serde_json::from_str(&preparation)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let factors = Factors {
        modes: Vec::new(),
        weights: modes.iter().map(|mode| mode.2.to_owned_array()).collect(),
        loadings: modes.iter().map(|mode| mode.3.to_owned_array()).collect(),
        core: core.map(|core| core.to_owned_array()),
        scaling,
        is_nonnegative,
    };
    let scores = with_floats!(slices, |slices| {
        let slices = view(slices)?;
        job.run(py, |device| {
            factors.project(device, &Observations::from_array(slices))
        })?
    });
    give(py, scores)
}
