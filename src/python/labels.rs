//! The labels of values that are not text.

use pyo3::prelude::*;

use crate::text::labels;

#[pyfunction]
pub fn spell_number(value: f64) -> String {
    labels::spell_number(value)
}

#[pyfunction]
pub fn spell_moment(stamp: &str) -> &str {
    labels::spell_moment(stamp)
}
