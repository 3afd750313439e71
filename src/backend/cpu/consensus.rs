//! The data step of completion and every block's reflection, while the entries are in cache.

use rayon::prelude::*;

use super::entrywise::{RUN, apply};
use super::{CpuReal, GRAIN, add_pairs};
use crate::backend::{Consensus, Entrywise};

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
    let mut pieces: Vec<(&mut [T], Vec<&mut [T]>)> = estimate
        .chunks_mut(GRAIN)
        .map(|piece| (piece, Vec::new()))
        .collect();
    for state in states {
        pieces
            .iter_mut()
            .zip(state.chunks_mut(GRAIN))
            .for_each(|(piece, part)| piece.1.push(part));
    }
    let update = |(at, (estimate, mut states)): (usize, (&mut [T], Vec<&mut [T]>))| {
        let mut buffer = [T::of(0.0); RUN];
        let mut sums = [0.0; 2];
        for (run, previous) in estimate.chunks_mut(RUN).enumerate() {
            let (local, start) = (run * RUN, at * GRAIN + run * RUN);
            let next = &mut buffer[..previous.len()];
            for (group, (states, steps)) in states.chunks(3).zip(steps.chunks(3)).enumerate() {
                let mut factors = [group.min(1) as f64, 0.0, 0.0, 0.0];
                let mut inputs: [&[T]; 3] = [&[]; 3];
                for (which, (state, step)) in states.iter().zip(steps).enumerate() {
                    (inputs[which], factors[which + 1]) = (&state[local..], step / total_step);
                }
                apply(Entrywise::Combine(factors), next, &inputs[..states.len()]);
            }
            match counts {
                Some(counts) => apply(
                    Entrywise::FitCells(pull),
                    next,
                    &[&means[start..], &counts[start..]],
                ),
                None => apply(Entrywise::FitCells(pull), next, &[&means[start..]]),
            };
            for (state, &step) in states.iter_mut().zip(steps) {
                let state = &mut state[local..][..next.len()];
                sums = add_pairs([
                    sums,
                    apply(
                        Entrywise::Reflect { rescale, step },
                        state,
                        &[next, previous],
                    ),
                ]);
            }
            previous.copy_from_slice(next);
        }
        sums
    };
    add_pairs(
        pieces
            .into_par_iter()
            .enumerate()
            .map(update)
            .collect::<Vec<_>>(),
    )
}
