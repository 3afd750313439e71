//! A table of examples, from columns that Python has sorted by role.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::errors::to_python;
use crate::Tasks;
use crate::data::{Screen, Term};
use crate::table::Column;

/// A column's name, and each row's label.
type Labels = (String, Vec<String>);

#[derive(FromPyObject)]
enum Features<'py> {
    Dense(PyReadonlyArray2<'py, f64>),
    /// The width, and the starts, columns and values of compressed rows.
    Sparse(
        usize,
        PyReadonlyArray1<'py, usize>,
        PyReadonlyArray1<'py, usize>,
        PyReadonlyArray1<'py, f64>,
    ),
}

/// The attributes of `modefold._examples.Examples`.
#[derive(FromPyObject)]
pub struct Examples<'py> {
    features: Features<'py>,
    feature_names: Vec<String>,
    categories: Vec<Labels>,
    dates: Vec<Labels>,
    tasks: Vec<Labels>,
    targets: Vec<(String, PyReadonlyArray1<'py, f64>)>,
    classes: Vec<Labels>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    exposure: Option<(String, PyReadonlyArray1<'py, f64>)>,
    trials: Option<(String, PyReadonlyArray1<'py, f64>)>,
    terms: Option<Vec<String>>,
    folds: Option<Vec<usize>>,
    group: Option<Labels>,
    edges: Vec<(String, String, f64)>,
    real: Vec<String>,
}

impl TryFrom<Examples<'_>> for Tasks {
    type Error = PyErr;

    fn try_from(examples: Examples) -> PyResult<Self> {
        let table = match &examples.features {
            Features::Dense(features) => Self::new(features.as_array()),
            Features::Sparse(width, starts, columns, values) => Self::sparse(
                *width,
                starts.as_slice()?,
                columns.as_slice()?,
                values.as_slice()?,
            )
            .map_err(to_python)?,
        };
        let mut table = table.feature_names(examples.feature_names);
        for (name, labels) in examples.dates {
            table = table.date(&name, labels);
        }
        for (name, labels) in examples.categories {
            table = table.category(&name, labels);
        }
        for (name, labels) in examples.tasks {
            table = table.task(&name, labels);
        }
        for (name, values) in examples.targets {
            table = table.target(&name, values.as_array());
        }
        for (name, labels) in examples.classes {
            table = table.classes(&name, labels);
        }
        for name in examples.real {
            table = table.real(&name);
        }
        for (source, target, weight) in examples.edges {
            table = table.edge(&source, &target, weight);
        }
        if let Some(weights) = examples.weights {
            table = table.weights(weights.as_array());
        }
        if let Some((name, values)) = examples.exposure {
            table = table.exposure(&name, values.as_array());
        }
        if let Some((name, counts)) = examples.trials {
            table = table.trials(&name, counts.as_array());
        }
        if let Some(terms) = examples.terms {
            table = table.terms(terms);
        }
        if let Some(folds) = examples.folds {
            table = table.folds(&folds);
        }
        if let Some((name, labels)) = examples.group {
            table = table.group(&name, labels);
        }
        Ok(table)
    }
}

#[pyfunction]
pub fn is_identifier(labels: Vec<String>) -> bool {
    Column::new("", labels).is_identifier()
}

/// The columns among `names` that a term of a list of features needs.
#[pyfunction]
pub fn term_columns(term: &str, names: Vec<String>) -> PyResult<Vec<String>> {
    let term = Term::parse(term, |name| {
        names.iter().find(|known| *known == name).cloned()
    });
    Ok(term.map_err(to_python)?.columns().cloned().collect())
}

#[pyfunction]
pub fn has_dates(name: &str, labels: Vec<String>) -> PyResult<bool> {
    Column::new(name, labels).has_dates().map_err(to_python)
}

/// The numbers of a column that has a few stray words, with NaN for those, and a warning. `None` if it is no such column.
#[pyfunction]
pub fn numbers_among_words(name: &str, cells: Vec<String>) -> Option<(Vec<f64>, String)> {
    let column = Column::new(name, &cells);
    Some((
        column.numbers(),
        column.word_warning().filter(|_| column.has_stray_words())?,
    ))
}

/// Whether a column has a code for a missing value, such as -9999.
#[pyfunction]
pub fn has_codes(values: PyReadonlyArray1<f64>) -> bool {
    !Screen::of_column(values.as_array().iter().copied())
        .codes
        .is_empty()
}
