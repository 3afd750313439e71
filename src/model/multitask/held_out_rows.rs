//! Held-out rows, which are predicted on the backend that holds the weights.

use ndarray::Array2;

use super::resident::Resident;
use super::{Design, Weights};
use crate::backend::{Backend, Ragged, Segment};
use crate::error::Result;

pub(crate) struct HeldOutRows {
    rows: Array2<f64>,
    /// The row and the task of each prediction.
    picks: Vec<[usize; 2]>,
    resident: Resident,
}

struct Sent<B: Backend> {
    rows: B::Array,
    ragged: Ragged<B>,
}

impl HeldOutRows {
    pub fn new(rows: Array2<f64>, picks: Vec<[usize; 2]>) -> Self {
        Self {
            rows,
            picks,
            resident: Resident::default(),
        }
    }

    /// A copy with the features multiplied by `basis'`.
    pub(super) fn along(&self, basis: &Array2<f64>) -> Self {
        Self::new(self.rows.dot(&basis.t()), self.picks.clone())
    }

    /// Predicts from weights on the host.
    pub(super) fn predict(&self, Weights { specific, shared }: &Weights) -> Vec<f64> {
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
        let sent = self.resident.get(|| {
            let segment = |&[row, task]: &[usize; 2]| Segment { task, row, len: 1 };
            let segments: Vec<Segment> = self.picks.iter().map(segment).collect();
            Ok(Sent::<B> {
                rows: backend.upload_view(self.rows.view()),
                ragged: Ragged::new(backend, &segments, self.rows.ncols()),
            })
        })?;
        let mut out = backend.zeros(self.picks.len());
        sent.ragged.predict(backend, &sent.rows, weights, &mut out);
        let predictions = backend.read_wide(&out)?.into_iter();
        Ok(predictions
            .map(|value| design.centre + design.spread * value)
            .collect())
    }
}
