//! Chooses a completion's penalty and settings.
//!
//! Observations are held out in the pattern in which entries are missing. In round 1 every
//! candidate runs on one fold of a crop. Those close to the leader run again in round 2, on a
//! larger crop or on more folds.

mod race;
mod split;
mod structure;
mod validator;

use self::race::Round;
use self::split::{PARTS, Split};
use self::validator::CellValidator;
use super::{Choice, Job};
use crate::data::{Center, Observations};
use crate::error::{Error, Result};
use crate::model::Family;
use crate::model::completion::{
    CompletionParams, CompletionRecipe, Extent, Look, MU, Penalty, Units,
};

/// The cells of the crop in each round, and the observations that a crop should have.
const FIRST_CROP: usize = 220_000;
const SECOND_CROP: usize = 4_000_000;
const CROP_OBSERVATIONS: f64 = 20_000.0;
/// Held-out observations that make a comparison steady. With fewer, more folds are used.
const ENOUGH_HELD_OUT: usize = 10_000;
/// Round 2 takes this many candidates, within this multiple of the leader's error.
const FINALISTS: usize = 3;
const CLOSE: f64 = 1.08;

/// Whether a setting is needed that was not given.
fn is_open(given: &CompletionParams, order: usize) -> bool {
    let Some(method) = given.penalty.method() else {
        return true;
    };
    method.is_open(given, order)
        || (given.lambda.is_none() && method.walk(1.0).is_some())
        || (given.robust && given.mu.is_none())
        || (given.center == Some(Center::Effects) && given.shrinkage.is_none())
}

/// The first recipe of each method that may run, in the order of their turns.
fn starters(job: &Job, given: &CompletionParams, look: &Look) -> Result<Vec<CompletionRecipe>> {
    let named = given.penalty.method().map(|_| 0);
    let mut entrants: Vec<(u32, Penalty)> = given
        .contenders()
        .filter_map(|(penalty, method)| Some((named.or(method.turn(given, look))?, penalty)))
        .collect();
    entrants.sort_by_key(|entrant| entrant.0);
    let mut starters = Vec::new();
    let mut refusal = Error::argument(
        "penalty",
        given.penalty,
        "named, since no one penalty uses all the settings given",
    );
    for (_, penalty) in entrants {
        let mut recipe = CompletionRecipe::new(given, penalty);
        recipe.method().start(&mut recipe, look);
        match recipe
            .method()
            .admit(&job.placer.cpu(), &recipe, look.shape)
        {
            Ok(()) => starters.push(recipe),
            Err(error) => refusal = error,
        }
    }
    if starters.is_empty() {
        Err(refusal)
    } else {
        Ok(starters)
    }
}

/// Where there is nothing to predict, validation has nothing to say. So the plain penalty matches
/// the data, or in a robust fit parts its background from its foreground.
pub(crate) fn for_whole_tensor(
    given: &CompletionParams,
    shape: &[usize],
) -> Option<CompletionParams> {
    if given.penalty.method().is_some() || given.admits(Penalty::PLAIN).is_err() {
        return None;
    }
    let mut recipe = CompletionRecipe::new(given, Penalty::PLAIN);
    recipe.set_multiple(&MU, 1.0);
    let extent = Extent {
        shape,
        count: shape.iter().product(),
        spread: 1.0,
    };
    let CompletionParams {
        penalty,
        lambda,
        mu,
        ..
    } = Units::new(&recipe, extent).resolve();
    Some(CompletionParams {
        penalty,
        lambda,
        mu,
        ..given.clone()
    })
}

/// `count` is the number of observations.
pub(crate) fn choose(
    job: &Job,
    seen: &Observations,
    count: usize,
    given: &CompletionParams,
) -> Result<Choice<CompletionParams>> {
    let (shape, cells) = (seen.shape(), seen.cell_count());
    if !is_open(given, shape.len()) {
        let look = Look {
            shape,
            ordered: Vec::new(),
        };
        return Ok(Choice::unvalidated(starters(job, given, &look)?.remove(0)));
    }
    // Given amounts belong to the whole tensor, and a crop gains only for a dense method.
    let mut parameters = given
        .contenders()
        .flat_map(|(_, method)| method.parameters());
    let fixed = given.lambda.is_some_and(|lambda| lambda > 0.0)
        || given.mu.is_some()
        || parameters.any(|parameter| parameter.in_units && given.has(parameter))
        || seen.folds.is_some();
    let dense = given.contenders().any(|(_, method)| method.is_dense())
        && given.fits_densely(&job.placer.cpu(), shape);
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
    let ordered = structure::ordered_modes(&small.shape, &small.seen);
    let mut recipes = starters(job, given, &Look { shape, ordered })?;
    if small.parts < 2 {
        return Ok(Choice::unvalidated(recipes.remove(0)));
    }
    let all_folds = |split: &Split| {
        if job.folds.is_some() || seen.folds.is_some() {
            split.parts
        } else {
            (ENOUGH_HELD_OUT * split.parts).div_ceil(split.seen.cells.len())
        }
    };
    let race = |split: &Split, folds: usize, recipes: &[CompletionRecipe], first: bool| {
        let density = if first && recipes.len() > 1 { 2.5 } else { 5.0 };
        let validator = CellValidator {
            job,
            folds: split.folds(folds),
            shape,
            count,
            density,
        };
        Round::new(validator, given, first).run(recipes)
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
    let finalists: Vec<_> = close.map(|trial| trial.recipe.clone()).collect();
    let sized = finalists.len() > 1 || leader.recipe.method().depends_on_size();
    if !job.watch.stopped()
        && ((small.shape != shape && sized)
            || (small.shape == shape && first_folds < all_folds(&small).min(small.parts)))
    {
        let large = split(SECOND_CROP);
        rounds.push(race(&large, all_folds(&large), &finalists, false)?);
    }

    let mut candidates = Vec::new();
    for (trials, round) in rounds.iter().zip(1..) {
        let sound = trials.iter().filter(|trial| trial.error.is_finite());
        candidates.extend(sound.map(|trial| trial.candidate(round)));
    }
    let winner = rounds.remove(rounds.len() - 1).remove(0);
    Ok(Choice {
        candidates,
        expected_error: Some(winner.error).filter(|error| error.is_finite()),
        ..Choice::unvalidated(winner.recipe)
    })
}
