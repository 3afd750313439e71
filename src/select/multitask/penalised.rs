//! Fits a penalised model to each fold in parallel, and scores it on the rows that were held out.

use ndarray::aview1;
use rayon::prelude::*;

use super::path::Validator;
use super::scores::{self, Outcome, Score};
use crate::backend::{Engine, Purpose, Workload};
use crate::data::{Loss, Tasks};
use crate::error::Result;
use crate::model::multitask::hierarchy::{Forecast, MANY_LEVELS};
use crate::model::multitask::kernel::TRIAL_LANDMARKS;
use crate::model::multitask::{
    Cost, Design, Fitting, Fold, HeldOutRows, IndexedTable, PenalisedMethod, Regularizer,
    TaskRecipe, TaskSurvey,
};
use crate::select::Job;
use crate::select::choice::Trial;
use crate::select::constants::SPARSE_SHARE;
use crate::solver::{Limits, Stage};

/// Why a penalised model is not worth setting up on this table.
pub(super) fn objection(indexed: &IndexedTable, recipe: &TaskRecipe) -> Option<&'static str> {
    let (table, tasks) = (indexed.table, indexed.task_index.members.len());
    let is_flat = recipe.params.flat;
    let flattened = table.tasks.iter().skip(1).filter(|_| is_flat);
    let mut indicated = table.categories.iter().chain(flattened);
    if [Regularizer::APART, Regularizer::AS_ONE].contains(&recipe.params.model) {
        None
    } else if !table.features.is_sparse()
        && indicated.any(|column| column.levels.len() > MANY_LEVELS)
    {
        Some("a column has too many levels for indicators")
    } else if recipe.method().is_tensor() {
        let grid = table.tasks.iter().map(|column| column.levels.len() as f64);
        let filled = tasks as f64 / table.targets.len() as f64 / grid.product::<f64>();
        (filled < SPARSE_SHARE).then_some("its grid of tasks is nearly empty")
    } else {
        (!is_flat && indexed.targets.len() < 2 * tasks).then_some("most tasks have one row")
    }
}

struct EncodedFold<'a> {
    rows: &'a Fold,
    design: Design,
    held_out: HeldOutRows,
}

/// The folds, as one recipe encodes the table.
pub(super) struct Designs<'a> {
    pub recipe: TaskRecipe,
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
        let with_task = |[at, row, target]: [usize; 3]| [at, indexed.tasks[[row, target]] as usize];
        let encode = |rows: &'a Fold| {
            job.watch.poll(Stage::Validating);
            let prepare = |engine: &Engine| {
                let prepared = indexed.prepare(engine, &rows.kept, recipe, TRIAL_LANDMARKS)?;
                let (map, mut warnings) = (prepared.features, Vec::new());
                let features = map.apply_as_stored(engine, table, &rows.held_out, &mut warnings)?;
                let asked = rows.outputs(&indexed.targets).map(with_task);
                Ok(EncodedFold {
                    rows,
                    design: prepared.design,
                    held_out: HeldOutRows::new(features, asked.collect()),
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

    fn score(&self, fold: &EncodedFold, predictions: Vec<f64>) -> Vec<Score> {
        let (IndexedTable { table, targets, .. }, loss) = (&self.indexed, fold.design.loss);
        let score = |([_, row, target], prediction): ([usize; 3], f64)| {
            let score = if loss == Loss::Poisson {
                (prediction + table.offset(row)).min(300.0).exp()
            } else {
                prediction
            };
            Score::new(
                (table, targets),
                loss,
                [row, target],
                aview1(&[Forecast {
                    score,
                    variance: f64::NAN,
                }]),
            )
        };
        let outputs = fold.rows.outputs(targets);
        outputs.zip(predictions).map(score).collect()
    }
}

pub(super) struct PenalisedValidator<'a> {
    pub designs: &'a Designs<'a>,
    pub method: &'a dyn PenalisedMethod,
    pub cost: Cost,
}

impl Validator for PenalisedValidator<'_> {
    fn survey(&self) -> TaskSurvey {
        let Designs { indexed, folds, .. } = self.designs;
        let mut shape = indexed.task_index.shape();
        shape.extend(folds.iter().map(|fold| fold.design.width()).min());
        let modes = (0..shape.len()).collect();
        TaskSurvey {
            places: indexed.task_index.in_column_order(modes),
            outputs: indexed.targets.len(),
            shape,
        }
    }

    fn workload(&self, _: &TaskRecipe) -> Workload {
        self.cost.workload.times(self.designs.folds.len() as f64)
    }

    fn stride(&self) -> usize {
        if self.designs.indexed.table.features.is_sparse() {
            2
        } else {
            1
        }
    }

    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
        limits: Limits,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>> {
        let (designs, folds) = (self.designs, &self.designs.folds);
        let open = folds.par_iter().map(|fold| {
            let input = Fitting {
                design: &fold.design,
                recipe,
                start: None,
            };
            input.open(self.method, engine, &designs.indexed)
        });
        let mut paths = open.collect::<Result<Vec<_>>>()?;
        Ok(move |recipe: TaskRecipe| {
            let fits = paths.par_iter_mut().zip(folds).map(|(path, fold)| {
                let iterations = path.solve(&recipe, &limits)?.history.len();
                // A direct solve has no iteration to show the observer.
                if iterations == 0 {
                    limits.watch.poll(Stage::Validating);
                }
                let work = self.cost.trial + iterations as f64 * self.cost.iteration;
                Ok((work, designs.score(fold, path.predict(&fold.held_out)?)))
            });
            let (work, scores): (Vec<f64>, Vec<_>) = fits.collect::<Result<_>>()?;
            let scores = scores.concat();
            let error = scores::error(&scores, recipe.params.loss);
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
