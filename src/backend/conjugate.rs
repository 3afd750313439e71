//! The arrays of conjugate gradients, for the two passes that make a step. `solver/linear.rs` takes the steps.

use super::Storage;

pub(crate) struct LinearSystem<B: Storage> {
    pub solution: B::Array,
    /// The caller leaves the right side here to start.
    pub residual: B::Array,
    pub direction: B::Array,
    /// Holds the matrix times the direction, or the preconditioned residual.
    pub spare: B::Array,
    /// `r' M^-1 r` for the residual `r` and the preconditioner `M`, now and at the start.
    pub sizes: B::Array,
}

impl<B: Storage> LinearSystem<B> {
    pub fn new(backend: &B, len: usize) -> Self {
        Self {
            solution: backend.zeros(len),
            residual: backend.zeros(len),
            direction: backend.zeros(len),
            spare: backend.zeros(len),
            sizes: backend.zeros(2),
        }
    }
}
