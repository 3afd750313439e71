//! The inverse Cholesky factors of a batch: by a team of threads up to [`TILE`], and in tiles beyond.

use std::ops::Range;

use super::kernel::{Call, Kernel, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::{Backend, Matrices, Product, Scaling, System};

static CHOLESKY: Kernel = kernel!("cholesky");

/// The largest order that a team takes. Its threads make about its square in trips.
const TILE: usize = 128;
const SMALLEST_TEAM: usize = 8;
/// Smaller teams share a workgroup of this many threads. A larger triangle would not fit the 16 KiB
/// of workgroup memory that every adapter has.
const SHARED_UP_TO: usize = 64;

/// Systems that take teams of one size.
struct Class {
    members: Array,
    largest: usize,
}

pub(super) struct Plan {
    classes: Vec<Class>,
    /// Runs of equal orders above [`TILE`]: their numbers, and the first of them.
    tiled: Vec<(Range<usize>, System)>,
}

fn team_size(order: usize) -> usize {
    order.next_power_of_two().max(SMALLEST_TEAM)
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
        let (order, count) = (team_size(self.largest), self.members.len / 4);
        let (teams, triangle) = match order <= SHARED_UP_TO {
            true => (SHARED_UP_TO / order, order * (order + 1) / 2),
            false => (1, 1),
        };
        gpu.expect((count * order.pow(3)) as u64);
        gpu.dispatch(Call {
            kernel: &CHOLESKY,
            constants: &scalars![order, teams, triangle],
            params: &scalars![count, largest = self.largest, continues],
            reads: &[&self.members, matrices].map(|array| array.whole(gpu)),
            writes: &[roots, log_determinants].map(|array| array.whole(gpu)),
            workgroups: count.div_ceil(teams),
        });
    }
}

impl Plan {
    pub fn new(gpu: &Gpu, list: &[System]) -> Self {
        let member =
            |(number, own): (usize, &System)| [own.first_entry, own.order, own.order, number];
        let (mut small, large): (Vec<_>, Vec<_>) =
            (list.iter().enumerate().map(member)).partition(|member| member[1] <= TILE);
        small.sort_by_key(|member| team_size(member[1]));
        let classes = small.chunk_by(|a, b| team_size(a[1]) == team_size(b[1]));
        let runs = large.chunk_by(|a, b| a[1] == b[1] && a[3] + 1 == b[3]);
        Self {
            classes: classes.map(|members| Class::new(gpu, members)).collect(),
            tiled: runs
                .map(|run| (run[0][3]..run[0][3] + run.len(), list[run[0][3]]))
                .collect(),
        }
    }

    pub fn run(&self, gpu: &Gpu, matrices: &Array, roots: &mut Array, log_determinants: &Array) {
        if !self.tiled.is_empty() {
            let len = roots.len;
            let mut work = [gpu.duplicate(matrices, len), gpu.zeros(len)];
            gpu.fill(roots, 0.0);
            for (numbers, first) in &self.tiled {
                in_tiles(
                    gpu,
                    numbers.clone(),
                    *first,
                    &mut work,
                    roots,
                    log_determinants,
                );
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
    numbers: Range<usize>,
    System {
        order: n,
        first_entry,
        ..
    }: System,
    [rest, lower]: &mut [Array; 2],
    roots: &mut Array,
    log_determinants: &Array,
) {
    let whole = Matrices {
        offset: first_entry,
        ..Matrices::batch(numbers.len(), n, n)
    };
    let part =
        |rows: &Range<usize>, cols: &Range<usize>| whole.rows(rows.clone()).columns(cols.clone());
    let one = gpu.filled(1, 1.0);
    for start in (0..n).step_by(TILE) {
        let tile = start..n.min(start + TILE);
        let (before, after, corner) = (0..start, tile.end..n, part(&tile, &tile));
        let member =
            |(at, number): (usize, usize)| [corner.offset + at * n * n, tile.len(), n, number];
        let members: Vec<_> = numbers.clone().enumerate().map(member).collect();
        Class::new(gpu, &members).run(gpu, rest, [roots, log_determinants], start > 0);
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
