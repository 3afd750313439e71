//! Tensor completion.

use ndarray::ArrayViewD;
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use super::arrays::{Floats, give, view, with_floats};
use super::errors::to_python;
use super::job::Job;
use super::json;
use crate::{Completion, CompletionParams, Element, Observations, Real};

/// The attributes of `modefold._tensors.Tensor` that a solve needs.
#[derive(FromPyObject)]
pub struct Tensor<'py> {
    values: Floats<'py>,
    mask: Option<PyReadonlyArrayDyn<'py, bool>>,
    /// The type that the values had before they became floats.
    element: String,
    modes: Vec<String>,
}

/// The completed tensor, a robust fit's outliers, and the report.
type Solution<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyAny>>, String);

#[pyfunction]
pub fn complete<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Tensor<'py>,
    params: &str,
    denoise: bool,
) -> PyResult<Solution<'py>> {
    let mut params: CompletionParams = json::read(params)?;
    let element: Element = tensor.element.parse().map_err(to_python)?;
    params.bounds = params.bounds.or(element.integer_range());
    let completion = Completion::new().params(params).denoise(denoise);
    with_floats!(tensor.values, |values| solve(
        py,
        job,
        completion,
        view(values)?,
        &tensor
    ))
}

fn solve<'py, T: Real + numpy::Element>(
    py: Python<'py>,
    job: &Job,
    completion: Completion,
    values: ArrayViewD<T>,
    tensor: &Tensor,
) -> PyResult<Solution<'py>> {
    let mask = tensor.mask.as_ref().map(view).transpose()?;
    let unlabelled = |name: &String| (name.clone(), Vec::new());
    let modes = tensor.modes.iter().map(unlabelled).collect();
    let completed = job.run(py, |device| {
        let seen = match &mask {
            Some(mask) => Observations::from_masked(values.view(), mask.view())?,
            None => Observations::from_array(values.view()),
        };
        completion
            .control(job.control(device))
            .fit_observations::<T>(&seen.with_labels(modes))
    })?;
    let report = json::write(completed.report())?;
    let outliers = completed.outliers().map(|view| give(py, view.to_owned()));
    let filled = give(py, completed.into_array())?;
    Ok((filled, outliers.transpose()?, report))
}
