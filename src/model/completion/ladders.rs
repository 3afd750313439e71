//! The values to try of the settings that every method takes.

use super::{CompletionParams, CompletionRecipe, MU};
use crate::data::Center;
use crate::model::{Climb, Ladder};

const SHRINKAGES: [f64; 4] = [1.0, 3.0, 10.0, 30.0];

pub(crate) fn outlier_weights(recipe: &CompletionRecipe) -> Option<Ladder<CompletionParams>> {
    let weights = recipe.method().outlier_weights().iter().copied();
    Ladder::of_multiples(recipe, Climb::Every, &MU, weights)
}

/// Tries centring by effects: with the given shrinkage if there is one, else with each of `SHRINKAGES`.
pub(crate) fn shrinkages(recipe: &CompletionRecipe) -> Option<Ladder<CompletionParams>> {
    let given = recipe.params.shrinkage;
    let values = given.map_or(SHRINKAGES.to_vec(), |given| vec![given]);
    let climb = Climb::Outwards {
        first: 0,
        patience: 1,
    };
    Ladder::extending(recipe, climb, values, .., |recipe, shrinkage| {
        recipe.params.center = Some(Center::Effects);
        recipe.params.shrinkage = Some(shrinkage);
    })
}
