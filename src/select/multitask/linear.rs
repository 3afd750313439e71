//! The race among the linear models, and their baselines.

use super::evaluation::{Entrant, Evaluator};
use super::scores::{self, Outcome};
use super::{folds, portfolio};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::Family;
use crate::model::multitask::{
    Fold, IndexedTable, MultiTaskParams, Regularizer, TaskRecipe, kernel,
};
use crate::select::{Choice, Job, halving};

/// The models' scores, and the folds that they are from.
pub(super) struct Validated {
    /// The winner is first.
    pub outcomes: Vec<Outcome>,
    pub fold_of: Vec<u32>,
    pub folds: Vec<Fold>,
}

pub(super) fn choose(
    job: &Job,
    table: &Tasks,
    given: &MultiTaskParams,
) -> Result<(Choice<MultiTaskParams>, Option<Validated>)> {
    let entrants = portfolio::entrants(table, given)?;
    let (first, count) = (entrants[0].starter.clone(), entrants.len());
    let mut choice = Choice::unvalidated(first.clone());
    if !is_open(given, &first) {
        return Ok((choice, None));
    }
    let indexed = IndexedTable::new(table, &first)?;
    let is_named = given.model.method().is_some();
    let is_named_penalty = is_named && !first.is_hierarchy();
    let fold_of = folds::deal(job, &indexed, is_named_penalty)?;
    let folds = folds::split(job, &indexed, &fold_of);
    if folds.is_empty() {
        return Ok((choice, None));
    }
    let mut evaluator = Evaluator::new(job, &indexed, &folds, entrants);
    halving::run(&mut evaluator, count)?;
    let outcomes: Vec<_> = evaluator.outcomes().cloned().collect();
    let Some(leader) = outcomes.iter().reduce(scores::winner) else {
        return Ok((choice, None));
    };

    // From the simplest: all tasks as one, then the leader, then each task apart.
    let mut finalists = vec![leader.clone()];
    for (model, place) in [(Regularizer::APART, 1), (Regularizer::AS_ONE, 0)] {
        let starter = portfolio::baseline(model, given, &leader.trial.recipe);
        let outcome = if starter.params.admits(model).is_err() || job.watch.stopped() {
            None
        } else if let Some(known) = outcomes
            .iter()
            .find(|known| known.trial.params.model == model && given.lambda.is_none())
        {
            Some(known.clone())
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
    let mut ranked = outcomes.clone();
    ranked.retain(|outcome| {
        outcome.trial.recipe != winner.trial.recipe && outcome.trial.error.is_finite()
    });
    ranked.sort_by(|a, b| a.trial.error.total_cmp(&b.trial.error));
    ranked.insert(0, winner.clone());
    let trials = ranked
        .iter()
        .map(|outcome| &outcome.trial)
        .filter(|trial| trial.error.is_finite());
    choice.candidates = trials.map(|trial| trial.candidate(1)).collect();
    choice.recipe = winner.trial.recipe.clone();
    choice.notes = evaluator.notes();
    choice.notes.extend((!is_named && table.features.is_sparse()).then(|| {
        "not tried, as too costly for so many features or targets: the linear models that factor a matrix".into()
    }));
    drop(evaluator);
    Ok((
        choice,
        Some(Validated {
            outcomes: ranked,
            fold_of,
            folds,
        }),
    ))
}

/// Whether a setting is needed that was not given.
fn is_open(given: &MultiTaskParams, first: &TaskRecipe) -> bool {
    given.model.method().is_none_or(|method| {
        (given.open(method.parameters()).next().is_some() && !method.is_settled(given))
            || method.walk(given).is_some()
            || kernel::ladder(first).is_some()
    })
}
