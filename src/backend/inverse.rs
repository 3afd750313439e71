//! Pseudo-inverses of a batch of positive semidefinite matrices, without leaving the device.

use super::{Backend, Eigen, Entrywise, Matrices, Refinement, Scaling};
use crate::data::epsilon;

/// Eigenvalues below this many epsilons times the largest count as zero.
const NOISE_ROUNDINGS: f64 = 20.0;

pub(crate) struct Inverse<B: Backend> {
    /// `[count, n, n]`: the caller fills it, and [`Self::invert`] replaces it.
    pub matrices: B::Array,
    shape: Matrices,
    /// It is allocated on first use, since [`Backend::invert_definite`] may always succeed.
    workspace: Option<Workspace<B>>,
}

struct Workspace<B: Backend> {
    eigen: Eigen<B>,
    ones: B::Array,
    gains: B::Array,
}

impl<B: Backend> Inverse<B> {
    pub fn new(backend: &B, count: usize, n: usize) -> Self {
        Self {
            matrices: backend.zeros(count * n * n),
            shape: Matrices::batch(count, n, n),
            workspace: None,
        }
    }

    /// Starts each matrix as `ridge` times the identity.
    pub fn ridge(backend: &B, count: usize, n: usize, ridge: f64) -> Self {
        let mut inverse = Self::new(backend, count, n);
        backend.add_to_diagonals(&mut inverse.matrices, [count, n], ridge);
        inverse
    }

    pub fn shape(&self) -> Matrices {
        self.shape
    }

    pub fn invert(&mut self, backend: &B) {
        let [count, n, _] = self.shape.shape;
        if backend.invert_definite(&mut self.matrices, n) {
            return;
        }
        let Workspace { eigen, ones, gains } = self.workspace.get_or_insert_with(|| {
            let ones = backend.filled(count * n, 1.0);
            Workspace {
                eigen: Eigen::new(backend, &[(count, n)]),
                gains: backend.zeros(count * n),
                ones,
            }
        });
        backend.restride(
            self.shape,
            &self.matrices,
            eigen.groups[0].matrices(),
            &mut eigen.matrices,
        );
        backend.decompose(eigen, Refinement::Exact);

        let largest_of_each = Scaling::new(Matrices::one(count, n), 0, [0, n, 0]);
        backend.scale(&largest_of_each, &eigen.values, ones, gains);
        let cutoff = NOISE_ROUNDINGS * epsilon::<B::Real>();
        backend.entrywise(
            Entrywise::PseudoInvert { cutoff },
            gains,
            &[&eigen.values],
            None,
        );
        let weighting = eigen.weighting(0, n);
        backend.scale(&weighting, gains, &eigen.basis, &mut eigen.scratch);
        backend.product(
            &eigen.recomposition(0, n, self.shape),
            &eigen.basis,
            &eigen.scratch,
            &mut self.matrices,
        );
    }
}
