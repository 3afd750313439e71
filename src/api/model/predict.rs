//! A model's forecasts for the rows of a table.

use std::collections::HashMap;

use ndarray::{Array2, Axis, s};

use super::{Fit, Hierarchies, Model, Penalised};
use crate::api::predictions::{VarianceSource, with_sign};
use crate::api::{Device, Predictions};
use crate::backend::{DeviceKind, Placer, Precision, Purpose, Workload};
use crate::data::{Loss, Outcome, Tasks};
use crate::error::{Error, Result};
use crate::model::multitask::hierarchy::{Forecast, Labels, Place, Reading};

/// Rows that are encoded at a time, which bounds a prediction's memory.
const BAND: usize = 1 << 16;

/// Each target's forecasts for a band of rows, and the rows whose task was not seen in training.
type Band = (Vec<Array2<Forecast>>, Vec<usize>);

impl Model {
    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        table.check()?;
        if let Some(name) = self.exposure.as_ref().filter(|_| table.exposure.is_none()) {
            return Err(Error::data(format!(
                "the model needs the exposure {name:?}"
            )));
        }
        self.report.params.check_columns(table)
    }

    /// The table as the model's features, unless it is that already, and warnings of its codes and blanks.
    pub(crate) fn prepared(&self, table: &Tasks) -> Result<(Option<Tasks>, Vec<String>)> {
        let found = table.screened(Some(self.inputs()));
        let (copy, warnings) = found.filter(|_| !self.report.params.raw).unzip();
        let mut warnings = warnings.unwrap_or_default();
        let derived =
            self.derivation
                .apply(copy.as_ref().unwrap_or(table), self.inputs(), &mut warnings)?;
        Ok((derived.or(copy), warnings))
    }

    /// Blends the network into each target's `linear` forecasts of these `rows`, and scales their variances.
    fn complete_band(
        &self,
        table: &Tasks,
        rows: &[usize],
        mut band: Vec<Array2<Forecast>>,
    ) -> Result<Vec<Array2<Forecast>>> {
        if let Some(network) = &self.network {
            let curved =
                network.forecasts(table, rows, &self.task_index.forecast_counts(self.loss()))?;
            match self.report.params.blend.get(1) {
                Some(part) => (band.iter_mut().zip(&curved)).for_each(|(linear, curved)| {
                    linear.zip_mut_with(curved, |linear, &curved| {
                        *linear = linear.blend(self.loss(), part.weight, curved)
                    });
                }),
                None => band = curved,
            }
        }
        let place = |(name, labels): &Labels| Ok(table.labelled(name)?.places_in(labels));
        let places = self
            .task_index
            .columns
            .iter()
            .map(place)
            .collect::<Result<Vec<_>>>()?;
        for (forecasts, scale) in band.iter_mut().zip(self.scales.iter().flatten()) {
            for (forecast, &row) in forecasts.iter_mut().zip(rows) {
                scale.rescale(forecast, places.iter().map(|place_of| place_of(row)));
            }
        }
        // A linear model alone stays linear, so that its weights give its predictions.
        if self.network.is_some() && self.loss() == Loss::Squared {
            for (forecasts, &sign) in band.iter_mut().zip(&self.signs) {
                forecasts
                    .iter_mut()
                    .for_each(|forecast| forecast.score = with_sign(forecast.score, sign));
            }
        }
        Ok(band)
    }

    /// The shared plus specific weights of these rows' tasks, and an index into them for each row and target.
    fn weights_for(
        &self,
        fit: &Penalised,
        rows: &[usize],
        tasks: &Array2<Option<u32>>,
    ) -> (Array2<f64>, Array2<usize>) {
        let (mut places, mut whole) = (HashMap::new(), Vec::new());
        let picks = Array2::from_shape_fn((rows.len(), tasks.ncols()), |(at, target)| {
            let (task, count) = (tasks[[rows[at], target]], places.len());
            *places.entry((task, target)).or_insert_with(|| {
                whole.extend(match task {
                    Some(task) => &fit.weights.shared + &fit.weights.specific.row(task as usize),
                    None => self.fallback(&fit.weights, target),
                });
                count
            })
        });
        let whole = Array2::from_shape_vec((places.len(), self.features.width()), whole);
        (whole.expect("the shape is the array's"), picks)
    }

    fn penalised_band(
        &self,
        (fit, placer): (&Penalised, &Placer),
        table: &Tasks,
        (rows, tasks): (&[usize], &Array2<Option<u32>>),
        warnings: &mut Vec<String>,
    ) -> Result<Band> {
        let (weights, picks) = self.weights_for(fit, rows, tasks);
        let kernel = self.features.kernel.as_ref();
        let each_row = kernel.map_or(0, |kernel| kernel.projection.len());
        let workload = Workload::direct(
            (table.rows() * each_row) as f64,
            (each_row + table.features.len()) as f64,
        );
        let ((scores, noted), _) = placer.run(Purpose::Result, workload, |engine| {
            let mut noted = Vec::new();
            let scores =
                self.features
                    .predict(engine, (table, rows), &weights, &picks, &mut noted)?;
            Ok((scores, noted))
        })?;
        warnings.extend(noted);
        let target = |target: usize| {
            let square = fit
                .errors
                .as_ref()
                .map_or(f64::NAN, |errors| errors[target].mean_square);
            Array2::from_shape_fn((rows.len(), 1), |(at, _)| {
                let score = scores[[at, target]];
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
            .map(|model| model.first().places(&reading.codes, rows.len()))
            .collect();
        let tasks = self.task_index.columns.len();
        // A new combination of known labels does not count as unseen, since each label has its effects.
        let is_unseen = |at: &usize| {
            let mut terms = fit.fits[0].first().terms.iter().zip(places[0].row(*at));
            reading.codes[..tasks]
                .iter()
                .any(|codes| codes[*at].is_none())
                || (fit.fits[0].first().clusters.is_some()
                    && terms.any(|(_, &place)| place == Place::Unseen))
        };
        let forecasts = fit
            .fits
            .iter()
            .zip(&places)
            .map(|(model, places)| model.forecasts(self.loss(), &reading, places));
        Ok((
            forecasts.collect(),
            (0..rows.len())
                .filter(is_unseen)
                .map(|at| rows[at])
                .collect(),
        ))
    }

    /// The values of the model's targets that the table has.
    fn outcomes(&self, table: &Tasks) -> Result<Vec<Outcome>> {
        let Some(outcomes) = table.trial_outcomes()? else {
            let values = self.task_index.read_targets(table, self.loss())?;
            let known = values.indexed_iter().filter(|entry| !entry.1.is_nan());
            return Ok(Vec::from_iter(known.map(|((row, target), &value)| {
                Outcome {
                    row,
                    target,
                    value,
                    count: 1.0,
                }
            })));
        };
        let names = self.targets();
        let of_model = |outcome: Outcome| {
            let target = names
                .iter()
                .position(|&name| name == table.targets[outcome.target].name())?;
            (outcome.count > 0.0).then_some(Outcome { target, ..outcome })
        };
        Ok(outcomes.into_iter().filter_map(of_model).collect())
    }

    /// Predicts every target for each row. If the table has targets, they are scored.
    ///
    /// # Errors
    /// If a column that the model needs is absent, or a value is infinite.
    pub fn predict(&self, table: &Tasks) -> Result<Predictions> {
        self.predict_on(&Device::cpu(), table)
    }

    /// As [`Model::predict`], with a kernel evaluated on `device`. Other models have too little
    /// arithmetic to send. A kernel that was fitted on the CPU stays there too, since its features may be
    /// too fine for f32.
    ///
    /// # Errors
    /// As for [`Model::predict`], and if a GPU that was asked for fails.
    pub fn predict_on(&self, device: &Device, table: &Tasks) -> Result<Predictions> {
        self.check(table)?;
        let (screened, screening) = self.prepared(table)?;
        let table = screened.as_ref().unwrap_or(table);
        let may_use_gpu =
            self.features.kernel.is_some() && self.report.device.kind == DeviceKind::Gpu;
        let device = if may_use_gpu { device } else { &Device::cpu() };
        let placer = Placer::new(&device.0, None, Precision::F64)?;
        let (tasks, mut warnings, mut unseen) =
            (self.task_index.locate(table)?, Vec::new(), Vec::new());
        let blank = |count| Array2::<Forecast>::default((table.rows(), count));
        let mut forecasts = Vec::from_iter(
            self.task_index
                .forecast_counts(self.loss())
                .into_iter()
                .map(blank),
        );
        for rows in (0..table.rows()).collect::<Vec<_>>().chunks(BAND) {
            let mut noted = Vec::new();
            let (band, unseen_in_band) = match &self.fit {
                Fit::Penalised(fit) => {
                    self.penalised_band((fit, &placer), table, (rows, &tasks), &mut noted)?
                }
                Fit::Hierarchical(fit) => self.hierarchical_band(fit, table, rows, &mut noted)?,
                Fit::NetworkAlone => (
                    Vec::new(),
                    rows.iter()
                        .copied()
                        .filter(|&row| tasks[[row, 0]].is_none())
                        .collect(),
                ),
            };
            let band = self.complete_band(table, rows, band)?;
            for (all, part) in forecasts.iter_mut().zip(band) {
                all.slice_mut(s![rows[0]..rows[0] + part.len_of(Axis(0)), ..])
                    .assign(&part);
            }
            unseen.extend(unseen_in_band);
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
                .is_some_and(|fit| fit.fits[0].first().terms.len() > 1);
            warnings.push(format!(
                "{} rows belong to a task that was not seen in training, such as {:?}; they get the shared part of the model{}",
                unseen.len(),
                labels.join("/"),
                if has_others { ", and the effects of the labels that it knows" } else { "" }
            ));
        }
        warnings.extend(screening.into_iter().chain(placer.warning()));
        let variance_source = match (&self.fit, &self.scales) {
            (_, Some(scales)) => VarianceSource::Scaled(scales.clone()),
            (Fit::Penalised(fit), None) if self.network.is_none() => fit
                .errors
                .clone()
                .map_or(VarianceSource::Unknown, VarianceSource::HeldOut),
            _ => VarianceSource::Posterior,
        };
        Ok(Predictions::new(
            self.loss(),
            (forecasts, variance_source, self.signs.clone()),
            &self.outcomes(table)?,
            &tasks,
            warnings,
        ))
    }
}
