//! Steps of [`Diffusion`]: one at a time, or several on tiles in workgroup memory.

use super::kernel::{Call, Kernel, Scalar, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::patches::Diffusion;
use crate::backend::{Backend, Storage};

static STEP: Kernel = kernel!("patches_diffuse", "flags", "diffusion");
static TILES: Kernel = kernel!("patches_diffuse_tiles", "flags", "diffusion");

/// The cells of a tile with its margin. Two estimates of them fill 16 KiB.
const BOX_CELLS: usize = 2048;
/// The steps of one pass, and so the width of the margin.
const STEPS_AT_ONCE: usize = 4;
/// The least share of a box that is its tile. With less, the margins' work outweighs the passes saved. So
/// video takes one step a pass: along three modes a tile is a sixth of its box, and leaving out the weakest
/// mode loses up to 4 dB.
const LEAST_YIELD: f64 = 0.4;

fn describe(diffusion: &Diffusion) -> [(&'static str, Scalar); 9] {
    let Diffusion {
        shape: [frames, rows, columns],
        weights: [frame_weight, row_weight, column_weight],
        channels,
        correlation,
        relaxation,
    } = *diffusion;
    scalars![
        frames,
        rows,
        columns,
        channels,
        frame_weight,
        row_weight,
        column_weight,
        correlation,
        relaxation
    ]
}

fn step_by_step(
    gpu: &Gpu,
    diffusion: &Diffusion,
    steps: usize,
    observed: &Array,
    start: Array,
) -> Array {
    let (mut earlier, mut last) = (gpu.duplicate(&start, start.len), start);
    for _ in 0..steps {
        gpu.dispatch(Call {
            kernel: &STEP,
            constants: &[],
            params: &describe(diffusion),
            reads: &[observed, &last].map(|array| array.whole(gpu)),
            writes: &[earlier.whole(gpu)],
            workgroups: diffusion.shape.iter().product::<usize>().div_ceil(THREADS),
        });
        std::mem::swap(&mut last, &mut earlier);
    }
    last
}

/// The sides of the largest tile whose box fits, if it is worth its margin.
fn tile(diffusion: &Diffusion) -> Option<[usize; 3]> {
    let Diffusion {
        shape,
        weights,
        channels,
        ..
    } = *diffusion;
    let margins = weights.map(|weight| if weight > 0.0 { 2 * STEPS_AT_ONCE } else { 0 });
    let places = |sides: [usize; 3]| -> usize {
        (0..3)
            .map(|mode| shape[mode].min(sides[mode] + margins[mode]))
            .product()
    };
    // Columns grow even without weight, since they are contiguous in memory.
    let grown = |sides: [usize; 3]| {
        [0, 1, 2]
            .map(|mode| shape[mode].min(sides[mode] + usize::from(mode == 2 || margins[mode] > 0)))
    };
    let larger = |&sides: &[usize; 3]| Some(grown(sides)).filter(|&next| next != sides);
    let fitting = std::iter::successors(Some([1; 3]), larger)
        .take_while(|&sides| places(sides) * channels <= BOX_CELLS);
    let is_worthwhile = |&sides: &[usize; 3]| {
        sides.iter().product::<usize>() as f64 >= LEAST_YIELD * places(sides) as f64
    };
    fitting.last().filter(is_worthwhile)
}

pub(super) fn run(
    gpu: &Gpu,
    diffusion: &Diffusion,
    steps: usize,
    observed: &Array,
    start: Array,
) -> Array {
    let Some(sides) = tile(diffusion).filter(|_| steps > 1) else {
        return step_by_step(gpu, diffusion, steps, observed, start);
    };
    let [mut earlier, mut new_last, mut new_earlier] = [(); 3].map(|()| gpu.zeros(start.len));
    let mut last = start;
    for done in (0..steps).step_by(STEPS_AT_ONCE) {
        let tiling = scalars![
            steps = STEPS_AT_ONCE.min(steps - done),
            tile_frames = sides[0],
            tile_rows = sides[1],
            tile_columns = sides[2]
        ];
        gpu.dispatch(Call {
            kernel: &TILES,
            constants: &scalars![box_cells = BOX_CELLS],
            params: &[&describe(diffusion)[..], &tiling].concat(),
            reads: &[observed, &last, if done == 0 { &last } else { &earlier }]
                .map(|array| array.whole(gpu)),
            writes: &[&new_last, &new_earlier].map(|array| array.whole(gpu)),
            workgroups: (0..3)
                .map(|mode| diffusion.shape[mode].div_ceil(sides[mode]))
                .product(),
        });
        std::mem::swap(&mut last, &mut new_last);
        std::mem::swap(&mut earlier, &mut new_earlier);
    }
    last
}
