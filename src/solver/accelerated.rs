//! Nesterov's acceleration of a projected gradient step (FISTA), for a few steps from rest.

use crate::backend::Backend;

/// `step` replaces a point by its projected gradient step.
pub(crate) fn accelerate<B: Backend>(
    backend: &B,
    point: &mut B::Array,
    len: usize,
    steps: usize,
    mut step: impl FnMut(&mut B::Array),
) {
    let mut previous = backend.duplicate(point, len);
    for taken in 0..steps {
        let momentum = taken.saturating_sub(1) as f64 / (taken + 2) as f64;
        backend.combine(&mut previous, -momentum, &[(1.0 + momentum, point)]);
        step(&mut previous);
        std::mem::swap(point, &mut previous);
    }
}
