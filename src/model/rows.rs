//! Given the other factors of a Tucker or CP model, each row of one has a small system of its own.

use crate::backend::{Backend, Matrices, Outputs, Scaling, Systems};
use crate::data::epsilon;

/// Each diagonal entry grows by `DAMPING` epsilons of itself plus `LEAST_CURVATURE`, so that a row with
/// too few observations still has a step. Damping a step does not move the optimum.
const DAMPING: f64 = 30.0;
const LEAST_CURVATURE: f64 = 1e-12;
/// The rounds of coordinate descent in a step that keeps to non-negative rows.
const ROUNDS: usize = 12;

pub(crate) struct RowSolver<B: Backend> {
    systems: Systems<B>,
    count: usize,
    width: usize,
    one: B::Array,
}

impl<B: Backend> RowSolver<B> {
    pub fn new(backend: &B, count: usize, width: usize) -> Self {
        Self {
            systems: Systems::uniform(backend, count, width),
            count,
            width,
            one: backend.filled(1, 1.0),
        }
    }

    fn damp(&self, backend: &B, curvatures: &mut B::Array) {
        let diagonals = Matrices::batch(self.count, self.width, self.width).diagonals();
        let scaling = Scaling {
            factor: LEAST_CURVATURE,
            keep: 1.0 + DAMPING * epsilon::<B::Real>(),
            ..Scaling::new(diagonals, 0, [0; 3]).reading(diagonals.broadcast())
        };
        backend.scale(&scaling, &self.one, &self.one, curvatures);
    }

    /// Replaces each row's negative gradient by its Newton step. `noise` are as in [`Outputs`].
    pub fn step(
        &self,
        backend: &B,
        curvatures: &mut B::Array,
        pulls: &mut B::Array,
        noise: Option<&B::Array>,
    ) {
        self.damp(backend, curvatures);
        let outputs = Outputs {
            noise,
            ..Outputs::solutions(pulls, 1)
        };
        backend.solve(&self.systems, curvatures, outputs);
    }

    /// Finds steps that leave no entry of the `rows` negative.
    pub fn step_nonnegative(
        &self,
        backend: &B,
        curvatures: &mut B::Array,
        [rows, pulls]: [&B::Array; 2],
        steps: &mut B::Array,
    ) {
        self.damp(backend, curvatures);
        backend.descend_nonnegative(self.width, ROUNDS, [curvatures, rows, pulls], steps);
    }
}
