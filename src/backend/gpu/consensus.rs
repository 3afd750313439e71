//! The data step of completion, fused with every block's reflection.

use super::arena::Scratch;
use super::entrywise::for_each_slab;
use super::kernel::{Call, Kernel, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::{Backend, Consensus, Entrywise, Slot};

static CONSENSUS: Kernel = kernel!("consensus", "sums", "cells");

/// With its other arrays, this many states fill the eight bindings that every adapter has.
const STATES_AT_ONCE: usize = 4;

pub(super) fn run(gpu: &Gpu, consensus: Consensus<Array>, sums: Slot<Gpu>) {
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
    // `given` is the next estimate, when there are too many states to find it in the same pass.
    let pass = |first: usize, given: Option<&Array>, estimate: &Array, sums: Slot<Gpu>| {
        let states = &states[first..states.len().min(first + STATES_AT_ONCE)];
        let last = first + states.len() == steps.len();
        let [step0, step1, step2, step3] =
            [0, 1, 2, 3].map(|at| steps.get(first + at).copied().unwrap_or(0.0));
        let unused = [0, 1, 2, 3].map(|which| gpu.placeholder(which));
        for_each_slab(
            gpu,
            estimate,
            Some(sums),
            first > 0,
            |slab, len, partials, workgroups| {
                let state = |at: usize| {
                    states
                        .get(at)
                        .map_or(&unused[at], |state| &state.slabs[slab])
                };
                gpu.dispatch(Call {
                    kernel: &CONSENSUS,
                    constants: &scalars![
                        states = states.len(),
                        counted = counts.is_some(),
                        given = given.is_some(),
                        last
                    ],
                    params: &scalars![
                        len,
                        rescale,
                        total_step,
                        step0,
                        step1,
                        step2,
                        step3,
                        pull_step = pull.step,
                        limit = pull.limit
                    ],
                    reads: &[
                        &given.unwrap_or(means).slabs[slab],
                        counts.map_or(&unused[0], |counts| &counts.slabs[slab]),
                    ],
                    writes: &[
                        &estimate.slabs[slab],
                        state(0),
                        state(1),
                        state(2),
                        state(3),
                        partials,
                    ],
                    workgroups,
                });
            },
        );
    };
    if states.len() <= STATES_AT_ONCE {
        return pass(0, None, estimate, sums);
    }
    gpu.with_scratch(Scratch::Tensor, estimate.len, |next| {
        let terms: Vec<_> = steps
            .iter()
            .map(|step| step / total_step)
            .zip(states.iter())
            .collect();
        gpu.combine(next, 0.0, &terms);
        let data: Vec<&Array> = [means].into_iter().chain(counts).collect();
        gpu.entrywise(Entrywise::FitCells(pull), next, &data, None);
        for first in (0..states.len()).step_by(STATES_AT_ONCE) {
            pass(
                first,
                Some(next),
                estimate,
                Slot {
                    array: sums.array,
                    index: sums.index,
                },
            );
        }
    });
}
