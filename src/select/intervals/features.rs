//! What tells how wrong a fill may be.

use super::score_scale::ScoreScale;
use crate::data::{Fibres, GapKind, Observations, Summary};
use crate::select::constants::MOST_MODES;

/// What a completion gives for some cells.
pub(crate) struct Filling {
    pub values: Vec<f64>,
    /// The weighted deviation of a blend's parts. It is empty for a single method.
    pub disagreement: Vec<f32>,
    /// The deviation under the heaviest part that models its errors, if any does.
    pub deviations: Vec<f32>,
    /// Every cell, if the fit was dense.
    pub whole: Option<Vec<f64>>,
}

/// Sizes that are not negative, as `[feature][cell]`. The last are an indicator for each kind of gap.
pub(super) fn measure(
    seen: &Observations,
    summary: &Summary,
    scale: &ScoreScale,
    cells: &[usize],
    kind_at: impl Fn(usize) -> GapKind,
    filling: &Filling,
) -> Vec<Vec<f32>> {
    let feature = |size: &dyn Fn(usize) -> f32| (0..cells.len()).map(size).collect();
    let fills = &filling.values;
    let distance = |at: usize, to: f64| scale.distance(cells[at], fills[at], to).abs() as f32;
    let rescaled = |spreads: &[f32], at: usize| {
        let spread = spreads.get(at).copied().unwrap_or(0.0);
        distance(at, fills[at] + f64::from(spread))
    };
    let scarcity = |at: usize| {
        let slices = scale.indexer.indices(cells[at]).zip(&summary.slices);
        let counts = slices.map(|(index, slices)| slices[index].count() as f32);
        counts.map(|count| 1.0 / (1.0 + count)).sum()
    };
    let mut features = vec![
        feature(&|at| distance(at, scale.column(cells[at]).least)),
        feature(&|at| distance(at, scale.column(cells[at]).mean)),
        feature(&|at| rescaled(&filling.disagreement, at)),
        feature(&|at| rescaled(&filling.deviations, at)),
        feature(&scarcity),
    ];
    if let Some(whole) = &filling.whole {
        features.extend(surroundings(seen, scale, whole, cells));
    }
    let indicator = |&kind: &GapKind| feature(&|at| f32::from(kind_at(at) == kind));
    features.extend(GapKind::ALL.iter().map(indicator));
    features
}

/// Along each ordered mode: the fill's slope around each cell and at it, and the distance to an observation.
fn surroundings(
    seen: &Observations,
    scale: &ScoreScale,
    whole: &[f64],
    cells: &[usize],
) -> Vec<Vec<f32>> {
    let score = |cell| scale.forward(cell, whole[cell]) as f32;
    let values: Vec<f32> = (0..whole.len()).map(score).collect();
    let modes = scale.ordered_modes.iter().take(MOST_MODES);
    let modes: Vec<Fibres> = modes.map(|&mode| Fibres::of(seen.shape(), mode)).collect();
    let mut observed = vec![false; whole.len()];
    seen.visit(0..whole.len(), |cell, _| observed[cell] = true);
    let at_cells = |all: &[f32]| cells.iter().map(|&cell| all[cell]).collect::<Vec<f32>>();
    let slope = |left: f32, centre: f32, right: f32| (centre - left).abs() + (right - centre).abs();
    let mean = |left: f32, centre: f32, right: f32| (left + 2.0 * centre + right) / 4.0;
    let blur = |all: Vec<f32>, &mode| stencil(mode, &all, mean);
    let (mut sizes, mut nearest) = (Vec::new(), vec![f32::MAX; cells.len()]);
    for &mode in &modes {
        let slopes = stencil(mode, &values, slope);
        let blurred_twice = modes.iter().chain(&modes).fold(slopes.clone(), blur);
        let distances = at_cells(&distances(&observed, mode));
        for (least, &distance) in nearest.iter_mut().zip(&distances) {
            *least = least.min(distance);
        }
        sizes.extend([at_cells(&blurred_twice), at_cells(&slopes), distances]);
    }
    sizes.extend((modes.len() > 1).then_some(nearest));
    sizes
}

/// Applies `rule` to each cell and its two neighbours. An end repeats itself.
fn stencil(mode: Fibres, values: &[f32], rule: impl Fn(f32, f32, f32) -> f32) -> Vec<f32> {
    let mut out = Vec::with_capacity(values.len());
    for block in values.chunks(mode.size * mode.stride) {
        for index in 0..mode.size {
            let indices = [index.max(1) - 1, index, (index + 1).min(mode.size - 1)];
            let [left, centre, right] =
                indices.map(|index| &block[index * mode.stride..][..mode.stride]);
            out.extend((0..mode.stride).map(|at| rule(left[at], centre[at], right[at])));
        }
    }
    out
}

/// The steps along the mode from each cell to another that is observed, or else the mode's size.
fn distances(observed: &[bool], mode: Fibres) -> Vec<f32> {
    let far = mode.size as f32;
    let mut distances = vec![far; observed.len()];
    for first in mode.firsts() {
        let mut sweep = |distance: f32, cell: usize| {
            distances[cell] = distances[cell].min(distance);
            if observed[cell] { 1.0 } else { distance + 1.0 }
        };
        mode.cells(first).fold(far, &mut sweep);
        mode.cells(first).rev().fold(far, &mut sweep);
    }
    distances
}
