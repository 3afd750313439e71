//! A model's forecasts for the rows of a table.

use ndarray::{Array1, Array2, Axis, s};

use super::{Fit, Hierarchies, Model, Penalised};
use crate::api::Predictions;
use crate::api::predictions::Doubt;
use crate::backend::Engine;
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::{Forecast, Place, Reading};

/// Rows that are encoded at a time, which bounds a prediction's memory.
const BAND: usize = 1 << 16;

/// For each target, some rows by its forecasts; and those of the rows whose task is not known.
type Band = (Vec<Array2<Forecast>>, Vec<usize>);

impl Model {
    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        table.check()?;
        if let Some(name) = self.exposure.as_ref().filter(|_| table.exposure.is_none()) {
            return Err(Error::data(format!(
                "the model needs the exposure {name:?}"
            )));
        }
        self.report.params.check_exposure(table)
    }

    fn penalised_band(
        &self,
        fit: &Penalised,
        table: &Tasks,
        (rows, tasks): (&[usize], &Array2<Option<u32>>),
        warnings: &mut Vec<String>,
    ) -> Result<Band> {
        let (features, weights) = (
            self.features.apply(&Engine::Cpu64, table, rows, warnings)?,
            &fit.weights,
        );
        let shared: Array1<f64> = features
            .rows()
            .into_iter()
            .map(|row| row.dot(&weights.shared))
            .collect();
        let target = |target: usize| {
            let fallback = self.fallback(weights, target);
            let square = fit
                .errors
                .as_ref()
                .map_or(f64::NAN, |errors| errors[target].mean_square);
            Array2::from_shape_fn((rows.len(), 1), |(at, _)| {
                let score = match tasks[[rows[at], target]] {
                    Some(task) => {
                        shared[at] + features.row(at).dot(&weights.own.row(task as usize))
                    }
                    None => features.row(at).dot(&fallback),
                };
                if self.loss() != Loss::Poisson {
                    return Forecast {
                        score,
                        variance: square,
                    };
                }
                let score = (score + table.offset(rows[at])).min(300.0).exp();
                Forecast {
                    score,
                    variance: square * score,
                }
            })
        };
        let unseen = rows
            .iter()
            .copied()
            .filter(|&row| tasks[[row, 0]].is_none());
        Ok(((0..tasks.ncols()).map(target).collect(), unseen.collect()))
    }

    fn hierarchical_band(
        &self,
        fit: &Hierarchies,
        table: &Tasks,
        rows: &[usize],
        warnings: &mut Vec<String>,
    ) -> Result<Band> {
        let reading = Reading::of(
            table,
            rows,
            &self.features.encoder,
            self.label_columns(),
            warnings,
        )?;
        let places: Vec<_> = fit
            .fits
            .iter()
            .map(|own| own.places(&reading.codes, rows.len()))
            .collect();
        let tasks = self.task_index.columns.len();
        // A new combination of labels that each have effects is no new task.
        let is_unseen = |at: &usize| {
            let mut terms = fit.fits[0].terms.iter().zip(places[0].row(*at));
            reading.codes[..tasks]
                .iter()
                .any(|codes| codes[*at].is_none())
                || (fit.fits[0].clusters.is_some() && terms.any(|own| *own.1 == Place::Unseen))
        };
        let forecasts = fit
            .fits
            .iter()
            .zip(&places)
            .map(|(own, places)| own.forecasts(self.loss(), &reading, places));
        Ok((
            forecasts.collect(),
            (0..rows.len())
                .filter(is_unseen)
                .map(|at| rows[at])
                .collect(),
        ))
    }

    /// Predicts every target for each row. If the table has targets, they are scored.
    ///
    /// # Errors
    /// If a column that the model needs is absent, or a value is not finite.
    pub fn predict(&self, table: &Tasks) -> Result<Predictions> {
        self.check(table)?;
        let (tasks, mut warnings, mut unseen) =
            (self.task_index.locate(table)?, Vec::new(), Vec::new());
        let blank = |target| Array2::default((table.rows(), self.outputs(target).len()));
        let mut forecasts: Vec<Array2<Forecast>> = (0..tasks.ncols()).map(blank).collect();
        for rows in (0..table.rows()).collect::<Vec<_>>().chunks(BAND) {
            let mut noted = Vec::new();
            let (band, strangers) = match &self.fit {
                Fit::Penalised(fit) => {
                    self.penalised_band(fit, table, (rows, &tasks), &mut noted)?
                }
                Fit::Hierarchical(fit) => self.hierarchical_band(fit, table, rows, &mut noted)?,
            };
            for (all, own) in forecasts.iter_mut().zip(band) {
                all.slice_mut(s![rows[0]..rows[0] + own.len_of(Axis(0)), ..])
                    .assign(&own);
            }
            unseen.extend(strangers);
            if warnings.is_empty() {
                warnings = noted;
            }
        }
        if let Some(&row) = unseen.first() {
            let labels = self
                .task_columns()
                .into_iter()
                .map(|name| Ok(table.labelled(name)?.label(row)));
            let labels = labels.collect::<Result<Vec<_>>>()?;
            let has_others = self
                .hierarchies()
                .is_some_and(|fit| fit.fits[0].terms.len() > 1);
            warnings.push(format!(
                "{} rows belong to a task that was not seen in training, such as {:?}; they get the shared part of the model{}",
                unseen.len(),
                labels.join("/"),
                if has_others { ", and the effects of the labels that it knows" } else { "" }
            ));
        }
        let doubt = match &self.fit {
            Fit::Hierarchical(_) => Doubt::Posterior,
            Fit::Penalised(fit) => fit.errors.clone().map_or(Doubt::Unknown, Doubt::HeldOut),
        };
        let targets = self.task_index.read_targets(table, self.loss())?;
        Ok(Predictions::new(
            self.loss(),
            (forecasts, doubt),
            &targets,
            &tasks,
            warnings,
        ))
    }
}
