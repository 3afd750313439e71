//! A model's two steps in the race: a probe, which is one path at its first settings, and then a search
//! of its other settings with a path for each.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::hierarchical::HierarchyValidator;
use super::path::{Budget, Validator, best_on_path};
use super::penalised::{Designs, PenalisedValidator, objection};
use super::scores::Outcome;
use crate::error::{Error, Result};
use crate::model::Family;
use crate::model::multitask::hierarchy::{Grouped, HierarchicalMethod};
use crate::model::multitask::{
    Fitter, Fold, IndexedTable, MultiTaskParams, PenalisedMethod, TaskRecipe, kernel,
};
use crate::select::Job;
use crate::select::choice::Trial;
use crate::select::constants::COST_UNCERTAINTY;
use crate::select::halving::{Contest, Step};
use crate::select::search::Search;

/// Why a model was not tried, if it was not.
type Refusal = Option<&'static str>;
const TOO_COSTLY: Refusal = Some("too costly for this effort");

pub(super) struct Entrant {
    pub starter: TaskRecipe,
    given: MultiTaskParams,
    /// The rounds' budgets that each step may spend uncounted, in place of a share of the round.
    grant: Option<f64>,
    is_probed: bool,
    /// The recipe that each path began from, and its best point.
    paths: Vec<(TaskRecipe, Outcome)>,
    refusal: Refusal,
}

impl Entrant {
    pub fn new(starter: TaskRecipe, given: &MultiTaskParams, grant: Option<f64>) -> Self {
        Self {
            starter,
            given: given.clone(),
            grant,
            is_probed: false,
            paths: Vec::new(),
            refusal: None,
        }
    }

    fn best(&self) -> Option<&Outcome> {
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
    fn may_go_on(&self, budget: &Budget) -> bool {
        self.paths.is_empty() || (self.is_probed && !budget.must_stop())
    }

    /// Climbs the method's ladders from `recipe`. Paths that were followed before cost nothing.
    fn search(
        &mut self,
        budget: &Budget,
        validator: &impl Validator,
        recipe: &TaskRecipe,
    ) -> Result<Trial<MultiTaskParams>> {
        let open: Vec<_> = self.given.open(recipe.method().parameters()).collect();
        let mut search = Search::new(recipe, |rung: &TaskRecipe| {
            if self.paths.iter().all(|(start, _)| start != rung) && self.may_go_on(budget) {
                let best = best_on_path(budget, validator, rung)?;
                self.paths.push((rung.clone(), best));
            }
            let path = self.paths.iter().find(|(start, _)| start == rung);
            Ok(path.map_or_else(|| Trial::not_run(rung), |(_, best)| best.trial.clone()))
        });
        for parameter in open {
            search.tune(parameter, &validator.survey())?;
        }
        search.best()
    }
}

pub(super) struct Evaluator<'a> {
    /// The table as the first candidate reads it.
    indexed: &'a IndexedTable<'a>,
    folds: &'a [Fold],
    budget: Budget<'a>,
    /// The last encoding of the folds, which the next penalised model may share.
    designs: Option<Designs<'a>>,
    entrants: Vec<Entrant>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        job: &'a Job,
        indexed: &'a IndexedTable,
        folds: &'a [Fold],
        entrants: Vec<Entrant>,
    ) -> Self {
        let budget = Budget {
            job,
            per_round: Budget::of_round(job, indexed.table, indexed.table.features.len()),
            spent: Cell::new(0.0),
            limit: f64::INFINITY,
        };
        Self {
            indexed,
            folds,
            budget,
            designs: None,
            entrants,
        }
    }

    /// The best outcome of each model that has one.
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.entrants.iter().filter_map(Entrant::best)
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
        let (mut notes, first) = (BTreeMap::new(), &self.entrants[0].starter.params);
        for entrant in &self.entrants {
            let (Some(reason), params) = (entrant.refusal, &entrant.starter.params) else {
                continue;
            };
            let note = notes.entry(reason).and_modify(|note| *note += ", ");
            let note = note.or_insert(format!("not tried, as {reason}: "));
            let flat = if params.flat { "flat " } else { "" };
            *note += &format!("{flat}{}", params.model);
            if params.model == first.model && params.varying != first.varying {
                *note += " with every feature varying";
            }
        }
        notes.into_values().collect()
    }

    /// Takes a hierarchy's next step, unless a whole search would cost over `most`.
    fn step_hierarchy(
        &mut self,
        candidate: usize,
        method: &dyn HierarchicalMethod,
        most: f64,
    ) -> Result<Refusal> {
        let (entrant, seed) = (&mut self.entrants[candidate], self.budget.job.seed);
        let starter = entrant.starter.clone();
        let grouped = Grouped::new(self.indexed, &starter.params)?;
        match HierarchyValidator::new(&grouped, method, self.folds, &starter.params, seed)? {
            None => return Ok(Some("a target has too few values")),
            Some(validator) if validator.price(&starter.params) > most => return Ok(TOO_COSTLY),
            Some(validator) => entrant.search(&self.budget, &validator, &starter)?,
        };
        Ok(None)
    }

    /// Takes a penalised model's next step, unless a whole search would cost over `most`.
    fn step_penalised(
        &mut self,
        candidate: usize,
        method: &dyn PenalisedMethod,
        most: f64,
    ) -> Result<Refusal> {
        let (entrant, budget) = (&mut self.entrants[candidate], &self.budget);
        let (starter, table) = (entrant.starter.clone(), self.indexed.table);
        if let Some(reason) = objection(self.indexed, &starter).filter(|_| !entrant.is_required()) {
            return Ok(Some(reason));
        }
        let cost = IndexedTable::new(table, &starter)?.cost(method, &starter);
        let [set_up, price] = [cost.set_up, cost.search].map(|each| self.folds.len() as f64 * each);
        let known = self.designs.as_ref();
        let is_encoded = known.is_some_and(|known| known.recipe.encodes_like(&starter));
        if price + if is_encoded { 0.0 } else { set_up } > most {
            return Ok(TOO_COSTLY);
        }
        // A kernel's setting changes the designs, so it is the outer loop.
        let kernel_ladder = kernel::ladder(&starter).filter(|_| entrant.given.kernel.is_some());
        let mut search = Search::new(&starter, |rung: &TaskRecipe| {
            if !entrant.may_go_on(budget) {
                return Ok(Trial::not_run(rung));
            }
            let suits = |known: &Designs| known.recipe.encodes_like(rung);
            let known = self.designs.take().filter(suits);
            let encode = || {
                budget.spend(set_up);
                Designs::new(budget.job, table, self.folds, rung)
            };
            let validator = PenalisedValidator {
                designs: self.designs.insert(known.map_or_else(encode, Ok)?),
                method,
                cost,
            };
            entrant.search(budget, &validator, rung)
        });
        search.climb(kernel_ladder)?;
        search.best().map(|_| None)
    }
}

impl Contest for Evaluator<'_> {
    fn step(&mut self, candidate: usize, share: f64) -> Result<Step> {
        if self.budget.job.watch.stopped() && self.outcomes().next().is_some() {
            return Ok(Step::Last(0.0));
        }
        let (before, entrant) = (self.budget.spent.get(), &self.entrants[candidate]);
        let (is_probed, is_required) = (entrant.is_probed, entrant.is_required());
        let allowance = entrant.grant.unwrap_or(share) * self.budget.per_round;
        self.budget.limit = before + COST_UNCERTAINTY * allowance;
        // Only a probe is refused for its price. A later search is cut short instead.
        let most = if is_probed { f64::INFINITY } else { allowance };
        let result = match entrant.starter.method().fitter() {
            Fitter::Hierarchical(method) => self.step_hierarchy(candidate, method, most),
            Fitter::Penalised(method) => self.step_penalised(candidate, method, most),
            Fitter::Network => unreachable!("a network validates itself, outside the race"),
        };
        let refusal = match result {
            Err(Error::TooLarge { .. }) if !is_required => Some("too large for the memory"),
            Err(Error::Numerical(_)) if !is_required => Some("its arithmetic broke down"),
            other => other?,
        };
        let entrant = &mut self.entrants[candidate];
        entrant.refusal = refusal.filter(|_| entrant.paths.is_empty());
        entrant.is_probed = true;
        let spent = match entrant.grant {
            Some(_) => 0.0,
            None => (self.budget.spent.get() - before) / self.budget.per_round,
        };
        match refusal.is_none() && !is_probed && entrant.has_ladders() {
            true => Ok(Step::Taken(spent)),
            false => Ok(Step::Last(spent)),
        }
    }

    fn error_ratio(&self, candidate: usize) -> f64 {
        let errors = self.outcomes().map(|outcome| outcome.trial.error);
        let best = self.entrants[candidate].best();
        let error = best.map_or(f64::INFINITY, |best| best.trial.error);
        // `max` makes a tie of 0 / 0, and of two failures.
        (error / errors.fold(f64::INFINITY, f64::min)).max(1.0)
    }
}
