//! Chooses a multi-task model and its settings by cross-validation.

mod evaluation;
mod folds;
mod hierarchical;
mod path;
mod penalised;
mod portfolio;
mod scores;

use self::evaluation::{Entrant, Evaluator};
use super::{Choice, Job, halving};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::Family;
use crate::model::multitask::{
    HeldOutErrors, IndexedTable, MultiTaskParams, Regularizer, TaskRecipe, kernel,
};

pub(crate) struct Selection {
    pub choice: Choice<MultiTaskParams>,
    /// For each target, if all have some.
    pub errors: Option<Vec<HeldOutErrors>>,
}

pub(crate) fn choose(job: &Job, table: &Tasks, given: &MultiTaskParams) -> Result<Selection> {
    let entrants = portfolio::entrants(table, given)?;
    let (first, count) = (entrants[0].starter.clone(), entrants.len());
    let (mut choice, errors) = (Choice::unvalidated(first.clone()), None);
    if !is_open(given, &first) {
        return Ok(Selection { choice, errors });
    }
    let indexed = IndexedTable::new(table, &first)?;
    let is_named = given.model.method().is_some();
    let is_named_penalty = is_named && !first.is_hierarchy();
    let folds = folds::split(job, &indexed, is_named_penalty)?;
    if folds.is_empty() {
        return Ok(Selection { choice, errors });
    }
    let mut evaluator = Evaluator::new(job, &indexed, &folds, entrants);
    halving::run(&mut evaluator, count)?;
    let outcomes: Vec<_> = evaluator.outcomes().cloned().collect();
    let Some(leader) = outcomes.iter().reduce(scores::winner) else {
        return Ok(Selection { choice, errors });
    };

    // From the simplest: all tasks as one, then the leader, then each task apart.
    let mut finalists = vec![leader.clone()];
    for (model, place) in [(Regularizer::APART, 1), (Regularizer::AS_ONE, 0)] {
        let starter = portfolio::baseline(model, given, &leader.trial.recipe);
        let outcome = if starter.params.admits(model).is_err() || job.watch.stopped() {
            None
        } else if model == given.model && given.lambda.is_none() {
            Some(leader.clone())
        } else {
            // A report promises its baselines, so each may spend the budgets of several rounds.
            let grant = if is_named_penalty { f64::INFINITY } else { 4.0 };
            let entrant = Entrant::new(starter, &MultiTaskParams::default(), Some(grant));
            evaluator.add_tuned(entrant)?
        };
        let Some(outcome) = outcome else { continue };
        let error = outcome.trial.error;
        choice.baselines.insert(model.to_string(), error);
        if !is_named && given.lambda.is_none() && given.admits(model).is_ok() {
            finalists.insert(place, outcome);
        }
    }
    let winner = finalists.iter().reduce(scores::winner).unwrap_or(leader);
    let mut ranked: Vec<_> = outcomes.iter().map(|outcome| &outcome.trial).collect();
    ranked.retain(|trial| trial.recipe != winner.trial.recipe);
    ranked.sort_by(|a, b| a.error.total_cmp(&b.error));
    ranked.insert(0, &winner.trial);
    ranked.retain(|trial| trial.error.is_finite());
    choice.candidates = ranked.iter().map(|trial| trial.candidate(1)).collect();
    choice.recipe = winner.trial.recipe.clone();
    choice.expected_error = Some(winner.trial.error).filter(|error| error.is_finite());
    choice.notes = evaluator.notes();
    let errors_of = |target| {
        let scores = winner.scores.iter().filter(|score| score.target == target);
        HeldOutErrors::of(scores.map(|score| score.residual))
    };
    let errors = (0..table.targets.len()).map(errors_of).collect();
    Ok(Selection { choice, errors })
}

/// Whether a setting is needed that was not given.
fn is_open(given: &MultiTaskParams, first: &TaskRecipe) -> bool {
    given.model.method().is_none_or(|method| {
        (given.open(method.parameters()).next().is_some() && !method.is_settled(given))
            || method.walk(given).is_some()
            || kernel::ladder(first).is_some()
    })
}
