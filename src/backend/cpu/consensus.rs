//! The data step of completion and every block's reflection, in one pass over all the arrays.

use rayon::prelude::*;

use super::entrywise::{LANES, fit_cell, halve};
use super::pieces::{GRAIN, add_pairs};
use super::simd::{CpuReal, vectorised};
use crate::backend::{CellPull, Consensus};

/// One thread's part of each array.
struct Piece<'a, T> {
    estimate: &'a mut [T],
    states: Vec<&'a mut [T]>,
    means: &'a [T],
    counts: Option<&'a [T]>,
}

struct Rule<T> {
    /// Each block's share of the total step.
    shares: Vec<T>,
    rescale: T,
    pull: CellPull,
}

pub(super) fn run<T: CpuReal>(consensus: Consensus<Vec<T>>) -> [f64; 2] {
    let Consensus {
        states,
        steps,
        rescale,
        estimate,
        means,
        counts,
        pull,
    } = consensus;
    let total_step: f64 = steps.iter().sum();
    let rule = Rule {
        shares: steps.iter().map(|step| T::of(step / total_step)).collect(),
        rescale: T::of(rescale),
        pull,
    };
    let piece = |(at, estimate)| Piece {
        estimate,
        states: Vec::new(),
        means: &means[at * GRAIN..],
        counts: counts.map(|counts| &counts[at * GRAIN..]),
    };
    let mut pieces: Vec<Piece<T>> = estimate.chunks_mut(GRAIN).enumerate().map(piece).collect();
    for state in states {
        pieces
            .iter_mut()
            .zip(state.chunks_mut(GRAIN))
            .for_each(|(piece, part)| piece.states.push(part));
    }
    let update = |mut piece: Piece<T>| {
        let (len, whole) = (piece.estimate.len(), piece.estimate.len() / LANES * LANES);
        vectorised(
            #[inline(always)]
            || {
                add_pairs([
                    piece.update::<LANES>(&rule, 0..whole),
                    piece.update::<1>(&rule, whole..len),
                ])
            },
        )
    };
    add_pairs(pieces.into_par_iter().map(update).collect::<Vec<_>>()).map(|sum| sum * total_step)
}

#[inline(always)]
fn lanes<T: Copy, const N: usize>(array: &[T], at: usize) -> [T; N] {
    *array[at..]
        .first_chunk()
        .expect("the range is whole chunks")
}

impl<T: CpuReal> Piece<'_, T> {
    #[inline(always)]
    fn update<const N: usize>(
        &mut self,
        rule: &Rule<T>,
        range: std::ops::Range<usize>,
    ) -> [f64; 2] {
        let (zeros, rescale, pull) = ([T::of(0.0); N], rule.rescale, rule.pull);
        let (mut movement, mut multiplier) = (zeros, zeros);
        for at in range.step_by(N) {
            let mut next = zeros;
            for (state, &share) in self.states.iter().zip(&rule.shares) {
                let z = lanes::<T, N>(state, at);
                (0..N).for_each(|lane| next[lane] += share * z[lane]);
            }
            let (means, previous) = (
                lanes::<T, N>(self.means, at),
                lanes::<T, N>(self.estimate, at),
            );
            let counts = self
                .counts
                .map_or([T::of(1.0); N], |counts| lanes(counts, at));
            for lane in 0..N {
                next[lane] = fit_cell(pull, next[lane], means[lane], counts[lane]);
                movement[lane] += (next[lane] - previous[lane]) * (next[lane] - previous[lane]);
            }
            self.estimate[at..][..N].copy_from_slice(&next);
            for (state, &share) in self.states.iter_mut().zip(&rule.shares) {
                let mut z = lanes::<T, N>(state, at);
                for lane in 0..N {
                    let gap = z[lane] - next[lane];
                    multiplier[lane] += share * gap * gap;
                    z[lane] = next[lane] - rescale * gap;
                }
                state[at..][..N].copy_from_slice(&z);
            }
        }
        // Without the fences the compiler interleaves the two sums, and the loop with them.
        [
            halve(std::hint::black_box(movement)).wide(),
            halve(std::hint::black_box(multiplier)).wide(),
        ]
    }
}
