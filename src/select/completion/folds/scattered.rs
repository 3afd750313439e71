//! Hides single observations, more of them in the slices that really have more scattered gaps.

use ndarray::{Array1, aview1};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::marks::Marks;
use crate::data::{GapKind, Indexer, Listed};
use crate::select::completion::sample::Sample;
use crate::select::completion::target::Target;
use crate::select::constants::MOST_HELD_OUT_SHARE;

pub(super) struct Scatter {
    /// Each observation's place on a circle, of which each fold takes the next arc.
    places: Vec<f32>,
    /// The relative length of each observation's arcs. They are equal if this is empty.
    odds: Vec<f32>,
    /// Whether repeated observations of a cell are hidden together.
    by_cell: bool,
}

impl Scatter {
    /// Cells that the target asks for are taken to be drawn as the observations were.
    pub fn new(target: Target, sample: &Sample, evenly: bool, random: &mut ChaCha8Rng) -> Self {
        let count = sample.seen.cells.len();
        let mut places = Vec::from_iter((0..count).map(|at| (at as f32 + 0.5) / count as f32));
        places.shuffle(random);
        let evenly = evenly || target.wanted.is_some() || sample.gaps.is_sparse();
        Self {
            places,
            odds: if evenly { Vec::new() } else { odds(sample) },
            by_cell: target.wanted.is_none(),
        }
    }

    pub fn hide(&self, seen: &Listed, quota: f64, fold: usize, marks: &mut Marks) {
        let (share, mut first) = (quota / seen.cells.len() as f64, 0);
        for group in seen.cells.chunk_by(|a, b| self.by_cell && a == b) {
            let weighted = |&odds: &f32| MOST_HELD_OUT_SHARE.min(share * f64::from(odds));
            let arc = self.odds.get(first).map_or(share, weighted);
            if (f64::from(self.places[first]) - fold as f64 * arc).rem_euclid(1.0) < arc {
                marks.hide(GapKind::Scattered, first..first + group.len());
            }
            first += group.len();
        }
    }
}

/// The product over the modes of the odds that a cell of its slice is missing, scaled to a mean of 1.
fn odds(sample: &Sample) -> Vec<f32> {
    let (indexer, cells) = (Indexer::new(sample.frame.shape()), &sample.seen.cells);
    let distinct = cells.chunk_by(|a, b| a == b).map(|repeats| repeats[0]);
    let missing = sample.gaps.missing(0..sample.frame.cell_count());
    let scattered = missing.filter(|&cell| sample.gaps.kind(cell) == GapKind::Scattered);
    let observed = indexer.count_by_slice(distinct);
    let mut odds = vec![1.0; cells.len()];
    for (mode, missing) in indexer.count_by_slice(scattered).iter().enumerate() {
        let by_slice = shrunken_odds(&observed[mode], missing);
        for (odds, &cell) in odds.iter_mut().zip(cells) {
            *odds *= by_slice[indexer.index(cell, mode)];
        }
    }
    let mean = odds.iter().sum::<f64>() / odds.len() as f64;
    let scaled = odds.iter().map(|odds| (odds / mean) as f32);
    scaled.filter(|_| mean > 0.0).collect()
}

/// Each slice's odds under a beta prior that is fitted by moments, so that chance differences vanish.
fn shrunken_odds(observed: &[usize], missing: &[usize]) -> Array1<f64> {
    let [observed, missing] = [observed, missing].map(|all| aview1(all).mapv(|count| count as f64));
    let cells = &observed + &missing;
    let rate = missing.sum() / cells.sum();
    let excesses = (&missing - &cells * rate).pow2() / &cells - rate * (1.0 - rate);
    // A slice with no cell of either sort gives 0 / 0.
    let excess_variance: f64 = excesses.iter().filter(|excess| !excess.is_nan()).sum();
    if excess_variance <= 0.0 {
        return Array1::ones(cells.len());
    }
    let prior = (rate * (1.0 - rate) * cells.sum() / excess_variance - 1.0).max(0.1);
    (missing / rate + prior) / (observed / (1.0 - rate) + prior)
}
