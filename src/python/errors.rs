//! The library's errors as Python's.

use pyo3::PyErr;
use pyo3::exceptions::{PyFloatingPointError, PyMemoryError, PyRuntimeError, PyValueError};

use crate::Error;

/// A setting's name in Python, where `lambda` is reserved and `transform` is a method.
pub fn keyword(flag: &str) -> String {
    match flag {
        "lambda" => "lam".into(),
        "transform" => "value_transform".into(),
        _ => flag.replace('-', "_"),
    }
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidArgument { name, .. } => {
            PyValueError::new_err(message.replacen(name, &keyword(name), 1))
        }
        Error::InvalidData(_) | Error::Format(_) => PyValueError::new_err(message),
        Error::TooLarge { .. } => PyMemoryError::new_err(message),
        Error::NoGpu(_) | Error::Gpu(_) => PyRuntimeError::new_err(message),
        Error::Numerical(_) => PyFloatingPointError::new_err(message),
        Error::Io(cause) => cause.into(),
    }
}
