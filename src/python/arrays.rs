//! NumPy arrays, which are borrowed as inputs and handed over as results.

use ndarray::{Array, ArrayView, Dimension};
use numpy::{IntoPyArray, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::errors::to_python;
use crate::data::format_shape;
use crate::memory::admit_bytes;

/// The `numpy` crate panics on an array with more axes than this.
const MOST_AXES: usize = 32;

/// An aligned array in native byte order.
#[derive(FromPyObject)]
pub enum Floats<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    F64(PyReadonlyArrayDyn<'py, f64>),
}

/// Evaluates `$body` with `$array` bound to the array of whichever type it has.
macro_rules! with_floats {
    ($floats:expr, |$array:ident| $body:expr) => {
        match &$floats {
            $crate::python::arrays::Floats::F32($array) => $body,
            $crate::python::arrays::Floats::F64($array) => $body,
        }
    };
}
pub(super) use with_floats;

fn check_axes(axes: usize) -> PyResult<()> {
    if axes > MOST_AXES {
        return Err(PyValueError::new_err(format!(
            "an array may have at most {MOST_AXES} axes, and this has {axes}"
        )));
    }
    Ok(())
}

pub fn view<'a, T: numpy::Element, D: Dimension>(
    array: &'a numpy::PyReadonlyArray<T, D>,
) -> PyResult<ArrayView<'a, T, D>> {
    check_axes(array.ndim())?;
    // A memory map or a broadcast view can be far larger than memory, and a failed copy would abort.
    let what = || format!("an array of {}", format_shape(array.shape()));
    admit_bytes(what, array.len() as f64 * size_of::<T>() as f64).map_err(to_python)?;
    Ok(array.as_array())
}

/// NumPy takes over the memory, without a copy.
pub fn give<T: numpy::Element, D: Dimension>(
    py: Python,
    array: Array<T, D>,
) -> PyResult<Bound<PyAny>> {
    check_axes(array.ndim())?;
    Ok(array.into_pyarray(py).into_any())
}
