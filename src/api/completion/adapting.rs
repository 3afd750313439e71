//! Fits a CP model's new labels to their few observations.

use std::collections::BTreeSet;
use std::time::Instant;

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::builder::Completion;
use crate::api::{CpModel, Report};
use crate::backend::{Engine, Phase, Precision, Purpose, Workload, on_engine};
use crate::data::{Indexer, Listed, Observations};
use crate::error::{Error, Result};
use crate::select::Job;
use crate::solver::Run;

impl Completion {
    /// Fits the labels that a model has no observation of, such as those just [enrolled](CpModel::enrol), to these
    /// `values` at the rows of `indices`. The fewer cells a label has, the nearer it stays to its prior.
    ///
    /// The old data is not needed, and predictions among its labels do not change. Their cells are left out, with a
    /// warning. The model keeps the others, so that a later call can add to them or replace them. That fits their
    /// labels again. Of this builder's settings, only the device, the precision and [`Completion::real`] are used.
    ///
    /// # Errors
    /// If an index is outside the shape, a value is infinite or outside a transform's range, or no cell has a new label.
    pub fn adapt(
        &self,
        mut model: CpModel,
        indices: ArrayView2<usize>,
        values: ArrayView1<f64>,
    ) -> Result<CpModel> {
        let (started, job) = (Instant::now(), self.control.job(Precision::F32)?);
        let seen = Observations::from_cells(model.shape(), indices, values)?;
        let (_, screened) = self.screen(&seen, false)?;
        model.fit_mut().complete_priors();
        let given = screened.seen.as_ref().unwrap_or(&seen).list(Some);
        let (touched, old) = model.keep_new_cells(&given)?;
        // A cell with two such labels informs each in turn. The one that is least known goes first, or the other
        // would take its effect.
        let mut modes = Vec::from_iter(BTreeSet::from_iter(touched.iter().map(|label| label[0])));
        modes.sort_by_key(|&mode| {
            touched
                .iter()
                .all(|label| label[0] != mode || model.adapted.labels.contains(label))
        });
        model.adapted.labels.extend(&touched);
        let mut engine = job.placer.cpu();
        for mode in modes {
            let labels = touched.iter().filter(|label| label[0] == mode);
            engine = model.fit_labels(&job, mode, &Vec::from_iter(labels.map(|label| label[1])))?;
        }
        let earlier = &model.report;
        model.report = Report {
            objective: earlier.objective,
            ranks: earlier.ranks.clone(),
            ..Report::new(&job, &engine, Run::new(), earlier.params.clone(), started)
        };
        model.report.warnings.extend(screened.warnings);
        model.report.warnings.extend((old > 0).then(|| {
            format!("rows that were left out, as the model has their labels already: {old}")
        }));
        model.report.notes.push(format!(
            "labels that were fitted: {}; the model holds the cells that it was adapted to",
            touched.len()
        ));
        Ok(model)
    }
}

impl CpModel {
    /// Keeps the cells that have a new or adapted label, in place of any earlier values there. Returns each such mode
    /// and index, and the number of other cells.
    fn keep_new_cells(&mut self, given: &Listed) -> Result<(BTreeSet<[usize; 2]>, usize)> {
        let (indexer, mut touched, mut new) =
            (Indexer::new(self.shape()), BTreeSet::new(), Vec::new());
        let is_new = |label @ &[mode, index]: &[usize; 2]| {
            !self.fit().priors[mode].is_observed[index] || self.adapted.labels.contains(label)
        };
        for (&cell, &value) in given.cells.iter().zip(&given.values) {
            if !self.standardiser.forward(&indexer, cell, value).is_finite() {
                return Err(Error::data(format!(
                    "{value} is outside the range of the model's transform; fit again with these values"
                )));
            }
            let labels = indexer.indices(cell).enumerate().map(<[usize; 2]>::from);
            let labels = Vec::from_iter(labels.filter(is_new));
            if !labels.is_empty() {
                new.push((Vec::from_iter(indexer.indices(cell)), value));
                touched.extend(labels);
            }
        }
        if new.is_empty() {
            return Err(Error::data(
                "the table has no value for a label that is new to the model",
            ));
        }
        let (old, replaced) = (
            given.cells.len() - new.len(),
            BTreeSet::from_iter(new.iter().map(|cell| &cell.0)),
        );
        self.adapted
            .cells
            .retain(|cell| !replaced.contains(&cell.0));
        self.adapted.cells.extend(new);
        Ok((touched, old))
    }

    /// Fits some rising indices of a mode to their kept cells. Returns the engine that did.
    fn fit_labels(&mut self, job: &Job, mode: usize, labels: &[usize]) -> Result<Engine> {
        let kept = self.adapted.cells.iter();
        let kept = Vec::from_iter(kept.filter(|cell| labels.binary_search(&cell.0[mode]).is_ok()));
        let indexer = Indexer::new(self.shape());
        let indices = Array2::from_shape_fn((kept.len(), indexer.shape.len()), |(row, mode)| {
            kept[row].0[mode]
        });
        let (cells, values) = (
            indexer.cells(indices.view())?,
            Vec::from_iter(kept.iter().map(|cell| cell.1)),
        );
        self.standardiser.fit_indices(mode, &cells, &values);
        let residual = |(cell, value)| {
            self.standardiser
                .forward_within_domain(&indexer, cell, value)
        };
        let residuals = Vec::from_iter(cells.into_iter().zip(values).map(residual));

        let (fit, side) = (self.fit(), self.side_features(mode, labels));
        let constrained = self.report.params.constrains(mode);
        let numbers = (residuals.len() * fit.model.weights.len()) as f64;
        let workload = Workload::iterating(fit.draws as f64, numbers, 12.0).transferring(numbers);
        let solve = |engine: &Engine| {
            on_engine!(engine, |backend| fit.fold_in(
                &backend,
                (mode, constrained),
                (indices.view(), &residuals),
                &side
            ))
        };
        let (rows, engine) = job.placer.time(Phase::Solve, || {
            job.placer.run(Purpose::Result, workload, solve)
        })?;
        self.fit_mut().take_rows(mode, labels, &rows);
        Ok(engine)
    }
}
