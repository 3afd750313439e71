//! Chooses among the three matrix product kernels, and splits long sums across workgroups.

use super::arena::{Scratch, Slab};
use super::kernel::{Call, Kernel, Scalar, THREADS, kernel, scalars};
use super::slabs::Nest;
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::Product;

static TILED: Kernel = kernel!("product", "product_output");
static DIRECT: Kernel = kernel!("product_direct", "product_output");
static THIN: Kernel = kernel!("product_thin", "product_output");
static MERGE: Kernel = kernel!("product_merge");

/// The depth of one step of the tiled kernel.
const STEP: usize = 16;
/// The most steps in one workgroup, which bounds its trips and the rounding of its running sums.
const MOST_STEPS: usize = 1024;
/// Workgroups that keep a large card busy.
const ENOUGH_WORKGROUPS: usize = 512;
/// The most entries of partial products.
const MOST_PARTIALS: usize = 1 << 24;
/// The shared memory of the largest tile, in bytes.
const LARGE_TILE_MEMORY: u32 = 2 * 16 * 33 * 16;
const LARGE_TILE_THREADS: u32 = 512;
pub(super) const NVIDIA: u32 = 0x10de;

/// Axes: batch, row, column, depth. Arrays: `a`, `b`, `out`.
type Piece = Nest<4, 3>;

pub(super) fn run(gpu: &Gpu, product: &Product, a: &Array, b: &Array, out: &Array) {
    let Product {
        a: left,
        b: right,
        out: target,
        ..
    } = product;
    let nest = Piece::new(
        product.extents(),
        [
            (
                left.offset,
                [left.batch_stride(), left.strides[1], 0, left.strides[2]],
            ),
            (
                right.offset,
                [right.batch_stride(), 0, right.strides[2], right.strides[1]],
            ),
            (
                target.offset,
                [target.batch_stride(), target.strides[1], 1, 0],
            ),
        ],
    );
    for ([in_a, in_b, in_out], piece) in nest.pieces(gpu.link.context.slab_len) {
        launch(
            gpu,
            product,
            piece,
            [&a.slabs[in_a], &b.slabs[in_b], &out.slabs[in_out]],
        );
    }
}

/// How one piece is spread over workgroups.
struct Plan {
    kernel: &'static Kernel,
    /// The side of the square of output that a workgroup computes.
    tile: usize,
    tiles: usize,
    /// The depth of one trip of the kernel's loop.
    step: usize,
}

fn plan(gpu: &Gpu, [count, rows, cols]: [usize; 3], terms: usize, symmetric: bool) -> Plan {
    let tiles_of = |tile: usize| match (rows.div_ceil(tile), cols.div_ceil(tile)) {
        (side, _) if symmetric => side * (side + 1) / 2,
        (down, across) => down * across,
    };
    if rows.max(cols) <= 4 {
        return Plan {
            kernel: &THIN,
            tile: 4,
            tiles: 1,
            step: THREADS,
        };
    }
    // Larger tiles run at a higher rate, but pad more and may leave the card idle.
    let cost = |&(tile, rate): &(usize, f64)| {
        let threads =
            count * tiles_of(tile) * (terms / (16 * STEP)).max(1) * (tile * tile / 16).min(THREADS);
        let busy = (threads as f64 / (ENOUGH_WORKGROUPS * THREADS / 4) as f64).min(1.0);
        (tiles_of(tile) * tile * tile) as f64 / (rate * busy)
    };
    let limits = &gpu.link.context.limits;
    let has_room = limits.max_compute_workgroup_storage_size >= LARGE_TILE_MEMORY
        && limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x)
            >= LARGE_TILE_THREADS;
    let usable = if has_room { 3 } else { 2 };
    let choices = [(32, 0.55), (64, 0.7), (128, 1.0)];
    let tile = choices[..usable]
        .iter()
        .min_by(|a, b| cost(a).total_cmp(&cost(b)))
        .map_or(32, |choice| choice.0);
    Plan {
        kernel: &TILED,
        tile,
        tiles: tiles_of(tile),
        step: STEP,
    }
}

fn launch(gpu: &Gpu, product: &Product, piece: Piece, buffers: [&Slab; 3]) {
    let [batch, rows, cols, depth] = piece.extents;
    let halve = |axis: usize| {
        piece
            .split(axis, piece.extents[axis] / 2)
            .into_iter()
            .for_each(|half| launch(gpu, product, half, buffers))
    };
    let summed = product.is_summed();
    let (count, slices) = if summed { (1, batch) } else { (batch, 1) };
    let continues = piece.origin[3] > 0 || (summed && piece.origin[0] > 0);
    let keep = if continues { 1.0 } else { product.keep };
    let symmetric = product.symmetric && piece.origin[1] == piece.origin[2] && rows == cols;
    let outputs = count * rows * cols;
    let [a, b, out] = piece.arrays;
    let operands = scalars![
        rows,
        cols,
        depth,
        slices,
        a_offset = a.offset,
        a_batch = a.strides[0],
        a_row = a.strides[1],
        a_depth = a.strides[3],
        b_offset = b.offset,
        b_batch = b.strides[0],
        b_col = b.strides[2],
        b_depth = b.strides[3],
    ];
    let target = scalars![
        out_offset = out.offset,
        out_batch = out.strides[0],
        out_row = out.strides[1],
        factor = product.factor,
        keep
    ];
    let call = |kernel: &'static Kernel,
                constants: &[_],
                params: &[&[(&'static str, Scalar)]],
                out: &Slab,
                workgroups| {
        let multiplications: usize = piece.extents.iter().product();
        let weight = if kernel.name == TILED.name {
            1
        } else {
            UNTILED
        };
        gpu.dispatch_long(
            weight * multiplications,
            Call {
                kernel,
                constants,
                params: &params.concat(),
                reads: &buffers[..2],
                writes: &[out],
                workgroups,
            },
        );
    };

    if slices == 1 && (depth <= 8 || (rows.min(cols) <= 4 && depth <= 256)) {
        return call(
            &DIRECT,
            &[],
            &[&operands, &target, &scalars![outputs]],
            buffers[2],
            outputs.div_ceil(THREADS),
        );
    }
    let Plan {
        kernel,
        tile,
        tiles,
        step,
    } = plan(gpu, [count, rows, cols], slices * depth, symmetric);
    let steps = slices * depth.div_ceil(step);
    let workgroup_share = if tile == 32 { 4 } else { 1 };
    let room = (MOST_PARTIALS.min(gpu.link.context.slab_len) / outputs).clamp(1, 4096);
    let splits = (workgroup_share * ENOUGH_WORKGROUPS / (count * tiles))
        .min(steps / 16)
        .max(steps.div_ceil(MOST_STEPS))
        .min(room);
    let steps_each = steps.div_ceil(splits);
    if steps_each > MOST_STEPS {
        return halve(if slices > 1 { 0 } else { 3 });
    }
    let splits = steps.div_ceil(steps_each);
    // Four blocks to a thread load the least, and are what was tuned on NVIDIA's cards. AMD's would keep only 8
    // subgroups resident with so many registers, and keep 16 with two blocks.
    let blocks: usize = match tile {
        128 if gpu.link.context.info.vendor == NVIDIA => 4,
        128 => 2,
        _ => 1,
    };
    let variant = scalars![
        tile,
        blocks,
        a_runs_deep = a.strides[3] == 1,
        b_runs_deep = b.strides[3] == 1
    ];
    let constants = if tile == 4 { &[] } else { &variant[..] };
    let work = scalars![count, tiles, steps, steps_each, symmetric];
    if splits == 1 {
        return call(
            kernel,
            constants,
            &[&operands, &target, &work],
            buffers[2],
            count * tiles,
        );
    }
    gpu.with_scratch(Scratch::SplitProducts, splits * outputs, |partials| {
        let packed = scalars![
            out_offset = 0usize,
            out_batch = rows * cols,
            out_row = cols,
            factor = 1.0,
            keep = 0.0
        ];
        call(
            kernel,
            constants,
            &[&operands, &packed, &work],
            &partials.slabs[0],
            splits * count * tiles,
        );
        let params = [&scalars![rows, cols, outputs, splits][..], &target].concat();
        gpu.dispatch(Call {
            kernel: &MERGE,
            constants: &[],
            params: &params,
            reads: &[&partials.slabs[0]],
            writes: &[buffers[2]],
            workgroups: outputs.div_ceil(32),
        });
    });
}
