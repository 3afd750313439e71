//! `network`: each variable is a task, predicted from whichever others are given. An ensemble learns that by
//! restoring entries that are hidden at random, in independent rows or along a mode of time.
//!
//! Lambda is the weight decay.

mod masking;
mod rows;
mod series;
mod training;

use ndarray::{Array2, ArrayView2};

use self::masking::Masking;
use self::rows::Rows;
use self::series::Series;
use self::training::{Course, Ensemble};
use super::autoregressive::time_mode;
use crate::backend::{Engine, on_engine};
use crate::data::{Observations, Role};
use crate::error::{Error, Result};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::learned::{self, Arrangement};
use crate::model::completion::moment::{mapped, restored, standardised};
use crate::model::completion::{
    Asked, Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost,
    Extent, Learned, Preprocessing, Structure, Units, admit_dense,
};
use crate::model::network::{Schedule, check_sizes};
use crate::model::{Amount, Parameter};
use crate::solver::Stopping;

/// The usual width and members. A series trains for longer than rows do, so its ensemble is smaller.
const FOR_ROWS: [usize; 2] = [128, 4];
const FOR_SERIES: [usize; 2] = [64, 3];
/// Fresh masks regularise already, so the decay is lighter than for tasks.
const WEIGHT_DECAY: f64 = 0.1;
/// More series than this, over all subjects, are too many inputs, so the subjects share one model.
const MOST_SERIES: usize = 64;
/// An epoch's examples are dense in the variables.
const MOST_VARIABLES: usize = 2000;

/// The sizes of one fit.
#[derive(Clone, Copy)]
struct Size {
    variables: usize,
    samples: usize,
    /// The length of a series, or `None` for independent rows.
    steps: Option<usize>,
    width: usize,
    members: usize,
}

impl Size {
    fn of(params: &CompletionParams, shape: &[usize]) -> Self {
        let steps = params.time_mode.map(|mode| shape[mode]);
        let samples = steps.map_or(shape[0], |steps| {
            steps * params.subject_mode.map_or(1, |mode| shape[mode])
        });
        let [width, members] = if steps.is_some() {
            FOR_SERIES
        } else {
            FOR_ROWS
        };
        Self {
            variables: (shape.iter().product::<usize>() / samples).max(1),
            samples,
            steps,
            width: params.width.unwrap_or(width),
            members: params.members.unwrap_or(members),
        }
    }

    /// Each member sees a sample so many times, up to a limit past which more data needs no more steps. An epoch
    /// has one mask of a series, and is short so that there are many.
    fn schedule(&self, decay: f64) -> Schedule {
        let (passes, most, steps) = match self.steps {
            Some(_) => (50, 1 << 20, 100),
            None => (120, 1 << 19, 50),
        };
        let batch = (self.samples / 16).clamp(32, 128);
        let examples = (passes * self.samples)
            .min(most)
            .max(self.samples.min(8 * most));
        Schedule::drawn(
            [batch, steps, examples.div_ceil(batch * steps).max(4)],
            decay,
        )
    }

    /// A series has no early stop, so its trial takes half of the `epochs`.
    fn epochs_on_trial(&self, epochs: usize) -> usize {
        if self.steps.is_some() {
            epochs.div_ceil(2)
        } else {
            epochs
        }
    }
}

pub(super) struct NetworkCompletion;

impl CompletionMethod for NetworkCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const {
            &[
                Parameter::new("width", &[]),
                Parameter::new("members", &[]),
                Parameter::new("time-mode", &[]),
                Parameter::new("subject-mode", &[]),
            ]
        }
    }

    fn check_ranges(&self, given: &CompletionParams, _: &Observations) -> Result<()> {
        check_sizes(given.width, given.members)
    }

    /// There is nothing to tune, but a first fit is validated for its expected error.
    fn is_open(&self, given: &CompletionParams, _: usize) -> bool {
        given.width.is_none() || given.members.is_none() || given.lambda.is_none()
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        recipe.lambda = Amount::or(recipe.params.lambda, 1.0);
        let params = &mut recipe.params;
        if data.has_time_axis() || data.is_series() || params.subject_mode.is_some() {
            params.time_mode = Some(time_mode(params, data));
        }
        let size = Size::of(params, data.shape);
        if size
            .steps
            .is_some_and(|steps| size.variables > steps.min(MOST_SERIES))
            && params.subject_mode.or(params.width).is_none()
        {
            let others = (0..data.shape.len()).filter(|&mode| {
                Some(mode) != params.time_mode && !matches!(data.axes[mode].role, Role::Columns(_))
            });
            params.subject_mode = others.max_by_key(|&mode| data.shape[mode]);
        }
        (params.width, params.members) = (Some(size.width), Some(size.members));
    }

    fn least_lambda(&self) -> Option<f64> {
        None
    }

    /// It standardises its variables itself.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[Preprocessing::Transform]
    }

    fn sensitivity(&self, _: &CompletionRecipe, _: &Extent) -> Sensitivity {
        Sensitivity::unitless(WEIGHT_DECAY)
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], _: usize) -> Cost {
        let size = Size::of(&recipe.params, shape);
        let (schedule, width, variables) =
            (size.schedule(0.0), size.width as f64, size.variables as f64);
        let entries = variables * if size.steps.is_some() { 6.0 } else { 3.0 };
        let step = schedule.batch as f64 * width * 0.5 * (width + variables + entries)
            + 30.0 * width * (width + entries);
        Cost {
            set_up: 200.0 * size.samples as f64 * variables,
            iteration: (size.members * schedule.steps) as f64 * step,
            dispatches: 18.0 * schedule.steps as f64,
            iterations: 0.7 * schedule.epochs as f64,
        }
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        let size = Size::of(&recipe.params, shape);
        if size.variables > MOST_VARIABLES {
            return Err(Error::data(format!(
                "the penalty network takes at most {MOST_VARIABLES} variables, and there are {}",
                size.variables
            )));
        }
        let schedule = size.schedule(0.0);
        let weights = size.width * (13 * size.variables + size.width);
        let examples = schedule.batch * schedule.steps * size.variables * 16;
        admit_dense(
            engine,
            shape,
            12,
            size.members as f64 * (12 * weights + examples) as f64,
        )
    }

    /// The tolerance is on the share of the held-out loss that the last few epochs gained.
    fn stopping(&self, _: &CompletionRecipe, _: usize) -> Stopping {
        Stopping::new(1e-3, 1000)
    }

    fn trial_stopping(&self, recipe: &CompletionRecipe, cells: usize) -> Stopping {
        self.stopping(recipe, cells)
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

    fn fills_slices_alone(&self) -> bool {
        true
    }

    fn fill_slices(
        &self,
        engine: &Engine,
        learned: &Learned,
        values: ArrayView2<f64>,
        asked: Asked,
    ) -> Result<[Array2<f64>; 2]> {
        let moments = learned.moments(values.nrows())?;
        let values = mapped(values.iter().copied().collect(), &moments, standardised);
        let (deviations, rows) = (
            Array2::ones(values.dim()),
            Rows::given(values.view(), learned)?,
        );
        let layers = training::layers_of(learned, &rows, asked.member)?;
        let means = on_engine!(engine, |backend| training::fill(&backend, &rows, &layers))?;
        Ok([mapped(means, &moments, restored), deviations])
    }

    fn fills_later_times(&self, _: usize) -> bool {
        true
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (params, seen) = (&input.recipe.params, input.seen);
        let size = Size::of(params, seen.shape());
        let schedule = size.schedule(Units::of(self, input.recipe, input.extent()).lambda());
        let subjects = params.subject_mode.zip(size.steps);
        let along = Vec::from_iter(
            [(params.time_mode.unwrap_or(0), 1)]
                .into_iter()
                .chain(subjects),
        );
        let are_columns = seen
            .column_mode()
            .is_some_and(|mode| along.iter().all(|along| along.0 != mode));
        let columns = if are_columns { seen.variables() } else { &[] };
        learned::open(
            input,
            Arrangement::new(seen.shape(), &along, 0, size.samples),
            |values| {
                let values = Array2::from_shape_vec((size.variables, size.samples), values)
                    .expect("the shape is the array's");
                let targets = masking::columns(size.variables, columns);
                let masking: Box<dyn Masking> = match (params.time_mode, input.learned) {
                    (Some(mode), learned) => Box::new(Series::new(
                        values,
                        targets,
                        (&seen.axes[mode], seen.shape()[mode]),
                        learned,
                    )?),
                    (None, Some(learned)) => Box::new(Rows::given(values.view(), learned)?),
                    (None, None) => Box::new(Rows::new(values.view(), targets)),
                };
                let given = input
                    .learned
                    .map(|learned| training::layers_of(learned, &*masking, None))
                    .transpose()?;
                Ok(on_engine!(engine, |backend| Box::new(Ensemble {
                    backend: Some(backend),
                    course: Course {
                        masking,
                        size,
                        schedule,
                        seed: input.seed
                    },
                    layers: given,
                })))
            },
        )
    }
}
