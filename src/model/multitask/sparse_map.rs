//! The map from the weights of all tasks to their predictions on sparse features, and its adjoint.
//!
//! The weights are the specific ones, `[groups, width, targets]`, and then the shared ones, `[width]`. A group
//! is the tasks that have one combination of labels. The predictions are `[rows, targets]`.

use crate::backend::{Backend, Matrices, Product, Scaling, SparseProduct};
use crate::data::{Csr, SparseEncoding};

pub(super) struct SparseMap<B: Backend> {
    specific: Matrices,
    /// Each pair is a matrix and its transpose: the rows' entries among their groups' weights, and their groups.
    entries: [SparseProduct<B>; 2],
    groups: [SparseProduct<B>; 2],
    common: B::Array,
    ones: B::Array,
    /// Scratch, of the sizes of the weights, of the tasks and of the predictions.
    whole: B::Array,
    by_task: B::Array,
    by_row: B::Array,
}

impl<B: Backend> SparseMap<B> {
    pub fn new(
        backend: &B,
        features: &SparseEncoding,
        group_of: &[usize],
        [groups, targets]: [usize; 2],
    ) -> Self {
        let (rows, width) = (group_of.len(), features.common.len());
        let entries = Csr::from_bands([rows, groups * width], |band, out| {
            for row in band {
                features
                    .entries
                    .row(row)
                    .for_each(|(column, value)| out.push(group_of[row] * width + column, value));
                out.end_row();
            }
        });
        let both = |matrix: Csr| {
            let transposed = matrix.transposed();
            [matrix, transposed].map(|matrix| SparseProduct::new(backend, matrix, targets))
        };
        Self {
            specific: Matrices::batch(groups, width, targets),
            entries: both(entries),
            groups: both(Csr::indicating([rows, groups], |row| [group_of[row]])),
            common: backend.upload_wide(features.common.to_vec()),
            ones: backend.filled(targets, 1.0),
            whole: backend.zeros((groups * targets + 1) * width),
            by_task: backend.zeros(groups * targets),
            by_row: backend.zeros(rows * targets),
        }
    }

    /// The common row as a column, and a row of targets for each group.
    fn views(&self) -> [Matrices; 2] {
        let [groups, width, targets] = self.specific.shape;
        [Matrices::one(width, 1), Matrices::batch(groups, 1, targets)]
    }

    pub fn apply(&mut self, backend: &B, weights: &B::Array, out: &mut B::Array) {
        let (specific, [column, by_task]) = (self.specific, self.views());
        backend.copy(weights, &mut self.whole);
        let sharing =
            Scaling::new(specific, specific.len(), [0, 1, 0]).reading(specific.broadcast());
        backend.scale(&sharing.adding(1.0), weights, &self.ones, &mut self.whole);
        self.entries[0].apply(backend, &self.whole, out);
        backend.product(
            &Product::new(column.transposed(), specific, by_task),
            &self.common,
            &self.whole,
            &mut self.by_task,
        );
        self.groups[0].apply(backend, &self.by_task, &mut self.by_row);
        backend.combine(out, 1.0, &[(1.0, &self.by_row)]);
    }

    pub fn apply_adjoint(&mut self, backend: &B, slopes: &B::Array, out: &mut B::Array) {
        let (specific, [column, by_task]) = (self.specific, self.views());
        self.entries[1].apply(backend, slopes, &mut self.whole);
        self.groups[1].apply(backend, slopes, &mut self.by_task);
        backend.product(
            &Product::new(column, by_task, specific).keeping(1.0),
            &self.common,
            &self.by_task,
            &mut self.whole,
        );
        backend.copy(&self.whole, out);
        let summing = Product::new(
            specific,
            Matrices::one(specific.shape[2], 1),
            column.at(specific.len()),
        );
        backend.product(&summing, &self.whole, &self.ones, out);
    }
}
