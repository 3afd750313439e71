//! `envelope`: on the tensor of tasks by features, the mean over the unfoldings of the convex
//! envelope of the rank on the ball `|W|_F <= alpha`. Romera-Paredes and Pontil 2013.
//!
//! Well inside the ball it is the trace norm over alpha, which sets its scales.

use crate::backend::Engine;
use crate::error::{Result, require_positive};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, Form, Sizes};
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
    TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled};
use crate::penalty::{RankEnvelope, SpectralPenalty};

/// Its natural size is the estimated norm of the specific weights.
const ALPHA: Scaled<MultiTaskParams> = Scaled {
    name: "alpha",
    given: |params| params.alpha,
    neutral: 1.0,
};
const RADII: [f64; 4] = [2.0, 1.0, 0.5, 0.25];

fn radii(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    Ladder::of_multiples(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 2,
        },
        &ALPHA,
        RADII,
    )
}

fn alpha_scale(sizes: &Sizes) -> Scale {
    Scale {
        unit: sizes.spread,
        natural: sizes.norm,
    }
}

fn alpha(recipe: &TaskRecipe, sizes: &Sizes) -> f64 {
    recipe.amount(&ALPHA).in_solver_units(alpha_scale(sizes))
}

pub(super) struct EnvelopeTasks;

impl TaskMethod for EnvelopeTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::scaled(&ALPHA, &[radii])] }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require_positive("alpha", given.alpha)
    }

    fn is_tensor(&self) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for EnvelopeTasks {
    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        convex::open(engine, input, Box::new(Self))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let slope = learned.lambda() / learned.params.alpha.unwrap_or(1.0);
        new.along(&learned.directions(slope, 0.0)?)
    }
}

impl ConvexModel for EnvelopeTasks {
    fn form(&self, shape: &[usize]) -> Form {
        Form::mean_of_unfoldings(shape)
    }

    fn lambda_scale(&self, recipe: &TaskRecipe, sizes: &Sizes) -> Scale {
        let of_trace = sizes.scale_of_norm(sizes.largest_dual_norm());
        Scale {
            unit: sizes.spread * sizes.spread,
            natural: of_trace.natural * alpha(recipe, sizes),
        }
    }

    fn spectral(&self, recipe: &TaskRecipe, sizes: &Sizes) -> (Box<dyn SpectralPenalty>, f64) {
        let alpha = alpha(recipe, sizes);
        (Box::new(RankEnvelope { alpha }), 1.0 / alpha)
    }

    fn resolve(&self, recipe: &TaskRecipe, sizes: &Sizes, _: f64, params: &mut MultiTaskParams) {
        params.alpha = Some(recipe.amount(&ALPHA).in_data_units(alpha_scale(sizes)));
    }
}
