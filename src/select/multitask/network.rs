//! Trains a network on the folds, and finds its share of a blend.

use super::scores::{self, Outcome, Score};
use crate::backend::{Engine, Purpose};
use crate::data::Loss;
use crate::error::{Error, Result};
use crate::model::multitask::network::{Plan, Trained, Trainer};
use crate::model::multitask::{Fold, IndexedTable, MultiTaskParams};
use crate::select::Job;
use crate::solver::Limits;

pub(crate) struct Fitted {
    pub trained: Trained,
    pub engine: Engine,
    pub params: MultiTaskParams,
    /// Its share of a prediction.
    pub weight: f64,
}

/// One network to be trained. `params` have its width and its members.
pub(super) struct Request<'a> {
    pub params: &'a MultiTaskParams,
    pub folds: &'a [Fold],
    pub epochs: Option<usize>,
    pub purpose: Purpose,
}

impl Request<'_> {
    pub fn train(self, job: &Job, indexed: &IndexedTable, limits: &Limits) -> Result<Fitted> {
        let Self {
            params,
            folds,
            epochs,
            purpose,
        } = self;
        if folds.is_empty() {
            return Err(Error::data(
                "a network needs two rows or more with a target, in different folds",
            ));
        }
        let [members, width] =
            [params.members, params.width].map(|size| size.expect("a recipe has both"));
        let plan = Plan {
            folds,
            members,
            width,
            loss: params.loss,
            seed: job.seed,
            effort: job.effort.factor(),
            epochs,
        };
        let trainer = Trainer::new(indexed, plan)?;
        job.watch.begin_candidate(0.0);
        let train = |engine: &Engine| trainer.train(&job.placer.narrowed(engine), limits);
        let (trained, engine) = job.placer.run(purpose, trainer.workload(), train)?;
        Ok(Fitted {
            trained,
            engine: job.placer.narrowed(&engine),
            params: params.clone(),
            weight: 1.0,
        })
    }
}

impl Fitted {
    /// Its scores on the held-out rows of these `folds`, in the order of any other model's.
    pub(super) fn scores(&self, indexed: &IndexedTable, folds: &[Fold]) -> Vec<Score> {
        let score = |[_, row, target]: [usize; 3]| {
            Score::new(
                (indexed.table, &indexed.targets),
                self.params.loss,
                [row, target],
                self.trained.held_out(row, target),
            )
        };
        folds
            .iter()
            .flat_map(|fold| fold.outputs(&indexed.targets))
            .map(score)
            .collect()
    }
}

/// The scores of a blend in which the `network` has this `weight`.
pub(super) fn blended(loss: Loss, linear: &[Score], network: &[Score], weight: f64) -> Vec<Score> {
    let blend = |(ours, theirs): (&Score, &Score)| {
        ours.with(loss, ours.forecast.blend(loss, weight, theirs.forecast))
    };
    linear.iter().zip(network).map(blend).collect()
}

/// The linear model to blend with the `network`, and the network's weight in twentieths. The first of the
/// `outcomes` is the best alone, and another must blend better by enough to be worthwhile.
///
/// `None` on a tie, since a linear model alone is easier to read.
pub(super) fn best_blend<'a>(
    loss: Loss,
    outcomes: &'a [Outcome],
    network: &[Score],
) -> Option<(&'a Outcome, f64)> {
    let best_with = |outcome: &'a Outcome| {
        let error = |step: u8| {
            scores::error(
                &blended(loss, &outcome.scores, network, f64::from(step) / 20.0),
                loss,
            )
        };
        // The loss is convex in the weight.
        let steps = Vec::from_iter(1..20);
        let weight =
            (1 + steps.partition_point(|&step| error(step + 1) < error(step))) as f64 / 20.0;
        (
            outcome,
            weight,
            blended(loss, &outcome.scores, network, weight),
        )
    };
    let better = |best: (&'a Outcome, f64, Vec<Score>), other: (&'a Outcome, f64, Vec<Score>)| {
        let [gain, _, worthwhile] = scores::gain(&best.2, &other.2);
        if gain > worthwhile { other } else { best }
    };
    // A blend must beat its own linear part too, or a trace of network would let that part skip the race's rule.
    let gains = |(outcome, _, blend): &(&Outcome, f64, Vec<Score>)| {
        [&outcomes[0], outcome].iter().all(|alone| {
            let [gain, standard_error, worthwhile] = scores::gain(&alone.scores, blend);
            gain > worthwhile.max(standard_error)
        })
    };
    let (outcome, weight, _) = outcomes
        .iter()
        .map(best_with)
        .filter(gains)
        .reduce(better)?;
    Some((outcome, weight))
}
