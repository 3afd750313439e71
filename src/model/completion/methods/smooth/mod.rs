//! `smooth`: `1/2 (|L W|^2 + tension <W, L W>)`, where `L` is the Laplacian along the ordered modes,
//! each weighted by its stiffness, and the sums count each cell by its volume. These are splines in
//! tension: Smith and Wessel 1990.
//!
//! Conjugate gradients correct a linear interpolation. With `V` the cells' volumes, the normal equations
//! over lambda are `(V L (L + tension) + pull) x = pull y`, where the pull is a cell's observations over
//! lambda. In an exact fit only the missing cells are unknown.

mod few_gaps;
mod whole_grid;

use self::few_gaps::FewGaps;
use self::whole_grid::WholeGrid;
use crate::backend::{Backend, Engine, Laplacian, on_engine};
use crate::data::Observations;
use crate::error::{Error, Result, require_non_negative};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::params::check_mode_weights;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Preprocessing, Structure, TensorSurvey, Units, admit_dense,
};
use crate::model::{Climb, Ladder, Parameter};
use crate::solver::{STEPS_AN_ITERATION, Stopping};

const TENSIONS: [f64; 4] = [30.0, 1.0, 0.1, 0.01];
const FIRST_TENSION: usize = 1;
/// Noise makes modes seem more alike in roughness than they are, so higher powers are tried.
const STIFFNESS_POWERS: [i32; 3] = [1, 2, 8];

fn settings(recipe: &CompletionRecipe) -> (&[f64], f64) {
    let params = &recipe.params;
    params
        .stiffness
        .as_deref()
        .zip(params.tension)
        .expect("the recipe was started")
}

fn ordered_mode_count(recipe: &CompletionRecipe) -> usize {
    settings(recipe)
        .0
        .iter()
        .filter(|&&stiffness| stiffness > 0.0)
        .count()
}

/// Rounds to two decimals, which keeps a report short.
fn rounded(stiffness: f64) -> f64 {
    (100.0 * stiffness).round() / 100.0
}

fn tensions(recipe: &CompletionRecipe, _: &TensorSurvey) -> Option<Ladder<CompletionParams>> {
    let climb = Climb::Outwards {
        first: FIRST_TENSION,
        patience: 1,
    };
    Ladder::extending(recipe, climb, TENSIONS, 1e-3..=1e3, |recipe, tension| {
        recipe.params.tension = Some(tension)
    })
}

fn stiffnesses(
    recipe: &CompletionRecipe,
    survey: &TensorSurvey,
) -> Option<Ladder<CompletionParams>> {
    let powers = STIFFNESS_POWERS
        .into_iter()
        .filter(|_| survey.first_round && ordered_mode_count(recipe) > 1);
    Ladder::of(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 1,
        },
        powers,
        |recipe, power| {
            let stiffness = recipe.params.stiffness.iter_mut().flatten();
            stiffness.for_each(|stiffness| *stiffness = rounded(stiffness.powi(power)));
        },
    )
}

pub(super) struct SmoothCompletion;

impl CompletionMethod for SmoothCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::new("ordered-modes", &[]),
                Parameter::structural("stiffness", &[stiffnesses]),
                Parameter::new("tension", &[tensions]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, seen: &Observations) -> Result<()> {
        check_mode_weights("stiffness", given.stiffness.as_deref(), seen.shape().len())?;
        require_non_negative("tension", given.tension)
    }

    /// A mode's stiffness is the square of the least roughness over its own.
    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        let (params, all) = (
            &mut recipe.params,
            (0..data.shape.len()).collect::<Vec<_>>(),
        );
        let found = if data.ordered.is_empty() {
            &all
        } else {
            &data.ordered
        };
        let ordered = params.ordered_modes.take().unwrap_or(found.clone());
        let roughness = |mode: usize| {
            data.roughness
                .get(mode)
                .copied()
                .filter(|step| step.is_finite())
        };
        let least = ordered
            .iter()
            .filter_map(|&mode| roughness(mode))
            .fold(f64::INFINITY, f64::min);
        let stiffness = |mode: usize| match roughness(mode) {
            _ if !ordered.contains(&mode) => 0.0,
            Some(step) if step > least => rounded((least / step).powi(2)).max(0.01),
            _ => 1.0,
        };
        params
            .stiffness
            .get_or_insert_with(|| all.iter().copied().map(stiffness).collect());
        params.tension.get_or_insert(TENSIONS[FIRST_TENSION]);
    }

    /// The Laplacian ignores a constant, so `Uncentred` would change nothing.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[
            Preprocessing::Transform,
            Preprocessing::Offset,
            Preprocessing::Scaling,
        ]
    }

    /// The penalty is a square, so lambda has no unit.
    fn sensitivity(&self, recipe: &CompletionRecipe, _: &Extent) -> Sensitivity {
        Sensitivity::unitless(1.0 / (1.0 + settings(recipe).1))
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let (cells, width) = (
            shape.iter().product::<usize>() as f64,
            1.0 + 2.0 * ordered_mode_count(recipe) as f64,
        );
        let near_gaps = cells.min(width * (cells - observations as f64).max(0.0));
        let rows = if recipe.is_exact() { near_gaps } else { cells };
        Cost {
            set_up: width * (40.0 * cells + 100.0 * rows),
            iteration: STEPS_AN_ITERATION as f64 * (rows * (14.0 * width + 30.0) + 3e4),
            dispatches: 6.0 * STEPS_AN_ITERATION as f64,
            iterations: 4.0,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        if shape.iter().map(|&size| size as f64).product::<f64>() >= f64::from(u32::MAX) {
            return Err(Error::data(
                "the penalty smooth takes fewer than 2^32 cells",
            ));
        }
        admit_dense(engine, shape, 4 * ordered_mode_count(recipe) + 16, 0.0)
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-3, 1000)
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-2, 20)
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    /// Lambda decides which cells are unknown.
    fn resumes(&self) -> bool {
        false
    }

    fn fills_later_times(&self, _: usize) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        on_engine!(engine, |backend| open_on(backend, input))
    }
}

fn open_on<B: Backend>(backend: B, input: &Completing) -> Result<Box<dyn CompletionPath>> {
    let (stiffness, tension) = settings(input.recipe);
    let laplacian = Laplacian::new(input.seen, stiffness);
    let lambda = Units::of(&SmoothCompletion, input.recipe, input.extent()).lambda();
    let (means, counts) = input.standardiser.dense::<B::Real>(input.seen);
    if lambda == 0.0
        && let Some(rows) = few_gaps::Rows::if_few::<B>(&laplacian, &means)
    {
        return Ok(Box::new(FewGaps::new(
            backend, laplacian, tension, rows, means,
        )));
    }
    let grid = WholeGrid::new(backend, &laplacian, [tension, lambda], means, counts)?;
    Ok(Box::new(grid))
}
