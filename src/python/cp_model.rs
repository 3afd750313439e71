//! A CP model of a table of cells.

use std::path::PathBuf;

use ndarray::{Array1, Array2, ArrayView2, aview1};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::give;
use super::completion::{Extras, builder};
use super::errors::to_python;
use super::job::Job;
use super::json;
use super::long_table::LongTable;
use super::pickling::{Reduced, reduced};
use crate::table::Cells;
use crate::{Completion, Observations, Result};

type Array<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "modefold._native")]
pub struct CpModel(crate::CpModel);

#[derive(IntoPyObject)]
pub struct Predicted<'py> {
    /// The predictions, and any two bounds.
    layers: Vec<Array<'py>>,
    /// For lists: each mode's labels, and each cell's indices and rank.
    lists: Option<(Vec<Vec<String>>, Array<'py>, Vec<usize>)>,
    warnings: Vec<String>,
}

/// A copy of a model that has every label of a table.
struct Grown {
    model: crate::CpModel,
    /// A column for each of the table's index columns.
    indices: Array2<usize>,
    about_labels: Vec<String>,
    about_columns: Vec<String>,
}

impl Grown {
    /// The table's index columns are those of the `modes`.
    fn new(
        model: &crate::CpModel,
        table: &LongTable,
        modes: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let (mut model, columns) = (model.clone(), table.columns());
        let (mut about_labels, mut about_columns) = (Vec::new(), Vec::new());
        for side in table.sides() {
            let (mode, side) = side?;
            about_columns.extend(model.add_side(mode, &side)?);
        }
        let mut indices = Array2::zeros((
            table.index.first().map_or(0, |first| first.1.len()),
            columns.len(),
        ));
        for ((mode, labels), mut out) in modes.zip(&columns).zip(indices.columns_mut()) {
            let cells_of = |name: &str| Some(&table.others.iter().find(|other| other.0 == name)?.1);
            about_columns.extend(model.add_side_among(mode, labels, cells_of)?);
            let enrolled = model.enrol(mode, labels)?;
            out.assign(&aview1(&enrolled.indices));
            about_labels.extend(enrolled.warning);
        }
        Ok(Self {
            model,
            indices,
            about_labels,
            about_columns,
        })
    }

    fn warnings(self) -> Vec<String> {
        [self.about_labels, self.about_columns].concat()
    }

    fn with_bounds(
        &self,
        indices: ArrayView2<usize>,
        values: Array1<f64>,
        level: Option<f64>,
    ) -> Result<Vec<Array1<f64>>> {
        let bounds = level
            .map(|level| self.model.predict_interval(indices, level))
            .transpose()?;
        Ok([values]
            .into_iter()
            .chain(bounds.into_iter().flatten())
            .collect())
    }
}

fn give_all(py: Python, layers: Vec<Array1<f64>>) -> PyResult<Vec<Array>> {
    layers.into_iter().map(|layer| give(py, layer)).collect()
}

#[pymethods]
impl CpModel {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        crate::CpModel::from_bytes(file)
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
        table: LongTable,
        values: (String, PyReadonlyArray1<f64>),
        params: &str,
        extras: Extras,
    ) -> PyResult<Self> {
        let (name, values) = values;
        let (completion, values, index) = (
            builder(json::read(params)?, extras, None)?,
            values.as_array(),
            table.columns(),
        );
        job.run(py, |device| {
            let cells = Cells::new(&index)?;
            let seen = Observations::from_cells(&cells.shape(), cells.indices(), values)?;
            let seen = table.describe(
                seen.with_labels(cells.modes().to_vec())
                    .with_value_name(&name),
                &index,
            )?;
            completion
                .control(job.control(device))
                .fit_cp(&seen)
                .map(Self)
        })
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        table: LongTable,
        level: Option<f64>,
    ) -> PyResult<Predicted<'py>> {
        let (layers, warnings) = job.run(py, |_| {
            let grown = Grown::new(&self.0, &table, 0..)?;
            let indices = grown.indices.view();
            Ok((
                grown.with_bounds(indices, grown.model.predict(indices)?, level)?,
                grown.warnings(),
            ))
        })?;
        Ok(Predicted {
            layers: give_all(py, layers)?,
            lists: None,
            warnings,
        })
    }

    /// `lists` has their mode and length. The `table` has every index column, or else that mode's alone.
    fn top<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        table: LongTable,
        lists: (usize, usize),
        level: Option<f64>,
    ) -> PyResult<Predicted<'py>> {
        let (mode, count) = lists;
        let (layers, top, grown) = job.run(py, |device| {
            let (order, is_alone) = (self.0.shape().len(), table.index.len() == 1);
            let (grown, none) = (
                Grown::new(&self.0, &table, if is_alone { mode.. } else { 0.. })?,
                Array2::zeros((0, order)),
            );
            let (wanted, listed) = if is_alone {
                (0, &none)
            } else {
                (mode, &grown.indices)
            };
            let top = grown.model.top(
                &job.control(device),
                (mode, &grown.indices.column(wanted).to_vec()),
                listed.view(),
                count,
            )?;
            Ok((
                grown.with_bounds(top.indices.view(), top.values.clone(), level)?,
                top,
                grown,
            ))
        })?;
        let labels = grown
            .model
            .labels()
            .iter()
            .map(|mode| mode.1.clone())
            .collect();
        Ok(Predicted {
            layers: give_all(py, layers)?,
            lists: Some((labels, give(py, top.indices)?, top.ranks)),
            warnings: grown.warnings(),
        })
    }

    /// The new model, and warnings about side features. New labels are the point here, so they bring none.
    fn adapt(
        &self,
        py: Python,
        job: &Job,
        table: LongTable,
        values: PyReadonlyArray1<f64>,
    ) -> PyResult<(Self, Vec<String>)> {
        let values = values.as_array();
        job.run(py, |device| {
            let grown = Grown::new(&self.0, &table, 0..)?;
            Completion::new()
                .control(job.control(device))
                .adapt(grown.model, grown.indices.view(), values)
                .map(|model| (Self(model), grown.about_columns))
        })
    }

    /// The names of the index columns, and of the values.
    fn names(&self) -> (Vec<&str>, Option<&str>) {
        (
            self.0.labels().iter().map(|mode| mode.0.as_str()).collect(),
            self.0.value_name(),
        )
    }

    fn report(&self) -> PyResult<String> {
        json::write(self.0.report())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(to_python)
    }
}
