//! Fits a penalised model to each fold in parallel, and scores it on the rows that were held out.

use ndarray::Array2;
use rayon::prelude::*;

use super::folds::Fold;
use super::ledger::{Ledger, Scored, Scores};
use crate::backend::{Engine, Purpose, Workload};
use crate::data::Loss;
use crate::error::Result;
use crate::model::Walk;
use crate::model::multitask::{
    Cost, Design, Fitting, IndexedTable, MultiTaskParams, PenalisedMethod, Questions, TaskRecipe,
    TaskSurvey,
};
use crate::select::Job;
use crate::select::walk::{Trial, Validator};
use crate::solver::{Limits, Stage};

/// A kernel is validated on fewer landmarks than it is fitted with.
const LANDMARKS: usize = 600;

struct EncodedFold<'a> {
    design: Design,
    held_out: &'a [usize],
    questions: Questions,
}

/// The folds under one encoding of the table.
pub(super) struct Designs<'a> {
    indexed: IndexedTable<'a>,
    folds: Vec<EncodedFold<'a>>,
}

impl<'a> Designs<'a> {
    pub fn new(
        job: &Job,
        indexed: IndexedTable<'a>,
        folds: &'a [Fold],
        recipe: &TaskRecipe,
    ) -> Result<Self> {
        let encode = |Fold { kept, held_out }: &'a Fold| {
            job.watch.poll(Stage::Validating);
            let prepare = |engine: &Engine| {
                let prepared = indexed.prepare(engine, kept, recipe, LANDMARKS)?;
                let features =
                    prepared
                        .features
                        .apply(engine, indexed.table, held_out, &mut Vec::new())?;
                let question =
                    |[at, target]: [usize; 2]| [at, indexed.tasks[[held_out[at], target]] as usize];
                let asked = known_targets(&indexed.targets, held_out).map(question);
                Ok(EncodedFold {
                    design: prepared.design,
                    held_out,
                    questions: Questions::new(features, asked.collect()),
                })
            };
            Ok(job
                .placer
                .run(
                    Purpose::Trial,
                    indexed.kernel_workload(recipe, LANDMARKS),
                    prepare,
                )?
                .0)
        };
        Ok(Self {
            folds: folds.par_iter().map(encode).collect::<Result<_>>()?,
            indexed,
        })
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

    fn score(&self, fold: &EncodedFold, answers: Vec<f64>) -> Vec<Scored> {
        let (IndexedTable { table, targets, .. }, loss) = (&self.indexed, fold.design.loss);
        let score = |([at, target], answer): ([usize; 2], f64)| {
            let row = fold.held_out[at];
            let (value, prediction) = (targets[[row, target]], answer + table.offset(row));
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
            .zip(answers)
            .map(score)
            .collect()
    }
}

/// Each place in `rows`, with each target that its row has.
fn known_targets(targets: &Array2<f64>, rows: &[usize]) -> impl Iterator<Item = [usize; 2]> {
    let all = (0..rows.len()).flat_map(|at| (0..targets.ncols()).map(move |target| [at, target]));
    all.filter(|&[at, target]| !targets[[rows[at], target]].is_nan())
}

pub(super) struct PenalisedValidator<'a> {
    pub ledger: &'a Ledger<'a>,
    pub designs: &'a Designs<'a>,
    pub method: &'a dyn PenalisedMethod,
    pub cost: Cost,
}

impl Validator for PenalisedValidator<'_> {
    type Params = MultiTaskParams;

    fn job(&self) -> &Job {
        self.ledger.job
    }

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
    ) -> Result<impl FnMut(TaskRecipe) -> Result<Trial<MultiTaskParams>>> {
        let Self {
            ledger,
            designs,
            method,
            cost,
        } = *self;
        let (folds, watch) = (&designs.folds, &ledger.job.watch);
        let open = folds.par_iter().map(|fold| {
            Fitting {
                design: &fold.design,
                recipe,
                start: None,
            }
            .open(method, engine, &designs.indexed)
        });
        let mut paths = open.collect::<Result<Vec<_>>>()?;
        let limits = Limits {
            stopping: recipe.method().stoppings().trial,
            stage: Stage::Validating,
            watch,
        };
        Ok(move |recipe: TaskRecipe| {
            let mut error = f64::INFINITY;
            if !ledger.is_exhausted() {
                let fits = paths.par_iter_mut().zip(folds).map(|(path, fold)| {
                    let iterations = path.solve(&recipe, &limits)?.history.len();
                    // A direct solve has no iteration to show.
                    if iterations == 0 {
                        watch.poll(Stage::Validating);
                    }
                    Ok((
                        cost.trial + iterations as f64 * cost.iteration,
                        designs.score(fold, path.answer(&fold.questions)?),
                    ))
                });
                let (work, scored): (Vec<f64>, Vec<_>) = fits.collect::<Result<_>>()?;
                let scores = Scores(scored.concat());
                error = scores.error(recipe.params.loss);
                ledger.charge(work.iter().sum());
                ledger.offer(error, scores);
            }
            // Settings are reported in the data's units as the first fold has them.
            let params = paths[0].params(&recipe);
            Ok(Trial::new(recipe, params, [error; 2], folds[0].design.spread).on(engine))
        })
    }
}
