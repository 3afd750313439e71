//! Tables: wide ones, and those of cells.

use ndarray::{Array2, Axis, aview1};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::give;
use super::completion::{Extras, builder};
use super::errors::to_python;
use super::factors::{self, Components};
use super::job::Job;
use super::json;
use crate::table::{Cells, Column, Wide};
use crate::{Completion, CompletionParams, Observations, Report, Result};

type Array<'py> = Bound<'py, PyAny>;
type AddedCells = Vec<(usize, Option<String>)>;
type Layers = Vec<Vec<f64>>;

#[derive(FromPyObject)]
enum Values<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Text(Vec<String>),
}

/// The attributes of `modefold._frames.Sheet` that the library needs.
#[derive(FromPyObject)]
pub struct Sheet<'py> {
    /// Each column's name and values, and whether those are seconds since 1970.
    fields: Vec<(String, Values<'py>, bool)>,
    time: Vec<String>,
    kinds: Vec<(String, String)>,
    index: Vec<String>,
    only: Option<Vec<String>>,
    every: Option<String>,
    max_gap: Option<String>,
    is_matrix: bool,
}

impl TryFrom<Sheet<'_>> for Wide<'static> {
    type Error = PyErr;

    fn try_from(sheet: Sheet) -> PyResult<Self> {
        let mut wide = Self::new().index(sheet.index).time_across(sheet.time);
        for (name, kind) in sheet.kinds {
            wide = wide.kind(&name, kind.parse().map_err(to_python)?);
        }
        for (name, values, are_moments) in sheet.fields {
            wide = match values {
                Values::Numbers(numbers) if are_moments => {
                    wide.moments(&name, numbers.as_array().iter().copied())
                }
                Values::Numbers(numbers) => wide.numbers(&name, numbers.as_array().iter().copied()),
                Values::Text(labels) => wide.text(Column::new(&name, labels)),
            };
        }
        if let Some(names) = sheet.only {
            wide = wide.only(names);
        }
        for (text, set) in [
            (sheet.every, Self::every as fn(_, &str) -> _),
            (sheet.max_gap, Self::max_gap),
        ] {
            if let Some(text) = text {
                wide = set(wide, &text);
            }
        }
        wide.is_matrix = sheet.is_matrix;
        Ok(wide)
    }
}

#[pyfunction]
pub fn table_modes(sheet: Sheet) -> PyResult<Vec<String>> {
    Wide::try_from(sheet)?.modes().map_err(to_python)
}

/// The arguments of `modefold._refill.Result`.
#[derive(IntoPyObject)]
pub struct FilledSheet<'py> {
    /// The values, any outliers and any two bounds.
    layers: Vec<Option<Array<'py>>>,
    given: Array<'py>,
    columns: Vec<usize>,
    /// Each label's row, column and text, and a row that has it.
    labels: Vec<(usize, usize, String, Option<usize>)>,
    /// Each added row's position and cells.
    added: Vec<(usize, AddedCells)>,
    times: Array<'py>,
}

#[pyfunction]
pub fn complete_table<'py>(
    py: Python<'py>,
    job: &Job,
    sheet: Sheet,
    params: &str,
    extras: Extras,
) -> PyResult<(FilledSheet<'py>, String, Option<Components<'py>>)> {
    let (completion, wide) = (
        builder(json::read(params)?, extras, None)?,
        Wide::try_from(sheet)?,
    );
    let filled = job.run(py, |device| {
        completion.control(job.control(device)).fit_table(&wide)
    })?;
    let layers = [
        Some(filled.values()),
        filled.outliers(),
        filled.lower(),
        filled.upper(),
    ];
    let layers = layers
        .into_iter()
        .map(|layer| layer.map(|values| give(py, values.to_owned())).transpose());
    let labels = filled.labels().iter().cloned();
    let sheet = FilledSheet {
        layers: layers.collect::<PyResult<_>>()?,
        given: give(py, filled.given().to_owned())?,
        columns: filled.columns().to_vec(),
        labels: labels
            .map(|label| (label.row, label.column, label.text, label.like))
            .collect(),
        added: (filled
            .added()
            .iter()
            .map(|row| (row.after, row.cells.clone())))
        .collect(),
        times: give(py, aview1(filled.times().unwrap_or_default()).to_owned())?,
    };
    let mut report = serde_json::to_value(filled.report()).expect("a report is plain data");
    report["table"] = filled.summary();
    Ok((
        sheet,
        json::write(&report)?,
        factors::of(py, filled.report())?,
    ))
}

/// For each cell and mode, a table row with that label; the values and any two bounds; the report;
/// and any factors.
type FilledCells<'py> = (Array<'py>, Vec<Array<'py>>, String, Option<Components<'py>>);

fn fill_cells(
    completion: &Completion,
    index: &[Column],
    values: &[f64],
) -> Result<(Array2<usize>, Layers, Report<CompletionParams>)> {
    let cells = Cells::new(index)?;
    let (shape, (known, asked)) = (
        cells.shape(),
        cells.indices().split_at(Axis(0), values.len()),
    );
    let seen = Observations::from_cells(&shape, known, aview1(values))?
        .with_labels(cells.modes().to_vec());
    let (rows, layers, mut report) = if asked.is_empty() {
        let done = completion.fit_observations::<f64>(&seen)?;
        let mut rows: Vec<Vec<usize>> = shape.iter().map(|&size| vec![0; size]).collect();
        known
            .indexed_iter()
            .for_each(|((row, mode), &label)| rows[mode][label] = row);
        let indexer = crate::data::Indexer::new(&shape);
        let row = |(cell, mode): (usize, usize)| rows[mode][indexer.index(cell, mode)];
        let mut is_filled = vec![1.0; seen.cell_count()];
        seen.visit(0..is_filled.len(), |cell, _| is_filled[cell] = 0.0);
        done.coded_cells()
            .iter()
            .for_each(|&cell| is_filled[cell] = 1.0);
        let layers = [
            Some(done.array()),
            Some(ndarray::aview1(&is_filled).into_dyn()),
            done.lower(),
            done.upper(),
        ];
        let layers = layers
            .into_iter()
            .flatten()
            .map(|layer| layer.iter().copied().collect())
            .collect();
        (
            Array2::from_shape_fn((is_filled.len(), shape.len()), row),
            layers,
            done.report().clone(),
        )
    } else {
        let predicted = completion.predict(&seen, asked)?;
        let layers = [
            Some(predicted.values()),
            predicted.lower(),
            predicted.upper(),
        ];
        (
            Array2::zeros((0, 0)),
            layers
                .into_iter()
                .flatten()
                .map(|layer| layer.to_vec())
                .collect(),
            predicted.report().clone(),
        )
    };
    report
        .warnings
        .splice(0..0, index.iter().filter_map(Column::warning));
    Ok((rows, layers, report))
}

/// Rows of `index` past the end of `values` are the cells to predict. If there are none, every cell
/// is returned, and a second layer has 1 for each cell that was filled.
#[pyfunction]
pub fn complete_cells<'py>(
    py: Python<'py>,
    job: &Job,
    index: Vec<(String, Vec<String>)>,
    values: PyReadonlyArray1<f64>,
    params: &str,
    extras: Extras,
) -> PyResult<FilledCells<'py>> {
    let (completion, values) = (
        builder(json::read(params)?, extras, None)?,
        values.as_array().to_vec(),
    );
    let index: Vec<Column> = index
        .iter()
        .map(|(name, labels)| Column::new(name, labels))
        .collect();
    let (rows, layers, report) = job.run(py, |device| {
        fill_cells(&completion.control(job.control(device)), &index, &values)
    })?;
    let layers = layers
        .into_iter()
        .map(|layer| give(py, ndarray::Array1::from(layer)));
    Ok((
        give(py, rows)?,
        layers.collect::<PyResult<_>>()?,
        json::write(&report)?,
        factors::of(py, &report)?,
    ))
}
