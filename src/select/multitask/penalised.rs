//! Fits a penalised model to each fold in parallel, and scores it on the rows that were held out.

use ndarray::Array2;
use rayon::prelude::*;

use super::folds::Fold;
use super::path::Validator;
use super::scores::{Outcome, Scored, Scores};
use crate::backend::{Engine, Purpose, Workload};
use crate::data::{Loss, Tasks};
use crate::error::Result;
use crate::model::Walk;
use crate::model::multitask::hierarchy::MANY_LEVELS;
use crate::model::multitask::kernel::{BANDWIDTH, TRIAL_LANDMARKS};
use crate::model::multitask::{
    Cost, Design, Fitting, HeldOutRows, IndexedTable, MultiTaskParams, PenalisedMethod,
    Regularizer, TaskRecipe, TaskSurvey,
};
use crate::select::Job;
use crate::select::choice::Trial;
use crate::select::constants::SPARSE_SHARE;
use crate::solver::{Limits, Stage};

/// Why a penalised model is not worth setting up on this table.
pub(super) fn objection(indexed: &IndexedTable, recipe: &TaskRecipe) -> Option<&'static str> {
    let (table, tasks) = (indexed.table, indexed.task_index.members.len());
    let (is_flat, is_tensor) = (recipe.params.flat, recipe.method().is_tensor());
    let flattened = table.tasks.iter().skip(1).filter(|_| is_flat);
    let mut indicated = table.categories.iter().chain(flattened);
    let grid: f64 = table
        .tasks
        .iter()
        .map(|column| column.levels.len() as f64)
        .product();
    if matches!(
        recipe.params.model,
        Regularizer::APART | Regularizer::AS_ONE
    ) {
        None
    } else if indicated.any(|column| column.levels.len() > MANY_LEVELS) {
        Some("a column has too many levels for indicators")
    } else if is_tensor {
        let filled = tasks as f64 / table.targets.len() as f64 / grid;
        (filled < SPARSE_SHARE).then_some("its grid of tasks is nearly empty")
    } else {
        (!is_flat && table.rows() * table.targets.len() < 2 * tasks)
            .then_some("most tasks have one row")
    }
}

struct EncodedFold<'a> {
    design: Design,
    held_out: &'a [usize],
    held_out_rows: HeldOutRows,
}

/// The folds, as one recipe encodes the table.
pub(super) struct Designs<'a> {
    recipe: TaskRecipe,
    indexed: IndexedTable<'a>,
    folds: Vec<EncodedFold<'a>>,
}

impl<'a> Designs<'a> {
    pub fn new(
        job: &Job,
        table: &'a Tasks,
        folds: &'a [Fold],
        recipe: &TaskRecipe,
    ) -> Result<Self> {
        let indexed = IndexedTable::new(table, recipe)?;
        let workload = indexed.kernel_workload(recipe, TRIAL_LANDMARKS);
        let encode = |Fold { kept, held_out }: &'a Fold| {
            job.watch.poll(Stage::Validating);
            let prepare = |engine: &Engine| {
                let prepared = indexed.prepare(engine, kept, recipe, TRIAL_LANDMARKS)?;
                let features = prepared
                    .features
                    .apply(engine, table, held_out, &mut Vec::new())?;
                let pick =
                    |[at, target]: [usize; 2]| [at, indexed.tasks[[held_out[at], target]] as usize];
                let picks = known_targets(&indexed.targets, held_out).map(pick);
                Ok(EncodedFold {
                    design: prepared.design,
                    held_out,
                    held_out_rows: HeldOutRows::new(features, picks.collect()),
                })
            };
            Ok(job.placer.run(Purpose::Trial, workload, prepare)?.0)
        };
        Ok(Self {
            folds: folds.par_iter().map(encode).collect::<Result<_>>()?,
            recipe: recipe.clone(),
            indexed,
        })
    }

    /// Whether another recipe encodes the table in the same way.
    pub fn suit(&self, other: &TaskRecipe) -> bool {
        let encoding = |recipe: &TaskRecipe| {
            let (params, is_tensor) = (&recipe.params, recipe.method().is_tensor());
            (
                params.flat,
                is_tensor,
                params.weighting,
                recipe.amount(&BANDWIDTH),
                params.degree,
            )
        };
        encoding(&self.recipe) == encoding(other)
    }

    pub fn survey(&self) -> TaskSurvey {
        let index = &self.indexed.task_index;
        let width = self.folds.iter().map(|fold| fold.design.width()).min();
        let shape = [index.shape(), vec![width.unwrap_or(1)]].concat();
        TaskSurvey {
            places: index.in_column_order((0..shape.len()).collect()),
            outputs: self.indexed.targets.len(),
            shape,
        }
    }

    fn score(&self, fold: &EncodedFold, predictions: Vec<f64>) -> Vec<Scored> {
        let (IndexedTable { table, targets, .. }, loss) = (&self.indexed, fold.design.loss);
        let score = |([at, target], predicted): ([usize; 2], f64)| {
            let row = fold.held_out[at];
            let (value, prediction) = (targets[[row, target]], predicted + table.offset(row));
            Scored {
                target,
                weight: table.weight(row),
                loss: loss.value_and_slope(value, prediction).0,
                residual: match loss {
                    Loss::Poisson => (value - prediction.exp()) / (prediction / 2.0).exp(),
                    _ => value - prediction,
                },
            }
        };
        known_targets(targets, fold.held_out)
            .zip(predictions)
            .map(score)
            .collect()
    }
}

/// Each position in `rows`, with each target that its row has.
fn known_targets(targets: &Array2<f64>, rows: &[usize]) -> impl Iterator<Item = [usize; 2]> {
    let all = (0..rows.len()).flat_map(|at| (0..targets.ncols()).map(move |target| [at, target]));
    all.filter(|&[at, target]| !targets[[rows[at], target]].is_nan())
}

pub(super) struct PenalisedValidator<'a> {
    pub job: &'a Job,
    pub designs: &'a Designs<'a>,
    pub method: &'a dyn PenalisedMethod,
    pub cost: Cost,
}

impl Validator for PenalisedValidator<'_> {
    fn workload(&self, _: &TaskRecipe) -> Workload {
        self.cost.workload.times(self.designs.folds.len() as f64)
    }

    fn walk(&self, recipe: &TaskRecipe) -> Option<Walk<MultiTaskParams>> {
        recipe.method().walk(&recipe.params)
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>> {
        let (designs, watch) = (self.designs, &self.job.watch);
        let open = designs.folds.par_iter().map(|EncodedFold { design, .. }| {
            let input = Fitting {
                design,
                recipe,
                start: None,
            };
            input.open(self.method, engine, &designs.indexed)
        });
        let mut paths = open.collect::<Result<Vec<_>>>()?;
        let limits = Limits {
            stopping: recipe.method().stoppings().trial,
            stage: Stage::Validating,
            watch,
        };
        Ok(move |recipe: TaskRecipe| {
            let fits = paths
                .par_iter_mut()
                .zip(&designs.folds)
                .map(|(path, fold)| {
                    let iterations = path.solve(&recipe, &limits)?.history.len();
                    // A direct solve has no iteration to show the observer.
                    if iterations == 0 {
                        watch.poll(Stage::Validating);
                    }
                    let work = self.cost.trial + iterations as f64 * self.cost.iteration;
                    Ok((
                        work,
                        designs.score(fold, path.predict(&fold.held_out_rows)?),
                    ))
                });
            let (work, scored): (Vec<f64>, Vec<_>) = fits.collect::<Result<_>>()?;
            let scores = Scores(scored.concat().into());
            let error = scores.error(recipe.params.loss);
            let trial = Trial {
                // Settings are reported in the data's units as the first fold has them.
                params: paths[0].params(&recipe),
                recipe,
                criterion: error,
                error,
                device: engine.kind(),
            };
            Ok((Outcome { trial, scores }, work.iter().sum()))
        })
    }
}
