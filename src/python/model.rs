//! Multi-task models.

use std::path::PathBuf;

use ndarray::{Array1, Array2};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::give;
use super::errors::to_python;
use super::job::Job;
use super::json;
use super::table::Examples;
use crate::{MultiTask, Tasks};

/// A fitted model. It pickles as the bytes of its file.
#[pyclass(frozen, module = "modefold._native")]
pub struct Model(crate::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        crate::Model::from_bytes(file).map(Self).map_err(to_python)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, (Bound<'py, PyBytes>,)) {
        let file = PyBytes::new(py, &self.0.to_bytes());
        (py.get_type::<Self>().into_any(), (file,))
    }

    #[staticmethod]
    fn fit(py: Python, job: &Job, examples: Examples, params: &str) -> PyResult<Self> {
        let builder = MultiTask::new().params(json::read(params)?);
        let table = Tasks::from(examples);
        job.run(py, |device| {
            builder.control(job.control(device)).fit(&table)
        })
        .map(Self)
    }

    fn adapt(&self, py: Python, job: &Job, examples: Examples) -> PyResult<Self> {
        let table = Tasks::from(examples);
        job.run(py, |device| {
            MultiTask::new()
                .control(job.control(device))
                .adapt(&self.0, &table)
        })
        .map(Self)
    }

    /// The scores, as rows by targets, and any warnings.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        examples: Examples,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<String>)> {
        let table = Tasks::from(examples);
        let predictions = job.run(py, |_| self.0.predict(&table))?;
        let scores = give(py, predictions.scores().to_owned())?;
        Ok((scores, predictions.warnings().to_vec()))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(to_python)
    }

    fn report(&self) -> PyResult<String> {
        json::write(self.0.report())
    }

    fn features(&self) -> Vec<String> {
        self.0.features()
    }

    fn numeric_columns(&self) -> Vec<&str> {
        self.0.numeric_columns()
    }

    fn category_columns(&self) -> Vec<&str> {
        self.0.category_columns()
    }

    fn task_columns(&self) -> Vec<&str> {
        self.0.task_columns()
    }

    fn targets(&self) -> Vec<&str> {
        self.0.targets()
    }

    /// Each target's negative and positive label. A regression has none.
    fn classes(&self) -> Vec<[&str; 2]> {
        (0..).map_while(|target| self.0.classes(target)).collect()
    }

    fn task_labels(&self) -> Vec<Vec<String>> {
        self.0.tasks().into_iter().map(|task| task.labels).collect()
    }

    /// The weights, as tasks by features, and the intercepts.
    fn weights<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let tasks = self.0.tasks();
        let width = tasks.first().map_or(0, |task| task.weights.len());
        let weights = Array2::from_shape_fn((tasks.len(), width), |(task, feature)| {
            tasks[task].weights[feature]
        });
        let intercepts: Array1<f64> = tasks.iter().map(|task| task.intercept).collect();
        Ok((give(py, weights)?, give(py, intercepts)?))
    }
}
