//! Follows a recipe's regularisation path on every fold, with warm starts, and keeps its best point.

use std::cell::Cell;

use super::scores::Outcome;
use crate::backend::{Engine, Purpose, Workload};
use crate::error::Result;
use crate::model::multitask::{MultiTaskParams, TaskRecipe};
use crate::model::{Step, Walk};
use crate::select::Job;
use crate::select::constants::CLEAR_RISE;

/// In multiplications, so that a seed gives one answer on every machine.
pub(super) struct Budget {
    pub per_round: f64,
    pub spent: Cell<f64>,
    /// A path is cut short when this much has been spent.
    pub limit: Cell<f64>,
}

impl Budget {
    pub fn spend(&self, job: &Job, work: f64) {
        self.spent.set(self.spent.get() + work);
        job.watch.advance(self.spent.get() / self.per_round);
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent.get() > self.limit.get()
    }
}

/// The folds, set up for one kind of model.
pub(super) trait Validator {
    /// Of a path on all folds.
    fn workload(&self, recipe: &TaskRecipe) -> Workload;
    /// `None` if the recipe leaves nothing to vary.
    fn walk(&self, recipe: &TaskRecipe) -> Option<Walk<MultiTaskParams>>;
    /// A function that fits and scores every fold, each time from the last fit. It also returns its cost.
    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>>;
}

pub(super) fn best_on_path(
    job: &Job,
    budget: &Budget,
    validator: &impl Validator,
    recipe: &TaskRecipe,
) -> Result<Outcome> {
    job.watch.begin_candidate(0.0);
    let follow = |engine: &Engine| {
        let mut fit = validator.open(engine, recipe)?;
        let mut solve = |recipe| fit(recipe).inspect(|&(_, work)| budget.spend(job, work));
        let Some(walk) = validator.walk(recipe) else {
            return Ok(solve(recipe.clone())?.0);
        };
        let mut at = |multiple| solve(recipe.with(|recipe| (walk.vary)(recipe, multiple)));
        let (mut best, mut misses) = (at(walk.first)?.0, 0);
        let (mut previous, [shortest, longest]) = (best.trial.criterion, walk.decades);
        for decades in (1..).map(|step| f64::from(step) / walk.density.abs()) {
            if decades > longest || job.watch.stopped() || budget.is_exhausted() {
                break;
            }
            let (outcome, _) = at(walk.first * 10f64.powf(decades.copysign(walk.density)))?;
            let criterion = outcome.trial.criterion;
            if criterion < best.trial.criterion {
                best = outcome;
            }
            let (rise, change) = (
                criterion / best.trial.criterion - 1.0,
                (1.0 - previous / criterion).abs(),
            );
            let missed = rise > walk.setback || (walk.is_level)(Step { decades, change });
            (previous, misses) = (criterion, if missed { misses + 1 } else { 0 });
            if misses >= walk.patience && (decades >= shortest || rise > CLEAR_RISE) {
                break;
            }
        }
        Ok(best)
    };
    Ok(job
        .placer
        .run(Purpose::Trial, validator.workload(recipe), follow)?
        .0)
}
