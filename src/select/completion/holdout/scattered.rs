//! Hides single observations, more of them in the slices that really have more scattered gaps.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::{GREATEST_SHARE, Marks};
use crate::data::{GapKind, Indexer, Listed};
use crate::select::completion::sample::Sample;

pub(super) struct Scatter {
    /// Each observation's place on a circle, of which each fold takes the next arc.
    places: Vec<f32>,
    /// The relative length of each observation's arcs. They are equal if there are none.
    odds: Vec<f32>,
    /// Whether a cell's observations are hidden together.
    by_cell: bool,
    /// The gaps made so far.
    pub gaps: usize,
}

impl Scatter {
    /// If cells are `asked_for`, they are taken to be drawn as the observations were.
    pub fn new(sample: &Sample, asked_for: bool, evenly: bool, random: &mut ChaCha8Rng) -> Self {
        let count = sample.seen.cells.len();
        let mut places: Vec<f32> = (0..count)
            .map(|at| (at as f32 + 0.5) / count as f32)
            .collect();
        places.shuffle(random);
        let evenly = evenly || asked_for || sample.gaps.is_sparse();
        Self {
            places,
            odds: if evenly { Vec::new() } else { odds(sample) },
            by_cell: !asked_for,
            gaps: 0,
        }
    }

    pub fn hide(&mut self, seen: &Listed, quota: f64, fold: usize, marks: &mut Marks) {
        let (share, before, mut first) = (quota / seen.cells.len() as f64, marks.gaps, 0);
        for group in seen.cells.chunk_by(|a, b| self.by_cell && a == b) {
            let arc = self
                .odds
                .get(first)
                .map_or(share, |&odds| GREATEST_SHARE.min(share * f64::from(odds)));
            if (f64::from(self.places[first]) - fold as f64 * arc).rem_euclid(1.0) < arc {
                marks.hide(GapKind::Scattered, first..first + group.len());
            }
            first += group.len();
        }
        self.gaps += marks.gaps - before;
    }
}

/// The product over the modes of the odds that a cell of its slice is missing, scaled to a mean of 1.
fn odds(sample: &Sample) -> Vec<f32> {
    let indexer = Indexer::new(sample.frame.shape());
    let mut counts: Vec<Vec<[f64; 2]>> = indexer
        .shape
        .iter()
        .map(|&size| vec![[0.0; 2]; size])
        .collect();
    let is_scattered = |&cell: &usize| {
        sample
            .gaps
            .pattern(cell)
            .is_some_and(|own| own.kind == GapKind::Scattered)
    };
    let observed = sample
        .seen
        .cells
        .chunk_by(|a, b| a == b)
        .map(|repeats| (repeats[0], 0));
    for (cell, side) in observed.chain(
        (0..sample.frame.cell_count())
            .filter(is_scattered)
            .map(|cell| (cell, 1)),
    ) {
        indexer
            .indices(cell)
            .zip(&mut counts)
            .for_each(|(index, counts)| counts[index][side] += 1.0);
    }
    let by_slice: Vec<Vec<f64>> = counts.iter().map(|slices| shrunken_odds(slices)).collect();
    let product = |&cell: &usize| {
        indexer
            .indices(cell)
            .zip(&by_slice)
            .map(|(index, odds)| odds[index])
            .product::<f64>()
    };
    let odds: Vec<f64> = sample.seen.cells.iter().map(product).collect();
    let mean = odds.iter().sum::<f64>() / odds.len() as f64;
    odds.iter()
        .map(|odds| {
            if mean > 0.0 {
                (odds / mean) as f32
            } else {
                1.0
            }
        })
        .collect()
}

/// From each slice's observed and missing cells, without the differences that chance explains.
fn shrunken_odds(slices: &[[f64; 2]]) -> Vec<f64> {
    let total = |side: usize| slices.iter().map(|slice| slice[side]).sum::<f64>();
    let (cells, rate) = (total(0) + total(1), total(1) / (total(0) + total(1)));
    let used = || {
        slices
            .iter()
            .map(|[observed, missing]| (observed + missing, missing))
            .filter(|slice| slice.0 > 0.0)
    };
    let excess: f64 = used()
        .map(|(size, missing)| (missing - size * rate).powi(2) / size - rate * (1.0 - rate))
        .sum();
    if excess <= 0.0 {
        return vec![1.0; slices.len()];
    }
    // The strength of a beta prior with that variance between the slices.
    let prior = (rate * (1.0 - rate) * cells / excess - 1.0).max(0.1);
    let odds = |[observed, missing]: &[f64; 2]| {
        (missing / rate + prior) / (observed / (1.0 - rate) + prior)
    };
    slices.iter().map(odds).collect()
}
