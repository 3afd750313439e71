//! A sweep of `patches`: one dispatch for the groups, and one to average them. It reads nothing back.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu, transfer};
use crate::backend::patches::{
    LEAST_RIDGE, MOST_CANDIDATES, MOST_PATCH_CELLS, MOST_WINDOW_FRAMES, NEIGHBOURS, PatchArrays,
    PatchSweep, REFITS, WEIGHT_POWER,
};

static GUIDE: Kernel = kernel!("patches_guide");
static GROUPS: Kernel = kernel!(
    "patches_groups",
    "flags",
    "fixed_point",
    "patches",
    "patches_search",
    "patches_solve"
);
static AVERAGE: Kernel = kernel!("patches_average", "flags", "fixed_point");

/// The most threads that share one candidate's distance.
const MOST_PARTS: usize = 4;

/// One group's time, in multiplications of a tiled product. A refit takes at most twice its
/// observations times the square of the neighbours.
fn group_cost(sweep: &PatchSweep) -> usize {
    let observations = (sweep.observed_share * sweep.patch_cells() as f64) as usize;
    let search: usize = sweep.window.iter().chain(&sweep.patch).product();
    UNTILED * search + REFITS * NEIGHBOURS * (2 * observations * NEIGHBOURS + sweep.patch_cells())
}

pub(super) fn sweep(
    gpu: &Gpu,
    sweep: &PatchSweep,
    references: Vec<u32>,
    observed: &Array,
    arrays: &mut PatchArrays<Array>,
) {
    let was_guided = std::mem::replace(&mut arrays.is_guided, true);
    let PatchArrays {
        estimate,
        last,
        mean,
        movement,
        guide,
        sums,
        weights,
        ..
    } = &*arrays;
    let [
        estimate,
        last,
        mean,
        movement,
        guide,
        sums,
        weights,
        observed,
    ] = [
        estimate, last, mean, movement, guide, sums, weights, observed,
    ]
    .map(|array| array.whole(gpu));
    let PatchSweep {
        shape: [frames, rows, columns],
        channels,
        patch,
        window,
        tile,
        ..
    } = *sweep;

    // The count of references varies between sweeps. Rounding it up lets a sweep reuse the last one's region.
    let listed =
        transfer::upload_into_larger(gpu, &references, references.len().next_power_of_two());
    if !was_guided {
        gpu.dispatch(Call {
            kernel: &GUIDE,
            constants: &[],
            params: &scalars![places = sweep.places(), channels],
            reads: &[estimate],
            writes: &[guide],
            workgroups: sweep.places().div_ceil(THREADS),
        });
    }
    // A turn of the search takes a later frame's window and an earlier one's.
    let turn = window[1] * window[2] * window[0].min(2);
    gpu.dispatch_long(
        references.len() * group_cost(sweep),
        Call {
            kernel: &GROUPS,
            constants: &scalars![
                neighbours = NEIGHBOURS,
                refits = REFITS,
                most_candidates = MOST_CANDIDATES,
                most_cells = MOST_PATCH_CELLS,
                most_frames = MOST_WINDOW_FRAMES
            ],
            params: &scalars![
                frames,
                rows,
                columns,
                channels,
                cells = sweep.patch_cells(),
                parts = (THREADS / turn.next_power_of_two()).clamp(1, MOST_PARTS),
                patch_frames = patch[0],
                patch_rows = patch[1],
                patch_columns = patch[2],
                window_frames = window[0],
                window_rows = window[1],
                window_columns = window[2],
                noise = sweep.noise,
                noise_share = sweep.noise_share,
                falloff = sweep.falloff,
                least_ridge = LEAST_RIDGE,
                weight_power = WEIGHT_POWER,
            ],
            reads: &[observed, listed.whole(gpu), guide, estimate],
            writes: &[sums, weights],
            workgroups: references.len(),
        },
    );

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
            tile_columns = tile[2],
            mean_share = sweep.mean_share,
            momentum = sweep.momentum,
        ],
        reads: &[observed],
        writes: &[estimate, last, mean, guide, movement, sums, weights],
        workgroups: sweep
            .tiles()
            .iter()
            .chain(&tile)
            .product::<usize>()
            .div_ceil(THREADS),
    });
}
