//! The gradient of the determinant in Laplace's likelihood, `l(u) - u' D^-1 u / 2 - log|D H| / 2`.
//!
//! The mode `u` and its curvature `H` both move with the shared weights and with `D`. With `g` the gradient
//! of `-log|H| / 2` in the rows' predictions, one solve `a = H^-1 Z' g` accounts for both: the shared weights'
//! gradient gains `X' (g - W Z a)`, and the scatter of the effects gains `u a' + a u'`.

use super::equations::{Equations, Halfway, Sparse, Unknowns};
use crate::backend::{Backend, BlockProduct, Matrices, Outputs, Product, Scaling};
use crate::error::Result;

pub(super) struct Skew<B: Backend> {
    /// `a`.
    pub shift: Unknowns<B>,
    /// What the free shared weights' gradient gains, as a part of a forward solve.
    pub pull: B::Array,
    /// In the same coordinates: the identity, plus a bound on the determinant's curvature in those weights.
    curvature: B::Array,
}

impl<B: Backend> Equations<B> {
    /// The equations must be factored.
    pub fn measure_skew(&mut self, backend: &B, dispersion: f64) -> Result<()> {
        let (order, free) = (self.order, self.integrated..self.order);
        let moves = self.row_loadings(backend);
        let covariances = self.row_covariances(backend, &moves, dispersion);
        let mut curvature = backend.zeros(order * order);
        backend.add_to_diagonals(&mut curvature, [1, order], 1.0);
        if !free.is_empty() {
            let weighted = self
                .link
                .weigh_by_determinant(backend, &covariances, &moves, order);
            let tall =
                Matrices::one(self.link.rows * self.link.contrasts, order).columns(free.clone());
            let corner = Matrices::one(order, order).rows(free.clone()).columns(free);
            let product = Product::new(tall.transposed(), tall, corner).keeping(1.0);
            backend.product(&product, &moves, &weighted, &mut curvature);
        }
        let slopes = self.link.determinant_slopes(backend, covariances);
        let mut halfway = self.solve_forward(backend, Some(&slopes), None)?;
        let pull = self.split_off_free(backend, &mut halfway);
        let shift = self.solve_backward(backend, halfway);
        self.skew = Some(Skew {
            shift,
            pull,
            curvature,
        });
        Ok(())
    }

    /// Adds the determinant to the step of the free shared weights. Where tasks are far apart it is most of
    /// their curvature, and a step that ignored that would overshoot.
    pub fn follow_skew(&self, backend: &B, halfway: &mut Halfway<B>) {
        let Some(skew) = self.skew.as_ref().filter(|_| self.integrated < self.order) else {
            return;
        };
        let mut free = self.split_off_free(backend, halfway);
        backend.combine(&mut free, 1.0, &[(1.0, &skew.pull)]);
        backend.solve(
            &self.system,
            &skew.curvature,
            Outputs::solutions(&mut free, 1),
        );
        backend.combine(&mut halfway.0.dense, 1.0, &[(1.0, &free)]);
    }

    /// `[rows, contrasts, order]`: the covariance factor of the rows' predictions.
    pub fn row_loadings(&self, backend: &B) -> B::Array {
        let order = self.order;
        let root = backend.duplicate(&self.root, order * order);
        let transposed = backend.permute(root, &[order, order], &[1, 0]);
        let loadings = self.sparse.as_ref().map(|part| &part.loadings);
        self.predict(backend, &transposed, loadings, order)
    }

    pub fn sparse_shift(&self) -> Option<&B::Array> {
        self.skew.as_ref()?.shift.sparse.as_ref()
    }

    /// A block for each row, whose symmetric part is its prediction's covariance given the free shared weights.
    pub fn row_covariances(&self, backend: &B, loadings: &B::Array, dispersion: f64) -> B::Array {
        let (rows, contrasts, order) = (self.link.rows, self.link.contrasts, self.order);
        let mut covariances = backend.zeros(rows * contrasts * contrasts);
        let mut add = |left: &B::Array, right: &B::Array, len: usize| {
            let product = BlockProduct::new(contrasts, len, contrasts).transposing_right();
            backend.contract(
                &self.link.selves,
                &product.adding(dispersion),
                [left, right],
                &mut covariances,
            );
        };
        if self.integrated > 0 {
            let mut counted = backend.zeros(rows * contrasts * order);
            let layout = Matrices::one(rows * contrasts, order).columns(0..self.integrated);
            let one = backend.filled(1, 1.0);
            backend.scale(
                &Scaling::new(layout, 0, [0; 3]),
                &one,
                loadings,
                &mut counted,
            );
            add(&counted, &counted, order);
        }
        if let Some(Sparse { tier, .. }) = &self.sparse {
            for (at, term) in tier.terms.iter().enumerate() {
                let (factor, len) = (&term.factor, contrasts * term.factor.size);
                let mut halves = backend.zeros(rows * len);
                factor.spread(
                    backend,
                    (&tier.covariances(backend, at), 0),
                    len,
                    &mut halves,
                );
                // This adds twice the cross-covariance with the largest term, which is `-carried`.
                for transfer in tier
                    .transfers
                    .iter()
                    .filter(|transfer| transfer.coupling.ends[1] == at)
                {
                    let largest = &tier.largest().factor;
                    let by_row = transfer.by_row.as_ref().expect("the loss is not squared");
                    let product = BlockProduct::new(1, largest.width, len).adding(-2.0);
                    backend.contract(
                        by_row,
                        &product,
                        [&largest.rows, &transfer.carried],
                        &mut halves,
                    );
                }
                let lifted = self.link.lift(backend, &factor.rows, factor.width);
                add(&halves, &lifted, factor.size);
            }
        }
        covariances
    }
}
