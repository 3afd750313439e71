//! Sets a completion up on a backend, and walks it along a path of lambdas.

use super::gradient::Gradient;
use super::guess;
use super::modewise::{Agreeing, Summing};
use super::tubal::Tubal;
use super::{Cells, Penalty, Plan, Recipe, Splitting, Units};
use crate::backend::{Backend, Engine, inverse_order, on_engine};
use crate::data::{Floats, Indexer, Observations, Sealed, Standardiser, spell};
use crate::error::{Error, Result};
use crate::model::tucker::{self, Tucker};
use crate::solver::{Admm, Limits, Run, Schedule};

/// The factor by which the thresholds of `truncated` fall each iteration.
const TRUNCATED_DECAY: f64 = 0.95;

/// A fit that stays on its backend between lambdas. Everything is in the solver's units.
pub(crate) trait Path: Send {
    /// Continues from the last solution.
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run>;
    fn values_at(&self, cells: &[usize]) -> Result<Vec<f64>>;
    /// The model, if it is a factored one.
    fn factors(&self) -> Option<Result<Tucker<f64>>> {
        None
    }
    fn finish(self: Box<Self>) -> Result<Finished>;
}

pub(crate) struct Finished {
    pub estimate: Floats,
    pub penalty: f64,
    pub ranks: Vec<usize>,
}

/// `start` is an earlier estimate in the solver's units.
pub(crate) fn open(
    engine: &Engine,
    seen: &Observations,
    standardiser: &Standardiser,
    recipe: &Recipe,
    start: Option<&Floats>,
) -> Result<Box<dyn Path>> {
    if recipe.params.penalty == Penalty::Tucker {
        let ranks = recipe.params.ranks.as_deref().unwrap_or(&[]);
        return tucker::open_cells(engine, seen, standardiser, ranks);
    }
    admit(engine, seen.shape(), recipe)?;
    let units = Units::new(recipe, standardiser);
    on_engine!(engine, |backend| match recipe.params.penalty {
        Penalty::Latent =>
            Fit::<_, Summing<_>>::open(backend, seen, standardiser, recipe, units, start),
        Penalty::Tubal =>
            Fit::<_, Tubal<_>>::open(backend, seen, standardiser, recipe, units, start),
        Penalty::Gradient =>
            Fit::<_, Gradient<_>>::open(backend, seen, standardiser, recipe, units, start),
        _ => Fit::<_, Agreeing<_>>::open(backend, seen, standardiser, recipe, units, start),
    })
}

/// Refuses a dense fit that the engine cannot hold.
pub(crate) fn admit(engine: &Engine, shape: &[usize], recipe: &Recipe) -> Result<()> {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    let transformed = |mode: &usize| match recipe.params.penalty {
        Penalty::Tubal | Penalty::Gradient => {
            !recipe.slice_modes().contains(mode) || recipe.ordered_modes().contains(mode)
        }
        _ => false,
    };
    let transforms: f64 = (0..shape.len())
        .filter(transformed)
        .map(|mode| 4.0 * (shape[mode] as f64).powi(2))
        .sum();
    let what = || format!("a dense tensor of {} ({cells:.3e} cells)", spell(shape));
    engine.admit(
        what,
        cells * recipe.arrays(shape.len()) as f64 + transforms,
        2.0 * cells + transforms,
    )
}

/// Long modes go last, so that products run along long contiguous rows and the longest mode can be
/// decomposed on its other side. Slices must be contiguous, so their modes go after all others.
fn mode_order(shape: &[usize], recipe: &Recipe) -> Vec<usize> {
    let sliced = matches!(recipe.params.penalty, Penalty::Tubal | Penalty::Gradient);
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.sort_by_key(|mode| (sliced && recipe.slice_modes().contains(mode), shape[*mode]));
    order
}

struct Fit<B: Backend, S> {
    backend: B,
    admm: Admm<B>,
    splitting: S,
    original: Indexer,
    /// The position of each original mode.
    positions: Vec<usize>,
    shape: Vec<usize>,
    /// The block that gives each original mode its rank, for penalties on unfoldings.
    mode_blocks: Option<Vec<Option<usize>>>,
    /// Alpha and the norm of the observations, if the envelope's ball is too small to hold them.
    exact_fit: Result<(), (f64, f64)>,
}

impl<B: Backend, S: Splitting<B>> Fit<B, S> {
    fn open(
        backend: B,
        seen: &Observations,
        standardiser: &Standardiser,
        recipe: &Recipe,
        units: Units,
        start: Option<&Floats>,
    ) -> Result<Box<dyn Path>> {
        let order = mode_order(seen.shape(), recipe);
        let shape: Vec<usize> = order.iter().map(|&mode| seen.shape()[mode]).collect();
        let plan = Plan {
            recipe,
            order,
            shape,
            alpha: units.alpha,
            cold: start.is_none(),
        };
        let send = |values: Vec<B::Real>| {
            backend.permute(backend.upload(values), seen.shape(), &plan.order)
        };

        let (means, counts) = standardiser.dense::<B::Real>(seen);
        let mut exact_fit = Ok(());
        if recipe.params.penalty == Penalty::Envelope && !recipe.params.robust {
            let norm = means
                .iter()
                .map(|mean| mean.wide())
                .filter(|mean| !mean.is_nan())
                .map(|mean| mean * mean)
                .sum::<f64>()
                .sqrt();
            if norm > units.alpha {
                exact_fit = Err((units.alpha * units.spread, norm * units.spread));
            }
        }
        let mu = if recipe.params.robust {
            units.mu
        } else {
            f64::INFINITY
        };
        let cells = Cells::<B> {
            means: send(means),
            counts: counts.map(send),
            lambda: 0.0,
            mu,
        };
        let mut first = start
            .map(|start| send(start.clone().into_vec()))
            .unwrap_or_else(|| {
                let mut zero_filled = backend.zeros(plan.len());
                cells.impose(&backend, &mut zero_filled);
                zero_filled
            });
        let share = standardiser.count as f64 / plan.len() as f64;
        let guessed = plan.cold
            && share < 1.0
            && matches!(recipe.params.penalty, Penalty::Trace | Penalty::Envelope);
        if guessed {
            guess::fill(&backend, &plan, &cells, share, &mut first)?;
        }
        let (splitting, blocks) = S::new(&backend, &plan, cells, first);
        let schedule = if recipe.params.penalty == Penalty::Truncated {
            Schedule::Falling(TRUNCATED_DECAY)
        } else if guessed {
            Schedule::Damped
        } else {
            Schedule::Adaptive
        };
        let mut admm = Admm::new(&backend, blocks, schedule, &splitting);
        match recipe.params.penalty {
            _ if start.is_none() => {}
            Penalty::Trace | Penalty::Tubal | Penalty::Gradient => {
                admm.assume_optimal(&backend, &splitting, 1.0)?
            }
            Penalty::Envelope => admm.assume_optimal(&backend, &splitting, 1.0 / units.alpha)?,
            _ => {}
        }

        let positions = inverse_order(&plan.order);
        let weights = plan.block_weights();
        let block_of = |&at: &usize| {
            (weights[at] > 0.0)
                .then(|| weights[..at].iter().filter(|&&weight| weight > 0.0).count())
        };
        let sliced = matches!(recipe.params.penalty, Penalty::Tubal | Penalty::Gradient);
        let mode_blocks = (!sliced).then(|| positions.iter().map(block_of).collect());
        Ok(Box::new(Self {
            backend,
            admm,
            splitting,
            original: Indexer::new(seen.shape()),
            positions,
            shape: plan.shape,
            mode_blocks,
            exact_fit,
        }))
    }

    fn ranks(&self) -> Vec<usize> {
        let Some(blocks) = &self.mode_blocks else {
            return self.admm.ranks.clone();
        };
        let rank = |(block, &size): (&Option<usize>, &usize)| match block {
            Some(block) => self.admm.ranks[*block],
            None if self.shape.len() == 2 => self.admm.ranks[0],
            None => size,
        };
        blocks.iter().zip(&self.original.shape).map(rank).collect()
    }
}

impl<B: Backend, S: Splitting<B>> Path for Fit<B, S> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        if let (0.0, Err((alpha, norm))) = (lambda, self.exact_fit) {
            return Err(Error::argument(
                "alpha",
                alpha,
                format!("at least {norm:.6e}, the norm of the observations, for an exact fit"),
            ));
        }
        self.splitting.cells().lambda = lambda;
        self.admm.run(&self.backend, &mut self.splitting, limits)
    }

    fn values_at(&self, cells: &[usize]) -> Result<Vec<f64>> {
        let estimate = self.backend.read(&[self.splitting.estimate()])?.remove(0);
        let strides = Indexer::new(&self.shape).strides;
        let place = |cell: usize| {
            self.original
                .indices(cell)
                .zip(&self.positions)
                .map(|(index, &at)| index * strides[at])
                .sum::<usize>()
        };
        Ok(cells
            .iter()
            .map(|&cell| estimate[place(cell)].wide())
            .collect())
    }

    fn finish(self: Box<Self>) -> Result<Finished> {
        let ranks = self.ranks();
        let Self {
            backend,
            mut admm,
            mut splitting,
            positions,
            shape,
            ..
        } = *self;
        admm.release();
        splitting.finish(&backend);
        let anchors: Vec<_> = (0..admm.ranks.len())
            .map(|block| splitting.anchor(block))
            .collect();
        let penalty = admm.penalty(&backend, &anchors)?;
        let estimate =
            backend.download(backend.permute(splitting.into_estimate(), &shape, &positions))?;
        Ok(Finished {
            estimate: Floats::from_vec(estimate),
            penalty,
            ranks,
        })
    }
}
