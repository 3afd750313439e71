//! A completion's factors, as NumPy's arrays.

use pyo3::prelude::*;

use super::arrays::give;
use crate::{CompletionParams, Report};

type Array<'py> = Bound<'py, PyAny>;

/// For each mode its name, labels, weights and loadings; and any core.
pub type Components<'py> = (
    Vec<(String, Vec<String>, Array<'py>, Array<'py>)>,
    Option<Array<'py>>,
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
    Ok(Some((modes, core.transpose()?)))
}
