//! A fitted imputer.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::arrays::{give, view};
use super::completion::{Extras, builder};
use super::errors::to_python;
use super::job::Job;
use super::json;
use super::pickling::{Reduced, reduced};
use super::wide::Sheet;
use crate::table::Wide;

type Array<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "modefold._native")]
pub struct Imputer(crate::Imputer);

#[pymethods]
impl Imputer {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        crate::Imputer::from_bytes(file)
            .map(Self)
            .map_err(to_python)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py> {
        reduced::<Self>(py, &self.0.to_bytes())
    }

    #[staticmethod]
    fn fit(
        py: Python,
        job: &Job,
        rows: PyReadonlyArray2<f64>,
        params: &str,
        extras: Extras,
    ) -> PyResult<Self> {
        let (completion, rows) = (builder(json::read(params)?, extras, None)?, view(&rows)?);
        job.run(py, |device| {
            completion.control(job.control(device)).fit_imputer(rows)
        })
        .map(Self)
    }

    #[staticmethod]
    fn fit_table(
        py: Python,
        job: &Job,
        sheet: Sheet,
        params: &str,
        extras: Extras,
    ) -> PyResult<Self> {
        let (completion, table) = (
            builder(json::read(params)?, extras, None)?,
            Wide::try_from(sheet)?,
        );
        job.run(py, |device| {
            completion
                .control(job.control(device))
                .fit_table_imputer(&table)
        })
        .map(Self)
    }

    fn numbered<'py>(&self, py: Python<'py>, sheet: Sheet) -> PyResult<Array<'py>> {
        give(py, self.0.numbered(&sheet.try_into()?).map_err(to_python)?)
    }

    fn labels(&self, column: usize) -> Option<Vec<String>> {
        self.0.labels(column).map(<[_]>::to_vec)
    }

    fn report(&self) -> PyResult<String> {
        json::write(self.0.report())
    }

    fn fill<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyReadonlyArray2<f64>,
    ) -> PyResult<Array<'py>> {
        let rows = view(&rows)?;
        give(py, job.run(py, |device| self.0.fill(device, rows))?)
    }

    fn interval<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyReadonlyArray2<f64>,
        level: f64,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let rows = view(&rows)?;
        let [lower, upper] = job.run(py, |device| self.0.interval(device, rows, level))?;
        Ok((give(py, lower)?, give(py, upper)?))
    }

    fn draws<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyReadonlyArray2<f64>,
        count: usize,
        seed: u64,
    ) -> PyResult<Array<'py>> {
        let rows = view(&rows)?;
        give(
            py,
            job.run(py, |device| self.0.draws(device, rows, count, seed))?,
        )
    }
}
