//! The l2,1 norm: the sum over features of the norm across tasks. Its prox is a soft threshold of
//! each of those norms. Lounici, Pontil, van de Geer and Tsybakov 2011.

use crate::backend::{Backend, Entrywise, Matrices, Product, Scaling};

pub(crate) struct L21<B: Backend> {
    weights: Matrices,
    ones: B::Array,
    gains: B::Array,
}

impl<B: Backend> L21<B> {
    pub fn new(backend: &B, tasks: usize, features: usize) -> Self {
        Self {
            weights: Matrices::one(tasks, features),
            ones: backend.filled(tasks, 1.0),
            gains: backend.zeros(features),
        }
    }

    pub fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        backend.copy(point, out);
        backend.entrywise(Entrywise::Multiply, out, &[point], None);
        backend.product(
            &Product::packed(Matrices::one(1, self.weights.shape[1]), self.weights),
            &self.ones,
            out,
            &mut self.gains,
        );
        backend.entrywise(
            Entrywise::SoftGain { threshold },
            &mut self.gains,
            &[],
            None,
        );
        backend.scale(
            &Scaling::new(self.weights, 0, [0, 0, 1]),
            &self.gains,
            point,
            out,
        );
    }
}
