//! `autoregressive`: one mode is time, and the others together are series that follow a vector
//! autoregression with heavy-tailed noise. It is learned by EM, and a fill is the mean given every
//! observation, earlier and later.
//!
//! Lambda is the ridge, per time step, on the coefficients that link a series to the others.

mod dynamics;
mod fit;
mod group;
mod multilevel;
mod settings;
mod timeline;

use self::fit::Smoother;
pub(super) use self::settings::time_mode;
use self::settings::{LAGS, Size};
use self::timeline::Timeline;
use crate::backend::{Engine, on_engine};
use crate::data::Observations;
use crate::error::{Error, Result};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::learned;
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Preprocessing, Structure, Units, admit_dense,
};
use crate::model::{Amount, Parameter};
use crate::solver::Stopping;

const MOST_LAGS: usize = 64;

pub(super) struct AutoregressiveCompletion;

impl CompletionMethod for AutoregressiveCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::new("time-mode", &[]),
                Parameter::structural("subject-mode", &[settings::subject_modes]),
                Parameter::structural(
                    "lags",
                    &[settings::profiles, settings::levels, settings::lags],
                ),
                Parameter::new("rank", &[settings::ranks]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        if let Some(mode) = given
            .subject_mode
            .filter(|&mode| Some(mode) == given.time_mode)
        {
            return Err(Error::argument(
                "subject-mode",
                mode,
                "another than the mode of time",
            ));
        }
        let is_sound = |lags: &&Vec<usize>| {
            (1..=MOST_LAGS).contains(&lags.len()) && lags[0] > 0 && lags.is_sorted_by(|a, b| a < b)
        };
        match given.lags.as_ref().filter(|lags| !is_sound(lags)) {
            Some(lags) => Err(Error::argument(
                "lags",
                format!("{lags:?}"),
                format!("up to {MOST_LAGS} rising numbers above 0"),
            )),
            None => Ok(()),
        }
    }

    /// A report leaves out the mode of subjects where there is none.
    fn is_open(&self, given: &CompletionParams, _: usize) -> bool {
        given.lags.is_none() || given.rank.is_none() || given.time_mode.is_none()
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        recipe.lambda = Amount::or(recipe.params.lambda, 1.0);
        settings::start(&mut recipe.params, data);
    }

    /// It standardises its series itself.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[Preprocessing::Transform, Preprocessing::Offset]
    }

    /// Lambda is a ridge on standardised variables, so it has no unit.
    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        Sensitivity::unitless(5e-4 + 10.0 / Size::of(&recipe.params, extent.shape).times() as f64)
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], observations: usize) -> Cost {
        let size = Size::of(&recipe.params, shape);
        let (cells, lags) = ((size.series * size.times()) as f64, size.lags.len() as f64);
        let (width, shared) = (size.group() as f64, (size.rank * LAGS.len()) as f64);
        let missing = (cells - observations as f64).max(0.0);
        let step =
            cells * (0.4 * (width + 2.0 * shared) + 6.0 * lags + 25.0) + 200.0 * missing + 3e5;
        let learning = cells * (0.4 * shared + 30.0) * (lags + 3.0)
            + 2.0 * lags * size.series as f64 * width * width;
        let iteration =
            (2 * group::STEPS_A_SWEEP + 4) as f64 * step + 1.5 * learning + 1500.0 * missing;
        Cost {
            set_up: 300.0 * cells + 6.0 * step,
            iteration,
            dispatches: 300.0 * (size.series as f64 / width).ceil(),
            iterations: 4.0,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        let (size, params) = (Size::of(&recipe.params, shape), &recipe.params);
        if params.subject_mode == params.time_mode {
            return Err(Error::argument(
                "time-mode",
                "left out",
                "given, as another than subject-mode",
            ));
        }
        if size.group() as f64 * 3.0 * size.times() as f64 >= f64::from(u32::MAX) {
            return Err(Error::data(
                "the penalty autoregressive takes fewer than 2^30 cells",
            ));
        }
        let filters = (2 * size.lags.len() + 8) * size.group();
        admit_dense(engine, shape, 24, filters as f64 * size.series as f64)
    }

    /// Lags that were learned elsewhere may reach past the start.
    fn check_feasible(&self, input: &Completing) -> Result<()> {
        let size = Size::of(&input.recipe.params, input.seen.shape());
        if input.learned.is_none() && size.reach() >= size.steps.max(2) {
            let allowed = format!("below the {} steps of time", size.steps);
            return Err(Error::argument("lags", format!("{:?}", size.lags), allowed));
        }
        Ok(())
    }

    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1.5e-2, 100)
    }

    fn trial_stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(3e-2, 3)
    }

    fn can_be_robust(&self) -> bool {
        false
    }

    fn resumes(&self) -> bool {
        false
    }

    fn conditions_on_observations(&self) -> bool {
        true
    }

    fn fills_later_times(&self, _: usize) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (shape, lambda) = (
            input.seen.shape(),
            Units::of(self, input.recipe, input.extent()).lambda(),
        );
        let size = Size::of(&input.recipe.params, shape);
        let timeline = Timeline::of(&size);
        learned::open(
            input,
            timeline.arrange(&input.recipe.params, shape),
            |values| {
                on_engine!(engine, |backend| {
                    let smoother = Smoother::new(backend, values, &size, timeline, lambda);
                    Ok(Box::new(smoother.given(input.learned)?))
                })
            },
        )
    }
}
