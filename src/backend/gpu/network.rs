//! The passes of a network between its products.

use super::kernel::{Call, Kernel, THREADS, kernel, scalars};
use super::{Array, Gpu};
use crate::backend::network::{
    ADAM_EPSILON, ADAM_SHARES, Activation, AdamState, AdamStep, ColumnScoring, InputGroups,
    LARGEST_LOG, LEAST_GRADIENT, Scoring,
};

static GROUPS: Kernel = kernel!("network_groups");
static ACTIVATE: Kernel = kernel!("network_activate", "scramble", "dropout");
static LOSS: Kernel = kernel!("network_loss");
static COLUMNS: Kernel = kernel!("network_columns");
static ADAM: Kernel = kernel!("network_adam");

pub(super) fn map_groups(
    gpu: &Gpu,
    groups: &InputGroups<Gpu>,
    [members, width]: [usize; 2],
    weights: Option<&Array>,
    table: &Array,
) {
    let len = members * groups.count * width;
    gpu.dispatch(Call {
        kernel: &GROUPS,
        constants: &scalars![adjoint = weights.is_none()],
        params: &scalars![
            len,
            width,
            count = groups.count,
            summed = groups.summed,
            inputs = groups.inputs
        ],
        reads: &[
            &groups.starts,
            &groups.means,
            weights.unwrap_or(&groups.means),
        ]
        .map(|array| array.whole(gpu)),
        writes: &[table.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    });
}

fn activation(
    gpu: &Gpu,
    Activation {
        shape: [members, rows, width],
        dropout,
    }: Activation,
    units: Option<&Array>,
    values: &Array,
) {
    let (len, unused) = (members * rows * width, gpu.placeholder(0));
    gpu.dispatch(Call {
        kernel: &ACTIVATE,
        constants: &scalars![backward = units.is_some()],
        params: &scalars![
            len,
            width,
            each = rows * width,
            key = dropout.key as usize,
            threshold = dropout.threshold() as usize,
            gain = dropout.gain()
        ],
        reads: &[units.map_or(&unused, |units| units.whole(gpu))],
        writes: &[values.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    });
}

pub(super) fn activate(gpu: &Gpu, layer: Activation, units: &Array) {
    activation(gpu, layer, None, units);
}

pub(super) fn deactivate(gpu: &Gpu, layer: Activation, units: &Array, slopes: &Array) {
    activation(gpu, layer, Some(units), slopes);
}

pub(super) fn score(
    gpu: &Gpu,
    scoring: &Scoring<Gpu>,
    scores: &Array,
    records: Option<&mut [Array; 2]>,
) {
    let Scoring {
        batch,
        targets,
        classes,
        ..
    } = *scoring;
    let (len, unused) = (
        batch.members * batch.len * targets,
        [0, 1].map(|which| gpu.placeholder(which)),
    );
    let [slopes, curvatures] = records.as_ref().map_or(unused.each_ref(), |records| {
        records.each_ref().map(|array| array.whole(gpu))
    });
    gpu.dispatch(Call {
        kernel: &LOSS,
        constants: &scalars![loss = scoring.loss as usize, records = records.is_some()],
        params: &scalars![
            len,
            targets,
            classes,
            members = batch.members,
            batch = batch.len,
            stride = batch.stride,
            first = batch.first,
            largest_log = LARGEST_LOG
        ],
        reads: &[
            batch.order,
            scoring.values,
            scoring.weights,
            scoring.offsets,
        ]
        .map(|array| array.whole(gpu)),
        writes: &[scores.whole(gpu), slopes, curvatures],
        workgroups: len.div_ceil(THREADS),
    });
}

pub(super) fn score_columns(gpu: &Gpu, scoring: &ColumnScoring<Gpu>, scores: &Array, slopes: bool) {
    let ColumnScoring {
        batch,
        columns,
        variables,
        limit,
        ..
    } = *scoring;
    let len = batch.members * batch.len * columns;
    gpu.dispatch(Call {
        kernel: &COLUMNS,
        constants: &scalars![slopes],
        params: &scalars![
            len,
            columns,
            variables,
            limit,
            batch = batch.len,
            stride = batch.stride,
            first = batch.first
        ],
        reads: &[batch.order, scoring.starts, scoring.values, scoring.weights]
            .map(|array| array.whole(gpu)),
        writes: &[scores.whole(gpu)],
        workgroups: len.div_ceil(THREADS),
    });
}

pub(super) fn adam(
    gpu: &Gpu,
    AdamStep { rate, keep, follow }: AdamStep,
    gradient: &Array,
    state: &AdamState<Array>,
) {
    let [to_mean, to_square] = ADAM_SHARES;
    for (slab, (slopes, len)) in gradient.parts(gpu).enumerate() {
        gpu.dispatch(Call {
            kernel: &ADAM,
            constants: &[],
            params: &scalars![
                len,
                rate,
                keep,
                follow,
                to_mean,
                to_square,
                least = LEAST_GRADIENT,
                epsilon = ADAM_EPSILON
            ],
            reads: &[slopes],
            writes: &[&state.weights, &state.means, &state.squares, &state.average]
                .map(|array| &array.slabs[slab]),
            workgroups: len.div_ceil(THREADS),
        });
    }
}
