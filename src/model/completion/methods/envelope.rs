//! `envelope`: the weighted sum over the unfoldings of the convex envelope of the rank, on the ball
//! `|W|_F <= alpha`. Romera-Paredes and Pontil 2013.
//!
//! Well inside the ball it is the trace norm over alpha, which sets its scales.

use crate::backend::Engine;
use crate::data::{Indexer, Observations};
use crate::error::{Error, Result, require_positive};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::unfoldings::{self, Course, MODE_WEIGHTS, Unfoldings, mode_weights};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Extent,
    TensorSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled};
use crate::penalty::RankEnvelope;

/// Its natural size is the tensor's estimated norm.
const ALPHA: Scaled<CompletionParams> = Scaled {
    name: "alpha",
    given: |params| params.alpha,
    neutral: 1.35,
};
const RADII: [f64; 6] = [0.25, 0.4, 0.65, 1.15, 1.35, 1.6];

fn radii(recipe: &CompletionRecipe, _: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    // Only a noisy fit can use a ball that is smaller than the tensor.
    let usable = if recipe.lambda.is_zero() {
        1.0..
    } else {
        0.0..
    };
    let radii = RADII.into_iter().filter(|radius| usable.contains(radius));
    Ladder::extending(
        recipe,
        Climb::Every,
        radii,
        usable.clone(),
        |recipe, radius| recipe.set_multiple(&ALPHA, radius),
    )
}

fn alpha_scale(extent: &Extent) -> Scale {
    Scale {
        unit: extent.spread,
        natural: extent.cells().sqrt(),
    }
}

fn alpha(recipe: &CompletionRecipe, extent: &Extent) -> f64 {
    recipe.amount(&ALPHA).in_solver_units(alpha_scale(extent))
}

pub(super) struct EnvelopeCompletion;

impl CompletionMethod for EnvelopeCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[Parameter::scaled(&ALPHA, &[radii]), MODE_WEIGHTS] }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        require_positive("alpha", given.alpha)
    }

    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        let weights = mode_weights(&recipe.params, extent.shape.len());
        let slope: f64 = unfoldings::noise_slopes(extent, weights).sum();
        let alpha = alpha(recipe, extent);
        Sensitivity {
            lambda: Scale {
                unit: extent.spread * extent.spread,
                natural: alpha / slope,
            },
            slope: slope / alpha,
        }
    }

    fn resolve(&self, recipe: &CompletionRecipe, extent: &Extent, params: &mut CompletionParams) {
        params.alpha = Some(recipe.amount(&ALPHA).in_data_units(alpha_scale(extent)));
    }

    fn admit(&self, engine: &Engine, _: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        unfoldings::admit_agreeing(engine, shape)
    }

    /// An exact fit needs a ball that holds the observed cells.
    fn check_feasible(&self, input: &Completing) -> Result<()> {
        if !input.recipe.is_exact() {
            return Ok(());
        }
        let (extent, indexer, mut square) = (input.extent(), Indexer::new(input.seen.shape()), 0.0);
        input.seen.visit_cells(|cell, values| {
            let residual = |&value: &f64| input.standardiser.forward(&indexer, cell, value);
            square += (values.iter().map(residual).sum::<f64>() / values.len() as f64).powi(2);
        });
        let (alpha, norm) = (alpha(input.recipe, &extent), f64::sqrt(square));
        if norm > alpha {
            let least = norm * extent.spread;
            let allowed =
                format!("at least {least:.6e}, the norm of the observations, for an exact fit");
            return Err(Error::argument("alpha", alpha * extent.spread, allowed));
        }
        Ok(())
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, alpha) = (input.seen.shape(), alpha(input.recipe, &input.extent()));
        let unfoldings = Unfoldings::alike(shape, &mode_weights(&input.recipe.params, shape.len()));
        let plan = unfoldings.plan(|unfolding| {
            (
                Box::new(RankEnvelope { alpha }),
                unfolding.threshold * alpha,
            )
        });
        let course = Course::Convex { slope: 1.0 / alpha };
        unfoldings.open_agreeing(engine, self, input, plan, course)
    }
}
