//! Fits a hierarchy to each fold in parallel. Its settings are chosen by the held-out density, which
//! judges its intervals as well as its means.

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::folds::Fold;
use super::path::Validator;
use super::scores::{Outcome, Scored, Scores};
use crate::backend::{Engine, Workload};
use crate::data::Loss;
use crate::error::Result;
use crate::model::Walk;
use crate::model::multitask::hierarchy::{Forecast, Grouped, HierarchicalMethod, Reading, Sample};
use crate::model::multitask::{MultiTaskParams, TaskRecipe, TaskSurvey};
use crate::select::Job;
use crate::select::choice::Trial;
use crate::solver::{Limits, Stage};

struct SampledFold<'a> {
    /// For each target.
    samples: Vec<Sample>,
    /// As rows of the table, and as the model reads them.
    held_out: &'a [usize],
    reading: Reading,
}

pub(super) struct HierarchyValidator<'a> {
    job: &'a Job,
    grouped: &'a Grouped<'a>,
    method: &'a dyn HierarchicalMethod,
    folds: Vec<SampledFold<'a>>,
}

impl<'a> HierarchyValidator<'a> {
    /// `None` if some fold has no value of some target to fit.
    pub fn new(
        job: &'a Job,
        grouped: &'a Grouped<'a>,
        method: &'a dyn HierarchicalMethod,
        folds: &'a [Fold],
        params: &MultiTaskParams,
    ) -> Result<Option<Self>> {
        let (groupings, whole) = (method.terms(grouped, params)?, &grouped.reading);
        let position = |row: &usize| grouped.rows.partition_point(|other| other < row);
        let fold = |fold: &'a Fold| {
            let kept: Vec<usize> = fold.kept.iter().map(position).collect();
            let held_out: Vec<usize> = fold.held_out.iter().map(position).collect();
            let sample = |target| grouped.sample(target, &kept, &groupings).ok();
            let select = |codes: &Vec<_>| held_out.iter().map(|&row| codes[row]).collect();
            Some(SampledFold {
                samples: (0..grouped.targets.ncols())
                    .map(sample)
                    .collect::<Option<_>>()?,
                held_out: &fold.held_out,
                reading: Reading {
                    rows: whole.rows.select(Axis(0), &held_out),
                    codes: whole.codes.iter().map(select).collect(),
                    offsets: held_out.iter().map(|&row| whole.offsets[row]).collect(),
                },
            })
        };
        let folds: Option<Vec<_>> = folds.par_iter().map(fold).collect();
        Ok(folds.map(|folds| Self {
            job,
            grouped,
            method,
            folds,
        }))
    }

    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.folds.iter().flat_map(|fold| &fold.samples)
    }

    /// What a search is likely to cost.
    pub fn price(&self, params: &MultiTaskParams) -> f64 {
        let cost = |sample| {
            self.method
                .cost(sample, params, self.method.iterations(sample))
        };
        self.samples().map(cost).sum()
    }

    pub fn survey(&self) -> TaskSurvey {
        let terms = &self.folds[0].samples[0].terms;
        let tasks = terms.first().map_or(1, |term| term.1.count);
        let features = terms.iter().map(|term| term.0.features.len()).max();
        TaskSurvey {
            shape: vec![tasks, features.unwrap_or(1)],
            places: vec![0, 1],
            outputs: self.grouped.targets.len(),
        }
    }

    /// Each held-out value's score, and its negative log density. `forecasts` are by fold and target.
    fn score(&self, forecasts: &[Array2<Forecast>]) -> (Scores, Vec<f64>) {
        let Grouped { table, targets, .. } = self.grouped;
        let (mut scores, mut log_losses) = (Vec::new(), Vec::new());
        for (fold, forecasts) in self.folds.iter().zip(forecasts.chunks(targets.ncols())) {
            for (at, &row) in fold.held_out.iter().enumerate() {
                let values = targets.row(row).into_iter().enumerate();
                for (target, &value) in values.filter(|(_, value)| !value.is_nan()) {
                    let loss = Forecast::loss(forecasts[target].row(at), self.grouped.loss, value);
                    let Forecast { score, variance } = forecasts[target][[at, 0]];
                    let (weight, residual) = (table.weight(row), value - score);
                    scores.push(Scored {
                        target,
                        weight,
                        loss,
                        residual,
                    });
                    log_losses.push(match self.grouped.loss {
                        Loss::Squared => (variance.ln() + loss / variance) / 2.0,
                        _ => loss,
                    });
                }
            }
        }
        (Scores(scores.into()), log_losses)
    }
}

impl Validator for HierarchyValidator<'_> {
    fn workload(&self, recipe: &TaskRecipe) -> Workload {
        let each = self
            .samples()
            .map(|sample| self.method.workload(sample, &recipe.params));
        each.fold(Workload::default(), Workload::and)
    }

    fn walk(&self, recipe: &TaskRecipe) -> Option<Walk<MultiTaskParams>> {
        let has_slopes = self.samples().any(Sample::has_slopes);
        recipe.method().walk(&recipe.params).filter(|_| has_slopes)
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>> {
        let (method, job, loss) = (self.method, self.job, self.grouped.loss);
        let fits = self
            .folds
            .iter()
            .flat_map(|fold| fold.samples.iter().map(|sample| (sample, &fold.reading)));
        let fits: Vec<_> = fits.collect();
        let open = fits
            .par_iter()
            .map(|(sample, _)| method.open(engine, sample, &recipe.params, job.seed));
        let mut paths = open.collect::<Result<Vec<_>>>()?;
        let limits = Limits {
            stopping: recipe.method().stoppings().trial,
            stage: Stage::Validating,
            watch: &job.watch,
        };
        Ok(move |recipe: TaskRecipe| {
            let params = method.params(&recipe);
            let solve = paths
                .par_iter_mut()
                .zip(&fits)
                .map(|(path, (sample, reading))| {
                    let iterations = path.solve(&params, &limits)?.history.len();
                    let fit = path.finish()?;
                    let places = fit.places(&reading.codes, reading.offsets.len());
                    let work = method.cost(sample, &params, iterations as f64);
                    Ok((work, fit.forecasts(loss, reading, &places)))
                });
            let (work, forecasts): (Vec<f64>, Vec<_>) = solve.collect::<Result<_>>()?;
            let (scores, log_losses) = self.score(&forecasts);
            // A Gaussian's is exponentiated, so that it scales like an error and is positive.
            let log_loss = scores.mean(|at| log_losses[at]).min(f64::INFINITY);
            let criterion = if loss == Loss::Squared {
                log_loss.exp()
            } else {
                log_loss
            };
            let trial = Trial {
                criterion: criterion * (1.0 + method.handicap(&params)),
                error: scores.error(loss),
                device: engine.kind(),
                recipe,
                params,
            };
            Ok((Outcome { trial, scores }, work.iter().sum()))
        })
    }
}
