//! Preconditioned conjugate gradients, for a few steps from zero.

use crate::backend::{Backend, Entrywise, Slot};
use crate::error::Result;

const MOST_STEPS: usize = 12;
/// The share of the first residual at which to stop. The caller is an outer loop that returns here.
const REDUCTION: f64 = 0.03;

/// The inner product, read back.
pub(crate) fn dot<B: Backend>(backend: &B, own: &mut B::Array, other: &B::Array) -> Result<f64> {
    let mut sums = backend.zeros(2);
    backend.entrywise(
        Entrywise::Dot,
        own,
        &[other],
        Some(Slot {
            array: &mut sums,
            index: 0,
        }),
    );
    Ok(backend.read_wide(&sums)?[0])
}

/// Moves `point` by about `-H^-1 gradient`. `multiply` writes `H p`.
pub(crate) fn descend<B: Backend>(
    backend: &B,
    (point, len): (&mut B::Array, usize),
    mut gradient: B::Array,
    mut multiply: impl FnMut(&B::Array, &mut B::Array),
    precondition: impl Fn(&B::Array) -> B::Array,
) -> Result<()> {
    let (mut direction, mut curved) = (backend.zeros(len), backend.zeros(len));
    let (mut first, mut previous) = (None, f64::INFINITY);
    for _ in 0..MOST_STEPS {
        let guess = precondition(&gradient);
        let size = dot(backend, &mut gradient, &guess)?;
        if size <= REDUCTION * REDUCTION * *first.get_or_insert(size) || size <= 0.0 {
            break;
        }
        backend.combine(&mut direction, size / previous, &[(-1.0, &guess)]);
        multiply(&direction, &mut curved);
        let curvature = dot(backend, &mut curved, &direction)?;
        if curvature <= 0.0 {
            break;
        }
        backend.combine(point, 1.0, &[(size / curvature, &direction)]);
        backend.combine(&mut gradient, 1.0, &[(size / curvature, &curved)]);
        previous = size;
    }
    Ok(())
}
