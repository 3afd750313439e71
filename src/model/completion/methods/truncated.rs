//! `truncated`: as `trace`, but each unfolding's largest `ceil(theta I_n)` singular values are spared.
//! Chen, Yang and Sun 2020.
//!
//! It is not convex. Thresholds start high and fall, which settles the iterations.

use crate::backend::Engine;
use crate::data::Observations;
use crate::error::{Result, require};
use crate::model::completion::cost;
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::{SMALL_TRIAL, USUAL};
use crate::model::completion::unfoldings::{self, Course, MODE_WEIGHTS, Unfoldings, mode_weights};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Structure, TensorSurvey,
};
use crate::model::{Climb, Ladder, Parameter};
use crate::penalty::TruncatedNorm;
use crate::solver::{Schedule, Stopping};

const THETAS: [f64; 3] = [0.05, 0.1, 0.2];
/// The first threshold, over the tensor's norm, and the factor by which it falls each iteration.
const THRESHOLD: f64 = 0.5;
const DECAY: f64 = 0.95;

fn thetas(recipe: &CompletionRecipe, _: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    Ladder::extending(recipe, Climb::Every, THETAS, 0.01..=0.5, |recipe, theta| {
        recipe.params.theta = Some(theta)
    })
}

pub(super) struct TruncatedCompletion;

impl CompletionMethod for TruncatedCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[Parameter::new("theta", &[thetas]), MODE_WEIGHTS] }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        require("theta", given.theta, "from 0 to below 1", |theta| {
            (0.0..1.0).contains(&theta)
        })
    }

    fn start(&self, recipe: &mut CompletionRecipe, _: &Structure) {
        recipe.params.theta.get_or_insert(THETAS[1]);
    }

    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        let weights = mode_weights(&recipe.params, extent.shape.len());
        Sensitivity::of_norm(extent, unfoldings::noise_slopes(extent, weights).sum())
    }

    fn cost(&self, _: &CompletionRecipe, shape: &[usize], _: usize) -> Cost {
        Cost {
            iterations: 100.0,
            ..cost::of_unfoldings(shape)
        }
    }

    fn admit(&self, engine: &Engine, _: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        unfoldings::admit_agreeing(engine, shape)
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-3, USUAL.max_iterations)
    }

    /// Noisy fills have settled by 60 iterations, and exact ones by 100, which a small tensor can afford.
    /// A faster fall would not do: it fills whole missing fibres badly.
    fn trial_stopping(&self, _: &CompletionRecipe, cells: usize) -> Stopping {
        Stopping::new(2e-3, if cells <= SMALL_TRIAL { 100 } else { 60 })
    }

    /// A solve cannot resume, because the thresholds have fallen by its end.
    fn resumes(&self) -> bool {
        false
    }

    /// A crop changes the number of values that are spared.
    fn depends_on_size(&self) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, params) = (input.seen.shape(), &input.recipe.params);
        let theta = params.theta.expect("the recipe was started");
        let unfoldings = Unfoldings::new(shape, &mode_weights(params, shape.len()));
        let plan = unfoldings.plan(|unfolding| {
            // The nudge keeps 0.1 * 30 from rounding up to 4.
            let spared = (theta * unfolding.size as f64 - 1e-9).ceil() as usize;
            (
                Box::new(TruncatedNorm { spared }),
                THRESHOLD * input.extent().cells().sqrt(),
            )
        });
        let course = Course::Plain(Schedule::Falling(DECAY));
        unfoldings.open_agreeing(engine, self, input, plan, course)
    }
}
