//! One sweep over groups of similar patches, as both backends see it.
//!
//! The tensor is `[frames, rows, columns, channels]`, with sizes of 1 for modes that it lacks. A
//! *place* is an index into the first three, and a patch is named by the place of its first corner.

use rayon::prelude::*;

use super::Storage;
use crate::data::Real;

/// The number of patches in a group. Their sample covariance models the group.
pub(crate) const NEIGHBOURS: usize = 64;
/// The nearest of those, which are each fitted again from their own observations.
pub(crate) const REFITS: usize = 16;
/// A candidate's number replaces the low bits of its distance, so that an integer sort ranks them.
pub(crate) const MOST_CANDIDATES: usize = 2048;
pub(crate) const MOST_PATCH_CELLS: usize = 512;
pub(crate) const MOST_WINDOW_FRAMES: usize = 64;
/// The least ridge, as a fraction of the group's total variance. It keeps a system definite in f32.
pub(crate) const LEAST_RIDGE: f64 = 1e-5;
/// A group's weight is `(noise / (noise + variance))` to this power.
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

/// One step of harmonic inpainting. Each missing cell moves towards the mean of its neighbours, plus a
/// detail (value less neighbours' mean) predicted from the observed channels at its place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Diffusion {
    pub shape: [usize; 3],
    pub channels: usize,
    /// The weight of the neighbours along each mode.
    pub weights: [f64; 3],
    /// The correlation between the details of any two channels, in `[0, 1)`.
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
    /// A group's noise variance is `noise + noise_share * variance`, and `noise` is positive.
    pub noise: f64,
    pub noise_share: f64,
    /// A neighbour beyond the refits has the weight `(last refit's distance / its distance)^falloff`.
    pub falloff: f64,
    /// The fraction of cells that were observed. The cost of a group grows with it.
    pub observed_share: f64,
    /// The result's share in the running mean.
    pub mean_share: f64,
    /// The next sweep starts beyond the result, by this share of its step from the last result.
    pub momentum: f64,
}

/// The arrays that sweeps update.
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
    pub fn new<B: Storage<Array = A>>(backend: &B, sweep: &PatchSweep, estimate: A) -> Self {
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
