//! Numbers that stand for a missing value.

use super::Element;

/// What netCDF writes in a cell of floats that was never given.
pub(crate) const NETCDF_FILL: f64 = 9.969_209_968_386_869e36;

/// Whether `value` is one of the `named` missing values, exactly or after they are rounded to f16 or f32.
pub fn is_named(value: f64, element: Element, named: &[f64]) -> bool {
    named.iter().any(|&name| {
        value == name
            || match element {
                Element::F16 => value == f64::from(half::f16::from_f64(name)),
                Element::F32 | Element::F64 => value == f64::from(name as f32),
                _ => false,
            }
    })
}
