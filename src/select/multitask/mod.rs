//! Chooses a multi-task model and its settings by cross-validation.

mod entrants;
mod folds;
mod hierarchical;
mod ledger;
mod penalised;
mod trials;

use std::collections::BTreeMap;

use self::entrants::{baseline, entrants};
use self::folds::folds;
use self::ledger::{Ledger, Scores};
use self::trials::{CrossValidation, Outcome};
use super::{Choice, Job};
use crate::data::Tasks;
use crate::error::Result;
use crate::model::Family;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, Regularizer, TaskRecipe, kernel,
};

/// A gain of less than this share of the mean loss is not worth a less simple model.
const WORTH_HAVING: f64 = 0.004;
/// A report promises its baselines, so each is dropped only past this multiple of the whole budget.
const FOR_A_BASELINE: f64 = 2.0;
const QUANTILES: usize = 200;

/// The sizes of one target's held-out errors, from which a penalised model's intervals come.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct HeldOutErrors {
    pub mean_square: f64,
    /// At equal steps from the least to the greatest.
    pub quantiles: Vec<f64>,
}

pub(crate) struct Selection {
    pub choice: Choice<MultiTaskParams>,
    /// For each target, if all have some.
    pub errors: Option<Vec<HeldOutErrors>>,
    pub notes: Vec<String>,
}

impl HeldOutErrors {
    fn of(scores: &Scores, target: usize) -> Option<Self> {
        let own = scores.0.iter().filter(|own| own.target == target);
        let mut sizes: Vec<f64> = own.map(|own| own.residual.abs()).collect();
        let mean_square = sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64;
        sizes.sort_by(f64::total_cmp);
        let at = |step: usize| sizes[(step * sizes.len() / QUANTILES).min(sizes.len() - 1)];
        mean_square.is_finite().then(|| Self {
            mean_square,
            quantiles: (0..=QUANTILES).map(at).collect(),
        })
    }
}

/// Whether a setting is needed that was not given.
fn is_open(given: &MultiTaskParams, first: &TaskRecipe) -> bool {
    given.model.method().is_none_or(|method| {
        (given.open(method.parameters()).next().is_some() && !method.is_settled(given))
            || method.walk(given).is_some()
            || kernel::ladder(first).is_some()
    })
}

fn is_hierarchy(recipe: &TaskRecipe) -> bool {
    matches!(recipe.method().fitter(), Fitter::Hierarchical(_))
}

/// Each outcome in turn must gain on the simpler ones before it, beyond chance and by enough to be worth
/// having. One that contains the holder, and shrinks to it, risks little, and need only do one of those.
fn winner<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<&'a Outcome> {
    outcomes.reduce(|holder, challenger| {
        let [gain, chance] = holder.scores.gain_of(&challenger.scores);
        let [own, other] = [holder, challenger].map(|outcome| outcome.trial.params.model);
        let worth_having = WORTH_HAVING * holder.scores.mean(|_, own| own.loss);
        let margin = match own == other || own == Regularizer::AS_ONE {
            true => chance.min(worth_having),
            false => chance.max(worth_having),
        };
        let is_better = gain > margin
            || (holder.trial.error.is_infinite() && challenger.trial.error.is_finite());
        if is_better { challenger } else { holder }
    })
}

/// One note for each reason.
fn notes(table: &Tasks, passed_over: Vec<(&TaskRecipe, &str)>) -> Vec<String> {
    let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
    for (recipe, reason) in passed_over {
        let params = &recipe.params;
        let form = if params.flat { "flat " } else { "" };
        let slopes = if recipe.method().simpler(recipe, table).is_some() {
            " with every feature varying"
        } else {
            ""
        };
        by_reason
            .entry(reason)
            .or_default()
            .push(format!("{form}{}{slopes}", params.model));
    }
    by_reason
        .into_iter()
        .map(|(reason, names)| format!("not tried, as {reason}: {}", names.join(", ")))
        .collect()
}

pub(crate) fn choose(job: &Job, table: &Tasks, given: &MultiTaskParams) -> Result<Selection> {
    let (entrants, is_named) = (entrants(table, given)?, given.model.method().is_some());
    let first = &entrants[0].0;
    let unvalidated = || {
        Ok(Selection {
            choice: Choice::unvalidated(first.clone()),
            errors: None,
            notes: Vec::new(),
        })
    };
    if !is_open(given, first) {
        return unvalidated();
    }
    let (indexed, is_named_penalty) = (
        IndexedTable::new(table, first)?,
        is_named && !is_hierarchy(first),
    );
    let folds = folds(job, &indexed, is_named_penalty)?;
    if folds.is_empty() {
        return unvalidated();
    }
    let columns =
        table.features.ncols() + table.categories.len() + table.tasks.len() + table.targets.len();
    let ledger = Ledger::new(job, (table.rows() * columns) as f64);
    let validation = CrossValidation::new(&ledger, &indexed, &folds);
    let (mut outcomes, mut passed_over) = (Vec::new(), Vec::new());
    for (recipe, share) in &entrants {
        let allowance = if share.is_finite() {
            (share * ledger.budget).min(ledger.budget - ledger.spent())
        } else {
            *share
        };
        match validation.judge(recipe, given, allowance)? {
            Ok(outcome) => outcomes.push(outcome),
            Err(reason) => passed_over.push((recipe, reason)),
        }
        if job.watch.stopped() {
            break;
        }
    }
    let Some(leader) = winner(outcomes.iter()) else {
        return unvalidated();
    };

    let plain = Regularizer::BASELINES.map(|model| baseline(model, given, &leader.trial.recipe));
    let (mut baselines, mut simplest) = (BTreeMap::new(), Vec::new());
    for recipe in plain
        .iter()
        .filter(|recipe| recipe.params.admits(recipe.params.model).is_ok() && !job.watch.stopped())
    {
        let model = recipe.params.model;
        if model == given.model && given.lambda.is_none() {
            baselines.insert(model.to_string(), leader.trial.error);
            continue;
        }
        let allowance = if is_named_penalty {
            f64::INFINITY
        } else {
            FOR_A_BASELINE * ledger.budget
        };
        match validation.judge(recipe, &MultiTaskParams::default(), allowance)? {
            Ok(outcome) => {
                baselines.insert(model.to_string(), outcome.trial.error);
                let may_win = !is_named && given.lambda.is_none() && given.admits(model).is_ok();
                simplest.extend(may_win.then_some(outcome));
            }
            Err(reason) => passed_over.push((recipe, reason)),
        }
    }
    let (as_one, apart): (Vec<_>, Vec<_>) = simplest
        .iter()
        .partition(|own| own.trial.params.model == Regularizer::AS_ONE);
    let winner = winner(as_one.into_iter().chain([leader]).chain(apart)).unwrap_or(leader);
    let others = outcomes
        .iter()
        .filter(|outcome| !std::ptr::eq(*outcome, winner));
    let mut candidates: Vec<_> = [winner]
        .into_iter()
        .chain(others)
        .map(|outcome| outcome.trial.candidate(1))
        .collect();
    candidates[1..].sort_by(|a, b| a.error.total_cmp(&b.error));
    candidates.retain(|candidate| candidate.error.is_finite());
    Ok(Selection {
        choice: Choice {
            notes: Vec::new(),
            recipe: winner.trial.recipe.clone(),
            candidates,
            expected_error: Some(winner.trial.error).filter(|error| error.is_finite()),
            baselines,
        },
        errors: (0..table.targets.len())
            .map(|target| HeldOutErrors::of(&winner.scores, target))
            .collect(),
        notes: notes(table, passed_over),
    })
}
