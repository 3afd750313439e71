//! Tensor completion.

use ndarray::ArrayViewD;
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use super::arrays::{Floats, give, view, with_floats};
use super::errors::to_python;
use super::factors::{self, Components};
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
    never: Option<PyReadonlyArrayDyn<'py, bool>>,
    /// The labels of the leading modes. A mode may have none.
    labels: Vec<Vec<String>>,
    coordinates: Vec<Option<Vec<f64>>>,
}

/// The settings that are not among a report's `params`, or that JSON cannot hold.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Extras {
    denoise: bool,
    factors: bool,
    effort: Option<String>,
    interval: Option<f64>,
    open_bounds: Option<[f64; 2]>,
}

/// `range` is that of the data's type, if it is an integer one.
pub fn builder(
    mut params: CompletionParams,
    extras: Extras,
    range: Option<[f64; 2]>,
) -> PyResult<Completion> {
    let is_open = params.at_least.or(params.at_most).is_some();
    let range = range.filter(|_| !is_open);
    params.bounds = extras.open_bounds.or(params.bounds).or(range);
    let effort = extras
        .effort
        .map(|effort| effort.parse())
        .transpose()
        .map_err(to_python)?;
    let mut completion = Completion::new()
        .params(params)
        .denoise(extras.denoise)
        .factors(extras.factors)
        .effort(effort.unwrap_or_default());
    if let Some(level) = extras.interval {
        completion = completion.interval(level);
    }
    Ok(completion)
}

/// The completed tensor, a robust fit's outliers, and the two bounds; then the report, and any factors.
type Solution<'py> = (
    Vec<Option<Bound<'py, PyAny>>>,
    String,
    Option<Components<'py>>,
);

#[pyfunction]
pub fn complete<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Tensor<'py>,
    params: &str,
    extras: Extras,
) -> PyResult<Solution<'py>> {
    let element: Element = tensor.element.parse().map_err(to_python)?;
    let completion = builder(json::read(params)?, extras, element.integer_range())?;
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
    let (mask, never) = (
        tensor.mask.as_ref().map(view).transpose()?,
        tensor.never.as_ref().map(view).transpose()?,
    );
    let labels = tensor
        .labels
        .iter()
        .cloned()
        .chain(std::iter::repeat(Vec::new()));
    let (modes, coordinates) = (
        tensor.modes.iter().cloned().zip(labels).collect(),
        &tensor.coordinates,
    );
    let completed = job.run(py, |device| {
        let mut seen = match &mask {
            Some(mask) => Observations::from_masked(values.view(), mask.view())?,
            None => Observations::from_array(values.view()),
        };
        if let Some(never) = &never {
            seen = seen.with_never(never.view())?;
        }
        for (mode, coordinates) in coordinates.iter().enumerate() {
            if let Some(coordinates) = coordinates {
                seen = seen.with_coordinates(mode, coordinates)?;
            }
        }
        completion
            .control(job.control(device))
            .fit_observations::<T>(&seen.with_labels(modes))
    })?;
    let report = json::write(completed.report())?;
    let components = factors::of(py, completed.report())?;
    let others = [completed.outliers(), completed.lower(), completed.upper()]
        .map(|view| view.map(|view| view.to_owned()));
    let arrays = [Some(completed.into_array())].into_iter().chain(others);
    Ok((
        arrays
            .map(|array| array.map(|array| give(py, array)).transpose())
            .collect::<PyResult<_>>()?,
        report,
        components,
    ))
}
