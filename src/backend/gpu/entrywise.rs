//! Entrywise passes, and the second stage of their sums.

use super::arena::{Scratch, Slab};
use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::entrywise::LEAST_DIVISOR;
use crate::backend::{Entrywise, Slot};

static ENTRYWISE: Kernel = kernel!("entrywise", "sums", "cells", "losses");
static TOTAL: Kernel = kernel!("total", "sums");

/// Workgroups of one pass: each strides over the slab and leaves one pair of sums.
const MOST_WORKGROUPS: usize = 4096;

/// The shader's number for the operation, and its scalars.
fn encode(op: Entrywise) -> (usize, [f64; 4]) {
    let one = |value| [value, 0.0, 0.0, 0.0];
    match op {
        Entrywise::Fill(value) => (0, one(value)),
        Entrywise::Combine(factors) => (1, factors),
        Entrywise::Multiply => (2, one(0.0)),
        Entrywise::Divide { shift } => (3, one(shift)),
        Entrywise::PseudoInvert { cutoff } => (4, one(cutoff)),
        Entrywise::Dot => (5, one(0.0)),
        Entrywise::Exp => (6, one(0.0)),
        Entrywise::Power(degree) => (7, one(degree.into())),
        Entrywise::Relax { relax } => (8, one(relax)),
        Entrywise::Reflect { rescale, step } => (9, [rescale, step, 0.0, 0.0]),
        Entrywise::FitCells(pull) => (10, [pull.step, pull.limit, 0.0, 0.0]),
        Entrywise::LossProx { threshold, .. } => (11, one(threshold)),
        Entrywise::SoftGain { threshold } => (12, one(threshold)),
        Entrywise::LossSlope(_) => (13, one(0.0)),
        Entrywise::LossCurvature(_) => (20, one(0.0)),
        Entrywise::Log => (14, one(0.0)),
        Entrywise::Root => (15, one(0.0)),
        Entrywise::Observed => (19, one(0.0)),
        Entrywise::Larger => (16, one(0.0)),
        Entrywise::Quotient { cutoff } => (17, [cutoff, LEAST_DIVISOR, 0.0, 0.0]),
        Entrywise::Miss { grain, range } => (18, [grain, range[0], range[1], 0.0]),
    }
}

pub(super) fn run(
    gpu: &Gpu,
    op: Entrywise,
    array: &Array,
    inputs: &[&Array],
    sums: Option<Slot<Gpu>>,
) {
    let (operation, [k0, k1, k2, k3]) = encode(op);
    let loss: usize = match op {
        Entrywise::LossProx { loss, .. }
        | Entrywise::LossSlope(loss)
        | Entrywise::LossCurvature(loss) => loss as usize,
        _ => 0,
    };
    let constants = scalars![
        operation,
        loss,
        inputs = inputs.len(),
        summing = sums.is_some()
    ];
    let unused = gpu.placeholder(0);
    for_each_slab(
        gpu,
        array,
        sums,
        false,
        |slab, len, partials, workgroups| {
            let reads = [0, 1, 2].map(|which| {
                inputs
                    .get(which)
                    .map_or(&unused, |input| &input.slabs[slab])
            });
            let params = scalars![len, k0, k1, k2, k3];
            gpu.dispatch(Call {
                kernel: &ENTRYWISE,
                constants: &constants,
                params: &params,
                reads: &reads,
                writes: &[&array.slabs[slab], partials],
                workgroups,
            });
        },
    );
}

/// Calls `pass` with each slab's number and length, a buffer for partial sums and a count of
/// workgroups, and totals the partial sums in the slot, on top of what it holds if `continues`.
pub(super) fn for_each_slab(
    gpu: &Gpu,
    array: &Array,
    sums: Option<Slot<Gpu>>,
    continues: bool,
    pass: impl Fn(usize, usize, &Slab, usize),
) {
    let most = MOST_WORKGROUPS.min(gpu.link.context.slab_len / 2);
    gpu.with_scratch(Scratch::PartialSums, 2 * most, |partials| {
        for (slab, (_, len)) in array.parts(gpu).enumerate() {
            let workgroups = len.div_ceil(8 * THREADS).min(most);
            pass(slab, len, &partials.slabs[0], workgroups);
            if let Some(slot) = &sums {
                let params = scalars![
                    count = workgroups,
                    slot = slot.index,
                    continues = continues || slab > 0
                ];
                gpu.dispatch(Call {
                    kernel: &TOTAL,
                    constants: &[],
                    params: &params,
                    reads: &[&partials.slabs[0]],
                    writes: &[slot.array.whole(gpu)],
                    workgroups: 1,
                });
            }
        }
    });
}
