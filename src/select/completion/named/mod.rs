//! Chooses the settings of a method that was named.
//!
//! A fifth of the observations is held out, in boxes of the size of the real gaps, on a crop from the
//! middle. A method whose settings depend on size is searched again on a larger crop.

mod components;
mod search;
mod split;

use self::split::{PARTS, Split, gap_extents};
use super::neighbours::{Contrast, Partner, periods};
use super::starters;
use super::validator::CellValidator;
use crate::backend::Purpose;
use crate::data::{Center, Observations};
use crate::error::Result;
use crate::model::Family;
use crate::model::completion::{CompletionMethod, CompletionParams, CompletionRecipe, Look};
use crate::select::{Choice, Job};

/// The cells of the crop in each round, and the observations that a crop should have.
const FIRST_CROP: usize = 220_000;
const SECOND_CROP: usize = 4_000_000;
const CROP_OBSERVATIONS: f64 = 20_000.0;
/// Held-out observations that make a comparison steady. With fewer, more folds are used.
const ENOUGH_HELD_OUT: usize = 10_000;
/// Lambdas in a decade.
const DENSITY: f64 = 5.0;

/// Whether a setting is needed that was not given.
fn is_open(method: &dyn CompletionMethod, given: &CompletionParams, order: usize) -> bool {
    method.is_open(given, order)
        || (given.lambda.is_none() && method.walk(1.0).is_some())
        || (given.robust && given.mu.is_none())
        || (given.center == Some(Center::Effects) && given.shrinkage.is_none())
}

/// `count` is the number of observations.
pub(super) fn choose(
    job: &Job,
    seen: &Observations,
    count: usize,
    given: &CompletionParams,
) -> Result<Choice<CompletionParams>> {
    let (shape, cells) = (seen.shape(), seen.cell_count());
    let method = given.penalty.method().expect("the penalty was named");
    let starter = |contrasts: &[Contrast]| {
        let look = Look {
            shape,
            axes: &seen.axes,
            count,
            effort: job.effort.factor(),
            ordered: (0..contrasts.len())
                .filter(|&mode| {
                    seen.axes[mode]
                        .is_ordered()
                        .unwrap_or(contrasts[mode].is_ordered())
                })
                .collect(),
            roughness: contrasts.iter().map(Contrast::roughness).collect(),
        };
        starters(job, given, &look).map(|(mut recipes, _)| recipes.remove(0))
    };
    if !is_open(method, given, shape.len()) {
        return Ok(Choice::unvalidated(starter(&[])?));
    }
    // A crop gains only for a dense method.
    let dense = method.is_dense() && given.fits_densely(&job.placer.cpu(), shape);
    let croppable = dense && !given.has_amounts() && seen.folds.is_none();
    let extents = (dense && !seen.has_repeats()).then(|| gap_extents(seen));
    // Sparse fits need nearly all their observations to leave the start, so plenty means a smaller share.
    let parts = if dense {
        PARTS
    } else {
        PARTS.max(count / (10 * ENOUGH_HELD_OUT))
    };
    let split = |least: usize| {
        let enough = least.max((CROP_OBSERVATIONS * cells as f64 / count as f64) as usize);
        let budget = if croppable { enough } else { usize::MAX };
        Split::new(
            seen,
            budget,
            extents.as_deref(),
            job.folds.unwrap_or(parts),
            job.seed,
        )
    };

    let small = split(FIRST_CROP);
    let recipe = starter(&Contrast::of_modes(
        small.crop.shape(),
        &small.seen,
        Partner::Opposite,
    ))?;
    if small.parts < 2 {
        return Ok(Choice::unvalidated(recipe));
    }
    job.placer
        .foresee(vec![recipe.workload(shape, count, Purpose::Result)]);
    let periods = recipe.params.time_mode.iter().flat_map(|&mode| {
        let found = periods(small.crop.shape(), &small.seen, (mode, &seen.axes[mode]));
        found.into_iter().map(move |period| [mode, period])
    });
    let periods: Vec<_> = periods.collect();
    let validator = |split: &Split| {
        let folds = if job.folds.is_some() || seen.folds.is_some() {
            split.parts
        } else {
            (ENOUGH_HELD_OUT * split.parts).div_ceil(split.seen.cells.len())
        };
        CellValidator {
            job,
            folds: split.folds(folds),
            shape,
            count,
            density: DENSITY,
        }
    };
    if method.has_components(given)
        && let Some(count) = given.open(method.parameters()).next()
    {
        let validator = validator(&small);
        let ladder = count.ladders[0](&recipe, &validator.survey(true, &periods));
        return components::choose(&validator, &ladder.map_or(vec![recipe], |own| own.rungs));
    }
    let round = |split: &Split, recipe: &CompletionRecipe, first: bool| {
        let validator = validator(split);
        search::best(&validator, given, recipe, validator.survey(first, &periods))
    };
    let mut rounds = vec![round(&small, &recipe, true)?];
    if !job.watch.stopped() && small.crop.shape() != shape && method.depends_on_size() {
        rounds.push(round(&split(SECOND_CROP), &rounds[0].recipe, false)?);
    }

    let sound = rounds
        .iter()
        .zip(1..)
        .filter(|(trial, _)| trial.error.is_finite());
    let candidates = sound.map(|(trial, round)| trial.candidate(round)).collect();
    let winner = rounds.remove(rounds.len() - 1);
    Ok(Choice {
        candidates,
        expected_error: Some(winner.error).filter(|error| error.is_finite()),
        ..Choice::unvalidated(winner.recipe)
    })
}
