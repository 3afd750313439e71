//! Fits a CP model's new labels to their few observations.

use std::collections::BTreeSet;
use std::time::Instant;

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::builder::Completion;
use crate::api::{CpModel, Report};
use crate::backend::{Engine, Phase, Precision, Purpose, Workload, on_engine};
use crate::data::{Indexer, Observations, Screened, Summary};
use crate::error::{Error, Result};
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
        let (seen, indexer) = (
            Observations::from_cells(model.shape(), indices, values)?,
            Indexer::new(model.shape()),
        );
        let summary = Summary::of(&seen)?;
        let screened = match self.is_real {
            true => Screened::default(),
            false => Screened::of(&seen, &summary, false),
        };
        let given = screened.seen.as_ref().unwrap_or(&seen).list(Some);
        model.fit_mut().complete_priors();
        let (mut touched, mut old, mut new) = (BTreeSet::new(), 0, Vec::new());
        for (&cell, &value) in given.cells.iter().zip(&given.values) {
            if !model
                .standardiser
                .forward(&indexer, cell, value)
                .is_finite()
            {
                return Err(Error::data(format!(
                    "{value} is outside the range of the model's transform; fit again with these values"
                )));
            }
            let cell = Vec::from_iter(indexer.indices(cell));
            let is_new = |label @ &[mode, index]: &[usize; 2]| {
                !model.fit().priors[mode].is_observed[index] || model.adapted.labels.contains(label)
            };
            let labels = Vec::from_iter(
                cell.iter()
                    .enumerate()
                    .map(|(mode, &index)| [mode, index])
                    .filter(is_new),
            );
            match labels.is_empty() {
                true => old += 1,
                false => new.push((cell, value)),
            }
            touched.extend(labels);
        }
        if new.is_empty() {
            return Err(Error::data(
                "the table has no value for a label that is new to the model",
            ));
        }
        let replaced = BTreeSet::from_iter(new.iter().map(|cell| &cell.0));
        model
            .adapted
            .cells
            .retain(|cell| !replaced.contains(&cell.0));
        model.adapted.cells.extend(new);
        // A cell with two such labels informs each in turn. The one that is least known goes first, or the other
        // would take its effect.
        let (order, mut engine) = (model.shape().len(), job.placer.cpu());
        let mut modes = Vec::from_iter(BTreeSet::from_iter(touched.iter().map(|label| label[0])));
        modes.sort_by_key(|&mode| {
            touched
                .iter()
                .all(|label| label[0] != mode || model.adapted.labels.contains(label))
        });
        model.adapted.labels.extend(&touched);
        for mode in modes {
            let cells = model
                .adapted
                .cells
                .iter()
                .filter(|cell| touched.contains(&[mode, cell.0[mode]]));
            let (cells, values): (Vec<&Vec<usize>>, Vec<f64>) =
                cells.map(|(cell, value)| (cell, *value)).unzip();
            let indices =
                Array2::from_shape_fn((cells.len(), order), |(row, mode)| cells[row][mode]);
            let cells = indexer.cells(indices.view())?;
            model.standardiser.fit_indices(mode, &cells, &values);
            let residual = |(cell, value)| {
                model
                    .standardiser
                    .forward_within_domain(&indexer, cell, value)
            };
            let residuals = Vec::from_iter(cells.into_iter().zip(values).map(residual));
            let labels = Vec::from_iter(
                touched
                    .iter()
                    .filter(|label| label[0] == mode)
                    .map(|label| label[1]),
            );
            let (side, constrained) = (
                model.side_features(mode, &labels),
                model.report.params.constrains(mode),
            );
            let numbers = (residuals.len() * model.fit().model.weights.len()) as f64;
            let workload =
                Workload::iterating(model.fit().draws as f64, numbers, 12.0).transferring(numbers);
            let fit = model.fit();
            let solve = |engine: &Engine| {
                on_engine!(engine, |backend| fit.fold_in(
                    &backend,
                    (mode, constrained),
                    (indices.view(), &residuals),
                    &side
                ))
            };
            let rows;
            (rows, engine) = job.placer.time(Phase::Solve, || {
                job.placer.run(Purpose::Result, workload, solve)
            })?;
            model.fit_mut().take_rows(mode, &labels, &rows);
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
