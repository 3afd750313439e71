//! A table's saved model.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::completion::{Extras, builder};
use super::errors::to_python;
use super::job::Job;
use super::json;
use super::pickling::{Reduced, reduced};
use super::wide::{FilledSheet, Sheet};
use crate::table::Wide;

#[pyclass(frozen, module = "modefold._native")]
pub struct TableModel(crate::TableModel);

#[pymethods]
impl TableModel {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        crate::TableModel::from_bytes(file)
            .map(Self)
            .map_err(to_python)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py> {
        reduced::<Self>(py, &self.0.to_bytes())
    }

    #[staticmethod]
    fn fit(py: Python, job: &Job, sheet: Sheet, params: &str, extras: Extras) -> PyResult<Self> {
        let (completion, table) = (
            builder(json::read(params)?, extras, None)?,
            Wide::try_from(sheet)?,
        );
        job.run(py, |device| {
            completion
                .control(job.control(device))
                .fit_table_model(&table)
        })
        .map(Self)
    }

    /// The fills and their warnings.
    fn fill<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        sheet: Sheet,
    ) -> PyResult<(FilledSheet<'py>, Vec<String>)> {
        let table = Wide::try_from(sheet)?;
        let filled = job.run(py, |device| self.0.fill(&job.control(device), &table, None))?;
        Ok((
            FilledSheet::of(py, &filled)?,
            filled.report().warnings.clone(),
        ))
    }

    fn report(&self) -> PyResult<String> {
        json::write(self.0.report())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(to_python)
    }
}
