//! Devices by name. They stay open, since opening a GPU and compiling its shaders is slow.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

use super::json;
use crate::{Device, Error, Result};

fn open_devices() -> MutexGuard<'static, BTreeMap<String, Device>> {
    static OPEN: Mutex<BTreeMap<String, Device>> = Mutex::new(BTreeMap::new());
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on the device of this name. A GPU that fails is opened afresh the next time.
pub fn on_device<R>(name: &str, work: impl FnOnce(&Device) -> Result<R>) -> Result<R> {
    let known = open_devices().get(name).cloned();
    let device = known.map_or_else(|| name.parse(), Ok)?;
    open_devices().insert(name.into(), device.clone());
    let outcome = work(&device);
    if matches!(outcome, Err(Error::Gpu(_))) {
        open_devices().remove(name);
    }
    outcome
}

#[pyfunction]
pub fn adapters(py: Python) -> PyResult<String> {
    json::write(&py.detach(Device::adapters))
}
