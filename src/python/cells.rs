//! Tables with a row for each cell.

use ndarray::{Array1, Array2, Axis, aview1};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::give;
use super::completion::{Extras, builder};
use super::factors::{self, Components};
use super::job::Job;
use super::json;
use super::long_table::LongTable;
use crate::api::long_integers::LongIntegers;
use crate::data::Indexer;
use crate::table::{Cells, Column};
use crate::{Completion, CompletionParams, Observations, Report, Result};

type Array<'py> = Bound<'py, PyAny>;

#[derive(IntoPyObject)]
pub struct FilledCells<'py> {
    /// For each cell and mode, a table row with that label; and the cell of each row.
    label_rows: Array<'py>,
    cells: Array<'py>,
    /// The values, as offsets from the `origin`, and any two bounds.
    layers: Vec<Array<'py>>,
    origin: i128,
    /// The values that were taken as codes for a missing one.
    codes: Vec<f64>,
    report: String,
    components: Option<Components<'py>>,
}

struct Found {
    label_rows: Array2<usize>,
    cells: Array1<usize>,
    layers: Vec<Array1<f64>>,
    codes: Vec<f64>,
    report: Report<CompletionParams>,
}

fn fill(
    completion: &Completion,
    table: &LongTable,
    index: &[Column],
    values: &[f64],
) -> Result<Found> {
    let cells = Cells::new(index)?;
    let (shape, (known, asked)) = (
        cells.shape(),
        cells.indices().split_at(Axis(0), values.len()),
    );
    let seen = Observations::from_cells(&shape, known, aview1(values))?
        .with_labels(cells.modes().to_vec());
    let seen = table.describe(seen, index)?;
    if !asked.is_empty() {
        let predicted = completion.predict(&seen, asked)?;
        let layers = [
            Some(predicted.values()),
            predicted.lower(),
            predicted.upper(),
        ];
        return Ok(Found {
            label_rows: Array2::zeros((0, 0)),
            cells: Array1::zeros(0),
            layers: layers
                .into_iter()
                .flatten()
                .map(|layer| layer.to_owned())
                .collect(),
            codes: Vec::new(),
            report: predicted.report().clone(),
        });
    }
    let done = completion.fit_observations::<f64>(&seen)?;
    let mut rows: Vec<Vec<usize>> = shape.iter().map(|&size| vec![0; size]).collect();
    known
        .indexed_iter()
        .for_each(|((row, mode), &label)| rows[mode][label] = row);
    let indexer = Indexer::new(&shape);
    let row = |(cell, mode): (usize, usize)| rows[mode][indexer.index(cell, mode)];
    let mut is_filled = vec![1.0; seen.cell_count()];
    seen.visit(0..is_filled.len(), |cell, _| is_filled[cell] = 0.0);
    done.coded_cells()
        .iter()
        .for_each(|&cell| is_filled[cell] = 1.0);
    let layers = [
        Some(done.array()),
        Some(aview1(&is_filled).into_dyn()),
        done.lower(),
        done.upper(),
    ];
    Ok(Found {
        label_rows: Array2::from_shape_fn((is_filled.len(), shape.len()), row),
        cells: known.dot(&aview1(&indexer.strides)),
        layers: layers
            .into_iter()
            .flatten()
            .map(|layer| layer.iter().copied().collect())
            .collect(),
        codes: done.codes().to_vec(),
        report: done.report().clone(),
    })
}

/// Rows of the `table` past the end of `values` are the cells to predict. If there are none, every cell
/// is returned, and a second layer has 1 for each cell that was filled. `exact` has the values if they
/// are integers that a float may round.
#[pyfunction]
pub fn complete_cells<'py>(
    py: Python<'py>,
    job: &Job,
    table: LongTable,
    values: PyReadonlyArray1<f64>,
    exact: Option<Vec<Option<i128>>>,
    params: &str,
    extras: Extras,
) -> PyResult<FilledCells<'py>> {
    let (params, mut values) = (json::read(params)?, values.as_array().to_vec());
    let wants_model = extras.factors || table.index.iter().any(|mode| mode.1.len() > values.len());
    let long =
        exact.map(|exact| LongIntegers::new(Array1::from(exact).into_dyn(), &params, wants_model));
    if let Some(long) = &long {
        let offset = |exact: &Option<i128>| exact.map_or(f64::NAN, |exact| long.offset(exact));
        values = long.given.iter().map(offset).collect();
    }
    let completion = builder(params, extras, None)?;
    let index = table.columns();
    let mut found = job.run(py, |device| {
        fill(
            &completion.control(job.control(device)),
            &table,
            &index,
            &values,
        )
    })?;
    found
        .report
        .warnings
        .splice(0..0, index.iter().filter_map(Column::warning));
    Ok(FilledCells {
        label_rows: give(py, found.label_rows)?,
        cells: give(py, found.cells)?,
        layers: found
            .layers
            .into_iter()
            .map(|layer| give(py, layer))
            .collect::<PyResult<_>>()?,
        codes: found.codes,
        origin: long.map_or(0, |long| long.origin),
        report: json::write(&found.report)?,
        components: factors::of(py, &found.report)?,
    })
}
