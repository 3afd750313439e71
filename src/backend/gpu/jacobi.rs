//! Batched symmetric eigendecomposition by Jacobi rotations.
//!
//! A matrix of order up to 32 is diagonalised by one workgroup. A larger one is cut into blocks of
//! 16, which meet in round-robin order; a round is two dispatches, one that sweeps each 32 x 32
//! pivot and one that applies the rotations to the rest. Matrices of all sizes share the
//! dispatches, and tiles that are already diagonal are skipped on the device.
//!
//! When tracking, the device measures each matrix's off-diagonal after a sweep, and skips the rest once
//! that is small. The next read tells how many sweeps were needed, and the next call records as many.

use super::arena::Scratch;
use super::kernel::{Call, Kernel, MOST_TRIPS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu};
use crate::backend::{Backend, Eigen, Group, Product, Refinement, Storage};

static PIVOT: Kernel = kernel!("jacobi_pivot", "round_robin", "pivots", "rotation");
static MEASURE: Kernel = kernel!("jacobi_measure");
static APPLY: Kernel = kernel!("jacobi_apply", "round_robin", "pivots");
static SORT: Kernel = kernel!("jacobi_sort");

const PIVOT_ORDER: usize = 32;
/// Tracking stops at this size of a row's off-diagonal, relative to the diagonal. Every call takes a
/// sweep, so the error vanishes as the caller converges.
const TRACKING_TOLERANCE: f64 = 2e-3;
const MOST_TRACKING_SWEEPS: usize = 10;
/// Rounding drifts the basis from orthogonal by about 4e-7 a call.
const CALLS_BETWEEN_REPAIRS: usize = 8;

/// The job tables of the matrices in one slab.
struct Bank {
    slab: usize,
    /// Offset, order, pair and the matrix's first rotation. Blocked matrices come first.
    pivots: Array,
    blocked_pivots: usize,
    /// Offset, order, first rotation, and a tile's row and column in 16 bits each.
    tiles: Array,
    rotations: Array,
    moved: Array,
    /// For each blocked matrix, at its first rotation, the last sweep that it needs.
    wanted: Array,
    /// Rounds in one sweep of the largest matrix.
    rounds: usize,
}

pub(crate) struct Sweeps {
    banks: Vec<Bank>,
    /// Calls since the basis was last the identity.
    calls: usize,
}

/// The matrices of a group in each slab: slab, offset in it, first matrix and count.
fn spread(group: Group, slab_len: usize) -> impl Iterator<Item = [usize; 4]> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let offset = group.offset + first * group.stride;
        let count = ((slab_len - offset % slab_len) / group.stride).min(group.count - first);
        first += count;
        (count > 0).then_some([offset / slab_len, offset % slab_len, first - count, count])
    })
}

impl Sweeps {
    pub(super) fn plan(gpu: &Gpu, groups: &[Group]) -> Self {
        let slab_len = gpu.slab_len();
        if let Some(group) = groups
            .iter()
            .find(|group| group.stride > slab_len || group.n > MOST_TRIPS)
        {
            gpu.fail(format!(
                "a {0} x {0} Gram matrix is above the adapter's limits",
                group.n
            ));
            return Self {
                banks: Vec::new(),
                calls: 0,
            };
        }
        let slabs = groups.last().map_or(0, |last| {
            (last.offset + last.count * last.stride).div_ceil(slab_len)
        });
        Self {
            banks: (0..slabs)
                .map(|slab| Bank::plan(gpu, groups, slab))
                .collect(),
            calls: 0,
        }
    }

    /// Makes the next call start from the identity.
    pub(super) fn restart(&mut self) {
        self.calls = 0;
    }
}

impl Bank {
    fn plan(gpu: &Gpu, groups: &[Group], slab: usize) -> Self {
        let (mut blocked, mut whole, mut tiles, mut rounds) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for &group in groups {
            let (n, pairs) = (group.n, group.n.div_ceil(PIVOT_ORDER));
            let here = spread(group, gpu.slab_len()).filter(|part| part[0] == slab);
            for offset in here.flat_map(|[_, offset, _, count]| {
                (0..count).map(move |at| offset + at * group.stride)
            }) {
                if pairs == 1 {
                    whole.extend([offset, n, 0, 0]);
                    continue;
                }
                let first = blocked.len() / 4;
                rounds = rounds.max(2 * pairs - 1);
                for pair in 0..pairs {
                    blocked.extend([offset, n, pair, first]);
                    // Columns below `pair` are tiles of the matrix; those from `pairs` on, of the basis.
                    tiles.extend(
                        (0..pair)
                            .chain(pairs..2 * pairs)
                            .flat_map(|col| [offset, n, first, pair << 16 | col]),
                    );
                }
            }
        }
        let blocked_pivots = blocked.len() / 4;
        let upload = |table: Vec<usize>| {
            gpu.upload_indices(table.into_iter().map(|entry| entry as u32).collect())
        };
        blocked.append(&mut whole);
        Self {
            slab,
            pivots: upload(blocked),
            tiles: upload(tiles),
            rotations: gpu.zeros(blocked_pivots * PIVOT_ORDER * PIVOT_ORDER),
            moved: gpu.zeros(blocked_pivots),
            wanted: gpu.zeros(blocked_pivots),
            blocked_pivots,
            rounds,
        }
    }

    fn sweep(
        &self,
        gpu: &Gpu,
        eigen: &Eigen<Gpu>,
        (sweeps, refinement): (usize, Refinement),
        cold: bool,
    ) {
        let matrices = &eigen.matrices.slabs[self.slab];
        let basis = &eigen.basis.slabs[self.slab];
        let (rotations, moved) = (self.rotations.whole(gpu), self.moved.whole(gpu));
        let wanted = self.wanted.whole(gpu);
        let tracks = refinement == Refinement::Track && self.rounds > 0;
        for round in 0..(sweeps * self.rounds).max(1) {
            let sweep = if tracks { round / self.rounds } else { 0 };
            // A matrix that is one pivot takes all its sweeps in the first round.
            let (workgroups, pivot_sweeps) = match round {
                0 => (self.pivots.len / 4, MOST_TRACKING_SWEEPS),
                _ => (self.blocked_pivots, 1),
            };
            let pivot_work = UNTILED * PIVOT_ORDER.pow(3);
            gpu.dispatch_long(
                4 * pivot_work * pivot_sweeps * workgroups,
                Call {
                    kernel: &PIVOT,
                    constants: &[],
                    params: &scalars![round, sweep],
                    reads: &[self.pivots.whole(gpu), wanted],
                    writes: &[matrices, basis, rotations, moved],
                    workgroups,
                },
            );
            gpu.dispatch_long(
                pivot_work * self.tiles.len / 4,
                Call {
                    kernel: &APPLY,
                    constants: &[],
                    params: &scalars![round, from_identity = cold && round == 0],
                    reads: &[self.tiles.whole(gpu), rotations, moved],
                    writes: &[matrices, basis],
                    workgroups: self.tiles.len / 4,
                },
            );
            if tracks && (round + 1).is_multiple_of(self.rounds) {
                gpu.dispatch(Call {
                    kernel: &MEASURE,
                    constants: &[],
                    params: &scalars![sweep, tolerance = TRACKING_TOLERANCE],
                    reads: &[self.pivots.whole(gpu), matrices],
                    writes: &[wanted, &gpu.status()],
                    workgroups: self.blocked_pivots,
                });
            }
        }
    }
}

pub(super) fn decompose(gpu: &Gpu, eigen: &mut Eigen<Gpu>, refinement: Refinement) {
    let calls = eigen.sweeps.calls;
    eigen.sweeps.calls += 1;
    if calls > 0 {
        if calls.is_multiple_of(CALLS_BETWEEN_REPAIRS) {
            repair_basis(gpu, eigen);
        }
        for group in eigen.groups.iter().filter(|group| group.n > PIVOT_ORDER) {
            let square = group.matrices();
            gpu.product(
                &Product::new(square, square, square),
                &eigen.basis,
                &eigen.matrices,
                &mut eigen.scratch,
            );
            gpu.product(
                &Product::new(square, square.transposed(), square).symmetric(),
                &eigen.scratch,
                &eigen.basis,
                &mut eigen.matrices,
            );
        }
    }
    let largest = eigen.groups.iter().map(|group| group.n).max().unwrap_or(1);
    let sweeps = match refinement {
        Refinement::Exact => 6 + largest.ilog2() as usize,
        Refinement::Track if calls == 0 => MOST_TRACKING_SWEEPS,
        Refinement::Track => gpu
            .tracking_sweeps
            .get()
            .unwrap_or(usize::MAX)
            .min(MOST_TRACKING_SWEEPS),
    };
    for bank in &mut eigen.sweeps.banks {
        gpu.fill(&mut bank.wanted, 0.0);
    }
    for bank in &eigen.sweeps.banks {
        bank.sweep(gpu, eigen, (sweeps, refinement), calls == 0);
    }
    sort(gpu, eigen);
}

/// One Newton-Schulz step, `V = 1.5 V - 0.5 V V' V`, which squares the distance from orthogonal.
pub(super) fn repair_basis(gpu: &Gpu, eigen: &mut Eigen<Gpu>) {
    let mut overlaps = Vec::new();
    for group in eigen.groups.iter().filter(|group| group.n > PIVOT_ORDER) {
        let square = group.matrices();
        gpu.product(
            &Product::gram(square, square),
            &eigen.basis,
            &eigen.basis,
            &mut eigen.scratch,
        );
        overlaps.push(
            Product::new(square, square, square)
                .times(-0.5)
                .keeping(1.5),
        );
    }
    if overlaps.is_empty() {
        return;
    }
    gpu.with_scratch(Scratch::Tensor, eigen.basis.len, |previous| {
        gpu.copy(&eigen.basis, previous);
        for product in &overlaps {
            gpu.product(product, &eigen.scratch, previous, &mut eigen.basis);
        }
    });
}

fn sort(gpu: &Gpu, eigen: &mut Eigen<Gpu>) {
    for &group in &eigen.groups {
        for [slab, offset, first, count] in spread(group, gpu.slab_len()) {
            let rows = count * group.n;
            gpu.dispatch(Call {
                kernel: &SORT,
                constants: &[],
                params: &scalars![
                    rows,
                    offset,
                    n = group.n,
                    stride = group.stride,
                    value_offset = group.value_offset + first * group.n
                ],
                reads: &[&eigen.matrices.slabs[slab], &eigen.basis.slabs[slab]],
                writes: &[&eigen.scratch.slabs[slab], eigen.values.whole(gpu)],
                workgroups: rows.div_ceil(8),
            });
        }
    }
    std::mem::swap(&mut eigen.basis, &mut eigen.scratch);
}
