//! The models that a choice is among, from the simplest on.

use crate::data::Tasks;
use crate::error::{Error, Result};
use crate::model::multitask::kernel::BANDWIDTH;
use crate::model::multitask::{Entry, Fitter, MultiTaskParams, Regularizer, TaskRecipe, Weighting};

const FOREMOST_SHARE: f64 = 0.9;
const USUAL_SHARE: f64 = 0.2;

/// What was given, with what `auto` takes for granted in a penalised model.
fn recipe(given: &MultiTaskParams, model: Regularizer) -> TaskRecipe {
    let mut recipe = TaskRecipe::new(given, model);
    // A lambda means something only under the weighting that it was found for.
    if matches!(recipe.method().fitter(), Fitter::Penalised(_)) && given.lambda.is_none() {
        recipe.params.weighting.get_or_insert(Weighting::Rows);
    }
    recipe
}

/// Each with the share of the budget that it may take, which is infinite if it must be tried.
pub(super) fn entrants(table: &Tasks, given: &MultiTaskParams) -> Result<Vec<(TaskRecipe, f64)>> {
    if given.model.method().is_some() {
        return Ok(vec![(TaskRecipe::new(given, given.model), f64::INFINITY)]);
    }
    let suited = |wanted: &'static [Entry]| {
        let suited = Regularizer::methods().filter(move |&(model, method)| {
            wanted.contains(&method.entry(table, given))
                && given.admits(model).is_ok()
                && method.check_table(table).is_ok()
        });
        suited.map(|(model, _)| recipe(given, model))
    };
    let mut recipes: Vec<_> = suited(&[
        Entry::AskedFor,
        Entry::Foremost,
        Entry::AsIndexed,
        Entry::AlsoFlat,
    ])
    .collect();
    if recipes.is_empty() {
        recipes.extend(suited(&[Entry::InReserve]).next());
    }
    // A hierarchy has few settings, and says how sure it is.
    recipes.sort_by_key(|recipe| matches!(recipe.method().fitter(), Fitter::Penalised(_)));
    if table.tasks.len() > 1 && !given.flat {
        recipes.extend(
            suited(&[Entry::AlsoFlat])
                .map(|recipe| recipe.with(|recipe| recipe.params.flat = true)),
        );
    }
    if recipes.is_empty() {
        return Err(Error::argument(
            "model",
            given.model,
            "named, since no one model uses all the settings given",
        ));
    }
    let forms = recipes.into_iter().flat_map(|recipe| {
        recipe
            .method()
            .simpler(&recipe, table)
            .into_iter()
            .chain([recipe])
    });
    let entrant = |(at, recipe): (usize, TaskRecipe)| {
        let share = match (at, recipe.method().entry(table, given)) {
            (0, _) | (_, Entry::AskedFor) => f64::INFINITY,
            (_, Entry::Foremost) => FOREMOST_SHARE,
            _ => USUAL_SHARE,
        };
        (recipe, share)
    };
    Ok(forms.enumerate().map(entrant).collect())
}

/// A plain model on the leader's features.
pub(super) fn baseline(
    model: Regularizer,
    given: &MultiTaskParams,
    leader: &TaskRecipe,
) -> TaskRecipe {
    let MultiTaskParams {
        loss,
        kernel,
        bandwidth,
        degree,
        flat,
        raw,
        mut weighting,
        ..
    } = leader.params;
    if matches!(leader.method().fitter(), Fitter::Hierarchical(_)) {
        weighting = given.weighting.or(Some(Weighting::Rows));
    }
    let plain = MultiTaskParams {
        loss,
        kernel,
        bandwidth,
        degree,
        flat,
        raw,
        weighting,
        ..Default::default()
    };
    TaskRecipe::new(&plain, model)
        .with(|recipe| recipe.set_multiple(&BANDWIDTH, leader.multiple(&BANDWIDTH)))
}
