//! The inverse Cholesky factors of a batch: by a team of threads up to [`TILE`], and in tiles beyond.

use std::ops::Range;

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::{Backend, Matrices, Product, Scaling, Storage, System};

static CHOLESKY: Kernel = kernel!("cholesky");

/// The largest order that a team takes, with two blocks to a thread. A third would need more
/// registers than leave a card enough subgroups to hide its loads.
const TILE: usize = 124;
/// Orders are in one class with those that round up to the same power of two, from this one on.
const SMALLEST_CLASS: usize = 8;
/// The groups of four rows in all the systems of a workgroup, which bounds its memory.
const MOST_QUADS: usize = 256;

/// Systems that take teams of one size.
struct Class {
    members: Array,
    largest: usize,
}

pub(super) struct Plan {
    classes: Vec<Class>,
    tiled: Vec<Tiled>,
}

/// A run of systems with one order above [`TILE`].
struct Tiled {
    matrices: Matrices,
    /// The tiles on their diagonals, from the top.
    corners: Vec<Class>,
}

impl Tiled {
    /// Its members are as for [`Class::new`].
    fn new(gpu: &Gpu, run: &[[usize; 4]]) -> Self {
        let [first_entry, n, ..] = run[0];
        let corner = |start: usize| {
            let member = |&[entry, _, _, number]: &[usize; 4]| {
                [entry + start * (n + 1), TILE.min(n - start), n, number]
            };
            Class::new(gpu, &run.iter().map(member).collect::<Vec<_>>())
        };
        Self {
            matrices: Matrices::batch(run.len(), n, n).at(first_entry),
            corners: (0..n).step_by(TILE).map(corner).collect(),
        }
    }
}

fn class_of(order: usize) -> usize {
    order.next_power_of_two().max(SMALLEST_CLASS)
}

impl Class {
    /// Each member is its first entry, order, row stride and number.
    fn new(gpu: &Gpu, members: &[[usize; 4]]) -> Self {
        let words = members.as_flattened().iter().map(|&word| word as u32);
        Self {
            members: gpu.upload_indices(words.collect()),
            largest: members.iter().map(|member| member[1]).max().unwrap_or(0),
        }
    }

    fn run(
        &self,
        gpu: &Gpu,
        matrices: &Array,
        [roots, log_determinants]: [&Array; 2],
        continues: bool,
    ) {
        let (quads, count) = (self.largest.div_ceil(4).max(1), self.members.len / 4);
        let triangle = quads * (quads + 1) / 2;
        let blocks = triangle.div_ceil(THREADS);
        let team_size = triangle.div_ceil(blocks);
        let teams = (THREADS / team_size).min(MOST_QUADS / quads);
        gpu.dispatch_long(
            4 * count * self.largest.pow(3),
            Call {
                kernel: &CHOLESKY,
                constants: &scalars![blocks, most_quads = MOST_QUADS],
                params: &scalars![count, quads, team_size, teams, continues],
                reads: &[&self.members, matrices].map(|array| array.whole(gpu)),
                writes: &[roots, log_determinants].map(|array| array.whole(gpu)),
                workgroups: count.div_ceil(teams),
            },
        );
    }
}

impl Plan {
    pub fn new(gpu: &Gpu, list: &[System]) -> Self {
        let member = |(number, system): (usize, &System)| {
            [system.first_entry, system.order, system.order, number]
        };
        let (mut small, large): (Vec<_>, Vec<_>) =
            (list.iter().enumerate().map(member)).partition(|member| member[1] <= TILE);
        small.sort_by_key(|member| class_of(member[1]));
        let classes = small.chunk_by(|a, b| class_of(a[1]) == class_of(b[1]));
        let runs = large.chunk_by(|a, b| a[1] == b[1] && a[3] + 1 == b[3]);
        Self {
            classes: classes.map(|members| Class::new(gpu, members)).collect(),
            tiled: runs.map(|run| Tiled::new(gpu, run)).collect(),
        }
    }

    pub fn run(&self, gpu: &Gpu, matrices: &Array, roots: &mut Array, log_determinants: &Array) {
        if !self.tiled.is_empty() {
            let len = roots.len;
            let mut work = [gpu.duplicate(matrices, len), gpu.zeros(len)];
            gpu.fill(roots, 0.0);
            for tiled in &self.tiled {
                in_tiles(gpu, tiled, &mut work, roots, log_determinants);
            }
        }
        for class in &self.classes {
            class.run(gpu, matrices, [roots, log_determinants], false);
        }
    }
}

/// Right-looking, with a band of the root after each tile. `rest` starts as the matrices.
fn in_tiles(
    gpu: &Gpu,
    tiled: &Tiled,
    [rest, lower]: &mut [Array; 2],
    roots: &mut Array,
    log_determinants: &Array,
) {
    let (whole, n) = (tiled.matrices, tiled.matrices.shape[1]);
    let part =
        |rows: &Range<usize>, cols: &Range<usize>| whole.rows(rows.clone()).columns(cols.clone());
    let one = gpu.filled(1, 1.0);
    for (start, class) in (0..n).step_by(TILE).zip(&tiled.corners) {
        let tile = start..n.min(start + TILE);
        let (before, after, corner) = (0..start, tile.end..n, part(&tile, &tile));
        class.run(gpu, rest, [roots, log_determinants], start > 0);
        if !after.is_empty() {
            let below = part(&after, &tile);
            gpu.product(
                &Product::new(below, corner.transposed(), below),
                rest,
                roots,
                lower,
            );
            let update = Product::gram(below, part(&after, &after))
                .times(-1.0)
                .keeping(1.0);
            gpu.product(&update, lower, lower, rest);
        }
        if !before.is_empty() {
            // No pass may read the array that it writes, so the band goes through both others.
            let band = part(&tile, &before);
            gpu.product(
                &Product::new(corner, band, band).times(-1.0),
                roots,
                lower,
                rest,
            );
            gpu.product(
                &Product::new(band, part(&before, &before), band),
                rest,
                roots,
                lower,
            );
            gpu.scale(&Scaling::new(band, 0, [0; 3]), &one, lower, roots);
        }
    }
}
