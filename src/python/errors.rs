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

/// The settings whose names have a hyphen, and may come up within a message.
const HYPHENATED: [&str; 9] = [
    "max-iter",
    "max-gap",
    "max-error",
    "mode-weights",
    "slice-modes",
    "ordered-modes",
    "time-mode",
    "subject-mode",
    "scale-by",
];

/// A message of the library, with keywords for its flags.
#[pyo3::pyfunction]
pub fn in_keywords(message: &str) -> String {
    let (mut words, mut spelled) = (message.split(' '), Vec::new());
    while let Some(word) = words.next() {
        let bare = word.trim_end_matches([',', ';']);
        let is_flag = |flag: &&str| HYPHENATED.contains(flag) || *flag == "transform";
        spelled.push(match word.strip_prefix("--").filter(is_flag) {
            Some(flag) => match words.next().unwrap_or_default() {
                number if number.parse::<f64>().is_ok() => format!("{}={number}", keyword(flag)),
                name => format!("{}={name:?}", keyword(flag)),
            },
            None if HYPHENATED.contains(&bare) => keyword(word),
            None => word.into(),
        });
    }
    spelled.join(" ")
}

pub fn to_python(error: Error) -> PyErr {
    let message = in_keywords(&error.to_string());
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
