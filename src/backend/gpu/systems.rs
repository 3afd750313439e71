//! Passes over a batch of small systems. Solutions and inverses are products of the inverse factors.

use super::arena::Scratch;
use super::kernel::{Call, Kernel, MOST_TRIPS, THREADS, kernel, scalars};
use super::stream::UNTILED;
use super::{Array, Gpu, cholesky};
use crate::backend::{
    Backend, Inversion, Matrices, Minors, Outputs, Product, Storage, System, Systems,
};

static PRODUCT: Kernel = kernel!("systems_product", "systems");
static TAKE: Kernel = kernel!("minors_take", "systems");
static ADD: Kernel = kernel!("minors_add");

/// The systems in one running sum, and the most entries of such sums at a time.
const GROUP: usize = 256;
const MOST_PARTIALS: usize = 1 << 22;
/// The entries of a row that one workgroup sums.
const SPAN: usize = 512;

pub(crate) struct Plan {
    /// Each system's first entry, order and first row, and a spare word.
    table: Array,
    largest: usize,
    /// The order of every system, or 0 if they differ.
    common_order: usize,
    cholesky: cholesky::Plan,
}

impl Plan {
    pub(super) fn new(gpu: &Gpu, list: &[System]) -> Self {
        let words = |system: &System| {
            [system.first_entry, system.order, system.first_row, 0].map(|word| word as u32)
        };
        let largest = list.iter().map(|system| system.order).max().unwrap_or(0);
        let is_uniform = list.iter().all(|system| system.order == largest);
        Self {
            common_order: if is_uniform { largest } else { 0 },
            table: gpu.upload_indices(list.iter().flat_map(words).collect()),
            largest,
            cholesky: cholesky::Plan::new(gpu, list),
        }
    }
}

/// `out = a b`, or `a' b`. Without a number of `columns`, `b` and `out` are square like `a`.
pub(super) fn multiply(
    gpu: &Gpu,
    systems: &Systems<Gpu>,
    (a, transposed): (&Array, bool),
    (b, columns): (&Array, Option<usize>),
    out: &Array,
) {
    let len = columns.map_or(systems.entries, |columns| systems.rows * columns);
    if systems.plan.largest > MOST_TRIPS {
        return gpu.fail(format!(
            "a system of order {} is too large for it",
            systems.plan.largest
        ));
    }
    gpu.dispatch_long(
        UNTILED * len * systems.plan.largest,
        Call {
            kernel: &PRODUCT,
            constants: &scalars![transposed, square = columns.is_none()],
            params: &scalars![
                len,
                systems = systems.list.len(),
                common_order = systems.plan.common_order,
                columns = columns.unwrap_or(1)
            ],
            reads: &[&systems.plan.table, a, b].map(|array| array.whole(gpu)),
            writes: &[out.whole(gpu)],
            workgroups: len.div_ceil(THREADS),
        },
    );
}

pub(super) fn solve(gpu: &Gpu, systems: &Systems<Gpu>, matrices: &Array, outputs: Outputs<Array>) {
    gpu.with_scratch(Scratch::Tensor, systems.entries, |roots| {
        gpu.with_scratch(Scratch::Thin, systems.list.len(), |unwanted| {
            let log_determinants = outputs.log_determinants.unwrap_or(unwanted);
            systems
                .plan
                .cholesky
                .run(gpu, matrices, roots, log_determinants);
        });
        if let Some((sides, columns)) = outputs.sides {
            gpu.with_scratch(Scratch::Thin, systems.rows * columns, |halfway| {
                multiply(
                    gpu,
                    systems,
                    (roots, false),
                    (sides, Some(columns)),
                    halfway,
                );
                if let Some(noise) = outputs.noise {
                    gpu.combine(halfway, 1.0, &[(1.0, noise)]);
                }
                multiply(gpu, systems, (roots, true), (halfway, Some(columns)), sides);
            });
        }
        match outputs.inverses {
            Some((out, Inversion::Whole)) => {
                multiply(gpu, systems, (roots, true), (roots, None), out)
            }
            Some((out, Inversion::Root)) => gpu.copy(roots, out),
            None => {}
        }
    });
}

pub(super) fn take_minors(gpu: &Gpu, minors: &Minors<Gpu>, matrix: &Array, out: &Array) {
    let Minors {
        systems,
        members,
        whole,
    } = minors;
    gpu.dispatch(Call {
        kernel: &TAKE,
        constants: &[],
        params: &scalars![
            len = systems.entries,
            systems = systems.list.len(),
            common_order = systems.plan.common_order,
            whole = *whole
        ],
        reads: &[&systems.plan.table, members, matrix].map(|array| array.whole(gpu)),
        writes: &[out.whole(gpu)],
        workgroups: systems.entries.div_ceil(THREADS),
    });
}

pub(super) fn add_minors(
    gpu: &Gpu,
    minors: &Minors<Gpu>,
    blocks: &Array,
    weights: &Array,
    out: &mut Array,
) {
    let (count, whole) = (minors.systems.list.len(), minors.whole);
    let at_once = (MOST_PARTIALS.min(gpu.slab_len()) / (whole * whole)).max(1);
    for first in (0..count).step_by(at_once * GROUP) {
        let groups = at_once.min((count - first).div_ceil(GROUP));
        let len = groups * whole * whole;
        gpu.with_scratch(Scratch::Tensor, len, |partials| {
            let reads = [&minors.systems.plan.table, &minors.members, blocks, weights];
            let (spans, largest) = (whole.div_ceil(SPAN), minors.systems.plan.largest);
            let loads = groups * GROUP * spans * (whole + largest * largest);
            gpu.dispatch_long(
                UNTILED * loads,
                Call {
                    kernel: &ADD,
                    constants: &scalars![group = GROUP, span = SPAN],
                    params: &scalars![systems = count, whole, first],
                    reads: &reads.map(|array| array.whole(gpu)),
                    writes: &[partials.whole(gpu)],
                    workgroups: groups * whole * spans,
                },
            );
            let total = Product::packed(
                Matrices::one(1, groups),
                Matrices::one(groups, whole * whole),
            );
            gpu.product(&total.keeping(1.0), &gpu.filled(groups, 1.0), partials, out);
        });
    }
}
