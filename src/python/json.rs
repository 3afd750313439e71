//! Settings from JSON, and reports to it.

use pyo3::PyResult;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::errors::keyword;

/// Reads an object whose keys are all optional.
pub fn read<P: DeserializeOwned>(text: &str) -> PyResult<P> {
    let invalid = |error: serde_json::Error| PyValueError::new_err(error.to_string());
    let settings: Map<String, Value> = serde_json::from_str(text).map_err(invalid)?;
    // serde's errors do not name the key, so each is tried alone.
    for (flag, value) in &settings {
        serde_json::from_value::<P>(json!({ flag: value })).map_err(|error| {
            PyValueError::new_err(format!("{} cannot be {value}: {error}", keyword(flag)))
        })?;
    }
    serde_json::from_value(settings.into()).map_err(invalid)
}

pub fn write(report: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(report).map_err(|error| PyRuntimeError::new_err(error.to_string()))
}
