//! The intercepts while the layers train. They stay on the backend, and after each epoch take a Newton step
//! from the slopes that its batches left.

use super::intercepts::{Codes, Intercepts};
use super::responses::Responses;
use crate::backend::{Backend, Entrywise, SparseProduct};
use crate::data::Csr;

/// The ridges are held within this factor of 1, from which they can soon come back.
const STIFFEST_RIDGE: f64 = 1e3;

/// MacKay's update of the `ridges`, which are columns by outputs, from each group's [`Offsets::moments`].
pub(super) fn update_ridges<'a>(
    ridges: &mut [Vec<f64>],
    moments: impl Iterator<Item = &'a [Vec<f64>; 2]> + Clone,
    dispersion: f64,
) {
    let terms = ridges.len();
    for (term, ridges) in ridges.iter_mut().enumerate() {
        let outputs = ridges.len();
        for (output, ridge) in ridges.iter_mut().enumerate() {
            let of_members = |all: &Vec<f64>| {
                let each = all.len() / terms;
                all[term * each..][output..each]
                    .iter()
                    .step_by(outputs)
                    .sum::<f64>()
            };
            let [squares, freedom] = [0, 1].map(|which| {
                moments
                    .clone()
                    .map(|group| of_members(&group[which]))
                    .sum::<f64>()
            });
            *ridge = (dispersion * freedom / squares)
                .min(STIFFEST_RIDGE)
                .max(STIFFEST_RIDGE.recip());
        }
    }
}

/// Every array has `members * outputs` columns.
pub(super) struct Offsets<B: Backend> {
    /// By rows: the fixed part of a score, plus its intercepts.
    pub values: B::Array,
    /// By rows: the slopes and the curvatures, which are 0 where a member leaves the row out.
    pub records: [B::Array; 2],
    /// By columns of labels: the sums of the squared intercepts, and of their degrees of freedom.
    pub moments: [B::Array; 2],
    labels: Option<Labels<B>>,
}

struct Labels<B: Backend> {
    fixed: B::Array,
    /// Each pair sums into the coarser of two things, and spreads back: rows and labels, labels and columns.
    rows: [SparseProduct<B>; 2],
    columns: [SparseProduct<B>; 2],
    ridges: B::Array,
    /// By labels: the intercepts, and scratch.
    effects: B::Array,
    work: [B::Array; 4],
    /// All columns step at once, which is stable at this pace.
    pace: f64,
}

impl<B: Backend> Offsets<B> {
    pub fn new(
        backend: &B,
        responses: &Responses,
        (intercepts, codes): (&Intercepts, &Codes),
        members: usize,
    ) -> Self {
        let (rows, outputs) = responses.offsets.dim();
        let width = members * outputs;
        let each = responses
            .offsets
            .rows()
            .into_iter()
            .flat_map(|row| (0..members).flat_map(move |_| row.into_iter().copied()));
        let values = backend.upload_wide(each.collect());
        let (terms, mut firsts) = (intercepts.terms.len(), vec![0]);
        intercepts
            .terms
            .iter()
            .for_each(|term| firsts.push(firsts[firsts.len() - 1] + term.labels.len()));
        let (count, firsts) = (firsts[terms], &firsts);
        let both = |summing: Csr, spreading: Csr| {
            [summing, spreading].map(|matrix| SparseProduct::new(backend, matrix, width))
        };
        let labels = (terms > 0).then(|| {
            let labels_of = |row: usize| {
                codes
                    .iter()
                    .zip(firsts)
                    .filter_map(move |(codes, first)| Some(first + (*codes.get(row)?)? as usize))
            };
            let of_rows = Csr::indicating([rows, count], labels_of);
            let of_columns = Csr::indicating([terms, count], |term| firsts[term]..firsts[term + 1]);
            Labels {
                fixed: backend.duplicate(&values, rows * width),
                rows: both(of_rows.transposed(), of_rows),
                columns: both(of_columns.clone(), of_columns.transposed()),
                ridges: backend.zeros(terms * width),
                effects: backend.zeros(count * width),
                work: [(); 4].map(|()| backend.zeros(count * width)),
                pace: 2.0 / (terms + 1) as f64 * if responses.link.classes > 1 { 0.5 } else { 1.0 },
            }
        });
        Self {
            values,
            records: [(); 2].map(|()| backend.zeros(rows * width)),
            moments: [(); 2].map(|()| backend.zeros((terms * width).max(1))),
            labels,
        }
    }

    /// `ridges` are by columns of labels: the noise's variance over that of the intercepts.
    pub fn refit(&mut self, backend: &B, ridges: &[f64]) {
        let Some(labels) = &mut self.labels else {
            return;
        };
        let ([to_labels, to_rows], [to_columns, from_columns]) =
            (&mut labels.rows, &mut labels.columns);
        let [step, curvatures, total, spare] = &mut labels.work;
        backend.write(&mut labels.ridges, ridges);
        to_labels.apply(backend, &self.records[0], step);
        to_labels.apply(backend, &self.records[1], curvatures);
        from_columns.apply(backend, &labels.ridges, spare);
        // step = (slope + ridge * effect) / (curvature + ridge)
        backend.combine(total, 0.0, &[(1.0, curvatures), (1.0, spare)]);
        backend.entrywise(Entrywise::Multiply, spare, &[&labels.effects], None);
        backend.combine(step, 1.0, &[(1.0, spare)]);
        backend.entrywise(Entrywise::Divide { shift: 0.0 }, step, &[total], None);
        backend.combine(&mut labels.effects, 1.0, &[(-labels.pace, step)]);
        to_rows.apply(backend, &labels.effects, &mut self.values);
        backend.combine(&mut self.values, 1.0, &[(1.0, &labels.fixed)]);

        backend.copy(&labels.effects, spare);
        backend.entrywise(Entrywise::Multiply, spare, &[&labels.effects], None);
        to_columns.apply(backend, spare, &mut self.moments[0]);
        backend.entrywise(Entrywise::Divide { shift: 0.0 }, curvatures, &[total], None);
        to_columns.apply(backend, curvatures, &mut self.moments[1]);
    }
}
