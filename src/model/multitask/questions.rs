//! Held-out rows, which are predicted on the backend that holds the weights.

use ndarray::Array2;

use super::resident::Resident;
use super::{Design, Weights};
use crate::backend::{Backend, Ragged, Segment};
use crate::error::Result;

pub(crate) struct Questions {
    rows: Array2<f64>,
    /// The row and the task of each prediction.
    asked: Vec<[usize; 2]>,
    resident: Resident,
}

struct Sent<B: Backend> {
    rows: B::Array,
    ragged: Ragged<B>,
}

impl Questions {
    pub fn new(rows: Array2<f64>, asked: Vec<[usize; 2]>) -> Self {
        Self {
            rows,
            asked,
            resident: Resident::default(),
        }
    }

    /// A copy with the features multiplied by `basis'`.
    pub(super) fn along(&self, basis: &Array2<f64>) -> Self {
        Self::new(self.rows.dot(&basis.t()), self.asked.clone())
    }

    /// Predicts from weights on the host.
    pub(super) fn answer(&self, Weights { specific, shared }: &Weights) -> Vec<f64> {
        let common = self.rows.dot(shared);
        let answer =
            |&[row, task]: &[usize; 2]| common[row] + self.rows.row(row).dot(&specific.row(task));
        self.asked.iter().map(answer).collect()
    }

    /// Predicts from each task's `shared + specific` on the backend, given in the solver's units.
    pub(super) fn answer_on<B: Backend>(
        &self,
        backend: &B,
        design: &Design,
        weights: &B::Array,
    ) -> Result<Vec<f64>> {
        let sent = self.resident.get(|| {
            let segment = |&[row, task]: &[usize; 2]| Segment { task, row, len: 1 };
            let segments: Vec<Segment> = self.asked.iter().map(segment).collect();
            Ok(Sent::<B> {
                rows: backend.upload_view(self.rows.view()),
                ragged: Ragged::new(backend, &segments, self.rows.ncols()),
            })
        })?;
        let mut out = backend.zeros(self.asked.len());
        sent.ragged.predict(backend, &sent.rows, weights, &mut out);
        let answers = backend.read_wide(&out)?.into_iter();
        Ok(answers
            .map(|answer| design.centre + design.spread * answer)
            .collect())
    }
}
