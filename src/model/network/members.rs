//! The members that train in the same passes. A GPU has one group of all. The CPU has one for each member,
//! whose weights then stay in one core's cache.

use std::ops::Range;

use ndarray::{Array3, Axis};
use rand_distr::{Distribution, StandardNormal};

use super::layers::{Encoded, Layers, flattened};
use super::schedule::Schedule;
use crate::backend::network::AdamState;
use crate::backend::{Backend, Batch, Dropout, scramble};
use crate::data::generator;
use crate::error::{Error, Result};
use crate::solver::{Limits, inner_product};

/// The last layer starts this small, so that the first predictions are near the mean.
const LAST_LAYER_SIZE: f64 = 0.1;
/// The observer may end an epoch after each run of this many steps.
const STEPS_BETWEEN_POLLS: usize = 512;

pub(in crate::model) fn check_sizes(width: Option<usize>, members: Option<usize>) -> Result<()> {
    for (name, size, allowed) in [("width", width, 2..=4096), ("members", members, 2..=100)] {
        if let Some(size) = size.filter(|size| !allowed.contains(size)) {
            return Err(Error::argument(
                name,
                size,
                format!("from {} to {}", allowed.start(), allowed.end()),
            ));
        }
    }
    Ok(())
}

/// Normal weights, of variance 1 over a layer's inputs. The biases are 0, and the first layer's are those of
/// the `constant` input.
pub(in crate::model) fn first_weights(
    [members, inputs, width, outputs]: [usize; 4],
    constant: usize,
    seed: u64,
) -> [Array3<f64>; 3] {
    let mut random = generator(seed, 1 << 32);
    let mut draw = |rows: usize, size: f64| {
        Array3::from_shape_simple_fn((members, rows, width), || {
            size * Distribution::<f64>::sample(&StandardNormal, &mut random)
        })
    };
    let hidden = (width as f64).sqrt().recip();
    let mut layers = [
        draw(inputs, (inputs as f64).sqrt().recip()),
        draw(width, hidden),
        draw(outputs, LAST_LAYER_SIZE * hidden),
    ];
    layers[0].index_axis_mut(Axis(1), constant).fill(0.0);
    layers[1].index_axis_mut(Axis(1), width - 1).fill(0.0);
    layers[2].index_axis_mut(Axis(2), width - 1).fill(0.0);
    layers
}

/// Reads the best weights of all the groups.
pub(in crate::model) fn stacked<'a, B: Backend>(
    groups: impl Iterator<Item = &'a Members<B>>,
) -> Result<[Array3<f64>; 3]> {
    let read = |group: &Members<B>| {
        Ok(group
            .layers
            .unflattened(&group.backend.read_wide(&group.best)?))
    };
    let groups = groups.map(read).collect::<Result<Vec<_>>>()?;
    Ok([0, 1, 2].map(|layer| {
        let views = Vec::from_iter(groups.iter().map(|group| group[layer].view()));
        ndarray::concatenate(Axis(0), &views).expect("the shapes agree")
    }))
}

pub(in crate::model) struct Members<B: Backend> {
    pub backend: B,
    /// Their places in the ensemble.
    pub numbers: Range<usize>,
    /// The average weights after the best epoch.
    pub best: B::Array,
    layers: Layers<B>,
    batch: usize,
    state: AdamState<B::Array>,
    gradient: B::Array,
    /// Sums of deviances over batches, and as many ones.
    sums: [B::Array; 2],
}

impl<B: Backend> Members<B> {
    /// The groups that the backend trains side by side, from the ensemble's `first` weights.
    pub fn split(backend: B, first: &[Array3<f64>; 3], batch: usize) -> Vec<Self> {
        let ((members, inputs, width), outputs) = (first[0].dim(), first[2].dim().1);
        let backends = backend.split(members);
        let each = members / backends.len();
        let group = |(at, backend): (usize, B)| {
            let numbers = at * each..(at + 1) * each;
            let weights = flattened(first, numbers.clone());
            let (len, scores, weights) = (
                weights.len(),
                each * batch * outputs,
                backend.upload_wide(weights),
            );
            Self {
                layers: Layers::new(&backend, inputs, [each, batch, width, outputs]),
                best: backend.duplicate(&weights, len),
                state: AdamState {
                    average: backend.duplicate(&weights, len),
                    weights,
                    means: backend.zeros(len),
                    squares: backend.zeros(len),
                },
                gradient: backend.zeros(len),
                sums: [backend.zeros(scores), backend.filled(scores, 1.0)],
                backend,
                numbers,
                batch,
            }
        };
        backends.into_iter().enumerate().map(group).collect()
    }

    fn batch<'a>(&self, order: &'a B::Indices, at: usize, batches: usize) -> Batch<'a, B> {
        Batch {
            order,
            stride: batches * self.batch,
            first: at * self.batch,
            members: self.numbers.len(),
            len: self.batch,
        }
    }

    /// Takes the steps of the `epoch` of this number, from 0, on each member's list of rows. `slopes` replaces a
    /// batch's scores by those of the loss.
    pub fn descend(
        &mut self,
        (encoded, lists): (&Encoded<B>, &[Vec<usize>]),
        (schedule, seed, epoch): (&Schedule, u64, usize),
        limits: &Limits,
        mut slopes: impl FnMut(&B, &Batch<B>, &mut B::Array),
    ) {
        let (backend, steps) = (&self.backend, schedule.steps);
        let order = encoded.order(
            backend,
            &Vec::from_iter(lists.iter().map(Vec::as_slice)),
            steps * self.batch,
        );
        for step in 0..steps {
            if (step + 1) % STEPS_BETWEEN_POLLS == 0 && limits.watch.poll(limits.stage) {
                break;
            }
            let (batch, taken) = (self.batch(&order, step, steps), epoch * steps + step);
            let dropouts = [0, 1, 2].map(|layer| Dropout {
                share: schedule.dropouts[layer],
                key: scramble(scramble((3 * taken + layer) as u32) ^ seed as u32)
                    .wrapping_add(self.numbers.start as u32),
            });
            let (layers, weights) = (&mut self.layers, &self.state.weights);
            layers.load(backend, encoded, weights);
            layers.forward(backend, (encoded, &batch), weights, dropouts);
            slopes(backend, &batch, &mut layers.scores);
            layers.backward(
                backend,
                (encoded, &batch),
                weights,
                dropouts,
                &mut self.gradient,
            );
            backend.adam(schedule.step(taken + 1), &self.gradient, &mut self.state);
        }
    }

    /// The order of each member's list of rows, and the batches that it fills.
    pub fn batched(&self, encoded: &Encoded<B>, lists: &[&[usize]]) -> (B::Indices, usize) {
        let batches = lists
            .iter()
            .map(|list| list.len().div_ceil(self.batch))
            .fold(1, usize::max);
        (
            encoded.order(&self.backend, lists, batches * self.batch),
            batches,
        )
    }

    /// Leaves in `total` the sum of what `deviances` makes of those rows' scores, under the average weights.
    pub fn score(
        &mut self,
        encoded: &Encoded<B>,
        (order, batches): &(B::Indices, usize),
        total: &mut B::Array,
        deviances: impl Fn(&B, &Batch<B>, &mut B::Array),
    ) {
        let (backend, weights) = (&self.backend, &self.state.average);
        self.layers.load(backend, encoded, weights);
        for at in 0..*batches {
            let batch = self.batch(order, at, *batches);
            self.layers
                .forward(backend, (encoded, &batch), weights, Default::default());
            deviances(backend, &batch, &mut self.layers.scores);
            backend.combine(
                &mut self.sums[0],
                (at > 0).into(),
                &[(1.0, &self.layers.scores)],
            );
        }
        let [sums, ones] = &mut self.sums;
        inner_product(backend, sums, ones, total);
    }

    pub fn keep_as_best(&mut self) {
        self.backend.copy(&self.state.average, &mut self.best);
    }
}
