//! `none`: `W = 0`, so that the result is the offset: a mean, effects or a periodic profile.

use crate::backend::Engine;
use crate::data::Floats;
use crate::error::Result;
use crate::model::Parameter;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Estimate, Extent, Preprocessing, Structure,
};
use crate::solver::{Limits, Run};

pub(super) struct NoCompletion;

impl CompletionMethod for NoCompletion {
    /// Ordered modes are accepted and not used, so that naming them keeps it in `auto`.
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[Parameter::new("ordered-modes", &[])] }
    }

    fn start(&self, recipe: &mut CompletionRecipe, _: &Structure) {
        recipe.params.ordered_modes = None;
    }

    fn least_lambda(&self) -> Option<f64> {
        None
    }

    /// Offsets are all searched before any method runs.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[]
    }

    fn sensitivity(&self, _: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        Sensitivity::of_norm(extent, 1.0)
    }

    fn cost(&self, _: &CompletionRecipe, _: &[usize], _: usize) -> Cost {
        Cost::default()
    }

    fn admit(&self, _: &Engine, _: &CompletionRecipe, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn is_dense(&self) -> bool {
        false
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    fn fills_slices_alone(&self) -> bool {
        true
    }

    fn fills_later_times(&self, _: usize) -> bool {
        true
    }

    fn open(&self, _: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        Ok(Box::new(Zeros {
            cells: input.seen.cell_count(),
        }))
    }
}

struct Zeros {
    cells: usize,
}

impl CompletionPath for Zeros {
    fn solve(&mut self, _: f64, _: &Limits) -> Result<Run> {
        Ok(Run::new())
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        Ok(vec![0.0; cells.len()])
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        Ok(Estimate {
            values: Floats::F32(vec![0.0; self.cells]),
            penalty: 0.0,
            ranks: Vec::new(),
        })
    }
}
