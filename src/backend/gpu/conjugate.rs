//! The two halves of a step of conjugate gradients, each an inner product and one pass that uses it.

use super::arena::Scratch;
use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::LinearSystem;
use crate::backend::entrywise::LEAST_DIVISOR;

static DOT: Kernel = kernel!("conjugate_dot", "sums");
static STEP: Kernel = kernel!("conjugate_step", "sums");

/// The workgroups of a pass over all slabs. Each workgroup of the second pass reads as many sums.
const MOST_WORKGROUPS: usize = 1024;

/// The arrays are those of `conjugate_step.wgsl`.
struct Half<'a> {
    turns: bool,
    is_diagonal: bool,
    restarts: bool,
    floor: f64,
    sizes: &'a Array,
    inputs: [&'a Array; 2],
    outputs: [&'a Array; 2],
}

pub(super) fn advance(gpu: &Gpu, system: &LinearSystem<Gpu>, floor: f64) {
    run(
        gpu,
        &Half {
            turns: false,
            is_diagonal: false,
            restarts: false,
            floor,
            sizes: &system.sizes,
            inputs: [&system.direction, &system.spare],
            outputs: [&system.solution, &system.residual],
        },
    );
}

pub(super) fn turn(
    gpu: &Gpu,
    system: &mut LinearSystem<Gpu>,
    diagonal: Option<&Array>,
    restarts: bool,
) {
    // Other workgroups may still be reading the old sizes, so the new ones go elsewhere.
    gpu.with_scratch(Scratch::Sizes, 2, |new_sizes| {
        run(
            gpu,
            &Half {
                turns: true,
                is_diagonal: diagonal.is_some(),
                restarts,
                floor: 0.0,
                sizes: &system.sizes,
                inputs: [diagonal.unwrap_or(&system.spare), &system.residual],
                outputs: [&system.direction, new_sizes],
            },
        );
        std::mem::swap(&mut system.sizes, new_sizes);
    });
}

fn run(gpu: &Gpu, half: &Half) {
    let Half {
        turns,
        is_diagonal,
        restarts,
        floor,
        sizes,
        inputs: [a, b],
        outputs: [x, y],
    } = *half;
    let (slabs, longest) = (x.slabs.len(), x.len.min(gpu.link.context.slab_len));
    let workgroups = longest
        .div_ceil(8 * THREADS)
        .min(MOST_WORKGROUPS / slabs)
        .max(1);
    let lens = || x.parts(gpu).map(|(_, len)| len).enumerate();
    gpu.with_scratch(Scratch::PartialSums, slabs * workgroups, |partials| {
        for (slab, len) in lens() {
            gpu.dispatch(Call {
                kernel: &DOT,
                constants: &scalars![is_diagonal],
                params: &scalars![len, first_partial = slab * workgroups],
                reads: &[&a.slabs[slab], &b.slabs[slab]],
                writes: &[partials.whole(gpu)],
                workgroups,
            });
        }
        for (slab, len) in lens() {
            gpu.dispatch(Call {
                kernel: &STEP,
                constants: &scalars![turns, is_diagonal],
                params: &scalars![
                    len,
                    count = partials.len,
                    floor,
                    restarts,
                    least_divisor = LEAST_DIVISOR
                ],
                reads: &[
                    partials.whole(gpu),
                    sizes.whole(gpu),
                    &a.slabs[slab],
                    &b.slabs[slab],
                ],
                writes: &[&x.slabs[slab], &y.slabs[if turns { 0 } else { slab }]],
                workgroups,
            });
        }
    });
}
