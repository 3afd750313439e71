//! Preconditioned conjugate gradients, for a few steps from zero.

use super::linear::inner_product;
use crate::backend::{Backend, Entrywise};
use crate::error::Result;

const MOST_STEPS: usize = 12;
/// The share of the first residual at which to stop. The caller is an outer loop that returns here.
const REDUCTION: f64 = 0.03;

/// Moves `point` by about `-H^-1 gradient`. `multiply` writes `H p`. Where a read would stall the
/// device, every step is taken, and those past the end have a length of 0.
pub(crate) fn descend<B: Backend>(
    backend: &B,
    (point, len): (&mut B::Array, usize),
    mut gradient: B::Array,
    mut multiply: impl FnMut(&B::Array, &mut B::Array),
    precondition: impl Fn(&B::Array) -> B::Array,
) -> Result<()> {
    let (mut direction, mut curved) = (backend.zeros(len), backend.zeros(len));
    let [mut first, mut size, mut previous, mut length, mut curvature] =
        [(); 5].map(|()| backend.zeros(2));
    let divide = |own: &mut B::Array, by: &B::Array| {
        backend.entrywise(Entrywise::Quotient { cutoff: 0.0 }, own, &[by, by], None);
    };
    for step in 0..MOST_STEPS {
        let mut next = precondition(&gradient);
        inner_product(backend, &mut gradient, &next, &mut size);
        if step == 0 {
            backend.copy(&size, &mut first);
        }
        // 1 while the residual matters, and then 0.
        let matters = Entrywise::Quotient {
            cutoff: REDUCTION * REDUCTION,
        };
        backend.copy(&size, &mut length);
        backend.entrywise(matters, &mut length, &[&size, &first], None);
        if !B::READS_WAIT && backend.read_wide(&length)?[0] == 0.0 {
            break;
        }
        backend.entrywise(Entrywise::Multiply, &mut length, &[&size], None);

        let mut growth = backend.duplicate(&length, 2);
        divide(&mut growth, &previous);
        backend.add_multiple(len, (1.0, &growth), &direction, &mut next);
        direction = next;
        multiply(&direction, &mut curved);
        inner_product(backend, &mut curved, &direction, &mut curvature);
        divide(&mut length, &curvature);
        backend.add_multiple(len, (-1.0, &length), &direction, point);
        backend.add_multiple(len, (-1.0, &length), &curved, &mut gradient);
        std::mem::swap(&mut size, &mut previous);
    }
    Ok(())
}
