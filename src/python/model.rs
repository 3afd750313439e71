//! Multi-task models, and their predictions.

use std::path::PathBuf;

use ndarray::{Array1, Array2};
use pyo3::prelude::*;

use super::arrays::give;
use super::errors::to_python;
use super::job::Job;
use super::json;
use super::pickling::{Reduced, reduced};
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

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py> {
        reduced::<Self>(py, &self.0.to_bytes())
    }

    #[staticmethod]
    fn fit(
        py: Python,
        job: &Job,
        examples: Examples,
        params: &str,
        effort: Option<&str>,
    ) -> PyResult<Self> {
        let effort = effort.map(str::parse).transpose().map_err(to_python)?;
        let builder = MultiTask::new()
            .params(json::read(params)?)
            .effort(effort.unwrap_or_default());
        let table = Tasks::try_from(examples)?;
        job.run(py, |device| {
            builder.control(job.control(device)).fit(&table)
        })
        .map(Self)
    }

    fn adapt(&self, py: Python, job: &Job, examples: Examples) -> PyResult<Self> {
        let table = Tasks::try_from(examples)?;
        job.run(py, |device| {
            MultiTask::new()
                .control(job.control(device))
                .adapt(&self.0, &table)
        })
        .map(Self)
    }

    fn predict(&self, py: Python, job: &Job, examples: Examples) -> PyResult<Predictions> {
        let table = Tasks::try_from(examples)?;
        job.run(py, |device| self.0.predict_on(device, &table))
            .map(Predictions)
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

    fn date_columns(&self) -> Vec<&str> {
        self.0.date_columns()
    }

    fn effects(&self) -> PyResult<String> {
        json::write(&self.0.effects())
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

    fn trials_column(&self) -> Option<&str> {
        self.0.trials_column()
    }

    fn exposure_column(&self) -> Option<&str> {
        self.0.exposure_column()
    }

    /// Each target's labels. A regression has none.
    fn classes(&self) -> Vec<Vec<&str>> {
        (0..).map_while(|target| self.0.labels(target)).collect()
    }

    fn shared(&self) -> PyResult<String> {
        json::write(&self.0.shared())
    }

    fn variances(&self) -> PyResult<String> {
        json::write(&self.0.variances())
    }

    fn noises(&self) -> Vec<f64> {
        (0..).map_while(|target| self.0.noise(target)).collect()
    }

    /// Each task's probability of belonging to each cluster, if the model has clusters.
    fn memberships(&self) -> Option<Vec<Vec<f64>>> {
        self.0
            .tasks()
            .into_iter()
            .map(|task| task.memberships)
            .collect()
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

#[pyclass(frozen, module = "modefold._native")]
pub struct Predictions(crate::Predictions);

#[pymethods]
impl Predictions {
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn scores<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        give(py, self.0.scores().to_owned())
    }

    /// For each target, a matrix of rows by classes.
    fn probabilities<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        (0..)
            .map_while(|target| self.0.class_probabilities(target))
            .map(|matrix| give(py, matrix))
            .collect()
    }

    fn deviations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        give(py, self.0.deviations().map_err(to_python)?)
    }

    fn interval<'py>(
        &self,
        py: Python<'py>,
        level: f64,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let [lower, upper] = py.detach(|| self.0.interval(level)).map_err(to_python)?;
        Ok((give(py, lower)?, give(py, upper)?))
    }
}
