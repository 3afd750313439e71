//! `|W V'|_F^2`, where `W` and `V` are the weights of two groups of tasks, one task to a row.
//! Romera-Paredes, Argyriou, Berthouze and Pontil 2012.
//!
//! It is not convex, but with `V` fixed its prox is `W (I + 2 t V' V)^-1`. Each call takes one such
//! step for each group, from the last call's result, so a fixed point is a stationary point.

use crate::backend::{Backend, Inverse, Matrices, Product, Scaling};

pub(crate) struct Orthogonal<B: Backend> {
    weights: Matrices,
    /// For each group, 1 for its tasks and 0 for the others.
    members: [B::Array; 2],
    /// Each group's last result, zero in the other's rows.
    parts: [B::Array; 2],
    identity: B::Array,
    inverse: Inverse<B>,
}

impl<B: Backend> Orthogonal<B> {
    pub fn new(backend: &B, groups: &[bool], features: usize) -> Self {
        Self {
            weights: Matrices::one(groups.len(), features),
            members: [false, true].map(|own| {
                backend.upload_wide(
                    groups
                        .iter()
                        .map(|&group| f64::from(group == own))
                        .collect(),
                )
            }),
            parts: [(); 2].map(|()| backend.zeros(groups.len() * features)),
            identity: Inverse::ridge(backend, 1, features, 1.0).matrices,
            inverse: Inverse::new(backend, 1, features),
        }
    }

    pub fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        let square = self.inverse.shape();
        for own in 0..2 {
            let other = &self.parts[1 - own];
            backend.copy(&self.identity, &mut self.inverse.matrices);
            backend.product(
                &Product::gram(self.weights.transposed(), square)
                    .times(2.0 * threshold)
                    .keeping(1.0),
                other,
                other,
                &mut self.inverse.matrices,
            );
            self.inverse.invert(backend);
            backend.product(
                &Product::packed(self.weights, square),
                point,
                &self.inverse.matrices,
                out,
            );
            backend.scale(
                &Scaling::new(self.weights, 0, [0, 1, 0]),
                &self.members[own],
                out,
                &mut self.parts[own],
            );
        }
        backend.combine(out, 0.0, &[(1.0, &self.parts[0]), (1.0, &self.parts[1])]);
    }
}
