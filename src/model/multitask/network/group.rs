//! The members that train in the same passes. A GPU has one group of all. The CPU has one for each member,
//! whose weights then stay in one core's cache.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::layers::{Encoded, Layers};
use super::offsets::Offsets;
use super::responses::Responses;
use super::schedule::Schedule;
use crate::backend::network::{AdamState, Scoring};
use crate::backend::{Backend, Batch, Dropout, scramble};
use crate::data::generator;
use crate::error::Result;
use crate::model::multitask::Fold;
use crate::solver::{Limits, inner_product};

/// The observer may end an epoch after each run of this many steps.
const STEPS_BETWEEN_POLLS: usize = 512;

/// What the groups share.
pub(super) struct Shared<'a, B: Backend> {
    pub encoded: Encoded<B>,
    pub schedule: &'a Schedule,
    pub seed: u64,
    responses: &'a Responses<'a>,
    values: B::Array,
    weights: B::Array,
}

impl<'a, B: Backend> Shared<'a, B> {
    pub fn new(
        backend: &B,
        encoded: Encoded<B>,
        responses: &'a Responses,
        schedule: &'a Schedule,
        seed: u64,
    ) -> Self {
        let [values, weights] =
            [&responses.values, &responses.weights].map(|array| backend.upload_view(array.view()));
        Self {
            encoded,
            schedule,
            seed,
            responses,
            values,
            weights,
        }
    }

    pub fn scoring<'b>(&'b self, batch: &'b Batch<B>, offsets: &'b B::Array) -> Scoring<'b, B> {
        let link = self.responses.link;
        Scoring {
            loss: link.loss,
            batch,
            targets: link.spreads.len(),
            classes: link.classes,
            values: &self.values,
            weights: &self.weights,
            offsets,
        }
    }
}

/// What is read of an epoch.
pub(super) struct Tally {
    /// The sum of the weighted deviances of the held-out rows.
    pub deviance: f64,
    /// As [`Offsets::moments`].
    pub moments: [Vec<f64>; 2],
}

pub(super) struct Group<'a, B: Backend> {
    pub backend: B,
    pub members: Range<usize>,
    pub layers: Layers<B>,
    /// The average weights after the best epoch.
    pub best: B::Array,
    shared: &'a Shared<'a, B>,
    folds: Vec<&'a Fold>,
    state: AdamState<B::Array>,
    gradient: B::Array,
    offsets: Offsets<B>,
    /// The order of the held-out rows, and the batches that they fill.
    held_out: (B::Indices, usize),
    /// Sums over those batches, as many ones, and their inner product.
    deviances: [B::Array; 3],
}

impl<'a, B: Backend> Group<'a, B> {
    /// Each of the `members` has one of the `folds`, and `sizes` are the width and the outputs.
    pub fn new(
        backend: B,
        shared: &'a Shared<B>,
        (members, folds): (Range<usize>, Vec<&'a Fold>),
        [width, outputs]: [usize; 2],
        weights: Vec<f64>,
        offsets: Offsets<B>,
    ) -> Self {
        let (len, batch) = (weights.len(), shared.schedule.batch);
        let lists = Vec::from_iter(folds.iter().map(|fold| &fold.held_out[..]));
        let batches = lists
            .iter()
            .map(|list| list.len().div_ceil(batch))
            .fold(1, usize::max);
        let (weights, scores) = (
            backend.upload_wide(weights),
            members.len() * batch * outputs,
        );
        Self {
            layers: Layers::new(
                &backend,
                &shared.encoded,
                [members.len(), batch, width, outputs],
            ),
            best: backend.duplicate(&weights, len),
            state: AdamState {
                average: backend.duplicate(&weights, len),
                weights,
                means: backend.zeros(len),
                squares: backend.zeros(len),
            },
            gradient: backend.zeros(len),
            held_out: (
                shared.encoded.order(&backend, &lists, batches * batch),
                batches,
            ),
            deviances: [
                backend.zeros(scores),
                backend.filled(scores, 1.0),
                backend.zeros(2),
            ],
            backend,
            members,
            shared,
            folds,
            offsets,
        }
    }

    /// Takes the epoch of this `number`, from 0. `ridges` are the intercepts', as columns by outputs.
    pub fn epoch(&mut self, number: usize, ridges: &[Vec<f64>], limits: &Limits) -> Result<Tally> {
        let (backend, shared, members) = (&self.backend, self.shared, self.members.len());
        let (
            encoded,
            &Schedule {
                batch: len, steps, ..
            },
        ) = (&shared.encoded, shared.schedule);
        let shuffled = |(member, fold): (usize, &&Fold)| {
            let mut rows = fold.kept.clone();
            rows.shuffle(&mut generator(
                shared.seed,
                ((member as u64 + 1) << 32) + number as u64 + 1,
            ));
            rows
        };
        let lists = Vec::from_iter(self.members.clone().zip(&self.folds).map(shuffled));
        let order = encoded.order(
            backend,
            &Vec::from_iter(lists.iter().map(Vec::as_slice)),
            steps * len,
        );
        for step in 0..steps {
            if (step + 1) % STEPS_BETWEEN_POLLS == 0 && limits.watch.poll(limits.stage) {
                break;
            }
            let (batch, taken) = (
                Batch {
                    order: &order,
                    stride: steps * len,
                    first: step * len,
                    members,
                    len,
                },
                number * steps + step,
            );
            let dropouts = [0, 1, 2].map(|layer| Dropout {
                share: shared.schedule.dropouts[layer],
                key: scramble(scramble((3 * taken + layer) as u32) ^ shared.seed as u32)
                    .wrapping_add(self.members.start as u32),
            });
            let (layers, weights) = (&mut self.layers, &self.state.weights);
            layers.load(backend, encoded, weights);
            layers.forward(backend, (encoded, &batch), weights, dropouts);
            backend.score(
                &shared.scoring(&batch, &self.offsets.values),
                &mut layers.scores,
                Some(&mut self.offsets.records),
            );
            layers.backward(
                backend,
                (encoded, &batch),
                weights,
                dropouts,
                &mut self.gradient,
            );
            backend.adam(
                shared.schedule.step(taken + 1),
                &self.gradient,
                &mut self.state,
            );
        }
        let ridges = ridges.iter().flat_map(|column| column.repeat(members));
        self.offsets.refit(backend, &Vec::from_iter(ridges));
        self.validate()
    }

    fn validate(&mut self) -> Result<Tally> {
        let (backend, shared, (order, batches)) = (&self.backend, self.shared, &self.held_out);
        let ([sums, ones, total], len, layers) =
            (&mut self.deviances, shared.schedule.batch, &mut self.layers);
        layers.load(backend, &shared.encoded, &self.state.average);
        for at in 0..*batches {
            let batch = Batch {
                order,
                stride: batches * len,
                first: at * len,
                members: self.members.len(),
                len,
            };
            layers.forward(
                backend,
                (&shared.encoded, &batch),
                &self.state.average,
                Default::default(),
            );
            backend.score(
                &shared.scoring(&batch, &self.offsets.values),
                &mut layers.scores,
                None,
            );
            backend.combine(sums, (at > 0).into(), &[(1.0, &layers.scores)]);
        }
        inner_product(backend, sums, ones, total);
        let [total, squares, freedoms] =
            backend.read_all([total, &self.offsets.moments[0], &self.offsets.moments[1]])?;
        Ok(Tally {
            deviance: total[0],
            moments: [squares, freedoms],
        })
    }

    pub fn keep_as_best(&mut self) {
        self.backend.copy(&self.state.average, &mut self.best);
    }
}
