//! Tasks from a mixture of Gaussians, by EM from a few random starts.
//!
//! Means that differ cluster the tasks, and covariances that differ are several subspaces.

mod fit;
mod result;
mod tasks;

use ndarray::{Array1, Array2, Axis};
use rand::distr::weighted::WeightedIndex;
use rand::prelude::Distribution;

use self::fit::{ClusteredFit, State};
use self::tasks::{Gaussian, outer};
use super::covariance::{Prior, Shape};
use super::{Effects, Hierarchy, HierarchyPath, Sample, TargetModel};
use crate::backend::{Backend, Engine, on_engine};
use crate::data::generator;
use crate::error::{Error, Result};
use crate::model::multitask::MultiTaskParams;
use crate::solver::{Limits, Run, Status, Stopping};

/// Each random start runs until `START` stops it, and only the most likely one continues.
const STARTS: usize = 4;
const START: Stopping = Stopping::new(1e-2, 8);
const SINGLE: Stopping = Stopping::new(1e-2, 20);

pub(in crate::model::multitask) fn work(sample: &Sample, clusters: usize) -> f64 {
    let (tasks, size) = (sample.terms[0].1.count as f64, sample.size(0) as f64);
    clusters as f64
        * (tasks * size * size * (1.5 * size + 40.0)
            + 20.0 * sample.len() as f64 * size
            + 120.0 * size.powi(3)
            + 3e5)
}

fn admit(engine: &Engine, sample: &Sample, clusters: usize) -> Result<()> {
    let (tasks, size) = (sample.terms[0].1.count, sample.size(0));
    let numbers = (2 * clusters + 5) as f64 * tasks as f64 * (size as f64).powi(2)
        + 3.0 * (sample.len() * size) as f64;
    engine.admit(
        || format!("{clusters} clusters of {tasks} tasks with {size} weights"),
        numbers,
        numbers,
    )
}

pub(in crate::model::multitask) fn open<'a>(
    engine: &Engine,
    sample: &'a Sample,
    clusters: usize,
    seed: u64,
) -> Result<Box<dyn HierarchyPath + 'a>> {
    admit(engine, sample, clusters)?;
    on_engine!(engine, |backend| Ok(Box::new(ClusteredFit::new(
        backend, sample, clusters, seed
    ))))
}

pub(in crate::model::multitask) fn adapt(
    engine: &Engine,
    learned: &Hierarchy,
    sample: &Sample,
) -> Result<Effects> {
    let clusters = learned
        .clusters
        .as_ref()
        .ok_or_else(|| Error::Format("the model has no clusters".into()))?;
    admit(engine, sample, clusters.shares.len())?;
    on_engine!(engine, |backend| {
        let mut fit = ClusteredFit::new(backend, sample, clusters.shares.len(), 0);
        let gaussian = |(at, &share): (usize, &f64)| Gaussian {
            share,
            centre: &clusters.centres.row(at) / sample.spread,
            prior: Prior::new(
                &(&clusters.covariances.index_axis(Axis(0), at) / sample.spread.powi(2)),
                fit.bounds(1.0),
            ),
        };
        fit.state = State {
            mixture: clusters.shares.iter().enumerate().map(gaussian).collect(),
            noise: 1.0,
            likelihood: 0.0,
        };
        fit.effects(&Array1::zeros(sample.size(0)))
    })
}

impl<B: Backend> ClusteredFit<'_, B> {
    /// Seeds each cluster with a task far from the other seeds, as k-means++ does. Even starts centre a
    /// narrow cluster on that task, and odd ones stretch a wide cluster along it.
    fn seeded(&self, single: &State, weights: &Array2<f64>, start: usize) -> State {
        let (mut random, whole) = (generator(self.seed, 100 + start as u64), &single.mixture[0]);
        let mut distances = weights.pow2().sum_axis(Axis(1));
        let gaussian = |_| {
            let task = WeightedIndex::new(&distances).map_or(0, |index| index.sample(&mut random));
            let drawn = weights.row(task).to_owned();
            distances.zip_mut_with(
                &(weights - &drawn).pow2().sum_axis(Axis(1)),
                |least, &new| *least = least.min(new),
            );
            let (centre, covariance) = match start % 2 {
                0 => (
                    &whole.centre + drawn,
                    &whole.prior.covariance / (2 * self.clusters) as f64,
                ),
                _ => (
                    &whole.centre + &drawn / 2.0,
                    (&whole.prior.covariance + outer(&drawn)) / 2.0,
                ),
            };
            Gaussian {
                share: (self.clusters as f64).recip(),
                prior: Prior::new(&covariance, self.bounds(single.noise)),
                centre,
            }
        };
        State {
            mixture: (0..self.clusters).map(gaussian).collect(),
            ..single.clone()
        }
    }

    /// Sets the state to the most likely of the random starts.
    fn start(&mut self, shape: &Shape, limits: &Limits) -> Result<()> {
        let single = self.state.clone();
        let weights = self.effects(&single.mixture[0].centre)?.means;
        let mut best = None::<State>;
        for start in 0..STARTS {
            self.state = self.seeded(&single, &weights, start);
            self.converge(
                shape,
                &Limits {
                    stopping: START,
                    ..*limits
                },
            )?;
            best = best
                .filter(|best| best.likelihood > self.state.likelihood)
                .or(Some(self.state.clone()));
        }
        self.state = best.unwrap_or(single);
        Ok(())
    }
}

impl<B: Backend> HierarchyPath for ClusteredFit<'_, B> {
    fn solve(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Run> {
        if self.single.is_none() {
            let run = self.converge(
                &Shape::Spherical(1),
                &Limits {
                    stopping: SINGLE,
                    ..*limits
                },
            )?;
            if run.status == Status::Interrupted {
                return Ok(run);
            }
        }
        self.single.get_or_insert(self.state.clone());
        let shape = Shape::Levelled {
            nu: params.nu.unwrap_or(0.0),
            intercepts: 1,
        };
        if self.state.mixture.len() < self.clusters {
            self.start(&shape, limits)?;
        }
        self.converge(&shape, limits)
    }

    fn finish(&mut self) -> Result<TargetModel> {
        let parts = vec![self.posterior()?];
        self.sample.restore(TargetModel { parts })
    }
}
