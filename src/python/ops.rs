//! The kernels of [`crate::ops`]. Operands arrive in one type.

use ndarray::{ArrayView2, ArrayViewD};
use numpy::{PyReadonlyArray, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Floats, give, view, with_floats};
use super::factors::{self, Components};
use super::job::Job;
use crate::api::operands::check_filled;
use crate::ops::{self, Spectral, TuckerSize};
use crate::{Completion, Observations, Tucker};

type Array<'py> = Bound<'py, PyAny>;

/// Borrows another operand, whose type is that of `_first`.
fn like<'py, T: numpy::Element>(
    _first: &PyReadonlyArrayDyn<T>,
    other: &Array<'py>,
) -> PyResult<PyReadonlyArrayDyn<'py, T>> {
    other.extract::<PyReadonlyArray<T, _>>()
}

fn as_matrix<'a, T>(name: &str, array: ArrayViewD<'a, T>) -> PyResult<ArrayView2<'a, T>> {
    let axes = array.ndim();
    array
        .into_dimensionality()
        .map_err(|_| PyValueError::new_err(format!("{name} has {axes} axes, but must have 2")))
}

#[pyfunction]
pub fn matmul<'py>(py: Python<'py>, job: &Job, a: Floats, b: &Array) -> PyResult<Array<'py>> {
    with_floats!(a, |a| {
        let b = like(a, b)?;
        let (a, b) = (view(a)?, view(&b)?);
        give(py, job.run(py, |device| ops::matmul(device, a, b))?)
    })
}

#[pyfunction]
pub fn solve<'py>(py: Python<'py>, job: &Job, a: Floats, b: &Array) -> PyResult<Array<'py>> {
    with_floats!(a, |a| {
        let b = like(a, b)?;
        let (a, b) = (view(a)?, view(&b)?);
        give(py, job.run(py, |device| ops::solve(device, a, b))?)
    })
}

#[pyfunction]
pub fn unfold<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Floats,
    mode: usize,
) -> PyResult<Array<'py>> {
    with_floats!(tensor, |tensor| {
        let tensor = view(tensor)?;
        give(py, job.run(py, |device| ops::unfold(device, tensor, mode))?)
    })
}

#[pyfunction]
pub fn fold<'py>(
    py: Python<'py>,
    job: &Job,
    matrix: Floats,
    mode: usize,
    shape: Vec<usize>,
) -> PyResult<Array<'py>> {
    with_floats!(matrix, |matrix| {
        let matrix = as_matrix("matrix", view(matrix)?)?;
        let tensor = job.run(py, |device| ops::fold(device, matrix, mode, &shape))?;
        give(py, tensor)
    })
}

#[pyfunction]
pub fn mode_product<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Floats,
    matrix: &Array,
    mode: usize,
) -> PyResult<Array<'py>> {
    with_floats!(tensor, |tensor| {
        let matrix = like(tensor, matrix)?;
        let (tensor, matrix) = (view(tensor)?, as_matrix("matrix", view(&matrix)?)?);
        let product = job.run(py, |device| ops::mode_product(device, tensor, matrix, mode))?;
        give(py, product)
    })
}

#[pyfunction]
pub fn svd<'py>(
    py: Python<'py>,
    job: &Job,
    matrices: Floats,
) -> PyResult<(Array<'py>, Array<'py>, Array<'py>)> {
    with_floats!(matrices, |matrices| {
        let matrices = view(matrices)?;
        let svd = job.run(py, |device| ops::svd(device, matrices))?;
        Ok((give(py, svd.u)?, give(py, svd.s)?, give(py, svd.vt)?))
    })
}

#[pyfunction]
pub fn prox<'py>(
    py: Python<'py>,
    job: &Job,
    matrices: Floats,
    threshold: f64,
    alpha: Option<f64>,
    spared: Option<usize>,
) -> PyResult<(Array<'py>, f64)> {
    let penalty = match (alpha, spared) {
        (None, None) => Spectral::Trace,
        (Some(alpha), None) => Spectral::Envelope(alpha),
        (None, Some(spared)) => Spectral::Truncated(spared),
        _ => return Err(PyValueError::new_err("give alpha or spared, not both")),
    };
    with_floats!(matrices, |matrices| {
        let matrices = view(matrices)?;
        let prox = job.run(py, |device| ops::prox(device, matrices, penalty, threshold))?;
        Ok((give(py, prox.point)?, prox.value))
    })
}

/// Unlike [`ops::cp`], this uses the job's seed, stops on Ctrl-C, and returns the warnings.
#[pyfunction]
pub fn cp<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Floats,
    rank: usize,
    nonnegative: Vec<usize>,
) -> PyResult<(Option<Components<'py>>, Vec<String>)> {
    let mut builder = Completion::new().rank(rank).factors(true);
    if !nonnegative.is_empty() {
        builder = builder.nonnegative(true).nonnegative_modes(&nonnegative);
    }
    let model = with_floats!(tensor, |tensor| {
        let tensor = view(tensor)?;
        job.run(py, |device| {
            check_filled("tensor", tensor.shape(), 2)?;
            builder
                .control(job.control(device))
                .fit_cp(&Observations::from_array(tensor))
        })?
    });
    Ok((
        factors::of(py, model.report())?,
        model.report().warnings.clone(),
    ))
}

#[pyfunction]
pub fn tucker<'py>(
    py: Python<'py>,
    job: &Job,
    tensor: Floats,
    ranks: Option<Vec<usize>>,
    tolerance: Option<f64>,
) -> PyResult<(Array<'py>, Vec<Array<'py>>)> {
    let size = match (ranks, tolerance) {
        (Some(ranks), None) => TuckerSize::Ranks(ranks),
        (None, Some(tolerance)) => TuckerSize::Tolerance(tolerance),
        _ => {
            let message = "give exactly one of ranks and tolerance";
            return Err(PyValueError::new_err(message));
        }
    };
    with_floats!(tensor, |tensor| {
        let tensor = view(tensor)?;
        let model = job.run(py, |device| ops::tucker(device, tensor, size))?;
        let factors = model.factors.into_iter().map(|factor| give(py, factor));
        Ok((give(py, model.core)?, factors.collect::<PyResult<_>>()?))
    })
}

#[pyfunction]
pub fn expand<'py>(
    py: Python<'py>,
    job: &Job,
    core: Floats,
    factors: Vec<Array>,
) -> PyResult<Array<'py>> {
    with_floats!(core, |core| {
        let owned = |factor| Ok(as_matrix("a factor", view(&like(core, factor)?)?)?.to_owned());
        let model = Tucker {
            core: view(core)?.to_owned(),
            factors: factors.iter().map(owned).collect::<PyResult<_>>()?,
        };
        let ranks: Vec<usize> = model.factors.iter().map(|factor| factor.ncols()).collect();
        if ranks != model.core.shape() {
            return Err(PyValueError::new_err(format!(
                "the factors have {ranks:?} columns, and the core's shape is {:?}",
                model.core.shape()
            )));
        }
        let expand = |device: &_| {
            check_filled("core", &ranks, 1)?;
            check_filled("the result", &model.shape(), 1)?;
            ops::expand(device, &model)
        };
        give(py, job.run(py, expand)?)
    })
}
