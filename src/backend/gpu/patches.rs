//! The passes of `patches`. A sweep searches and solves its groups in batches, and reads nothing back.

use super::array::Scratch;
use super::kernel::{Call, Kernel, kernel, scalars};
use super::recorder::MULTIPLICATIONS_AT_ONCE;
use super::{Array, Gpu, THREADS};
use crate::backend::Backend;
use crate::backend::patches::{
    Diffusion, LEAST_RIDGE, MOST_CANDIDATES, MOST_PATCH_CELLS, MOST_WINDOW_FRAMES, NEIGHBOURS,
    PatchArrays, PatchSweep, REFITS, WEIGHT_POWER,
};

static DIFFUSE: Kernel = kernel!("patches_diffuse", "flags");
static GUIDE: Kernel = kernel!("patches_guide");
static SEARCH: Kernel = kernel!("patches_search", "patches");
static SOLVE: Kernel = kernel!("patches_solve", "flags", "patches", "fixed_point");
static AVERAGE: Kernel = kernel!("patches_average", "flags", "fixed_point");

pub(super) fn diffuse(
    gpu: &Gpu,
    diffusion: &Diffusion,
    observed: &Array,
    last: &Array,
    earlier: &Array,
) {
    let Diffusion {
        shape: [frames, rows, columns],
        channels,
        weights,
        correlation,
        relaxation,
    } = *diffusion;
    let [frame_weight, row_weight, column_weight] = weights;
    gpu.dispatch(Call {
        kernel: &DIFFUSE,
        constants: &[],
        params: &scalars![
            frames,
            rows,
            columns,
            channels,
            frame_weight,
            row_weight,
            column_weight,
            correlation,
            relaxation
        ],
        reads: &[observed, last].map(|array| array.whole(gpu)),
        writes: &[earlier.whole(gpu)],
        workgroups: (frames * rows * columns).div_ceil(THREADS),
    });
}

pub(super) fn sweep(
    gpu: &Gpu,
    sweep: &PatchSweep,
    references: Vec<u32>,
    observed: &Array,
    arrays: &PatchArrays<Array>,
) {
    let PatchArrays {
        estimate,
        movement,
        guide,
        sums,
        weights,
    } = arrays;
    let [estimate, movement, guide, sums, weights, observed] =
        [estimate, movement, guide, sums, weights, observed].map(|array| array.whole(gpu));
    let PatchSweep {
        shape: [frames, rows, columns],
        channels,
        patch,
        window,
        tile,
        noise,
        noise_share,
        falloff,
    } = *sweep;
    gpu.dispatch(Call {
        kernel: &GUIDE,
        constants: &[],
        params: &scalars![places = sweep.places(), channels],
        reads: &[estimate],
        writes: &[guide],
        workgroups: sweep.places().div_ceil(THREADS),
    });

    let (count, cells, references) = (
        references.len(),
        sweep.patch_cells(),
        gpu.upload_indices(references),
    );
    let constants = scalars![
        neighbours = NEIGHBOURS,
        refits = REFITS,
        most_candidates = MOST_CANDIDATES,
        most_cells = MOST_PATCH_CELLS,
        most_frames = MOST_WINDOW_FRAMES
    ];
    let stride = 2 * NEIGHBOURS + 2 + cells;
    let work = REFITS * cells.max(NEIGHBOURS) * NEIGHBOURS * NEIGHBOURS;
    let batch = (MULTIPLICATIONS_AT_ONCE / work as u64)
        .min((gpu.slab_len() / stride) as u64)
        .max(1) as usize;
    gpu.with_scratch(Scratch::Tensor, batch.min(count) * stride, |groups| {
        for first in (0..count).step_by(batch) {
            let count = batch.min(count - first);
            let params = scalars![
                first,
                count,
                stride,
                frames,
                rows,
                columns,
                channels,
                cells,
                patch_frames = patch[0],
                patch_rows = patch[1],
                patch_columns = patch[2],
                window_frames = window[0],
                window_rows = window[1],
                window_columns = window[2],
                noise,
                noise_share,
                falloff,
                least_ridge = LEAST_RIDGE,
                weight_power = WEIGHT_POWER,
            ];
            gpu.expect(count as u64 * work as u64);
            gpu.dispatch(Call {
                kernel: &SEARCH,
                constants: &constants,
                params: &params,
                reads: &[references.whole(gpu), guide, estimate],
                writes: &[groups.whole(gpu)],
                workgroups: count,
            });
            gpu.dispatch(Call {
                kernel: &SOLVE,
                constants: &constants,
                params: &params,
                reads: &[observed, groups.whole(gpu), estimate],
                writes: &[sums, weights],
                workgroups: count * REFITS,
            });
        }
    });

    gpu.dispatch(Call {
        kernel: &AVERAGE,
        constants: &[],
        params: &scalars![
            frames,
            rows,
            columns,
            channels,
            tile_frames = tile[0],
            tile_rows = tile[1],
            tile_columns = tile[2]
        ],
        reads: &[observed],
        writes: &[estimate, movement, sums, weights],
        workgroups: sweep.tiles().iter().product::<usize>().div_ceil(THREADS),
    });
}
