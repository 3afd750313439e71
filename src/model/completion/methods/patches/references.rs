//! Chooses a sweep's reference patches: in tiles with gaps, and most where the estimate still changes.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use crate::backend::patches::{PatchSweep, REFITS, is_set};
use crate::data::generator;

/// A tile's priority is this power of its mean squared change, smoothed by this factor each sweep.
const POWER: f64 = 0.3;
const MEMORY: f64 = 0.5;
/// No tile gets more than this many times the mean number of references.
const GREATEST_PRIORITY: f64 = 8.0;

pub(super) struct References {
    /// The tiles with gaps. Frames vary fastest, so that consecutive groups read the same patches.
    tiles: Vec<usize>,
    /// The tiles' priorities, whose mean is 1.
    priorities: Vec<f64>,
    random: ChaCha8Rng,
}

impl References {
    pub fn new(sweep: &PatchSweep, observed: &[u32]) -> Self {
        let ([frames, rows, columns], tile) = (sweep.tiles(), sweep.tile);
        let mut has_gaps = vec![false; frames * rows * columns];
        let width = sweep.shape[2] * sweep.channels;
        for line in 0..sweep.shape[0] * sweep.shape[1] {
            let first = (line / sweep.shape[1] / tile[0] * rows + line % sweep.shape[1] / tile[1])
                * columns;
            let starts = (0..width).step_by(tile[2] * sweep.channels);
            for (has_gaps, start) in has_gaps[first..].iter_mut().zip(starts) {
                let mut cells = start..width.min(start + tile[2] * sweep.channels);
                *has_gaps = *has_gaps || cells.any(|cell| !is_set(observed, line * width + cell));
            }
        }
        let in_turn = (0..has_gaps.len()).map(|at| at % frames * rows * columns + at / frames);
        let tiles: Vec<usize> = in_turn.filter(|&tile| has_gaps[tile]).collect();
        Self {
            priorities: vec![1.0; tiles.len()],
            tiles,
            random: generator(0, 14),
        }
    }

    /// Updates the priorities from each tile's mean squared change, and returns the root of their mean.
    pub fn follow(&mut self, movement: &[f64], is_first: bool) -> f64 {
        let count = self.tiles.len().max(1) as f64;
        let scores: Vec<f64> = self
            .tiles
            .par_iter()
            .with_min_len(1 << 14)
            .map(|&tile| movement[tile].powf(POWER))
            .collect();
        let (usual, memory) = (
            scores.iter().sum::<f64>() / count,
            if is_first { 0.0 } else { MEMORY },
        );
        for (priority, score) in self
            .priorities
            .iter_mut()
            .zip(scores)
            .filter(|_| usual > 0.0)
        {
            *priority = memory * *priority + (1.0 - memory) * score / usual;
        }
        (self.tiles.iter().map(|&tile| movement[tile]).sum::<f64>() / count).sqrt()
    }

    /// The corners of patches around random places, so that about `coverage` refits reach each gap.
    pub fn draw(&mut self, sweep: &PatchSweep, coverage: f64) -> Vec<u32> {
        let [tile_places, patch_places] =
            [sweep.tile, sweep.patch].map(|sides| sides.iter().product::<usize>() as f64);
        let rate = coverage * tile_places / (REFITS as f64 * patch_places);
        let ([_, rows, columns], corners, mut drawn) = (sweep.tiles(), sweep.corners(), Vec::new());
        // This is systematic sampling: a tile's fractional count carries over to the next tile.
        let mut owed: f64 = self.random.random();
        for (&tile, priority) in self.tiles.iter().zip(&self.priorities) {
            owed += rate * priority.min(GREATEST_PRIORITY);
            let index = [tile / columns / rows, tile / columns % rows, tile % columns];
            for _ in 0..owed as usize {
                let corner = [0, 1, 2].map(|mode| {
                    let halves = 2 * index[mode] * sweep.tile[mode]
                        + self.random.random_range(0..2 * sweep.tile[mode]);
                    ((halves + 1).saturating_sub(sweep.patch[mode]) / 2).min(corners[mode] - 1)
                });
                drawn.push(sweep.place(corner) as u32);
            }
            owed = owed.fract();
        }
        drawn
    }
}
