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

/// For some cells, their kinds of gap and some sizes that are not negative.
#[derive(Default)]
pub(super) struct Features {
    pub cells: Vec<usize>,
    pub kinds: Vec<GapKind>,
    /// `[feature][cell]`.
    pub sizes: Vec<Vec<f32>>,
}

impl Features {
    pub fn of(
        seen: &Observations,
        summary: &Summary,
        scale: &ScoreScale,
        cells: Vec<usize>,
        kinds: Vec<GapKind>,
        filling: &Filling,
    ) -> Self {
        let distances_to = |other: &dyn Fn(usize) -> f64| -> Vec<f32> {
            let distance = |at: usize| scale.distance(cells[at], filling.values[at], other(at));
            (0..cells.len())
                .map(|at| distance(at).abs() as f32)
                .collect()
        };
        let rescaled = |spreads: &[f32]| {
            distances_to(&|at| {
                filling.values[at] + spreads.get(at).map_or(0.0, |&spread| spread.into())
            })
        };
        let scarcity = |&cell: &usize| {
            let slices = scale.indexer.indices(cell).zip(&summary.slices);
            slices
                .map(|(index, slices)| 1.0 / (1.0 + slices[index].count() as f32))
                .sum()
        };
        let mut sizes = vec![
            distances_to(&|at| scale.column(cells[at]).least),
            distances_to(&|at| scale.column(cells[at]).mean),
            rescaled(&filling.disagreement),
            rescaled(&filling.deviations),
            cells.iter().map(scarcity).collect(),
        ];
        if let Some(whole) = &filling.whole {
            sizes.extend(surroundings(seen, scale, whole, &cells));
        }
        Self {
            cells,
            kinds,
            sizes,
        }
    }

    pub fn append(&mut self, other: Self) {
        self.cells.extend(other.cells);
        self.kinds.extend(other.kinds);
        self.sizes.resize(other.sizes.len(), Vec::new());
        self.sizes
            .iter_mut()
            .zip(other.sizes)
            .for_each(|(sizes, more)| sizes.extend(more));
    }
}

/// Along each ordered mode: the fill's slope around each cell and at it, and the distance to an observation.
fn surroundings(
    seen: &Observations,
    scale: &ScoreScale,
    whole: &[f64],
    cells: &[usize],
) -> Vec<Vec<f32>> {
    let values: Vec<f32> = (0..whole.len())
        .map(|cell| scale.forward(cell, whole[cell]) as f32)
        .collect();
    let modes = scale.ordered_modes.iter().take(MOST_MODES);
    let modes: Vec<Fibres> = modes.map(|&mode| Fibres::of(seen.shape(), mode)).collect();
    let at_cells = |all: &[f32]| cells.iter().map(|&cell| all[cell]).collect::<Vec<f32>>();
    let blur = |all: Vec<f32>, &mode| {
        stencil(mode, &all, |left, centre, right| {
            (left + 2.0 * centre + right) / 4.0
        })
    };
    let (mut sizes, mut nearest) = (Vec::new(), vec![f32::MAX; cells.len()]);
    for &mode in &modes {
        let slopes = stencil(mode, &values, |left, centre, right| {
            (centre - left).abs() + (right - centre).abs()
        });
        let blurred_twice = modes.iter().chain(&modes).fold(slopes.clone(), blur);
        let distances = at_cells(&distances(seen, mode));
        nearest
            .iter_mut()
            .zip(&distances)
            .for_each(|(least, &next)| *least = least.min(next));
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
fn distances(seen: &Observations, mode: Fibres) -> Vec<f32> {
    let (mut observed, far) = (vec![false; seen.cell_count()], mode.size as f32);
    seen.visit(0..observed.len(), |cell, _| observed[cell] = true);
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
