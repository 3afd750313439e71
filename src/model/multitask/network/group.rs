//! Members that train together on their folds of a table, with their intercepts.

use rand::seq::SliceRandom;

use super::offsets::Offsets;
use super::responses::Examples;
use crate::backend::Backend;
use crate::data::generator;
use crate::error::Result;
use crate::model::multitask::Fold;
use crate::model::network::{Members, Schedule};
use crate::solver::Limits;

/// What is read of an epoch.
pub(super) struct Tally {
    /// The sum of the weighted deviances of the held-out rows.
    pub deviance: f64,
    /// As [`Offsets::moments`].
    pub moments: [Vec<f64>; 2],
}

pub(super) struct Group<'a, B: Backend> {
    pub members: Members<B>,
    examples: &'a Examples<B>,
    folds: Vec<&'a Fold>,
    offsets: Offsets<B>,
    held_out: (B::Indices, usize),
    deviance: B::Array,
}

impl<'a, B: Backend> Group<'a, B> {
    /// Each of the `members` has one of the `folds`.
    pub fn new(
        members: Members<B>,
        examples: &'a Examples<B>,
        folds: Vec<&'a Fold>,
        offsets: Offsets<B>,
    ) -> Self {
        let lists = Vec::from_iter(folds.iter().map(|fold| &fold.held_out[..]));
        Self {
            held_out: members.batched(&examples.encoded, &lists),
            deviance: members.backend.zeros(2),
            members,
            examples,
            folds,
            offsets,
        }
    }

    /// Takes the epoch of this `number`, from 0. `ridges` are the intercepts', as columns by outputs.
    pub fn epoch(
        &mut self,
        (schedule, seed, number): (&Schedule, u64, usize),
        ridges: &[Vec<f64>],
        limits: &Limits,
    ) -> Result<Tally> {
        let (members, offsets) = (&mut self.members, &mut self.offsets);
        let shuffled = |(member, fold): (usize, &&Fold)| {
            let mut rows = fold.kept.clone();
            rows.shuffle(&mut generator(
                seed,
                ((member as u64 + 1) << 32) + number as u64 + 1,
            ));
            rows
        };
        let lists = Vec::from_iter(members.numbers.clone().zip(&self.folds).map(shuffled));
        let examples = self.examples;
        members.descend(
            (&examples.encoded, &lists),
            (schedule, seed, number),
            limits,
            |backend, batch, scores| {
                backend.score(
                    &examples.scoring(batch, &offsets.values),
                    scores,
                    Some(&mut offsets.records),
                );
            },
        );
        let ridges = ridges.iter().flat_map(|column| column.repeat(lists.len()));
        offsets.refit(&members.backend, &Vec::from_iter(ridges));
        members.score(
            &examples.encoded,
            &self.held_out,
            &mut self.deviance,
            |backend, batch, scores| {
                backend.score(&examples.scoring(batch, &offsets.values), scores, None);
            },
        );
        let [total, squares, freedoms] =
            members
                .backend
                .read_all([&self.deviance, &offsets.moments[0], &offsets.moments[1]])?;
        Ok(Tally {
            deviance: total[0],
            moments: [squares, freedoms],
        })
    }
}
