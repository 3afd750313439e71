//! Trains the ensemble on fresh examples in each epoch, and fills the gaps with its mean.

use ndarray::{Array3, Ix3, s};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Size;
use super::masking::{Listing, Masking};
use crate::backend::network::ColumnScoring;
use crate::backend::{Backend, Batch};
use crate::data::{Csr, convert, generator};
use crate::error::{Error, Result};
use crate::model::completion::Learned;
use crate::model::completion::learned::Learner;
use crate::model::network::{
    Encoded, InputLayout, Layers, Members, Schedule, first_weights, flattened, stacked,
};
use crate::solver::{Limits, Run, Stage};

const LAYERS: [&str; 3] = ["first_layer", "second_layer", "last_layer"];
/// A trial trains so many members. Its error is then a little higher than the final fit's.
const MEMBERS_ON_TRIAL: usize = 2;
/// The entries whose inputs are held at once in filling.
const ENTRIES_AT_ONCE: usize = 1 << 19;

/// An earlier fit's layers, or one member's, if they suit these inputs.
pub(super) fn layers_of(
    learned: &Learned,
    masking: &dyn Masking,
    member: Option<usize>,
) -> Result<[Array3<f64>; 3]> {
    let [first, second, last] = LAYERS.map(|name| learned.get::<Ix3>(name));
    let layers = [first?, second?, last?];
    let (members, _, width) = layers[0].dim();
    let rows = [masking.layout().0.means.len(), width, masking.shape()[0]];
    if members * width == 0
        || layers.map(|layer| layer.dim()) != rows.map(|rows| (members, rows, width))
    {
        return Err(Learned::mismatch());
    }
    let kept = member.map_or(0..members, |member| member % members..member % members + 1);
    Ok(layers.map(|layer| layer.slice(s![kept.clone(), .., ..]).to_owned()))
}

/// It adds the empty row that pads a batch.
fn encoded<B: Backend>(backend: &B, layout: &InputLayout, mut inputs: Csr<f32>) -> Encoded<B> {
    inputs.end_row();
    let Csr {
        width,
        starts,
        columns,
        values,
    } = inputs;
    Encoded::new(
        backend,
        layout,
        Csr {
            width,
            starts,
            columns,
            values: convert(values),
        },
    )
}

/// `[variables, samples]`, with the mean of the members in each gap.
pub(super) fn fill<B: Backend>(
    backend: &B,
    masking: &dyn Masking,
    layers: &[Array3<f64>; 3],
) -> Result<Vec<f64>> {
    let ([variables, samples], (layout, _), (members, _, width)) =
        (masking.shape(), masking.layout(), layers[0].dim());
    let (weights, mut means) = (
        backend.upload_wide(flattened(layers, 0..members)),
        vec![0.0; variables * samples],
    );
    let at_once = (ENTRIES_AT_ONCE / variables).max(1);
    for first in (0..samples).step_by(at_once) {
        let mut listing = Listing::new(&layout);
        masking.list(first..samples.min(first + at_once), &mut listing);
        let (inputs, mut values) = (listing.inputs, convert::<f32, f64>(listing.values));
        let has_gap = |row: &usize| listing.weights[row * variables..][..variables].contains(&1.0);
        let with_gaps = Vec::from_iter((0..inputs.rows()).filter(has_gap));
        let encoded = encoded(backend, &layout, inputs);
        for mut outputs in Layers::outputs(
            backend,
            &encoded,
            [width, variables],
            &weights,
            &vec![&with_gaps[..]; members],
        )? {
            masking.decode(outputs.view_mut());
            for ((at, variable), output) in outputs.indexed_iter() {
                let entry = with_gaps[at] * variables + variable;
                values[entry] += f64::from(listing.weights[entry]) * output / members as f64;
            }
        }
        for (entry, value) in values.into_iter().enumerate() {
            means[entry % variables * samples + first + entry / variables] = value;
        }
    }
    Ok(means)
}

/// The examples of a group of members, on its backend.
struct Drawn<B: Backend> {
    encoded: Encoded<B>,
    /// Each member's rows.
    lists: Vec<Vec<usize>>,
    total_weight: f64,
    /// These are as [`ColumnScoring`] has them.
    starts: B::Indices,
    columns: usize,
    variables: usize,
    values: B::Array,
    weights: B::Array,
    limit: f64,
}

impl<B: Backend> Drawn<B> {
    /// `append` lists one member's.
    fn new(
        members: &Members<B>,
        masking: &dyn Masking,
        mut append: impl FnMut(usize, &mut Listing),
    ) -> Self {
        let (backend, (layout, _), [variables, _]) =
            (&members.backend, masking.layout(), masking.shape());
        let (mut listing, starts) = (Listing::new(&layout), masking.label_starts());
        let lists = Vec::from_iter(members.numbers.clone().map(|member| {
            let first = listing.inputs.rows();
            append(member, &mut listing);
            Vec::from_iter(first..listing.inputs.rows())
        }));
        let total_weight = listing.weights.iter().copied().map(f64::from).sum();
        let [values, weights] = [listing.values, listing.weights].map(|mut list| {
            list.resize(list.len() + variables, 0.0);
            backend.upload(convert(list))
        });
        Self {
            encoded: encoded(backend, &layout, listing.inputs),
            columns: starts[0] + starts.len() - 1,
            starts: backend.upload_indices(starts.into_iter().map(|start| start as u32).collect()),
            lists,
            total_weight,
            variables,
            values,
            weights,
            limit: masking.error_limit(),
        }
    }

    fn judge(&self, backend: &B, batch: &Batch<B>, scores: &mut B::Array, slopes: bool) {
        let Self {
            starts,
            values,
            weights,
            ..
        } = self;
        let scoring = ColumnScoring {
            batch,
            starts,
            columns: self.columns,
            variables: self.variables,
            limit: self.limit,
            values,
            weights,
        };
        backend.score_columns(&scoring, scores, slopes);
    }

    /// The sum of the weighted deviances, and that of the weights.
    fn score(&self, members: &mut Members<B>) -> Result<[f64; 2]> {
        let order = members.batched(
            &self.encoded,
            &Vec::from_iter(self.lists.iter().map(Vec::as_slice)),
        );
        let mut total = members.backend.zeros(2);
        members.score(
            &self.encoded,
            &order,
            &mut total,
            |backend, batch, scores| self.judge(backend, batch, scores, false),
        );
        Ok([members.backend.read_wide(&total)?[0], self.total_weight])
    }
}

pub(super) struct Ensemble<B: Backend> {
    /// Training lends it to the members.
    pub backend: Option<B>,
    pub course: Course,
    pub layers: Option<[Array3<f64>; 3]>,
}

/// What every member is trained by.
pub(super) struct Course {
    pub masking: Box<dyn Masking>,
    pub size: Size,
    pub schedule: Schedule,
    pub seed: u64,
}

impl Course {
    /// Returns the score of the held-out examples, or if there are none, of the epoch's own last ones.
    fn epoch<B: Backend>(
        &self,
        members: &mut Members<B>,
        held_out: Option<&Drawn<B>>,
        number: usize,
        limits: &Limits,
    ) -> Result<[f64; 2]> {
        let count = self.schedule.batch * self.schedule.steps;
        let random =
            |member: usize| generator(self.seed, ((member as u64 + 1) << 32) + number as u64 + 1);
        let drawn = Drawn::new(members, &*self.masking, |member, out| {
            self.masking.draw(member, count, &mut random(member), out)
        });
        let order = |(member, rows): (usize, &Vec<usize>)| {
            let mut order = Vec::from_iter(rows.iter().copied().cycle().take(count));
            order.shuffle(&mut random(member));
            order
        };
        let orders = Vec::from_iter(members.numbers.clone().zip(&drawn.lists).map(order));
        members.descend(
            (&drawn.encoded, &orders),
            (&self.schedule, self.seed, number),
            limits,
            |backend, batch, scores| drawn.judge(backend, batch, scores, true),
        );
        match held_out {
            Some(held_out) => held_out.score(members),
            None if number + 1 >= self.schedule.epochs => drawn.score(members),
            None => Ok([0.0; 2]),
        }
    }
}

impl<B: Backend> Learner for Ensemble<B> {
    /// The objective is the mean deviance of the standardised variables.
    fn learn(&mut self, limits: &Limits) -> Result<(Run, f64)> {
        if limits.stage != Stage::Fitting {
            self.course.schedule.epochs = self
                .course
                .size
                .epochs_on_trial(self.course.schedule.epochs);
        }
        let course = &self.course;
        let (mut run, mut leasts, mut least) = (Run::new(), Vec::new(), f64::INFINITY);
        let Some(backend) = self.backend.take_if(|_| self.layers.is_none()) else {
            return Ok((run, 0.0));
        };
        let (
            Size {
                members,
                width,
                variables,
                ..
            },
            (layout, constant),
        ) = (course.size, course.masking.layout());
        let members = if limits.stage == Stage::Fitting {
            members
        } else {
            members.min(MEMBERS_ON_TRIAL)
        };
        let first = first_weights(
            [members, layout.means.len(), width, variables],
            constant,
            course.seed,
        );
        let with_held_out = |members: Members<B>| {
            let held_out = Drawn::new(&members, &*course.masking, |member, out| {
                course.masking.hold_out(member, out)
            });
            (members, held_out)
        };
        let mut groups = Vec::from_iter(
            Members::split(backend, &first, course.schedule.batch)
                .into_iter()
                .map(with_held_out),
        );
        let stops_early = groups.iter().any(|group| group.1.total_weight > 0.0);
        for number in 0.. {
            let epoch = |(members, held_out): &mut (Members<B>, Drawn<B>)| {
                course.epoch(
                    members,
                    Some(&*held_out).filter(|_| stops_early),
                    number,
                    limits,
                )
            };
            let scores: Vec<[f64; 2]> = groups
                .par_iter_mut()
                .with_max_len(1)
                .map(epoch)
                .collect::<Result<_>>()?;
            let [squares, weight] =
                [0, 1].map(|at| scores.iter().map(|score| score[at]).sum::<f64>());
            let loss = squares / weight.max(f64::MIN_POSITIVE);
            if !loss.is_finite() {
                return Err(Error::Numerical("the network's weights overflowed".into()));
            } else if loss < least || !stops_early {
                least = loss;
                groups.iter_mut().for_each(|group| group.0.keep_as_best());
            }
            leasts.push(least);
            let residual = match stops_early {
                true => course.schedule.residual(&leasts),
                false => (course.schedule.epochs - leasts.len()) as f64,
            };
            if run.record(limits, residual, residual).is_break() {
                break;
            }
        }
        self.layers = Some(stacked(groups.iter().map(|group| &group.0))?);
        self.backend = groups.pop().map(|group| group.0.backend);
        Ok((run, least))
    }

    fn means(&mut self) -> Result<Vec<f64>> {
        let (backend, layers) = self
            .backend
            .as_ref()
            .zip(self.layers.as_ref())
            .expect("it has been trained");
        fill(backend, &*self.course.masking, layers)
    }

    fn means_at(&mut self, places: &[usize]) -> Result<Vec<f64>> {
        let means = self.means()?;
        Ok(places.iter().map(|&place| means[place]).collect())
    }

    fn store(&mut self, learned: &mut Learned) -> Result<()> {
        self.course.masking.store(learned);
        LAYERS
            .iter()
            .zip(self.layers.iter().flatten())
            .for_each(|(name, layer)| learned.put(name, layer.clone()));
        Ok(())
    }
}
