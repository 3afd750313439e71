//! What the penalties on a tensor's slices share: which two modes a slice has, and their costs.

use super::admm_path::Arrangement;
use super::cost::prox_cost;
use super::extent::Sensitivity;
use super::{
    CompletionMethod, CompletionParams, CompletionRecipe, Cost, Extent, Structure, TensorSurvey,
    admit_dense,
};
use crate::backend::{Engine, Layout, spectral_dispatches};
use crate::error::Result;
use crate::model::{Climb, Ladder, Parameter};

/// A slice with a shorter side has no room for low rank.
const SHORTEST_SIDE: usize = 4;

/// The setting `slice-modes` of the method `M`.
pub(super) const fn slice_modes<M: CompletionMethod + Default>() -> Parameter<CompletionParams> {
    Parameter::structural("slice-modes", const { &[other_pairs::<M>] })
}

fn other_pairs<M: CompletionMethod + Default>(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    // The best pair does not depend on the tensor's size.
    let pairs = pairs(&survey.shape)
        .into_iter()
        .filter(|_| survey.first_round);
    let mut ladder = Ladder::of(recipe, Climb::Every, pairs, |recipe, pair| {
        recipe.params.slice_modes = Some(pair);
    })?;
    ladder
        .rungs
        .retain(|rung| M::default().admit(&survey.cpu, rung, &survey.shape).is_ok());
    Some(ladder)
}

/// The pairs of modes worth slicing along, the largest slices first.
fn pairs(shape: &[usize]) -> Vec<[usize; 2]> {
    let mut modes: Vec<usize> = (0..shape.len()).collect();
    modes.sort_by_key(|&mode| std::cmp::Reverse(shape[mode]));
    modes.truncate(
        modes
            .iter()
            .filter(|&&mode| shape[mode] >= SHORTEST_SIDE)
            .count()
            .clamp(2, 4),
    );
    let pair = |second: usize| {
        (0..second)
            .map(|first| {
                [
                    modes[first].min(modes[second]),
                    modes[first].max(modes[second]),
                ]
            })
            .collect::<Vec<_>>()
    };
    (1..modes.len()).flat_map(pair).collect()
}

/// A matrix has only one pair.
pub(super) fn is_open(given: &CompletionParams, order: usize) -> bool {
    given.slice_modes.is_none() && order > 2
}

/// The cosine transform suits smooth modes, so slices start along the roughest two. A mode that is so
/// long that its transform would outgrow the tensor stays within the slices.
pub(super) fn start(params: &mut CompletionParams, data: &Structure) {
    let roughness = |mode: usize| match data.roughness.get(mode) {
        _ if (data.shape[mode] as f64).powi(2) > data.cells() => f64::MAX / 2.0,
        Some(&step) if step.is_finite() => step,
        _ => 0.0,
    };
    let total = |pair: &[usize; 2]| roughness(pair[0]) + roughness(pair[1]);
    // On a tie the last wins, which is then the largest pair.
    let pairs = pairs(data.shape).into_iter().rev();
    let roughest = pairs.max_by(|a, b| total(a).total_cmp(&total(b)));
    params.slice_modes = params.slice_modes.or(roughest);
}

fn modes(recipe: &CompletionRecipe) -> [usize; 2] {
    recipe.params.slice_modes.expect("the recipe was started")
}

/// Slices must be contiguous, so their modes go last. The layout is of the arranged tensor.
pub(super) fn arrange(recipe: &CompletionRecipe, shape: &[usize]) -> (Arrangement, Layout) {
    let arranged = Arrangement::new(shape, &modes(recipe));
    let (across, slice) = arranged.shape.split_at(shape.len() - 2);
    let layout = Layout::slices(across.iter().product(), slice[0], slice[1]);
    (arranged, layout)
}

pub(super) fn sensitivity(recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
    let sides = modes(recipe).map(|mode| extent.shape[mode] as f64);
    Sensitivity::of_norm(extent, extent.noise_slope(1.0, sides))
}

/// The cost of a fit with this many `blocks` of slices, and with cosine transforms across the slices and
/// along the `ordered` modes.
pub(super) fn cost(
    recipe: &CompletionRecipe,
    shape: &[usize],
    blocks: usize,
    ordered: &[usize],
) -> Cost {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    let sides = modes(recipe).map(|mode| shape[mode] as f64);
    let transformed =
        (0..shape.len()).filter(|mode| !modes(recipe).contains(mode) || ordered.contains(mode));
    let transforms: f64 = transformed
        .map(|mode| cells * (0.6 * shape[mode] as f64 + 15.0))
        .sum();
    let proxes = cells / (sides[0] * sides[1]) * prox_cost(sides);
    let iteration = blocks as f64 * (proxes + 20.0 * cells) + transforms;
    let waves: f64 = ordered
        .iter()
        .map(|&mode| 200.0 * (shape[mode] as f64).powi(2))
        .sum();
    Cost {
        set_up: iteration + waves + 100.0 * cells,
        iteration,
        dispatches: spectral_dispatches(sides[0].min(sides[1])) + 15.0 * blocks as f64,
        iterations: 50.0,
    }
}

/// Checks the memory for this many `arrays`, and for the same cosine transforms as in [`cost`].
pub(super) fn admit(
    engine: &Engine,
    recipe: &CompletionRecipe,
    shape: &[usize],
    arrays: usize,
    ordered: &[usize],
) -> Result<()> {
    let transformed =
        (0..shape.len()).filter(|mode| !modes(recipe).contains(mode) || ordered.contains(mode));
    let transforms = transformed.map(|mode| 4.0 * (shape[mode] as f64).powi(2));
    admit_dense(engine, shape, arrays, transforms.sum())
}
