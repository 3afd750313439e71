//! Follows a recipe's regularisation path on every fold, with warm starts, and keeps its best point.

use std::cell::Cell;

use super::scores::Outcome;
use crate::backend::{Engine, Purpose, Workload};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::Step;
use crate::model::multitask::{TaskRecipe, TaskSurvey};
use crate::select::Job;
use crate::select::constants::{CLEAR_RISE, TASK_BUDGET, TASK_BUDGET_PER_NUMBER};
use crate::solver::{Limits, Stage};

/// It counts multiplications, so that a seed gives one answer on every machine.
pub(super) struct Budget<'a> {
    pub job: &'a Job,
    pub per_round: f64,
    pub spent: Cell<f64>,
    /// A path is cut short when this much has been spent.
    pub limit: f64,
}

impl Budget<'_> {
    /// What a round may spend on a table whose numeric features have these `entries`.
    pub fn of_round(job: &Job, table: &Tasks, entries: usize) -> f64 {
        let numbers = entries
            + table.rows() * (table.categories.len() + table.tasks.len() + table.targets.len());
        job.effort.factor() * TASK_BUDGET.max(TASK_BUDGET_PER_NUMBER * numbers as f64)
    }

    pub fn spend(&self, work: f64) {
        self.spent.set(self.spent.get() + work);
        self.job.watch.advance(self.spent.get() / self.per_round);
    }

    pub fn must_stop(&self) -> bool {
        self.spent.get() > self.limit || self.job.watch.stopped()
    }
}

/// The folds, set up for one kind of model.
pub(super) trait Validator {
    fn survey(&self) -> TaskSurvey;
    /// The workload of a path on all folds.
    fn workload(&self, recipe: &TaskRecipe) -> Workload;
    /// Whether the strength of the regularisation changes the fit.
    fn has_path(&self) -> bool {
        true
    }
    /// A solver that gains little from its warm start takes so many of a path's steps at once.
    fn stride(&self) -> usize {
        1
    }
    /// A function that fits and scores every fold, each time from the last fit. It also returns its cost.
    fn open(
        &self,
        engine: &Engine,
        recipe: &TaskRecipe,
        limits: Limits,
    ) -> Result<impl FnMut(TaskRecipe) -> Result<(Outcome, f64)>>;
}

pub(super) fn best_on_path(
    budget: &Budget,
    validator: &impl Validator,
    recipe: &TaskRecipe,
) -> Result<Outcome> {
    let (job, method) = (budget.job, recipe.method());
    job.watch.begin_candidate(0.0);
    let follow = |engine: &Engine| {
        let limits = Limits {
            stopping: method.stoppings().trial,
            stage: Stage::Validating,
            watch: &job.watch,
        };
        let mut fit = validator.open(engine, recipe, limits)?;
        let mut solve = |recipe| fit(recipe).inspect(|&(_, work)| budget.spend(work));
        let Some(walk) = method.walk(&recipe.params).filter(|_| validator.has_path()) else {
            return Ok(solve(recipe.clone())?.0);
        };
        let mut at = |multiple| solve(recipe.with(|recipe| (walk.vary)(recipe, multiple)));
        let (mut best, mut misses) = (at(walk.first)?.0, 0);
        let (mut previous, [shortest, longest]) = (best.trial.criterion, walk.decades);
        let stride = validator.stride();
        for decades in (1..).map(|step| (step * stride) as f64 / walk.density.abs()) {
            if decades > longest || budget.must_stop() {
                break;
            }
            let (outcome, _) = at(walk.first * 10f64.powf(decades.copysign(walk.density)))?;
            let criterion = outcome.trial.criterion;
            if criterion < best.trial.criterion {
                best = outcome;
            }
            let rise = criterion / best.trial.criterion - 1.0;
            let change = (1.0 - previous / criterion).abs();
            let missed = rise > walk.setback || (walk.is_level)(Step { decades, change });
            (previous, misses) = (criterion, if missed { misses + stride } else { 0 });
            if misses >= walk.patience && (decades >= shortest || rise > CLEAR_RISE) {
                break;
            }
        }
        Ok(best)
    };
    let workload = validator.workload(recipe);
    Ok(job.placer.run(Purpose::Trial, workload, follow)?.0)
}
