//! A table of examples, from columns that Python has sorted by role.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::Tasks;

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
