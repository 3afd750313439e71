//! A dense completion by ADMM: sets it up on a backend, and walks it along a path of lambdas.

use super::cells::ObservedCells;
use super::places::permuted_places;
use super::{Completing, CompletionMethod, CompletionPath, Estimate, Units};
use crate::backend::{Backend, inverse_order};
use crate::data::{Indexer, convert};
use crate::error::Result;
use crate::solver::{Admm, Blocks, Limits, Problem, Run, Schedule};

/// How a method's blocks are tied to the observed cells.
pub(super) trait Splitting<B: Backend>: Problem<B> + Send + 'static {
    fn cells(&mut self) -> &mut ObservedCells<B>;
    fn estimate(&self) -> &B::Array;
    /// Finalises the estimate that will be returned, and updates the anchors to match.
    fn finish(&mut self, _backend: &B) {}
    fn into_estimate(self) -> B::Array;
}

/// The order in which a fit keeps the modes.
#[derive(Clone)]
pub(super) struct Arrangement {
    /// The original mode at each position.
    pub order: Vec<usize>,
    /// The sizes in that order.
    pub shape: Vec<usize>,
}

impl Arrangement {
    /// Long modes go last, so that products run along long contiguous rows and the longest mode can
    /// be decomposed on its other side. The `innermost` go after all others.
    pub fn new(shape: &[usize], innermost: &[usize]) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.sort_by_key(|mode| (innermost.contains(mode), shape[*mode]));
        Self {
            shape: order.iter().map(|&mode| shape[mode]).collect(),
            order,
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Everything about a fit that does not depend on the backend.
pub(super) struct Plan {
    pub modes: Arrangement,
    pub blocks: Blocks,
    pub schedule: Schedule,
    /// The penalty's slope in a singular value, from which a warm start sets its multipliers.
    pub slope: Option<f64>,
    /// If ranks are reported by mode: each original mode's block, where it is penalised.
    pub mode_blocks: Option<Vec<Option<usize>>>,
}

struct AdmmPath<B: Backend, S> {
    backend: B,
    admm: Admm<B>,
    splitting: S,
    original: Indexer,
    modes: Arrangement,
    mode_blocks: Option<Vec<Option<usize>>>,
}

/// `split` is given the cells and the first estimate, with the modes in the plan's order. Without an
/// earlier result, that estimate is the zero-filled observations.
pub(super) fn open<B: Backend, S: Splitting<B>>(
    backend: B,
    method: &dyn CompletionMethod,
    input: &Completing,
    plan: Plan,
    split: impl FnOnce(&B, ObservedCells<B>, B::Array) -> Result<S>,
) -> Result<Box<dyn CompletionPath>> {
    let shape = input.seen.shape();
    let send = |values| backend.permute(backend.upload(values), shape, &plan.modes.order);
    let (means, counts) = input.standardiser.dense::<B::Real>(input.seen);
    let cells = ObservedCells::<B> {
        means: send(means),
        counts: counts.map(send),
        lambda: 0.0,
        mu: Units::of(method, input.recipe, input.extent())
            .mu()
            .unwrap_or(f64::INFINITY),
    };
    let first = match input.start {
        Some(start) => send(start.clone().into_vec()),
        None => {
            let mut zero_filled = backend.zeros(plan.modes.len());
            cells.impose(&backend, &mut zero_filled);
            zero_filled
        }
    };
    let splitting = split(&backend, cells, first)?;
    let mut admm = Admm::new(&backend, plan.blocks, plan.schedule, &splitting);
    if let Some(slope) = input.start.and(plan.slope) {
        admm.assume_optimal(&backend, &splitting, slope)?;
    }
    Ok(Box::new(AdmmPath {
        backend,
        admm,
        splitting,
        original: Indexer::new(shape),
        modes: plan.modes,
        mode_blocks: plan.mode_blocks,
    }))
}

impl<B: Backend, S> AdmmPath<B, S> {
    fn ranks(&self) -> Vec<usize> {
        let ranks = self.admm.ranks();
        let Some(blocks) = &self.mode_blocks else {
            return ranks;
        };
        let rank =
            |(block, &size): (&Option<usize>, &usize)| block.map_or(size, |block| ranks[block]);
        blocks.iter().zip(&self.original.shape).map(rank).collect()
    }
}

impl<B: Backend, S: Splitting<B>> CompletionPath for AdmmPath<B, S> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        self.splitting.cells().lambda = lambda;
        self.admm.run(&self.backend, &mut self.splitting, limits)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let places = permuted_places(&self.original, &self.modes.order, cells);
        Ok(convert(
            self.backend.read_at(self.splitting.estimate(), &places)?,
        ))
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let ranks = self.ranks();
        let Self {
            backend,
            mut admm,
            mut splitting,
            modes,
            ..
        } = *self;
        admm.release();
        splitting.finish(&backend);
        let penalty = admm.penalty(&backend, |term| splitting.anchor(term))?;
        let positions = inverse_order(&modes.order);
        let values =
            backend.fetch(backend.permute(splitting.into_estimate(), &modes.shape, &positions))?;
        Ok(Estimate {
            values,
            penalty,
            ranks,
        })
    }
}
