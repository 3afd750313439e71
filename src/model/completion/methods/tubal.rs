//! `tubal`: the sum of the slices' trace norms, after a DCT along every other mode.
//! Lu, Peng and Wei 2019.
//!
//! The transform is orthogonal, so the data step stays entrywise. The slice modes are the last two.

use crate::backend::{Backend, Engine, on_engine};
use crate::error::Result;
use crate::model::Parameter;
use crate::model::completion::admm_path::{self, Plan, Splitting};
use crate::model::completion::cells::ObservedCells;
use crate::model::completion::cosine::Cosine;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::{TIGHT_TOLERANCE, USUAL, tight_if_small};
use crate::model::completion::slices::{self, slice_modes};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Structure,
};
use crate::penalty::TraceNorm;
use crate::solver::{Block, Blocks, Problem, Schedule, Stopping, Term, Update};

/// The first threshold, divided by the square root of a slice's longer side.
const THRESHOLD: f64 = 0.5;
const EXACT: Stopping = Stopping {
    low_rank_tolerance: TIGHT_TOLERANCE,
    ..USUAL
};
/// The one block holds all slices.
const SLICES: Term = Term::Penalty(0);

#[derive(Default)]
pub(super) struct TubalCompletion;

impl CompletionMethod for TubalCompletion {
    /// Ordered modes are accepted and not used, so that naming them keeps it in `auto`.
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[slice_modes::<Self>(), Parameter::new("ordered-modes", &[])] }
    }

    fn is_open(&self, given: &CompletionParams, order: usize) -> bool {
        slices::is_open(given, order)
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        slices::start(&mut recipe.params, data);
        recipe.params.ordered_modes = None;
    }

    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        slices::sensitivity(recipe, extent)
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], _: usize) -> Cost {
        slices::cost(recipe, shape, 1, &[])
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        slices::admit(engine, recipe, shape, 10, &[])
    }

    fn stopping(&self, recipe: &CompletionRecipe, cells: usize) -> Stopping {
        tight_if_small(cells, if recipe.is_exact() { EXACT } else { USUAL })
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (modes, layout) = slices::arrange(input.recipe, input.seen.shape());
        let (shape, threshold) = (
            modes.shape.clone(),
            THRESHOLD * (layout.breadth() as f64).sqrt(),
        );
        let penalties = vec![Block::spectral(layout, Box::new(TraceNorm), 1.0, threshold)];
        let plan = Plan {
            modes,
            blocks: Blocks {
                penalties,
                loss: None,
            },
            schedule: Schedule::Adaptive,
            slope: Some(1.0),
            mode_blocks: None,
        };
        on_engine!(engine, |backend| {
            admm_path::open(backend, self, input, plan, |backend, cells, start| {
                Ok(Transformed::new(backend, &shape, cells, start))
            })
        })
    }
}

struct Transformed<B: Backend> {
    cells: ObservedCells<B>,
    cosine: Cosine<B>,
    estimate: B::Array,
    anchor: B::Array,
    next: B::Array,
}

impl<B: Backend> Transformed<B> {
    fn new(backend: &B, shape: &[usize], cells: ObservedCells<B>, estimate: B::Array) -> Self {
        let (len, mut cosine) = (
            shape.iter().product(),
            Cosine::new(backend, shape, 0..shape.len() - 2),
        );
        let mut anchor = backend.duplicate(&estimate, len);
        cosine.forward(backend, &mut anchor);
        Self {
            cells,
            cosine,
            estimate,
            anchor,
            next: backend.zeros(len),
        }
    }
}

impl<B: Backend> Problem<B> for Transformed<B> {
    fn anchor(&self, _: Term) -> &B::Array {
        &self.anchor
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        backend.copy(update.state(SLICES), &mut self.estimate);
        self.cosine.backward(backend, &mut self.estimate);
        self.cells
            .prox(backend, update.step(SLICES), &mut self.estimate);
        backend.copy(&self.estimate, &mut self.next);
        self.cosine.forward(backend, &mut self.next);
        update.reflect(backend, SLICES, &self.next, &self.anchor);
        std::mem::swap(&mut self.anchor, &mut self.next);
    }
}

impl<B: Backend> Splitting<B> for Transformed<B> {
    fn cells(&mut self) -> &mut ObservedCells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.estimate
    }

    fn into_estimate(self) -> B::Array {
        self.estimate
    }
}
