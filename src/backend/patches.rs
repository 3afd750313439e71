//! One sweep over groups of similar patches, as both backends see it.
//!
//! The tensor is `[frames, rows, columns, channels]`, with sizes of 1 for modes that it lacks. A
//! *place* is an index into the first three, and a patch is named by the place of its first corner.

use rayon::prelude::*;

use super::Backend;
use crate::data::Real;

/// The patches in a group, whose spread is its covariance.
pub(crate) const NEIGHBOURS: usize = 64;
/// The nearest of those, which are each fitted again from their own observations.
pub(crate) const REFITS: usize = 16;
/// A candidate's number takes the low bits of its distance, so that one sort of words ranks them.
pub(crate) const MOST_CANDIDATES: usize = 2048;
pub(crate) const MOST_PATCH_CELLS: usize = 512;
pub(crate) const MOST_WINDOW_FRAMES: usize = 64;
/// Keeps a system definite in f32. It is a share of the group's total variance.
pub(crate) const LEAST_RIDGE: f64 = 1e-5;
/// A group counts by the noise's share of its variance, to this power.
pub(crate) const WEIGHT_POWER: f64 = 0.3;

/// A bit for each cell, from the lowest of the first word, which is set unless the cell is NaN. A spare word
/// follows.
pub(crate) fn pack_flags<T: Real>(values: &[T]) -> Vec<u32> {
    let word = |cells: &[T]| {
        let flags = cells.iter().map(|value| u32::from(!value.wide().is_nan()));
        flags
            .enumerate()
            .fold(0, |word, (bit, flag)| word | flag << bit)
    };
    let mut words: Vec<u32> = values
        .par_chunks(32)
        .with_min_len(1 << 12)
        .map(word)
        .collect();
    words.resize(values.len() / 32 + 2, 0);
    words
}

pub(crate) fn without(mut flags: Vec<u32>, cells: impl Iterator<Item = usize>) -> Vec<u32> {
    cells.for_each(|cell| flags[cell / 32] &= !(1 << (cell % 32)));
    flags
}

#[inline(always)]
pub(crate) fn is_set(flags: &[u32], cell: usize) -> bool {
    flags[cell / 32] >> (cell % 32) & 1 == 1
}

/// One step towards a membrane through the observations: each missing cell seeks the mean of its
/// neighbours, plus what the observed channels at its place say of the detail there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Diffusion {
    pub shape: [usize; 3],
    pub channels: usize,
    /// Of the neighbours along each mode.
    pub weights: [f64; 3],
    /// Between the details of any two channels, from 0 to under 1.
    pub correlation: f64,
    /// The factor on the step from the estimate before last.
    pub relaxation: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PatchSweep {
    pub shape: [usize; 3],
    pub channels: usize,
    pub patch: [usize; 3],
    /// The corners that are searched. In each frame they lie around the best match in the one before.
    pub window: [usize; 3],
    /// The places whose movement is measured together. Their number is a power of two, up to 256.
    pub tile: [usize; 3],
    /// A group's noise is this variance, which is above 0, plus that share of its own.
    pub noise: f64,
    pub noise_share: f64,
    /// A neighbour beyond the refits counts by their distance over its own, to this power.
    pub falloff: f64,
    /// The share of the cells that were observed, which the time of a group grows with.
    pub observed_share: f64,
    /// The result's share in the running mean.
    pub mean_share: f64,
    /// The next sweep starts beyond the result, by this share of its step from the last result.
    pub momentum: f64,
}

/// What sweeps work on.
pub(crate) struct PatchArrays<A> {
    /// Where the next sweep starts.
    pub(super) estimate: A,
    /// The result of the last sweep, and the running mean of the results.
    pub(super) last: A,
    pub(super) mean: A,
    /// For each tile, the mean square of its gaps' steps when a group last reached them.
    pub movement: A,
    /// The mean of each place's channels, which the search compares.
    pub(super) guide: A,
    /// Whether that is the guide of the estimate as it now is.
    pub(super) is_guided: bool,
    /// The weighted steps of each cell, and the weights of each place. Between sweeps they are zero.
    pub(super) sums: A,
    pub(super) weights: A,
}

impl<A> PatchArrays<A> {
    pub fn new<B: Backend<Array = A>>(backend: &B, sweep: &PatchSweep, estimate: A) -> Self {
        let cells = || backend.zeros(sweep.places() * sweep.channels);
        Self {
            estimate,
            last: cells(),
            mean: cells(),
            movement: backend.upload_wide(vec![1.0; sweep.tiles().iter().product()]),
            guide: backend.zeros(sweep.places()),
            is_guided: false,
            sums: cells(),
            weights: backend.zeros(sweep.places()),
        }
    }

    pub fn estimate_mut(&mut self) -> &mut A {
        self.is_guided = false;
        &mut self.estimate
    }

    /// The mean, if any sweep has had a share in it, or else the last result.
    pub fn into_result(self, has_mean: bool) -> A {
        if has_mean { self.mean } else { self.last }
    }
}

impl PatchSweep {
    pub fn places(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn place(&self, [frame, row, column]: [usize; 3]) -> usize {
        (frame * self.shape[1] + row) * self.shape[2] + column
    }

    pub fn indices(&self, place: usize) -> [usize; 3] {
        let [_, rows, columns] = self.shape;
        [
            place / columns / rows,
            place / columns % rows,
            place % columns,
        ]
    }

    /// How many corners a patch can have along each mode.
    pub fn corners(&self) -> [usize; 3] {
        [0, 1, 2].map(|mode| self.shape[mode] + 1 - self.patch[mode])
    }

    pub fn tiles(&self) -> [usize; 3] {
        [0, 1, 2].map(|mode| self.shape[mode].div_ceil(self.tile[mode]))
    }

    pub fn patch_cells(&self) -> usize {
        self.patch.iter().product::<usize>() * self.channels
    }

    /// The first place of each row of a patch, from its corner.
    pub fn lines(&self) -> Vec<usize> {
        let [frames, rows, _] = self.patch;
        (0..frames * rows)
            .map(|line| self.place([line / rows, line % rows, 0]))
            .collect()
    }

    /// The first corner of the window around `centre` along a mode.
    pub fn window_start(&self, mode: usize, centre: usize) -> usize {
        centre
            .saturating_sub(self.window[mode] / 2)
            .min(self.corners()[mode] - self.window[mode])
    }
}
