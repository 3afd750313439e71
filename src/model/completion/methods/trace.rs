//! `trace`: the weighted sum of the unfoldings' trace norms, `sum_n weight_n |W_(n)|_tr`.
//! Liu, Musialski, Wonka and Ye 2009; Gandy, Recht and Yamada 2011.

use crate::backend::Engine;
use crate::error::Result;
use crate::model::Parameter;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::{TIGHT_TOLERANCE, USUAL, tight_if_small};
use crate::model::completion::unfoldings::{self, Course, MODE_WEIGHTS, Unfoldings, mode_weights};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Extent,
};
use crate::penalty::TraceNorm;
use crate::solver::Stopping;

/// This brings an exact fit within 1e-4 of its optimum on real clips.
const EXACT: Stopping = Stopping {
    tolerance: 5e-3,
    low_rank_tolerance: TIGHT_TOLERANCE,
    ..USUAL
};

pub(super) struct TraceCompletion;

impl CompletionMethod for TraceCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        &[MODE_WEIGHTS]
    }

    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        let weights = mode_weights(&recipe.params, extent.shape.len());
        Sensitivity::of_norm(extent, unfoldings::noise_slopes(extent, weights).sum())
    }

    fn admit(&self, engine: &Engine, _: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        unfoldings::admit_agreeing(engine, shape)
    }

    fn stopping(&self, recipe: &CompletionRecipe, cells: usize) -> Stopping {
        tight_if_small(cells, if recipe.is_exact() { EXACT } else { USUAL })
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let shape = input.seen.shape();
        let unfoldings = Unfoldings::alike(shape, &mode_weights(&input.recipe.params, shape.len()));
        let plan = unfoldings.plan(|unfolding| (Box::new(TraceNorm), unfolding.threshold));
        unfoldings.open_agreeing(engine, self, input, plan, Course::Convex { slope: 1.0 })
    }
}
