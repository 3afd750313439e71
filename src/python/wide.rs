//! Wide tables.

use ndarray::aview1;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::arrays::give;
use super::completion::{Extras, builder};
use super::errors::to_python;
use super::factors::{self, Components};
use super::job::Job;
use super::json;
use crate::FilledTable;
use crate::table::{Column, Wide};

type Array<'py> = Bound<'py, PyAny>;
type AddedCells = Vec<(usize, Option<String>)>;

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
    /// Each repair's row and column, the reading, its replacement and its fault.
    repairs: Vec<(usize, usize, f64, f64, String)>,
    imputations: Vec<Self>,
}

impl<'py> FilledSheet<'py> {
    pub fn of(py: Python<'py>, filled: &FilledTable) -> PyResult<Self> {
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
        Ok(Self {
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
            repairs: filled
                .repairs()
                .iter()
                .map(|repair| {
                    (
                        repair.row,
                        repair.column,
                        repair.given,
                        repair.fill,
                        repair.fault.to_string(),
                    )
                })
                .collect(),
            imputations: filled
                .imputations()
                .iter()
                .map(|filled| Self::of(py, filled))
                .collect::<PyResult<_>>()?,
        })
    }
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
    let sheet = FilledSheet::of(py, &filled)?;
    // Imputations come back without the usual fill, so its warnings would mislead.
    let shown = filled.imputations().first().unwrap_or(&filled);
    let mut report = serde_json::to_value(shown.report()).expect("a report is plain data");
    report["table"] = filled.summary();
    Ok((
        sheet,
        json::write(&report)?,
        factors::of(py, filled.report())?,
    ))
}
