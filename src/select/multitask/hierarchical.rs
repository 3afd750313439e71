//! Fits a hierarchy to each fold in parallel. Its settings are chosen by the held-out density, which
//! judges its intervals as well as its means.

use ndarray::Array2;
use rayon::prelude::*;

use super::path::Validator;
use super::scores::{self, Outcome, Score};
use crate::backend::{Engine, Workload};
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::hierarchy::{
    Forecast, Grouped, HierarchicalMethod, Reading, Sample, Spreads,
};
use crate::model::multitask::{Fold, MultiTaskParams, TaskRecipe, TaskSurvey};
use crate::select::choice::Trial;
use crate::solver::Limits;

pub(super) struct HierarchyValidator<'a> {
    grouped: &'a Grouped<'a>,
    method: &'a dyn HierarchicalMethod,
    folds: &'a [Fold],
    /// The kept rows, by fold and then by target.
    samples: Vec<Sample>,
    /// The held-out rows, by fold.
    readings: Vec<Reading>,
    seed: u64,
}

impl<'a> HierarchyValidator<'a> {
    /// `None` if some fold has no value of some target to fit.
    pub fn new(
        grouped: &'a Grouped<'a>,
        method: &'a dyn HierarchicalMethod,
        folds: &'a [Fold],
        params: &MultiTaskParams,
        seed: u64,
    ) -> Result<Option<Self>> {
        let groupings = &method.terms(grouped, params)?;
        let position = |row: &usize| grouped.rows.partition_point(|other| other < row);
        let positions = |rows: &[usize]| rows.iter().map(position).collect::<Vec<_>>();
        let samples = folds.par_iter().flat_map_iter(|fold| {
            let (kept, targets) = (positions(&fold.kept), 0..grouped.targets.ncols());
            targets.map(move |target| grouped.sample(target, &kept, groupings).ok())
        });
        let reading = |fold: &Fold| grouped.reading.select(&positions(&fold.held_out));
        Ok(samples.collect::<Option<_>>().map(|samples| Self {
            grouped,
            method,
            folds,
            samples,
            readings: folds.par_iter().map(reading).collect(),
            seed,
        }))
    }

    /// What a search is likely to cost.
    pub fn price(&self, params: &MultiTaskParams) -> f64 {
        let method = self.method;
        let cost = |sample| method.cost(sample, params, method.iterations(sample));
        self.samples.iter().map(cost).sum()
    }

    /// Each held-out value's score, and the criterion. `fits` are in the order of the samples.
    fn score(&self, fits: &[(Array2<Forecast>, Spreads)]) -> (Vec<Score>, f64) {
        let (targets, loss) = (self.grouped.targets, self.grouped.loss);
        let (mut scores, mut gaussian) = (Vec::<Score>::new(), 0.0);
        for (fold, fits) in self.folds.iter().zip(fits.chunks(targets.ncols())) {
            for [at, row, target] in fold.outputs(targets) {
                let (forecasts, spreads) = &fits[target];
                let score = Score::new(
                    (self.grouped.table, targets),
                    loss,
                    [row, target],
                    forecasts.row(at),
                );
                // A forecast has the noise of the mean weight, and this row has that of its own.
                let variance = score.forecast.variance
                    + spreads.dispersion * (spreads.mean_weight / score.weight - 1.0);
                gaussian += (variance.ln() + score.loss / variance) / 2.0;
                scores.push(score);
            }
        }
        // A Gaussian's negative log density is exponentiated, so that it scales like an error.
        let criterion = match loss {
            Loss::Squared => (gaussian / scores.len() as f64).exp().min(f64::INFINITY),
            _ => scores::error(&scores, loss),
        };
        (scores, criterion)
    }
}

impl Validator for HierarchyValidator<'_> {
    fn survey(&self) -> TaskSurvey {
        let terms = &self.samples[0].terms;
        let tasks = terms.first().map_or(1, |term| term.1.count);
        let features = terms.iter().map(|term| term.0.features.len()).max();
        TaskSurvey {
            shape: vec![tasks, features.unwrap_or(1)],
            places: vec![0, 1],
            outputs: self.grouped.targets.len(),
        }
    }

    fn workload(&self, recipe: &TaskRecipe) -> Workload {
        let add = |sum: Workload, sample| sum.and(self.method.workload(sample, &recipe.params));
        self.samples.iter().fold(Workload::default(), add)
    }

    fn has_path(&self) -> bool {
        self.samples.iter().any(Sample::has_slopes)
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
        limits: Limits,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>> {
        let (method, loss) = (self.method, self.grouped.loss);
        let open = |sample| method.open(engine, sample, &recipe.params, self.seed);
        let mut paths: Vec<_> = self.samples.par_iter().map(open).collect::<Result<_>>()?;
        Ok(move |recipe: TaskRecipe| {
            let params = method.params(&recipe);
            let fits = paths.par_iter_mut().enumerate().map(|(at, path)| {
                let iterations = path.solve(&params, &limits)?.history.len();
                let work = method.cost(&self.samples[at], &params, iterations as f64);
                let reading = &self.readings[at / self.grouped.targets.ncols()];
                let fit = path.finish()?;
                let places = fit.first().places(&reading.codes, reading.offsets.len());
                Ok((
                    work,
                    (
                        fit.forecasts(loss, reading, &places),
                        fit.first().spreads.clone(),
                    ),
                ))
            });
            let (work, forecasts): (Vec<f64>, Vec<_>) = fits.collect::<Result<_>>()?;
            let (scores, criterion) = self.score(&forecasts);
            let trial = Trial {
                criterion: criterion * (1.0 + method.handicap(&params)),
                error: scores::error(&scores, loss),
                device: engine.kind(),
                recipe,
                params,
            };
            Ok((Outcome { trial, scores }, work.iter().sum()))
        })
    }
}
