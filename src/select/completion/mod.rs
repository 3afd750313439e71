//! Chooses a completion's penalty and settings.
//!
//! Observations are held out in the pattern in which entries are missing. In round 1 every
//! candidate runs on one fold of a crop. Those close to the leader run again in round 2, on a
//! larger crop or on more folds.

mod race;
mod split;
mod structure;
mod trial;

use self::race::Round;
use self::split::{PARTS, Split};
use self::trial::{Judge, Trial};
use super::{Candidate, Job};
use crate::data::{Center, Observations};
use crate::error::{Error, Result};
use crate::model::completion::{CompletionParams, Penalty, Recipe, Units, admit};

/// The cells of the crop in each round, and the observations that a crop should have.
const FIRST_CROP: usize = 220_000;
const SECOND_CROP: usize = 4_000_000;
const CROP_OBSERVATIONS: f64 = 20_000.0;
/// Held-out observations that make a comparison steady. With fewer, more folds are used.
const ENOUGH_HELD_OUT: usize = 10_000;
/// Round 2 takes this many candidates, within this multiple of the leader's error.
const FINALISTS: usize = 3;
const CLOSE: f64 = 1.08;

pub(crate) struct Choice {
    pub recipe: Recipe,
    pub candidates: Vec<Candidate<CompletionParams>>,
    pub expected_error: Option<f64>,
}

/// Whether the penalty needs a setting that was not given.
fn is_open(given: &CompletionParams, order: usize) -> bool {
    let own = match given.penalty {
        Penalty::Auto => true,
        Penalty::Envelope => given.alpha.is_none(),
        Penalty::Truncated => given.theta.is_none(),
        Penalty::Tucker => given.ranks.is_none(),
        Penalty::Tubal => given.slice_modes.is_none() && order > 2,
        Penalty::Gradient => {
            (given.slice_modes.is_none() && order > 2) || given.ordered_modes.is_none()
        }
        Penalty::Trace | Penalty::Latent => false,
    };
    own || given.lambda.is_none()
        || (given.robust && given.mu.is_none())
        || (given.center == Some(Center::Effects) && given.shrinkage.is_none())
}

/// The first recipe of each penalty that may run, likely winners first so that losers drop early.
fn starters(
    job: &Job,
    given: &CompletionParams,
    shape: &[usize],
    ordered: Vec<usize>,
) -> Result<Vec<Recipe>> {
    use Penalty::{Auto, Envelope, Gradient, Latent, Trace, Truncated, Tubal, Tucker};
    let starter = |penalty: Penalty| {
        let mut recipe = Recipe::new(given, penalty);
        let params = &mut recipe.params;
        match penalty {
            Truncated => params.theta = params.theta.or(Some(0.1)),
            Tucker => params.ranks = params.ranks.take().or(Some(vec![1; shape.len()])),
            Tubal | Gradient => {
                params.slice_modes = params
                    .slice_modes
                    .or(Some(structure::slice_pairs(shape)[0]));
                let ordered = if ordered.is_empty() {
                    (0..shape.len()).collect()
                } else {
                    ordered.clone()
                };
                params.ordered_modes =
                    (penalty == Gradient).then(|| params.ordered_modes.take().unwrap_or(ordered));
            }
            _ => {}
        }
        if penalty != Tucker {
            admit(&job.placer.cpu(), shape, &recipe)?;
        }
        Ok(recipe)
    };
    if given.penalty != Auto {
        return Ok(vec![starter(given.penalty)?]);
    }
    let suits = |penalty: &Penalty| match penalty {
        Gradient => !ordered.is_empty() || given.ordered_modes.is_some(),
        // On a matrix these are the trace norm again.
        Tubal | Latent => shape.len() > 2,
        Tucker => given.lambda != Some(0.0),
        _ => true,
    };
    let all = [Gradient, Tubal, Trace, Truncated, Envelope, Latent, Tucker].into_iter();
    let (mut starters, mut refusal) = (
        Vec::new(),
        Error::argument(
            "penalty",
            Auto,
            "named, since no one penalty uses all the settings given",
        ),
    );
    for penalty in all
        .filter(suits)
        .filter(|&penalty| given.admits(penalty).is_ok())
    {
        starter(penalty).map_or_else(|error| refusal = error, |recipe| starters.push(recipe));
    }
    if starters.is_empty() {
        Err(refusal)
    } else {
        Ok(starters)
    }
}

/// `count` is the number of observations.
pub(crate) fn choose(
    job: &Job,
    seen: &Observations,
    count: usize,
    given: &CompletionParams,
) -> Result<Choice> {
    let (shape, cells) = (seen.shape(), seen.cell_count());
    let unvalidated = |recipe| {
        Ok(Choice {
            recipe,
            candidates: Vec::new(),
            expected_error: None,
        })
    };
    if !is_open(given, shape.len()) {
        return unvalidated(starters(job, given, shape, Vec::new())?.remove(0));
    }
    // Given amounts and ranks belong to the whole tensor, and a crop gains nothing for Tucker alone.
    let fixed = given.lambda.is_some_and(|lambda| lambda > 0.0)
        || given.alpha.is_some()
        || given.mu.is_some()
        || seen.folds.is_some();
    let dense = given.penalty != Penalty::Tucker
        && given.ranks.is_none()
        && admit(
            &job.placer.cpu(),
            shape,
            &Recipe::new(given, Penalty::Trace),
        )
        .is_ok();
    let extents = (dense && !seen.has_repeats()).then(|| structure::gap_extents(seen));
    let budget = |least: usize| {
        if fixed || !dense {
            usize::MAX
        } else {
            least.max((CROP_OBSERVATIONS * cells as f64 / count as f64) as usize)
        }
    };
    // Sparse fits need nearly all their observations to leave the start, so plenty means a smaller share.
    let parts = if dense {
        PARTS
    } else {
        PARTS.max(count / (10 * ENOUGH_HELD_OUT))
    };
    let split = |least: usize| {
        Split::new(
            seen,
            budget(least),
            extents.as_deref(),
            job.folds.unwrap_or(parts),
            job.seed,
        )
    };

    let small = split(FIRST_CROP);
    let mut recipes = starters(
        job,
        given,
        shape,
        structure::ordered_modes(&small.shape, &small.seen),
    )?;
    if small.parts < 2 {
        return unvalidated(recipes.remove(0));
    }
    let all_folds = |split: &Split| {
        if job.folds.is_some() || seen.folds.is_some() {
            split.parts
        } else {
            (ENOUGH_HELD_OUT * split.parts).div_ceil(split.seen.cells.len())
        }
    };
    let race =
        |split: &Split, folds: usize, recipes: &[Recipe], first: bool| -> Result<Vec<Trial>> {
            let density = if first && recipes.len() > 1 { 2.5 } else { 5.0 };
            let mut round = Round {
                judge: Judge {
                    job,
                    folds: split.folds(folds),
                    density,
                },
                given,
                shape,
                entries: Vec::new(),
            };
            for recipe in recipes {
                let recipe = if first && given.center == Some(Center::Effects) {
                    round.with_effects(recipe).recipe
                } else {
                    recipe.clone()
                };
                if round.entries.is_empty() || !job.watch.stopped() {
                    round.enter(&recipe, first)?;
                }
            }
            round
                .entries
                .sort_by(|a, b| a.criterion.total_cmp(&b.criterion));
            Ok(round.entries)
        };

    // A lone candidate goes straight to all folds, and so does a race on very few observations.
    let first_folds = if recipes.len() == 1 || count < 2000 {
        all_folds(&small)
    } else {
        1
    };
    let mut rounds = vec![race(&small, first_folds, &recipes, true)?];
    let leader = &rounds[0][0];
    let close = rounds[0]
        .iter()
        .take(FINALISTS)
        .filter(|trial| trial.criterion <= CLOSE * leader.criterion);
    let finalists: Vec<Recipe> = close.map(|trial| trial.recipe.clone()).collect();
    let sized = finalists.len() > 1
        || matches!(
            leader.recipe.params.penalty,
            Penalty::Truncated | Penalty::Tucker
        );
    if !job.watch.stopped()
        && ((small.shape != shape && sized)
            || (small.shape == shape && first_folds < all_folds(&small).min(small.parts)))
    {
        let large = split(SECOND_CROP);
        rounds.push(race(&large, all_folds(&large), &finalists, false)?);
    }

    let mut candidates = Vec::new();
    for (round, trials) in rounds.iter().enumerate() {
        for trial in trials.iter().filter(|trial| trial.rmse.is_finite()) {
            let params =
                Units::of(&trial.recipe, shape, count, trial.spread).resolve(&trial.recipe);
            candidates.push(Candidate {
                params,
                error: trial.rmse,
                round: round + 1,
            });
        }
    }
    let winner = rounds.remove(rounds.len() - 1).remove(0);
    Ok(Choice {
        expected_error: Some(winner.rmse).filter(|error| error.is_finite()),
        recipe: winner.recipe,
        candidates,
    })
}
