//! A model pickles as the bytes of its file, which its constructor reads.

use pyo3::PyTypeInfo;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

/// What `__reduce__` returns: a class, and its arguments.
pub type Reduced<'py> = (Bound<'py, PyType>, (Bound<'py, PyBytes>,));

pub fn reduced<'py, Class: PyTypeInfo>(py: Python<'py>, file: &[u8]) -> Reduced<'py> {
    (py.get_type::<Class>(), (PyBytes::new(py, file),))
}
