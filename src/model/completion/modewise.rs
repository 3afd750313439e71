//! Penalties on the unfoldings: `trace`, `envelope` and `truncated`, whose blocks agree on the
//! estimate, and `latent`, whose blocks sum to it.

use super::{Cells, Penalty, Plan, Splitting};
use crate::backend::{Backend, Consensus, ModeView};
use crate::penalty::{RankEnvelope, SpectralPenalty, TraceNorm, TruncatedNorm};
use crate::solver::{Block, Coupling, Problem, Update};

/// The first threshold of the longest mode, over the tensor's norm.
const THRESHOLD: f64 = 1.0 / 35.0;
/// A shorter mode has larger singular values, and converges best with a larger threshold: this
/// power of the ratio of sizes. It cuts the iterations on video by a third.
const SHORT_MODE_POWER: f64 = 0.75;
/// `truncated` starts high and falls.
const TRUNCATED_THRESHOLD: f64 = 0.5;

fn blocks(plan: &Plan) -> Vec<Block> {
    let params = &plan.recipe.params;
    let norm = (plan.len() as f64).sqrt();
    let layout = |at: usize| ModeView::of(&plan.shape, at).short_layout();
    let longest = (0..plan.shape.len())
        .map(|at| layout(at).order())
        .max()
        .unwrap_or(1) as f64;
    let block = |(at, &weight): (usize, &f64)| {
        let threshold =
            THRESHOLD * norm * (longest / layout(at).order() as f64).powf(SHORT_MODE_POWER);
        let (penalty, threshold): (Box<dyn SpectralPenalty>, f64) = match params.penalty {
            Penalty::Envelope => (
                Box::new(RankEnvelope { alpha: plan.alpha }),
                threshold * plan.alpha,
            ),
            Penalty::Truncated => {
                // The nudge keeps 0.1 * 30 from rounding up to 4.
                let spared =
                    (params.theta.unwrap_or(0.1) * plan.shape[at] as f64 - 1e-9).ceil() as usize;
                (
                    Box::new(TruncatedNorm { spared }),
                    TRUNCATED_THRESHOLD * norm,
                )
            }
            _ => (Box::new(TraceNorm), threshold),
        };
        Block::spectral(layout(at), penalty, weight, threshold)
    };
    plan.block_weights()
        .iter()
        .enumerate()
        .filter(|(_, weight)| **weight > 0.0)
        .map(block)
        .collect()
}

impl Plan<'_> {
    /// The weight of the block at each position, and 0 where there is none.
    pub(super) fn block_weights(&self) -> Vec<f64> {
        let mut original = vec![0; self.shape.len()];
        self.order
            .iter()
            .zip(&self.shape)
            .for_each(|(&mode, &size)| original[mode] = size);
        let weights: Vec<f64> = self
            .order
            .iter()
            .map(|&mode| self.recipe.mode_weight(&original, mode))
            .collect();
        // A matrix's two unfoldings have the same singular values.
        match (&weights[..], self.recipe.params.penalty) {
            ([first, second], Penalty::Trace | Penalty::Envelope) => vec![first + second, 0.0],
            _ => weights,
        }
    }
}

pub(super) struct Agreeing<B: Backend> {
    cells: Cells<B>,
    estimate: B::Array,
}

impl<B: Backend> Problem<B> for Agreeing<B> {
    fn anchor(&self, _: usize) -> &B::Array {
        &self.estimate
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let (steps, rescale, cells) = (update.steps, update.rescales[0], &self.cells);
        let (states, sums) = update.fused();
        let pull = cells.pull(steps.iter().sum());
        backend.agree(
            Consensus {
                states,
                steps,
                rescale,
                estimate: &mut self.estimate,
                means: &cells.means,
                counts: cells.counts.as_ref(),
                pull,
            },
            sums,
        );
    }
}

impl<B: Backend> Splitting<B> for Agreeing<B> {
    fn new(_: &B, plan: &Plan, cells: Cells<B>, estimate: B::Array) -> (Self, Vec<Block>) {
        (Self { cells, estimate }, blocks(plan))
    }

    fn cells(&mut self) -> &mut Cells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.estimate
    }
}

pub(super) struct Summing<B: Backend> {
    cells: Cells<B>,
    coupling: Coupling<B>,
}

impl<B: Backend> Problem<B> for Summing<B> {
    fn anchor(&self, block: usize) -> &B::Array {
        self.coupling.anchor(block)
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let step = self.coupling.gather(backend, &update);
        self.cells.prox(backend, step, &mut self.coupling.next);
        self.coupling.scatter(backend, &mut update);
    }
}

impl<B: Backend> Splitting<B> for Summing<B> {
    fn new(backend: &B, plan: &Plan, cells: Cells<B>, start: B::Array) -> (Self, Vec<Block>) {
        let blocks = blocks(plan);
        (
            Self {
                cells,
                coupling: Coupling::summing(backend, start, plan.len(), blocks.len()),
            },
            blocks,
        )
    }

    fn cells(&mut self) -> &mut Cells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.coupling.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.coupling.estimate
    }
}
