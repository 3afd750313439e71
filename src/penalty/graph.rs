//! `sum over edges A_st |w_s - w_t|^2 = tr(W' L W)`, with `L` the graph's Laplacian. Its prox,
//! `(I + 2 t L)^-1 W`, is diagonal in the eigenvectors of `L`. Evgeniou, Micchelli and Pontil 2005.

use crate::backend::{Backend, Effort, Eigen, Entrywise, Matrices, Product, Scaling};

pub(crate) struct Graph<B: Backend> {
    eigen: Eigen<B>,
    weights: Matrices,
    gains: B::Array,
    waves: B::Array,
}

impl<B: Backend> Graph<B> {
    pub fn new(backend: &B, tasks: usize, features: usize, edges: &[(usize, usize, f64)]) -> Self {
        let mut laplacian = vec![0.0; tasks * tasks];
        for &(source, target, weight) in edges {
            for (row, col, sign) in [
                (source, source, 1.0),
                (target, target, 1.0),
                (source, target, -1.0),
                (target, source, -1.0),
            ] {
                laplacian[row * tasks + col] += sign * weight;
            }
        }
        let mut eigen = Eigen::new(backend, &[(1, tasks)]);
        backend.restride(
            Matrices::one(tasks, tasks),
            &backend.upload_wide(laplacian),
            eigen.groups[0].matrices(),
            &mut eigen.matrices,
        );
        backend.decompose(&mut eigen, Effort::Exact);
        Self {
            eigen,
            weights: Matrices::one(tasks, features),
            gains: backend.zeros(tasks),
            waves: backend.zeros(tasks * features),
        }
    }

    pub fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        let (basis, shift) = (self.eigen.groups[0].matrices(), 0.5 / threshold);
        backend.fill(&mut self.gains, shift);
        backend.entrywise(
            Entrywise::Divide { shift },
            &mut self.gains,
            &[&self.eigen.values],
            None,
        );
        backend.product(
            &Product::packed(basis, self.weights),
            &self.eigen.basis,
            point,
            out,
        );
        backend.scale(
            &Scaling::new(self.weights, 0, [0, 1, 0]),
            &self.gains,
            out,
            &mut self.waves,
        );
        backend.product(
            &Product::packed(basis.transposed(), self.weights),
            &self.eigen.basis,
            &self.waves,
            out,
        );
    }
}
