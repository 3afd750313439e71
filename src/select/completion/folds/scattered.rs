//! Hides single observations, more of them in the slices that really have more scattered gaps.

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
    /// The gaps that it has made.
    pub gap_count: usize,
}

impl Scatter {
    /// Cells that the target asks for are taken to be drawn as the observations were.
    pub fn new(target: Target, sample: &Sample, evenly: bool, random: &mut ChaCha8Rng) -> Self {
        let count = sample.seen.cells.len();
        let mut places: Vec<f32> = (0..count)
            .map(|at| (at as f32 + 0.5) / count as f32)
            .collect();
        places.shuffle(random);
        let evenly = evenly || target.wanted.is_some() || sample.gaps.is_sparse();
        Self {
            places,
            odds: if evenly { Vec::new() } else { odds(sample) },
            by_cell: target.wanted.is_none(),
            gap_count: 0,
        }
    }

    pub fn hide(&mut self, seen: &Listed, quota: f64, fold: usize, marks: &mut Marks) {
        let (share, before, mut first) = (quota / seen.cells.len() as f64, marks.gap_count, 0);
        for group in seen.cells.chunk_by(|a, b| self.by_cell && a == b) {
            let weighted = |&odds: &f32| MOST_HELD_OUT_SHARE.min(share * f64::from(odds));
            let arc = self.odds.get(first).map_or(share, weighted);
            if (f64::from(self.places[first]) - fold as f64 * arc).rem_euclid(1.0) < arc {
                marks.hide(GapKind::Scattered, first..first + group.len());
            }
            first += group.len();
        }
        self.gap_count += marks.gap_count - before;
    }
}

/// The product over the modes of the odds that a cell of its slice is missing, scaled to a mean of 1.
fn odds(sample: &Sample) -> Vec<f32> {
    let (indexer, cells) = (Indexer::new(sample.frame.shape()), &sample.seen.cells);
    let distinct = cells.chunk_by(|a, b| a == b).map(|repeats| repeats[0]);
    let is_scattered = |&cell: &usize| {
        sample
            .gaps
            .pattern(cell)
            .is_some_and(|pattern| pattern.kind == GapKind::Scattered)
    };
    let observed = indexer.count_by_slice(distinct);
    let missing = indexer.count_by_slice((0..sample.frame.cell_count()).filter(is_scattered));
    let by_slice = observed.iter().zip(&missing);
    let by_slice: Vec<_> = by_slice
        .map(|(observed, missing)| shrunken_odds(observed, missing))
        .collect();
    let product = |&cell: &usize| -> f64 {
        indexer
            .indices(cell)
            .zip(&by_slice)
            .map(|(index, odds)| odds[index])
            .product()
    };
    let odds: Vec<f64> = cells.iter().map(product).collect();
    let mean = odds.iter().sum::<f64>() / odds.len() as f64;
    odds.iter()
        .filter(|_| mean > 0.0)
        .map(|odds| (odds / mean) as f32)
        .collect()
}

/// Each slice's odds under a beta prior that is fitted by moments, so that chance differences vanish.
fn shrunken_odds(observed: &[usize], missing: &[usize]) -> Vec<f64> {
    let slices = || {
        observed
            .iter()
            .zip(missing)
            .map(|(&seen, &gaps)| (seen as f64, gaps as f64))
    };
    let cells: f64 = slices().map(|(seen, gaps)| seen + gaps).sum();
    let rate = missing.iter().sum::<usize>() as f64 / cells;
    let excess = |(seen, gaps): (f64, f64)| {
        (gaps - (seen + gaps) * rate).powi(2) / (seen + gaps) - rate * (1.0 - rate)
    };
    let excess_variance: f64 = slices()
        .filter(|&slice| slice != (0.0, 0.0))
        .map(excess)
        .sum();
    if excess_variance <= 0.0 {
        return vec![1.0; observed.len()];
    }
    let prior = (rate * (1.0 - rate) * cells / excess_variance - 1.0).max(0.1);
    slices()
        .map(|(seen, gaps)| (gaps / rate + prior) / (seen / (1.0 - rate) + prior))
        .collect()
}
