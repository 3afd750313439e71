//! Held-out rows, which are predicted on the backend that holds the weights.

use ndarray::Array2;

use super::resident::Resident;
use super::{Design, Weights};
use crate::backend::{Backend, Ragged, Segment};
use crate::data::SparseEncoding;
use crate::error::Result;

pub(crate) struct HeldOutRows {
    rows: Array2<f64>,
    /// Takes the place of `rows`, as in a [`Design`].
    sparse: Option<SparseEncoding>,
    /// The row and the task of each prediction.
    picks: Vec<[usize; 2]>,
    resident: Resident,
}

impl HeldOutRows {
    pub fn new(
        (rows, sparse): (Array2<f64>, Option<SparseEncoding>),
        picks: Vec<[usize; 2]>,
    ) -> Self {
        Self {
            rows,
            sparse,
            picks,
            resident: Resident::default(),
        }
    }

    /// A copy with the features multiplied by `basis'`.
    pub(super) fn along(&self, basis: &Array2<f64>) -> Self {
        Self::new((self.rows.dot(&basis.t()), None), self.picks.clone())
    }

    /// Predicts from weights on the host.
    pub(super) fn predict(&self, Weights { specific, shared }: &Weights) -> Vec<f64> {
        if let Some(sparse) = &self.sparse {
            return self
                .picks
                .iter()
                .copied()
                .map(sparse.times(&(specific + shared)))
                .collect();
        }
        let common = self.rows.dot(shared);
        let predict =
            |&[row, task]: &[usize; 2]| common[row] + self.rows.row(row).dot(&specific.row(task));
        self.picks.iter().map(predict).collect()
    }

    /// Predicts from each task's `shared + specific` on the backend, given in the solver's units.
    pub(super) fn predict_on<B: Backend>(
        &self,
        backend: &B,
        design: &Design,
        weights: &B::Array,
    ) -> Result<Vec<f64>> {
        let picks = self.resident.get(|| {
            let rows = backend.upload_view(self.rows.view());
            Ok(Picks::new(backend, rows, self.rows.ncols(), &self.picks))
        })?;
        let predictions = picks.predict(backend, weights)?.into_iter();
        Ok(predictions
            .map(|value| design.centre + design.spread * value)
            .collect())
    }
}

/// Rows on a backend, each paired with the tasks whose weights are to predict it.
pub(super) struct Picks<B: Backend> {
    rows: B::Array,
    ragged: Ragged<B>,
    count: usize,
}

impl<B: Backend> Picks<B> {
    /// Each of the `pairs` is a row and a task.
    pub fn new(backend: &B, rows: B::Array, width: usize, pairs: &[[usize; 2]]) -> Self {
        let segment = |&[row, task]: &[usize; 2]| Segment { task, row, len: 1 };
        let segments: Vec<Segment> = pairs.iter().map(segment).collect();
        Self {
            rows,
            ragged: Ragged::new(backend, &segments, width),
            count: pairs.len(),
        }
    }

    pub fn predict(&self, backend: &B, weights: &B::Array) -> Result<Vec<f64>> {
        let mut out = backend.zeros(self.count);
        backend.predict_outputs(&self.ragged, &self.rows, weights, &mut out);
        backend.read_wide(&out)
    }
}
