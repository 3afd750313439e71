//! A sweep over groups of patches. Groups are fitted in parallel and added up in their order, so
//! that the result does not depend on the number of threads.

mod group;
mod search;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use self::group::Group;
use self::search::Search;
use super::entrywise;
use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::Entrywise;
use crate::backend::patches::{PatchArrays, PatchSweep, REFITS, is_set};

/// The groups that a thread takes at a time, and how many such turns lie between two additions.
const TURN: usize = 16;
const TURNS_A_THREAD: usize = 8;

/// What a turn's groups add to the tensor.
struct Refitted<T> {
    corners: Vec<[usize; REFITS]>,
    weights: Vec<T>,
    steps: Vec<T>,
}

struct Turn<'a, T> {
    sweep: &'a PatchSweep,
    references: &'a [u32],
    arrays: [&'a [T]; 2],
    observed: &'a [u32],
}

impl<T: CpuReal> WithSimd for Turn<'_, T> {
    type Output = Refitted<T>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Refitted<T> {
        let ([guide, estimate], len) = (self.arrays, self.sweep.patch_cells() * REFITS);
        let (mut search, mut group) =
            (Search::new(self.sweep, guide), Group::new(simd, self.sweep));
        let mut refitted = Refitted {
            corners: Vec::new(),
            weights: Vec::new(),
            steps: bytemuck::zeroed_vec(len * self.references.len()),
        };
        for (&reference, steps) in self
            .references
            .iter()
            .zip(refitted.steps.chunks_exact_mut(len))
        {
            let corners = search.neighbours(simd, reference as usize);
            refitted.weights.push(group.refit(
                &corners,
                &search.roots(),
                estimate,
                self.observed,
                steps,
            ));
            refitted
                .corners
                .push(std::array::from_fn(|rank| corners[rank]));
        }
        refitted
    }
}

impl<T: CpuReal> Refitted<T> {
    fn add_to(&self, sweep: &PatchSweep, sums: &mut [T], weights: &mut [T]) {
        let (lines, channels, columns) = (sweep.lines(), sweep.channels, sweep.patch[2]);
        let groups = self.corners.iter().zip(&self.weights);
        for ((corners, &weight), steps) in
            groups.zip(self.steps.chunks_exact(sweep.patch_cells() * REFITS))
        {
            let steps = steps
                .as_chunks::<REFITS>()
                .0
                .chunks_exact(columns * channels);
            for (line, steps) in lines.iter().zip(steps) {
                for (refit, corner) in corners.iter().enumerate() {
                    let sums = &mut sums[(corner + line) * channels..][..steps.len()];
                    sums.iter_mut()
                        .zip(steps)
                        .for_each(|(sum, steps)| *sum += weight * steps[refit]);
                    weights[corner + line..][..columns]
                        .iter_mut()
                        .for_each(|sum| *sum += weight);
                }
            }
        }
    }
}

pub(super) fn sweep<T: CpuReal>(
    sweep: &PatchSweep,
    references: &[u32],
    observed: &[u32],
    arrays: &mut PatchArrays<Vec<T>>,
) {
    let PatchArrays {
        estimate,
        guide,
        sums,
        weights,
        ..
    } = arrays;
    guide.resize(sweep.places() + search::margin(sweep), T::of(0.0));
    let share = T::of(1.0 / sweep.channels as f64);
    let mean = |(guide, cells): (&mut T, &[T])| {
        *guide = cells.iter().fold(T::of(0.0), |sum, &cell| sum + cell) * share
    };
    guide
        .par_iter_mut()
        .zip(estimate.par_chunks(sweep.channels))
        .with_min_len(GRAIN)
        .for_each(mean);

    let (read, mut waiting) = ([&guide[..], &estimate[..]], Vec::<Refitted<T>>::new());
    let turn = |references| {
        pulp::Arch::new().dispatch(Turn {
            sweep,
            references,
            arrays: read,
            observed,
        })
    };
    let batches = references.chunks(TURN * TURNS_A_THREAD * rayon::current_num_threads());
    for batch in batches.chain([&[][..]]) {
        let add = || {
            waiting
                .iter()
                .for_each(|refitted| refitted.add_to(sweep, sums, weights))
        };
        waiting = rayon::join(add, || {
            batch.par_chunks(TURN).with_max_len(1).map(turn).collect()
        })
        .1;
    }
    average(sweep, observed, arrays);

    let PatchArrays {
        estimate,
        last,
        mean,
        ..
    } = arrays;
    let (share, momentum) = (sweep.mean_share, sweep.momentum);
    if share > 0.0 {
        entrywise::run(
            Entrywise::Combine([1.0 - share, share, 0.0, 0.0]),
            mean,
            &[estimate],
        );
    }
    entrywise::run(
        Entrywise::Combine([-momentum, 1.0 + momentum, 0.0, 0.0]),
        last,
        &[estimate],
    );
    std::mem::swap(last, estimate);
}

/// Moves the missing cells, a layer of tiles at a time, and clears the sums.
fn average<T: CpuReal>(sweep: &PatchSweep, observed: &[u32], arrays: &mut PatchArrays<Vec<T>>) {
    let ([frames, rows, columns], tiles, channels) = (sweep.shape, sweep.tiles(), sweep.channels);
    let (places, layer_tiles) = match frames {
        1 => (sweep.tile[1] * columns, tiles[2]),
        _ => (sweep.tile[0] * rows * columns, tiles[1] * tiles[2]),
    };
    let layers = (
        arrays.estimate.par_chunks_mut(places * channels),
        arrays.sums.par_chunks_mut(places * channels),
        arrays.weights.par_chunks_mut(places),
        arrays.movement.par_chunks_mut(layer_tiles),
    );
    layers
        .into_par_iter()
        .enumerate()
        .for_each(|(layer, (estimate, sums, weights, movement))| {
            let mut totals = vec![[0.0; 2]; movement.len()];
            for (line, weights) in weights.chunks_mut(columns).enumerate() {
                let pieces = weights
                    .chunks_mut(sweep.tile[2])
                    .zip(&mut totals[line % rows / sweep.tile[1] * tiles[2]..]);
                for ((weights, [squares, moved]), start) in
                    pieces.zip((line * columns..).step_by(sweep.tile[2]))
                {
                    for (place, weight) in (start..)
                        .zip(weights)
                        .filter(|(_, weight)| **weight > T::of(0.0))
                    {
                        let gain = std::mem::replace(weight, T::of(0.0)).wide().recip();
                        for cell in place * channels..(place + 1) * channels {
                            let is_gap = f64::from(u8::from(!is_set(
                                observed,
                                layer * places * channels + cell,
                            )));
                            let step = is_gap
                                * gain
                                * std::mem::replace(&mut sums[cell], T::of(0.0)).wide();
                            estimate[cell] += T::of(step);
                            (*squares, *moved) = (*squares + step * step, *moved + is_gap);
                        }
                    }
                }
            }
            for (movement, [squares, moved]) in movement
                .iter_mut()
                .zip(totals)
                .filter(|(_, [_, moved])| *moved > 0.0)
            {
                *movement = T::of(squares / moved);
            }
        });
}
