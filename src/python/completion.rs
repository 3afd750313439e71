//! Tensor completion.

use ndarray::{ArrayD, ArrayViewD, Zip};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use super::arrays::{Floats, give, view, with_floats};
use super::errors::to_python;
use super::factors::{self, Components};
use super::job::Job;
use super::json;
use crate::api::long_integers::LongIntegers;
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
    /// The bits of the exact values, if they are 64-bit integers. There is then no mask.
    integers: Option<PyReadonlyArrayDyn<'py, u64>>,
}

impl Tensor<'_> {
    /// The exact value of each observation, if one of them is a long integer.
    fn long_integers(&self, element: Element) -> PyResult<Option<ArrayD<Option<i128>>>> {
        let (Floats::F64(values), Some(bits)) = (&self.values, &self.integers) else {
            return Ok(None);
        };
        let exact = |value: &f64, &bits: &u64| match element {
            _ if value.is_nan() => None,
            Element::I64 => Some(i128::from(bits as i64)),
            _ => Some(i128::from(bits)),
        };
        let (values, bits) = (view(values)?, view(bits)?);
        let is_long = values.iter().any(|&value| LongIntegers::is_long(value));
        Ok(is_long.then(|| Zip::from(&values).and(&bits).map_collect(exact)))
    }
}

/// The settings that are not among a report's `params`, or that JSON cannot hold.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Extras {
    #[pyo3(default)]
    denoise: bool,
    #[pyo3(default)]
    pub factors: bool,
    real: bool,
    effort: Option<String>,
    #[pyo3(default)]
    interval: Option<f64>,
    open_bounds: Option<[f64; 2]>,
    #[pyo3(default = 1.0)]
    growth: f64,
    #[pyo3(default)]
    repair: bool,
    #[pyo3(default)]
    imputations: Option<usize>,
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
        .grown(extras.growth)
        .denoise(extras.denoise)
        .factors(extras.factors)
        .real(extras.real)
        .repair(extras.repair)
        .effort(effort.unwrap_or_default());
    if let Some(count) = extras.imputations {
        completion = completion.imputations(count);
    }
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
    let mut params: CompletionParams = json::read(params)?;
    let Some(given) = tensor.long_integers(element)? else {
        let completion = builder(params, extras, element.integer_range())?;
        return with_floats!(tensor.values, |values| {
            solve(py, job, completion, view(values)?, &tensor, |array| {
                give(py, array)
            })
        });
    };
    params.bounds = extras.open_bounds.or(params.bounds);
    let long = LongIntegers::new(given, &params, extras.factors);
    let offset = |given: Option<i128>| given.map_or(f64::NAN, |given| long.offset(given));
    let (offsets, completion) = (long.given.mapv(offset), builder(params, extras, None)?);
    solve(py, job, completion, offsets.view(), &tensor, |array| {
        give_integers(py, long.restore(array.view()), element)
    })
}

/// Clips to the range of `element`. The array is masked if a cell stays missing.
fn give_integers(
    py: Python,
    integers: ArrayD<Option<i128>>,
    element: Element,
) -> PyResult<Bound<PyAny>> {
    let clip = |value: Option<i128>, low: i64, high: u64| {
        value.unwrap_or(0).clamp(low.into(), high.into())
    };
    let array = match element {
        Element::I64 => give(
            py,
            integers.mapv(|value| clip(value, i64::MIN, i64::MAX as u64) as i64),
        ),
        _ => give(py, integers.mapv(|value| clip(value, 0, u64::MAX) as u64)),
    }?;
    if integers.iter().all(Option::is_some) {
        return Ok(array);
    }
    let mask = give(py, integers.map(Option::is_none))?;
    py.import("numpy.ma")?
        .call_method1("masked_array", (array, mask))
}

/// `restore` converts the result and its bounds to the data's units. Outliers are differences already.
fn solve<'py, T: Real + numpy::Element>(
    py: Python<'py>,
    job: &Job,
    completion: Completion,
    values: ArrayViewD<T>,
    tensor: &Tensor,
    restore: impl Fn(ArrayD<T>) -> PyResult<Bound<'py, PyAny>>,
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
    let outliers = completed.outliers().map(|view| give(py, view.to_owned()));
    let [lower, upper] = [completed.lower(), completed.upper()]
        .map(|bound| bound.map(|view| restore(view.to_owned())));
    let arrays = [
        Some(restore(completed.into_array())),
        outliers,
        lower,
        upper,
    ];
    let arrays: PyResult<_> = arrays.into_iter().map(Option::transpose).collect();
    Ok((arrays?, report, components))
}
