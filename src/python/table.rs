//! A table of examples, from columns that Python has sorted by role.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::Tasks;
use crate::data::{Moments, Screen, trusted};
use crate::table::Column;

/// A column's name, and each row's label.
type Labels = (String, Vec<String>);

/// The attributes of `modefold._examples.Examples`.
#[derive(FromPyObject)]
pub struct Examples<'py> {
    features: PyReadonlyArray2<'py, f64>,
    feature_names: Vec<String>,
    categories: Vec<Labels>,
    tasks: Vec<Labels>,
    targets: Vec<(String, PyReadonlyArray1<'py, f64>)>,
    classes: Vec<Labels>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    exposure: Option<(String, PyReadonlyArray1<'py, f64>)>,
    folds: Option<Vec<usize>>,
    group: Option<Labels>,
    edges: Vec<(String, String, f64)>,
    real: Vec<String>,
}

impl From<Examples<'_>> for Tasks {
    fn from(examples: Examples) -> Self {
        let mut table =
            Self::new(examples.features.as_array()).feature_names(examples.feature_names);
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
        if let Some(folds) = examples.folds {
            table = table.folds(&folds);
        }
        if let Some((name, labels)) = examples.group {
            table = table.group(&name, labels);
        }
        table
    }
}

#[pyfunction]
pub fn is_identifier(labels: Vec<String>) -> bool {
    Column::new("", labels).is_identifier()
}

/// Reads text as numbers, if it has many and some stray words. Those take the `stand_in`, or else the
/// mean. It also gives a warning.
#[pyfunction]
pub fn numbers_among_words(
    name: &str,
    cells: Vec<String>,
    stand_in: Option<f64>,
) -> Option<(Vec<f64>, String)> {
    let column = Column::new(name, &cells);
    let (mut numbers, warning) = (
        column.numbers(),
        column.word_warning().filter(|_| column.has_stray_words())?,
    );
    let mean = Moments::from_iter(
        trusted(&numbers)
            .into_iter()
            .filter(|value| !value.is_nan()),
    )
    .mean();
    for (number, _) in numbers
        .iter_mut()
        .zip(&cells)
        .filter(|(number, cell)| number.is_nan() && !cell.is_empty())
    {
        *number = stand_in.unwrap_or(mean);
    }
    Some((numbers, warning))
}

/// Whether a column has a code for a missing value, such as -9999.
#[pyfunction]
pub fn has_codes(values: PyReadonlyArray1<f64>) -> bool {
    !Screen::of_column(values.as_array().iter().copied())
        .codes
        .is_empty()
}
