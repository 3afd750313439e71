//! Tries the network after the race, in which its one long training would find no room.

use super::evaluation::Evaluator;
use super::portfolio::serves;
use super::standings::Record;
use super::study::Study;
use crate::data::Center;
use crate::error::Result;
use crate::model::completion::{CompletionParams, CompletionRecipe, Penalty};
use crate::select::constants::{NEAR_THE_LEADER, SLICES_FOR_A_NETWORK};

/// A network improves on relations among the columns. So it is tried where those matter, which `gaussian` shows
/// by leading or nearly so, and on the scales that suit that.
pub(super) fn try_beside_gaussian(
    evaluator: &mut Evaluator,
    given: &CompletionParams,
) -> Result<()> {
    let (standings, penalty) = (&evaluator.standings, Penalty::CURVED);
    let Study {
        job,
        target,
        profile,
        effort,
        ..
    } = standings.study;
    let is_near = |record: &&Record| {
        record.criterion()
            <= (1.0 + effort.sqrt() * NEAR_THE_LEADER) * standings.records[0].criterion()
    };
    let Some(gaussian) = standings.best_of(Penalty::OF_ROWS).filter(is_near) else {
        return Ok(());
    };
    let (like, structure) = (&gaussian.recipe().params, &profile.structure);
    let is_worthwhile = *effort >= 1.0
        && structure.is_table()
        && structure.is_tall()
        && structure.shape[0] >= SLICES_FOR_A_NETWORK
        && gaussian.criterion() > gaussian.floor()
        && standings.best_of(penalty).is_none();
    if !is_worthwhile || given.admits(penalty).is_err() || !serves(job, *target, given, penalty) {
        return Ok(());
    }
    let mut recipe = CompletionRecipe::new(given, penalty);
    recipe.method().start(&mut recipe, structure);
    let params = &mut recipe.params;
    (params.scale_by, params.bounds_by, params.natural_bounds) =
        (like.scale_by, like.bounds_by, like.natural_bounds);
    params.center.get_or_insert(Center::Mean);
    params.transforms = like.transforms.clone();
    evaluator.allow(f64::INFINITY);
    evaluator.score(&recipe).map(drop)
}
