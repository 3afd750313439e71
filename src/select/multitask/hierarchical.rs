//! Fits a hierarchy to each fold in parallel. Its settings are chosen by the held-out density, which
//! judges its intervals as well as its means.

use ndarray::{Array2, Axis};
use rayon::prelude::*;

use super::folds::Fold;
use super::ledger::{Ledger, Scored, Scores};
use crate::backend::{Engine, Workload};
use crate::data::Loss;
use crate::error::Result;
use crate::model::Walk;
use crate::model::multitask::hierarchy::{Forecast, Grouped, HierarchicalMethod, Reading, Sample};
use crate::model::multitask::{MultiTaskParams, TaskRecipe, TaskSurvey};
use crate::select::Job;
use crate::select::walk::{Trial, Validator};
use crate::solver::{Limits, Stage};

/// Setting a fit up, and scoring it, each cost about this many iterations.
const OVERHEAD: f64 = 2.0;

struct SampledFold {
    /// For each target.
    samples: Vec<Sample>,
    /// Within the table.
    held_out: Vec<usize>,
    reading: Reading,
}

pub(super) struct HierarchyValidator<'a> {
    ledger: &'a Ledger<'a>,
    grouped: &'a Grouped<'a>,
    method: &'a dyn HierarchicalMethod,
    folds: Vec<SampledFold>,
}

impl<'a> HierarchyValidator<'a> {
    /// `None` if some fold has no value of some target to fit.
    pub fn new(
        ledger: &'a Ledger<'a>,
        grouped: &'a Grouped<'a>,
        method: &'a dyn HierarchicalMethod,
        folds: &[Fold],
        params: &MultiTaskParams,
    ) -> Result<Option<Self>> {
        let groupings = method.terms(grouped, params)?;
        let within = |rows: &[usize]| -> Vec<usize> {
            rows.iter()
                .map(|row| grouped.rows.partition_point(|own| own < row))
                .collect()
        };
        let fold = |fold: &Fold| {
            let (kept, held_out, whole) =
                (within(&fold.kept), within(&fold.held_out), &grouped.reading);
            let samples = (0..grouped.targets.ncols())
                .map(|target| grouped.sample(target, &kept, &groupings).ok());
            Some(SampledFold {
                samples: samples.collect::<Option<_>>()?,
                held_out: fold.held_out.clone(),
                reading: Reading {
                    rows: whole.rows.select(Axis(0), &held_out),
                    codes: whole
                        .codes
                        .iter()
                        .map(|codes| held_out.iter().map(|&row| codes[row]).collect())
                        .collect(),
                    offsets: held_out.iter().map(|&row| whole.offsets[row]).collect(),
                },
            })
        };
        let folds: Option<Vec<_>> = folds.par_iter().map(fold).collect();
        Ok(folds.map(|folds| Self {
            ledger,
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
        self.samples()
            .map(|sample| {
                self.method.work(sample, params) * (self.method.iterations(sample) + 2.0 * OVERHEAD)
            })
            .sum()
    }

    pub fn survey(&self) -> TaskSurvey {
        let sample = &self.folds[0].samples[0];
        TaskSurvey {
            shape: vec![
                sample.terms.first().map_or(1, |term| term.1.count),
                sample
                    .terms
                    .iter()
                    .map(|term| term.0.features.len())
                    .max()
                    .unwrap_or(1),
            ],
            places: vec![0, 1],
            outputs: self.grouped.targets.len(),
        }
    }

    /// Each held-out value's score, and minus the logarithm of its density. `forecasts` are by fold and target.
    fn score(&self, forecasts: &[Array2<Forecast>]) -> (Scores, Vec<f64>) {
        let (
            Grouped {
                table,
                targets,
                loss,
                ..
            },
            mut scored,
        ) = (self.grouped, (Vec::new(), Vec::new()));
        for (fold, forecasts) in self.folds.iter().zip(forecasts.chunks(targets.ncols())) {
            for (at, &row) in fold.held_out.iter().enumerate() {
                let values = targets.row(row).into_iter().zip(forecasts).enumerate();
                scored.extend(values.filter(|(_, (value, _))| !value.is_nan()).map(
                    |(target, (&value, forecasts))| {
                        let own = Forecast::loss(forecasts.row(at), *loss, value);
                        let Forecast { score, variance } = forecasts[[at, 0]];
                        let surprise = if *loss == Loss::Squared {
                            (variance.ln() + own / variance) / 2.0
                        } else {
                            own
                        };
                        (
                            Scored {
                                target,
                                weight: table.weight(row),
                                loss: own,
                                residual: value - score,
                            },
                            surprise,
                        )
                    },
                ));
            }
        }
        (Scores(scored.0), scored.1)
    }
}

impl Validator for HierarchyValidator<'_> {
    type Params = MultiTaskParams;

    fn job(&self) -> &Job {
        self.ledger.job
    }

    fn workload(&self, recipe: &TaskRecipe) -> Workload {
        let each = self
            .samples()
            .map(|sample| self.method.workload(sample, &recipe.params));
        each.fold(Workload::default(), Workload::and)
    }

    fn walk(&self, recipe: &TaskRecipe) -> Option<Walk<MultiTaskParams>> {
        recipe
            .method()
            .walk(&recipe.params)
            .filter(|_| self.samples().any(Sample::has_slopes))
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<Trial<MultiTaskParams>>> {
        let (ledger, method, job, loss) =
            (self.ledger, self.method, self.ledger.job, self.grouped.loss);
        let fits: Vec<_> = self
            .folds
            .iter()
            .flat_map(|fold| {
                fold.samples
                    .iter()
                    .map(move |sample| (sample, &fold.reading))
            })
            .collect();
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
            let (params, mut errors) = (method.params(&recipe), [f64::INFINITY; 2]);
            if !ledger.is_exhausted() {
                let solve = paths
                    .par_iter_mut()
                    .zip(&fits)
                    .map(|(path, (sample, reading))| {
                        let (iterations, fit) =
                            (path.solve(&params, &limits)?.history.len(), path.finish()?);
                        let places = fit.places(&reading.codes, reading.offsets.len());
                        Ok((
                            (iterations as f64 + OVERHEAD) * method.work(sample, &params),
                            fit.forecasts(loss, reading, &places),
                        ))
                    });
                let (work, forecasts): (Vec<f64>, Vec<_>) = solve.collect::<Result<_>>()?;
                let (scores, surprises) = self.score(&forecasts);
                let surprise = scores.mean(|at, _| surprises[at]);
                let criterion = if loss == Loss::Squared {
                    surprise.exp()
                } else {
                    surprise
                };
                errors = [
                    criterion * (1.0 + method.handicap(&params)),
                    scores.error(loss),
                ];
                ledger.charge(work.iter().sum());
                ledger.offer(errors[0], scores);
            }
            Ok(Trial::new(recipe, params, errors, fits[0].0.spread).on(engine))
        })
    }
}
