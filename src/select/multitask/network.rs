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
    pub like: Option<&'a Trained>,
    pub purpose: Purpose,
}

impl Request<'_> {
    pub fn train(self, job: &Job, indexed: &IndexedTable, limits: &Limits) -> Result<Fitted> {
        let Self {
            params,
            folds,
            like,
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
            like,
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

/// A linear model with a network.
pub(super) struct Blend<'a> {
    pub linear: &'a Outcome,
    /// The network's.
    pub weight: f64,
    pub scores: Vec<Score>,
}

impl<'a> Blend<'a> {
    pub fn new(loss: Loss, linear: &'a Outcome, network: &[Score], weight: f64) -> Self {
        Self {
            linear,
            weight,
            scores: blended(loss, &linear.scores, network, weight),
        }
    }

    /// The best of the `outcomes` to blend with the `network`, at a weight in twentieths. The first is the best
    /// alone, and another must blend better by enough to be worthwhile.
    ///
    /// `None` on a tie, since a linear model alone is easier to read.
    pub fn best(
        loss: Loss,
        outcomes: &'a [Outcome],
        network: &[Score],
        fold_of: &[u32],
    ) -> Option<Self> {
        let best_with = |outcome: &'a Outcome| {
            let at = |step: usize| Self::new(loss, outcome, network, step as f64 / 20.0);
            let error = |step: usize| scores::error(&at(step).scores, loss);
            // The loss is convex in the weight.
            at(1 + Vec::from_iter(1..20).partition_point(|&step| error(step + 1) < error(step)))
        };
        let better = |best: Self, other: Self| {
            let [gain, _, worthwhile] = scores::gain(&best.scores, &other.scores);
            if gain > worthwhile { other } else { best }
        };
        // A blend must beat its own linear part too, or a trace of network would let that part skip the race's rule.
        let gains = |blend: &Self| {
            [&outcomes[0], blend.linear].iter().all(|alone| {
                let [gain, by_row, worthwhile] = scores::gain(&alone.scores, &blend.scores);
                let by_fold = scores::standard_error_by_fold(&alone.scores, &blend.scores, fold_of);
                gain > worthwhile.max(by_row).max(by_fold)
            })
        };
        outcomes.iter().map(best_with).filter(gains).reduce(better)
    }
}
