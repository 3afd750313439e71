//! Chooses a multi-task model and its settings by cross-validation.

mod evaluation;
mod folds;
mod hierarchical;
mod path;
mod penalised;
mod portfolio;
mod scores;

use self::evaluation::{Entrant, Evaluator};
use self::scores::Outcome;
use super::constants::WORTHWHILE_GAIN;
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
    let (first, is_named) = (entrants[0].starter.clone(), given.model.method().is_some());
    let unvalidated = Selection {
        choice: Choice::unvalidated(first.clone()),
        errors: None,
    };
    if !is_open(given, &first) {
        return Ok(unvalidated);
    }
    let indexed = IndexedTable::new(table, &first)?;
    let is_named_penalty = is_named && !first.is_hierarchy();
    let folds = folds::split(job, &indexed, is_named_penalty)?;
    if folds.is_empty() {
        return Ok(unvalidated);
    }
    let count = entrants.len();
    let mut evaluator = Evaluator::new(job, &indexed, &folds, entrants);
    halving::run(&mut evaluator, count)?;
    let outcomes: Vec<Outcome> = evaluator
        .entrants
        .iter()
        .filter_map(Entrant::best)
        .cloned()
        .collect();
    let Some(leader) = simplest_winner(&outcomes) else {
        return Ok(unvalidated);
    };

    let mut choice = Choice::unvalidated(first);
    // From the simplest: all tasks as one, then the leader, then each task apart.
    let mut finalists = vec![leader.clone()];
    for model in [Regularizer::APART, Regularizer::AS_ONE] {
        let starter = portfolio::baseline(model, given, &leader.trial.recipe);
        let outcome = if starter.params.admits(model).is_err() || job.watch.stopped() {
            None
        } else if model == given.model && given.lambda.is_none() {
            Some(leader.clone())
        } else {
            // A report promises its baselines, so each may spend the budgets of several rounds.
            let grant = if is_named_penalty { f64::INFINITY } else { 4.0 };
            evaluator.add_tuned(Entrant::new(
                starter,
                MultiTaskParams::default(),
                Some(grant),
            ))?
        };
        let Some(outcome) = outcome else { continue };
        choice
            .baselines
            .insert(model.to_string(), outcome.trial.error);
        if !is_named && given.lambda.is_none() && given.admits(model).is_ok() {
            finalists.insert(usize::from(model == Regularizer::APART), outcome);
        }
    }
    let winner = simplest_winner(&finalists).unwrap_or(leader);
    let others = outcomes
        .iter()
        .filter(|other| other.trial.recipe != winner.trial.recipe);
    let ranked = [winner].into_iter().chain(others);
    choice.candidates = ranked.map(|outcome| outcome.trial.candidate(1)).collect();
    choice.candidates[1..].sort_by(|a, b| a.error.total_cmp(&b.error));
    choice
        .candidates
        .retain(|candidate| candidate.error.is_finite());
    choice.recipe = winner.trial.recipe.clone();
    choice.expected_error = Some(winner.trial.error).filter(|error| error.is_finite());
    choice.notes = evaluator.notes();
    let errors =
        (0..table.targets.len()).map(|target| HeldOutErrors::of(winner.scores.residuals(target)));
    Ok(Selection {
        choice,
        errors: errors.collect(),
    })
}

/// Whether a setting is needed that was not given.
fn is_open(given: &MultiTaskParams, first: &TaskRecipe) -> bool {
    given.model.method().is_none_or(|method| {
        (given.open(method.parameters()).next().is_some() && !method.is_settled(given))
            || method.walk(given).is_some()
            || kernel::ladder(first).is_some()
    })
}

/// The `outcomes` run from the simplest. To win, a later one must gain a standard error, and enough to
/// be worthwhile. One that contains the simpler model risks little, so it need only do one of those.
fn simplest_winner(outcomes: &[Outcome]) -> Option<&Outcome> {
    outcomes.iter().reduce(|simpler, later| {
        let (gain, standard_error) = simpler.scores.gain_of(&later.scores);
        let worthwhile = WORTHWHILE_GAIN * simpler.scores.mean_loss();
        let is_nested =
            [later.trial.params.model, Regularizer::AS_ONE].contains(&simpler.trial.params.model);
        let margin = match is_nested {
            true => standard_error.min(worthwhile),
            false => standard_error.max(worthwhile),
        };
        let only_later_is_sound =
            simpler.trial.error.is_infinite() && later.trial.error.is_finite();
        if gain > margin || only_later_is_sound {
            later
        } else {
            simpler
        }
    })
}
