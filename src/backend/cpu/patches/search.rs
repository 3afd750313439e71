//! Finds the patches most like a reference, with a column of the window in each vector lane.

use bytemuck::{Zeroable, cast_slice, pod_read_unaligned};
use pulp::Simd;

use crate::backend::cpu::simd::{CpuReal, lane_count};
use crate::backend::patches::{
    MOST_CANDIDATES, MOST_WINDOW_FRAMES, NEIGHBOURS, PatchSweep, REFITS,
};

/// The rows of the window whose distances are summed at once.
const UNROLL: usize = 4;
const NUMBER: u32 = MOST_CANDIDATES as u32 - 1;

pub(super) struct Search<'a, T> {
    sweep: &'a PatchSweep,
    /// The mean of each place's channels, followed by a margin.
    guide: &'a [T],
    /// The offsets of a patch's places from its corner.
    places: Vec<usize>,
    /// The candidates' keys in one frame, and the best keys of all frames so far.
    keys: Vec<u32>,
    best: Vec<u32>,
}

/// What the guide needs beyond its places, for rows and lanes that overhang.
pub(super) fn margin(sweep: &PatchSweep) -> usize {
    UNROLL * sweep.shape[2] + 16
}

impl<'a, T: CpuReal> Search<'a, T> {
    pub fn new(sweep: &'a PatchSweep, guide: &'a [T]) -> Self {
        let line = |first: usize| first..first + sweep.patch[2];
        Self {
            sweep,
            guide,
            places: sweep.lines().into_iter().flat_map(line).collect(),
            keys: vec![0; sweep.window[1] * sweep.window[2]],
            best: Vec::new(),
        }
    }

    /// Returns the reference and then its neighbours, nearest first. If there are too few, they repeat.
    #[inline(always)]
    pub fn neighbours<S: Simd>(&mut self, simd: S, reference: usize) -> [usize; NEIGHBOURS] {
        let sweep = self.sweep;
        let ([reference_frame, row, column], [frames, _, columns]) =
            (sweep.indices(reference), sweep.window);
        let (first, area) = (sweep.window_start(0, reference_frame), self.keys.len());
        let (mut origins, mut worst) = ([0; MOST_WINDOW_FRAMES], u32::MAX);
        let (mut centre, onwards) = ([row, column], reference_frame..first + frames);
        self.best.clear();
        for frame in onwards.chain((first..reference_frame).rev()) {
            if frame + 1 == reference_frame {
                centre = [row, column];
            }
            let start = [1, 2].map(|mode| sweep.window_start(mode, centre[mode - 1]));
            origins[frame - first] = sweep.place([frame, start[0], start[1]]);
            self.measure(
                simd,
                reference,
                origins[frame - first],
                (frame - first) * area,
            );
            if frame == reference_frame {
                self.keys[(row - start[0]) * columns + column - start[1]] = 0;
            } else {
                let nearest = self
                    .keys
                    .iter()
                    .fold(u32::MAX, |least, &key| least.min(key));
                let nearest = (nearest & NUMBER) as usize % area;
                centre = [start[0] + nearest / columns, start[1] + nearest % columns];
            }
            let mut len = self.best.len();
            self.best.resize(len + area, 0);
            for &key in &self.keys {
                self.best[len] = key;
                len += usize::from(key < worst);
            }
            self.best.truncate(len);
            if len >= 2 * NEIGHBOURS {
                worst = *self.best.select_nth_unstable(NEIGHBOURS).1;
                self.best.truncate(NEIGHBOURS);
            }
        }
        self.best.sort_unstable();
        std::array::from_fn(|rank| match self.best[rank % self.best.len()] {
            0 => reference,
            key => {
                let number = (key & NUMBER) as usize;
                origins[number / area] + sweep.place([0, number % area / columns, number % columns])
            }
        })
    }

    /// The root of each of those neighbours' weights.
    pub fn roots(&self) -> [T; NEIGHBOURS] {
        let distance =
            |rank: usize| f32::from_bits(self.best[rank % self.best.len()] & !NUMBER) + 1e-30;
        let (near, power) = (distance(REFITS - 1), self.sweep.falloff as f32 / 2.0);
        std::array::from_fn(|rank| match rank {
            ..REFITS => T::of(1.0),
            _ => T::of((near / distance(rank)).min(1.0).powf(power).into()),
        })
    }

    /// Ranks the window at `origin`, whose candidates are numbered from `first`. No key is 0.
    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S, reference: usize, origin: usize, first: usize) {
        let (lanes, stride, [_, rows, columns]) =
            (lane_count::<T, S>(), self.sweep.shape[2], self.sweep.window);
        let (span, minus) = (
            self.places[self.places.len() - 1] + lanes,
            T::spread(simd, T::of(-1.0)),
        );
        let reference_patch = &self.guide[reference..][..span];
        for row in (0..rows).step_by(UNROLL) {
            for column in (0..columns).step_by(lanes) {
                let from =
                    |more: usize| &self.guide[origin + (row + more) * stride + column..][..span];
                let others = [from(0), from(1), from(2), from(3)];
                let mut sums = [T::Pack::<S>::zeroed(); UNROLL];
                for &place in &self.places {
                    let place = place.min(span - lanes);
                    let value = T::spread(simd, reference_patch[place]);
                    for at in 0..UNROLL {
                        let other =
                            pod_read_unaligned(cast_slice(&others[at][place..place + lanes]));
                        let step = T::fused(simd, other, minus, value);
                        sums[at] = T::fused(simd, step, step, sums[at]);
                    }
                }
                for (row, sums) in (row..rows).zip(cast_slice::<_, T>(&sums).chunks_exact(lanes)) {
                    let at = row * columns + column;
                    let keys = self.keys[at..(row + 1) * columns].iter_mut();
                    for ((key, sum), number) in keys.zip(sums).zip((first + at) as u32..) {
                        *key = ((sum.wide() as f32).to_bits() & !NUMBER) + NUMBER + 1 + number;
                    }
                }
            }
        }
    }
}
