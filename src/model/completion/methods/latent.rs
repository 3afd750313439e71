//! `latent`: the least `sum_n |Wn_(n)|_tr / sqrt(I_n)` over `W = W0 + W1 + ...`.
//! Wimalawarne, Sugiyama and Tomioka 2014.

use crate::backend::{Backend, Engine, on_engine};
use crate::error::Result;
use crate::model::completion::admm_path::{self, Splitting};
use crate::model::completion::cells::ObservedCells;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::unfoldings::{self, Unfoldings};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionPath, CompletionRecipe, Extent, admit_dense,
};
use crate::penalty::TraceNorm;
use crate::solver::{Coupling, Problem, Term, Update};

fn weights(shape: &[usize]) -> Vec<f64> {
    shape
        .iter()
        .map(|&size| 1.0 / (size as f64).sqrt())
        .collect()
}

pub(super) struct LatentCompletion;

impl CompletionMethod for LatentCompletion {
    /// Noise goes to the part with the smallest penalty on it.
    fn sensitivity(&self, _: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        let slopes = unfoldings::noise_slopes(extent, weights(extent.shape));
        Sensitivity::of_norm(extent, slopes.fold(f64::INFINITY, f64::min))
    }

    fn admit(&self, engine: &Engine, _: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        admit_dense(engine, shape, 2 * shape.len() + 5, 0.0)
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, len) = (input.seen.shape(), input.seen.cell_count());
        let plan = Unfoldings::new(shape, &weights(shape))
            .plan(|unfolding| (Box::new(TraceNorm), unfolding.threshold));
        on_engine!(engine, |backend| {
            admm_path::open(backend, self, input, plan, |backend, cells, start| {
                let coupling = Coupling::summing(backend, start, len, shape.len());
                Ok(Summing { cells, coupling })
            })
        })
    }
}

struct Summing<B: Backend> {
    cells: ObservedCells<B>,
    coupling: Coupling<B>,
}

impl<B: Backend> Problem<B> for Summing<B> {
    fn anchor(&self, term: Term) -> &B::Array {
        self.coupling.anchor(term)
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let step = self.coupling.gather(backend, &update);
        self.cells.prox(backend, step, &mut self.coupling.next);
        self.coupling.scatter(backend, &mut update);
    }
}

impl<B: Backend> Splitting<B> for Summing<B> {
    fn cells(&mut self) -> &mut ObservedCells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.coupling.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.coupling.estimate
    }
}
