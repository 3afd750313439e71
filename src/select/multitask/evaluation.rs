//! A model's two steps in the race: a probe, which is one path at its first settings, and then a search
//! of its other settings with a path for each.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::folds::Fold;
use super::hierarchical::HierarchyValidator;
use super::path::{Budget, Validator, best_on_path};
use super::penalised::{Designs, PenalisedValidator, objection};
use super::scores::Outcome;
use crate::error::{Error, Result};
use crate::model::Family;
use crate::model::multitask::hierarchy::Grouped;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, TaskRecipe, TaskSurvey, kernel,
};
use crate::select::Job;
use crate::select::choice::Trial;
use crate::select::constants::{COST_UNCERTAINTY, TASK_BUDGET, TASK_BUDGET_PER_NUMBER};
use crate::select::halving::{Contest, Step};
use crate::select::search::Search;

pub(super) struct Entrant {
    pub starter: TaskRecipe,
    given: MultiTaskParams,
    /// The rounds' budgets that each step may spend uncounted, in place of a share of the round.
    grant: Option<f64>,
    is_probed: bool,
    /// The recipe that each path began from, and its best point.
    paths: Vec<(TaskRecipe, Outcome)>,
    /// Why it was not tried.
    refusal: Option<&'static str>,
}

impl Entrant {
    pub fn new(starter: TaskRecipe, given: MultiTaskParams, grant: Option<f64>) -> Self {
        Self {
            starter,
            given,
            grant,
            is_probed: false,
            paths: Vec::new(),
            refusal: None,
        }
    }

    pub fn best(&self) -> Option<&Outcome> {
        let outcomes = self.paths.iter().map(|(_, outcome)| outcome);
        outcomes.min_by(|a, b| a.trial.criterion.total_cmp(&b.trial.criterion))
    }

    fn is_required(&self) -> bool {
        self.grant == Some(f64::INFINITY)
    }

    fn has_ladders(&self) -> bool {
        let method = self.starter.method();
        let is_open = self.given.open(method.parameters()).next().is_some();
        (is_open && !method.is_settled(&self.starter.params)) || self.given.kernel.is_some()
    }

    /// Whether a new path may begin. The first always does, and is the whole of a probe.
    fn may_go_on(&self, job: &Job, budget: &Budget) -> bool {
        self.paths.is_empty() || (self.is_probed && !budget.is_exhausted() && !job.watch.stopped())
    }

    /// Climbs the method's ladders from `recipe`. Paths that were followed before cost nothing.
    fn search(
        &mut self,
        job: &Job,
        budget: &Budget,
        validator: &impl Validator,
        survey: &TaskSurvey,
        recipe: &TaskRecipe,
    ) -> Result<Trial<MultiTaskParams>> {
        let open: Vec<_> = self.given.open(recipe.method().parameters()).collect();
        let mut search = Search::new(recipe, |rung: &TaskRecipe| {
            if self.paths.iter().all(|(start, _)| start != rung) && self.may_go_on(job, budget) {
                self.paths
                    .push((rung.clone(), best_on_path(job, budget, validator, rung)?));
            }
            let path = self.paths.iter().find(|(start, _)| start == rung);
            Ok(path.map_or_else(|| Trial::not_run(rung), |(_, best)| best.trial.clone()))
        });
        open.into_iter()
            .try_for_each(|parameter| search.tune(parameter, survey))?;
        search.best()
    }
}

pub(super) struct Evaluator<'a> {
    job: &'a Job,
    /// As the first candidate reads the table.
    indexed: &'a IndexedTable<'a>,
    folds: &'a [Fold],
    budget: Budget,
    /// The last encoding of the folds, which the next penalised model may share.
    designs: Option<Designs<'a>>,
    pub entrants: Vec<Entrant>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        job: &'a Job,
        indexed: &'a IndexedTable,
        folds: &'a [Fold],
        entrants: Vec<Entrant>,
    ) -> Self {
        let table = indexed.table;
        let columns = table.features.ncols() + table.categories.len() + table.tasks.len();
        let numbers = (table.rows() * (columns + table.targets.len())) as f64;
        let budget = Budget {
            per_round: job.effort.factor() * TASK_BUDGET.max(TASK_BUDGET_PER_NUMBER * numbers),
            spent: Cell::new(0.0),
            limit: Cell::new(f64::INFINITY),
        };
        Self {
            job,
            indexed,
            folds,
            budget,
            designs: None,
            entrants,
        }
    }

    /// Tunes a model outside the race, on its grant.
    pub fn add_tuned(&mut self, entrant: Entrant) -> Result<Option<Outcome>> {
        let candidate = self.entrants.len();
        self.entrants.push(entrant);
        while let Step::Taken(_) = self.step(candidate, 0.0)? {}
        Ok(self.entrants[candidate].best().cloned())
    }

    /// One note for each reason that a model was not tried.
    pub fn notes(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
        for (at, entrant) in self.entrants.iter().enumerate() {
            let (Some(reason), params) = (entrant.refusal, &entrant.starter.params) else {
                continue;
            };
            let simpler = self.entrants[..at]
                .last()
                .map(|before| &before.starter.params);
            let adds_slopes = simpler.is_some_and(|simpler| {
                simpler.varying != params.varying && simpler.model == params.model
            });
            let flat = if params.flat { "flat " } else { "" };
            let slopes = if adds_slopes {
                " with every feature varying"
            } else {
                ""
            };
            by_reason
                .entry(reason)
                .or_default()
                .push(format!("{flat}{}{slopes}", params.model));
        }
        let note =
            |(reason, names): (_, Vec<_>)| format!("not tried, as {reason}: {}", names.join(", "));
        by_reason.into_iter().map(note).collect()
    }

    /// Returns why not, if the model cannot run or a whole search would pass the `allowance`.
    fn advance(&mut self, candidate: usize, allowance: f64) -> Result<Option<&'static str>> {
        let Self {
            job,
            indexed,
            folds,
            budget,
            designs,
            entrants,
        } = self;
        let entrant = &mut entrants[candidate];
        let (starter, is_new) = (entrant.starter.clone(), !entrant.is_probed);
        let too_costly = Ok(Some("too costly for this effort"));
        let method = match starter.method().fitter() {
            Fitter::Penalised(method) => method,
            Fitter::Hierarchical(method) => {
                let grouped = Grouped::new(indexed, starter.params.loss)?;
                let Some(validator) =
                    HierarchyValidator::new(job, &grouped, method, folds, &starter.params)?
                else {
                    return Ok(Some("a target has too few values"));
                };
                if is_new && validator.price(&starter.params) > allowance {
                    return too_costly;
                }
                entrant.search(job, budget, &validator, &validator.survey(), &starter)?;
                return Ok(None);
            }
        };
        if let Some(objection) = objection(indexed, &starter).filter(|_| !entrant.is_required()) {
            return Ok(Some(objection));
        }
        let cost = IndexedTable::new(indexed.table, &starter)?.cost(method, &starter);
        let is_encoded = designs
            .as_ref()
            .is_some_and(|designs| designs.suit(&starter));
        let set_up = folds.len() as f64 * cost.set_up;
        if is_new
            && folds.len() as f64 * cost.search + if is_encoded { 0.0 } else { set_up } > allowance
        {
            return too_costly;
        }
        // A kernel's setting changes the designs, so it is the outer loop.
        let kernel_ladder = kernel::ladder(&starter).filter(|_| entrant.given.kernel.is_some());
        let mut search = Search::new(&starter, |rung: &TaskRecipe| {
            if !entrant.may_go_on(job, budget) {
                return Ok(Trial::not_run(rung));
            }
            let designs = match designs.take().filter(|designs| designs.suit(rung)) {
                Some(known) => designs.insert(known),
                None => {
                    budget.spend(job, set_up);
                    designs.insert(Designs::new(job, indexed.table, folds, rung)?)
                }
            };
            let validator = PenalisedValidator {
                job,
                designs,
                method,
                cost,
            };
            entrant.search(job, budget, &validator, &designs.survey(), rung)
        });
        search.climb(kernel_ladder)?;
        search.best().map(|_| None)
    }
}

impl Contest for Evaluator<'_> {
    fn step(&mut self, candidate: usize, share: f64) -> Result<Step> {
        let (before, entrant) = (self.budget.spent.get(), &self.entrants[candidate]);
        let (grant, is_required) = (entrant.grant, entrant.is_required());
        if self.job.watch.stopped() && self.entrants.iter().any(|entrant| entrant.best().is_some())
        {
            return Ok(Step::Last(0.0));
        }
        let allowance = grant.unwrap_or(share) * self.budget.per_round;
        self.budget.limit.set(before + COST_UNCERTAINTY * allowance);
        let refusal = match self.advance(candidate, allowance) {
            Err(Error::TooLarge { .. }) if !is_required => Some("too large for the memory"),
            Err(Error::Numerical(_)) if !is_required => Some("its arithmetic broke down"),
            other => other?,
        };
        let entrant = &mut self.entrants[candidate];
        entrant.refusal = refusal.filter(|_| entrant.paths.is_empty());
        let has_more = refusal.is_none() && !entrant.is_probed && entrant.has_ladders();
        entrant.is_probed = true;
        let spent = match grant {
            Some(_) => 0.0,
            None => (self.budget.spent.get() - before) / self.budget.per_round,
        };
        Ok(if has_more {
            Step::Taken(spent)
        } else {
            Step::Last(spent)
        })
    }

    fn error_ratio(&self, candidate: usize) -> f64 {
        let error = |entrant: &Entrant| {
            entrant
                .best()
                .map_or(f64::INFINITY, |best| best.trial.error)
        };
        let least = self
            .entrants
            .iter()
            .map(error)
            .fold(f64::INFINITY, f64::min);
        // `max` makes a tie of 0 / 0, and of two failures.
        (error(&self.entrants[candidate]) / least).max(1.0)
    }
}
