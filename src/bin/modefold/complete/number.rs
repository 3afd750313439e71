//! The float types in which the command completes an array.

use crate::files::grid::Entry;

/// An element of an array that the command completes.
pub trait Number: modefold::Real + Into<f64> + Default + Entry {
    const MISSING: Self;

    fn nearest(value: f64) -> Self;
}

impl Number for f32 {
    const MISSING: Self = Self::NAN;

    fn nearest(value: f64) -> Self {
        value as Self
    }
}

impl Number for f64 {
    const MISSING: Self = Self::NAN;

    fn nearest(value: f64) -> Self {
        value
    }
}
