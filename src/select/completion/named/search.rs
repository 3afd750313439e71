//! One round of a named method's search: its ladders in turn, with a path of lambdas on each rung.

use crate::data::Center;
use crate::error::Result;
use crate::model::Family;
use crate::model::completion::{
    CompletionParams, CompletionRecipe, TensorSurvey, outlier_weights, shrinkages,
};
use crate::select::completion::validator::CellValidator;
use crate::select::search::Search;
use crate::select::walk::{Reach, Trial, try_recipe};

/// Only the first round searches the settings that do not depend on size.
pub(super) fn best(
    validator: &CellValidator,
    given: &CompletionParams,
    recipe: &CompletionRecipe,
    survey: TensorSurvey,
) -> Result<Trial<CompletionParams>> {
    let mut start = recipe.clone();
    if survey.first_round && given.center == Some(Center::Effects) {
        // Effects take the shrinkage at which they alone predict best.
        let alone = |recipe: &CompletionRecipe, _| Ok(validator.offset(recipe.clone()));
        let mut search = Search::new(recipe, f64::INFINITY, &validator.job.watch, &alone);
        search.climb(shrinkages(recipe, usize::MAX))?;
        start = search.best()?.recipe;
    }

    let attempt = |recipe: &CompletionRecipe, reach| try_recipe(validator, recipe, reach);
    let mut search = Search::new(&start, f64::INFINITY, &validator.job.watch, &attempt);
    // A ridge suits every rung about alike, and each step of its walk is a whole fit.
    let walks_last = recipe.method().learns_covariance();
    if walks_last {
        search = search.frugal();
    }
    for structural in [true, false] {
        let open = given.open(recipe.method().parameters());
        for parameter in open.filter(|parameter| parameter.structural == structural) {
            search.tune(parameter, &survey)?;
        }
    }
    if given.robust && given.mu.is_none() {
        let ladder = outlier_weights(&search.best()?.recipe);
        search.climb(ladder)?;
    }
    let best = search.best()?;
    if !walks_last || given.lambda.is_some() || validator.job.watch.stopped() {
        return Ok(best);
    }
    let walked = attempt(&best.recipe, Reach::Within(f64::INFINITY))?;
    Ok(if walked.criterion < best.criterion {
        walked
    } else {
        best
    })
}
