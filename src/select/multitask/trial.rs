//! Cross-validates one recipe along a warm-started path, with the folds in parallel.

use ndarray::Array2;

use rayon::prelude::*;

use crate::backend::Engine;
use crate::data::Loss;
use crate::error::Result;
use crate::model::Amount;
use crate::model::multitask::{
    self, Design, IndexedTable, MultiTaskParams, Path, Recipe, Regularizer, Weights,
};
use crate::select::Job;
use crate::solver::{Limits, Stage};

/// Held-out rows that make a comparison steady. With more, fewer folds are run.
const ENOUGH_HELD_OUT: usize = 50_000;
/// A kernel is validated on fewer landmarks than it is fitted with.
const LANDMARKS: usize = 600;
/// A path ends once its error has been this much above its best for a few steps.
const SETBACK: f64 = 0.003;
const PATIENCE: usize = 3;
/// An error can dip twice, so a path has a least length, unless it rises to this multiple of its best.
const LOST: f64 = 1.1;

#[derive(Clone)]
pub(super) struct Trial {
    pub recipe: Recipe,
    pub error: f64,
    /// The recipe in the data's units, as the first fold has them.
    pub params: MultiTaskParams,
}

struct Fold {
    design: Design,
    held_out: Vec<usize>,
    features: Array2<f64>,
}

/// The folds under one encoding of the table.
pub(super) struct Judge<'a> {
    job: &'a Job,
    pub indexed: IndexedTable<'a>,
    folds: Vec<Fold>,
}

impl<'a> Judge<'a> {
    /// Folds that hold out nothing, or leave nothing to fit, are dropped.
    pub fn new(
        job: &'a Job,
        indexed: IndexedTable<'a>,
        fold_of: &[u32],
        recipe: &Recipe,
    ) -> Result<Self> {
        let (table, mut count) = (
            indexed.table,
            fold_of.iter().max().map_or(0, |&last| last as usize + 1),
        );
        if job.folds.is_none() && table.folds.is_none() {
            count = count.min((ENOUGH_HELD_OUT * count).div_ceil(table.rows()));
        }
        let fold = |fold: u32| {
            let (held_out, kept): (Vec<usize>, Vec<usize>) = (0..table.rows())
                .filter(|&row| indexed.counts(row))
                .partition(|&row| fold_of[row] == fold);
            if held_out.is_empty() || kept.is_empty() {
                return Ok(None);
            }
            let prepare = |engine: &Engine| {
                let prepared = indexed.prepare(engine, &kept, recipe, LANDMARKS)?;
                Ok((
                    prepared
                        .features
                        .apply(engine, table, &held_out, &mut Vec::new())?,
                    prepared.design,
                ))
            };
            let (features, design) = job.placer.run(indexed.work(), prepare)?.0;
            Ok(Some(Fold {
                design,
                held_out,
                features,
            }))
        };
        let folds = (0..count as u32)
            .into_par_iter()
            .map(fold)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        Ok(Self {
            job,
            indexed,
            folds,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.folds.is_empty()
    }

    /// Tasks by features.
    pub fn shape(&self) -> Vec<usize> {
        [
            self.indexed.task_index.shape(),
            vec![
                self.folds
                    .iter()
                    .map(|fold| fold.design.width())
                    .min()
                    .unwrap_or(1),
            ],
        ]
        .concat()
    }

    /// The recipe at its best strength, unless that was given.
    pub fn try_recipe(&self, recipe: &Recipe) -> Result<Trial> {
        Ok(self
            .job
            .placer
            .run(self.indexed.work(), |engine| self.walk(engine, recipe))?
            .0)
    }

    /// From strong regularisation to weak, for as long as the error falls.
    fn walk(&self, engine: &Engine, recipe: &Recipe) -> Result<Trial> {
        let model = recipe.params.model;
        let mut paths = self
            .folds
            .par_iter()
            .map(|fold| multitask::open(engine, &fold.design, recipe, None))
            .collect::<Result<Vec<_>>>()?;
        // The first relative strength, the steps in a decade, and the decades at least and at most.
        let (first, density, decades): (f64, f64, [f64; 2]) = match model {
            Regularizer::Dictionary if recipe.params.alpha.is_none() => (2.0, 8.0, [0.3, 1.8]),
            _ if model == Regularizer::Dictionary || recipe.params.lambda.is_some() => {
                return self.solve(recipe.clone(), &mut paths);
            }
            Regularizer::Tucker => (0.03, 2.5, [0.0, 6.0]),
            _ if model.is_quadratic() => (1.0, 5.0, [3.0, 11.0]),
            _ => (1.0, 5.0, [2.5, 7.0]),
        };
        let (mut best, mut previous, mut misses) = (None::<Trial>, f64::INFINITY, 0);
        for step in 0..=(decades[1] * density) as usize {
            let (decade, mut recipe) = (step as f64 / density, recipe.clone());
            match model {
                Regularizer::Dictionary => {
                    recipe.alpha = Amount::Relative(10f64.powf(decade) / first)
                }
                _ => recipe.lambda = Amount::Relative(first / 10f64.powf(decade)),
            }
            let trial = self.solve(recipe, &mut paths)?;
            let error = trial.error;
            let least = best
                .take()
                .filter(|best| best.error <= error)
                .unwrap_or(trial);
            let level = decade > 4.0 && (previous - error).abs() < 2e-5 * error;
            misses = if error > least.error * (1.0 + SETBACK) || level {
                misses + 1
            } else {
                0
            };
            let lost = error > LOST * least.error;
            (best, previous) = (Some(least), error);
            let patience = if model == Regularizer::Tucker {
                1
            } else {
                PATIENCE
            };
            if (misses >= patience && (decade >= decades[0] || lost)) || self.job.watch.stopped() {
                break;
            }
        }
        Ok(best.expect("a path has a step"))
    }

    fn solve(&self, recipe: Recipe, paths: &mut [Box<dyn Path + '_>]) -> Result<Trial> {
        let (tolerance, max_iterations) = match recipe.params.model {
            Regularizer::Tucker | Regularizer::Dictionary => (1.5e-2, 40),
            _ => (3e-3, 200),
        };
        let limits = Limits {
            tolerance,
            low_rank_tolerance: tolerance,
            max_iterations,
            stage: Stage::Validating,
            watch: &self.job.watch,
        };
        let score = |(path, fold): (&mut Box<dyn Path + '_>, &Fold)| {
            path.solve(&recipe, &limits)?;
            Ok(self.score(fold, &path.weights()?))
        };
        let scores = paths
            .par_iter_mut()
            .zip(&self.folds)
            .map(score)
            .collect::<Result<Vec<[f64; 2]>>>()?;
        let mean = scores.iter().map(|score| score[0]).sum::<f64>()
            / scores.iter().map(|score| score[1]).sum::<f64>();
        let error = if recipe.params.loss == Loss::Squared {
            mean.sqrt()
        } else {
            mean
        };
        Ok(Trial {
            error: if error.is_nan() { f64::INFINITY } else { error },
            params: paths[0].params(&recipe),
            recipe,
        })
    }

    /// The weighted loss on the held-out rows, and their weight.
    fn score(&self, fold: &Fold, weights: &Weights) -> [f64; 2] {
        let (
            IndexedTable {
                table,
                tasks,
                targets,
                ..
            },
            mut sums,
        ) = (&self.indexed, [0.0; 2]);
        for (&row, features) in fold.held_out.iter().zip(fold.features.rows()) {
            let shared = features.dot(&weights.shared);
            for (&task, &target) in tasks
                .row(row)
                .iter()
                .zip(targets.row(row))
                .filter(|(_, target)| !target.is_nan())
            {
                let loss = fold
                    .design
                    .loss
                    .value_and_slope(
                        target,
                        shared + features.dot(&weights.own.row(task as usize)),
                    )
                    .0;
                sums = [
                    sums[0] + table.weight(row) * loss,
                    sums[1] + table.weight(row),
                ];
            }
        }
        sums
    }
}
