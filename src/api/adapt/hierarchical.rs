//! Adds levels to a hierarchy. Each call refits every level added so far, on all its rows.

use ndarray::{Array1, aview1};

use super::adapting::{Adapting, Output};
use crate::api::model::{AdaptedRows, Fit, Hierarchies};
use crate::backend::{Engine, Purpose, Workload};
use crate::error::Result;
use crate::model::multitask::hierarchy::{HierarchicalMethod, Place, Reading};
use crate::solver::Run;

impl AdaptedRows {
    fn like(reading: &Reading, targets: usize) -> Self {
        Self {
            reading: reading.select(&[]),
            targets: vec![Vec::new(); targets],
            weights: Vec::new(),
        }
    }

    /// `outputs` are those of one row of `reading`.
    fn push(&mut self, reading: &Reading, outputs: &[Output]) {
        let (stored, row) = (&mut self.reading, outputs[0].row);
        stored
            .rows
            .push_row(reading.rows.row(row))
            .expect("the widths agree");
        stored
            .codes
            .iter_mut()
            .zip(&reading.codes)
            .for_each(|(kept, codes)| kept.push(codes[row]));
        stored.offsets.push(reading.offsets[row]);
        self.weights.push(outputs[0].weight);
        for (target, values) in self.targets.iter_mut().enumerate() {
            values.push(
                outputs
                    .iter()
                    .find(|output| output.target == target)
                    .map(|output| output.value),
            );
        }
    }
}

impl Adapting<'_> {
    /// Adds the table's new labels and tasks to the model, and encodes the table's rows.
    fn enrol_labels(&mut self, fit: &mut Hierarchies) -> Result<Reading> {
        self.enrol_tasks()?;
        let (table, index) = (self.table, &self.grown.task_index);
        // A new date gets no intercept, which would move the old tasks' predictions.
        for (name, levels) in fit
            .categories
            .iter_mut()
            .filter(|column| !self.model.derivation.makes(&column.0))
        {
            table.labelled(name)?.extend(levels);
        }
        let rows = (0..table.rows()).collect::<Vec<_>>();
        let columns = index.columns.iter().chain(&fit.categories);
        Reading::of(
            table,
            &rows,
            &self.model.features.encoder,
            columns,
            &mut self.warnings,
        )
    }

    pub(super) fn hierarchical(
        &mut self,
        method: &dyn HierarchicalMethod,
        old: &Hierarchies,
    ) -> Result<(Run, Engine)> {
        let mut fit = old.clone();
        let reading = self.enrol_labels(&mut fit)?;
        fit.fits.iter_mut().for_each(|model| model.forget_adapted());
        let places: Vec<_> = fit
            .fits
            .iter()
            .map(|model| model.first().places(&reading.codes, self.table.rows()))
            .collect();
        let is_date = Vec::from_iter(
            self.model
                .label_columns()
                .map(|column| self.model.derivation.makes(&column.0)),
        );
        let has_new_level = |row: usize, target: usize| {
            let mut terms = old.fits[target]
                .first()
                .terms
                .iter()
                .zip(places[target].row(row));
            terms.any(|(term, &place)| place == Place::Unseen && !is_date[term.grouping.columns[0]])
        };
        let trained = self.model.fitted;
        let mut outputs =
            self.outputs(|row, target, task| task >= trained || has_new_level(row, target))?;
        // Rows that have no weights are like the average one of the fit.
        for output in outputs.iter_mut().filter(|_| self.table.weights.is_none()) {
            output.weight = old.fits[0].first().spreads.mean_weight;
        }
        let idle = outputs
            .iter()
            .filter(|output| !has_new_level(output.row, output.target))
            .count();
        self.warnings.extend((idle > 0).then(|| format!("{idle} rows change nothing, since the model has no effects to learn for their tasks")));
        let adapted = fit
            .adapted
            .get_or_insert_with(|| AdaptedRows::like(&reading, places.len()));
        outputs
            .chunk_by(|a, b| a.row == b.row)
            .for_each(|row| adapted.push(&reading, row));

        let grow = |engine: &Engine| {
            let (mut fits, mut run) = (fit.fits.clone(), Run::new());
            for (model, values) in fits.iter_mut().zip(&adapted.targets) {
                let values: Array1<f64> = values
                    .iter()
                    .map(|value| value.unwrap_or(f64::NAN))
                    .collect();
                let columns = [values.view(), aview1(&adapted.weights)];
                run.join(model.grow(
                    (method, self.model.loss()),
                    (engine, &self.limits),
                    &adapted.reading,
                    columns,
                )?);
            }
            Ok((fits, run))
        };
        let numbers = adapted.reading.rows.len() as f64;
        let workload = Workload::direct(numbers * adapted.reading.rows.ncols() as f64, numbers);
        let ((fits, run), engine) = self.job.placer.run(Purpose::Result, workload, grow)?;
        self.grown.fit = Fit::Hierarchical(Box::new(Hierarchies { fits, ..fit }));
        Ok((run, engine))
    }
}
