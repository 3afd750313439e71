//! Fits a multi-task model to each fold in parallel, and scores it on the rows that were held out.

use ndarray::Array2;
use rayon::prelude::*;

use crate::backend::Engine;
use crate::data::Loss;
use crate::error::Result;
use crate::model::Walk;
use crate::model::multitask::{
    Design, Fitting, IndexedTable, MultiTaskParams, TaskRecipe, TaskSurvey, Weights,
};
use crate::select::Job;
use crate::select::walk::{Trial, Validator};
use crate::solver::{Limits, Stage};

/// Held-out rows that make a comparison steady. With more, fewer folds are run.
const ENOUGH_HELD_OUT: usize = 50_000;
/// A kernel is validated on fewer landmarks than it is fitted with.
const LANDMARKS: usize = 600;

struct RowFold {
    design: Design,
    held_out: Vec<usize>,
    features: Array2<f64>,
}

/// The folds under one encoding of the table.
pub(super) struct RowValidator<'a> {
    job: &'a Job,
    indexed: IndexedTable<'a>,
    folds: Vec<RowFold>,
}

impl<'a> RowValidator<'a> {
    /// Folds that hold out nothing, or leave nothing to fit, are dropped.
    pub fn new(
        job: &'a Job,
        indexed: IndexedTable<'a>,
        fold_of: &[u32],
        recipe: &TaskRecipe,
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
            Ok(Some(RowFold {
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

    pub fn survey(&self) -> TaskSurvey {
        let (index, widths) = (
            &self.indexed.task_index,
            self.folds.iter().map(|fold| fold.design.width()),
        );
        let shape = [index.shape(), vec![widths.min().unwrap_or(1)]].concat();
        TaskSurvey {
            places: index.in_column_order((0..shape.len()).collect()),
            outputs: self.indexed.targets.len(),
            shape,
        }
    }

    /// The weighted loss on the held-out rows, and their weight.
    fn score(&self, fold: &RowFold, weights: &Weights) -> [f64; 2] {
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

impl Validator for RowValidator<'_> {
    type Params = MultiTaskParams;

    fn job(&self) -> &Job {
        self.job
    }

    fn work(&self, _: &TaskRecipe) -> f64 {
        self.indexed.work()
    }

    fn walk(&self, recipe: &TaskRecipe) -> Option<Walk<MultiTaskParams>> {
        recipe.method().walk(&recipe.params)
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<Trial<MultiTaskParams>>> {
        let open = self.folds.par_iter().map(|fold| {
            Fitting {
                design: &fold.design,
                recipe,
                start: None,
            }
            .open(engine, &self.indexed)
        });
        let mut paths = open.collect::<Result<Vec<_>>>()?;
        let limits = Limits {
            stopping: recipe.method().stoppings().trial,
            stage: Stage::Validating,
            watch: &self.job.watch,
        };
        Ok(move |recipe: TaskRecipe| {
            let scores = paths.par_iter_mut().zip(&self.folds).map(|(path, fold)| {
                path.solve(&recipe, &limits)?;
                Ok(self.score(fold, &path.weights()?))
            });
            let scores = scores.collect::<Result<Vec<[f64; 2]>>>()?;
            let [loss, weight] = [0, 1].map(|at| scores.iter().map(|score| score[at]).sum::<f64>());
            let error = match loss / weight {
                mean if mean.is_nan() => f64::INFINITY,
                mean if recipe.params.loss == Loss::Squared => mean.sqrt(),
                mean => mean,
            };
            // Settings are reported in the data's units as the first fold has them.
            let params = paths[0].params(&recipe);
            Ok(Trial::new(
                recipe,
                params,
                [error; 2],
                self.folds[0].design.spread,
            ))
        })
    }
}
