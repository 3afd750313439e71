//! `mean-trace`: `|W - wbar|_tr + gamma / T sum |w_t - wbar|^2`, under which the tasks differ from
//! their mean along few directions.

use crate::backend::Engine;
use crate::error::{Result, require_non_negative};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, Form, Sizes, Terms};
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, SearchSize, TaskMethod, TaskPath,
    TaskProblem, TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled};

/// At its natural size, its term has about the curvature of the trace norm.
const GAMMA: Scaled<MultiTaskParams> = Scaled {
    name: "gamma",
    given: |params| params.gamma,
    neutral: 0.0,
};
const GAMMAS: [f64; 5] = [0.0, 1.0, 4.0, 16.0, 64.0];

fn gammas(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    Ladder::of_multiples(
        recipe,
        Climb::Outwards {
            first: 0,
            patience: 1,
        },
        &GAMMA,
        GAMMAS,
    )
}

fn gamma_scale(sizes: &Sizes) -> Scale {
    Scale {
        unit: 1.0 / sizes.spread,
        natural: sizes.tasks / (2.0 * sizes.typical),
    }
}

pub(super) struct MeanTraceTasks;

impl TaskMethod for MeanTraceTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::scaled(&GAMMA, &[gammas])] }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require_non_negative("gamma", given.gamma)
    }

    fn shares_all(&self, _: &MultiTaskParams) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for MeanTraceTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn search_size(&self) -> SearchSize {
        SearchSize {
            trials: 50.0,
            iterations: 12.0,
            unfoldings: 1.0,
        }
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        convex::open(engine, input, Box::new(Self))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let ridge = learned.lambda() * learned.params.gamma.unwrap_or(0.0);
        new.along(&learned.directions(learned.lambda(), ridge)?)
    }
}

impl ConvexModel for MeanTraceTasks {
    fn form(&self, _: &[usize]) -> Form {
        Form {
            unfoldings: vec![1.0],
            settles: true,
            warms: true,
            ..Form::default()
        }
    }

    fn terms(&self, recipe: &TaskRecipe, sizes: &Sizes, lambda: f64) -> Terms {
        let gamma = recipe.amount(&GAMMA).in_solver_units(gamma_scale(sizes));
        Terms {
            specific_ridge: sizes.ridge(lambda) * gamma,
            ..sizes.terms(lambda)
        }
    }

    fn resolve(&self, recipe: &TaskRecipe, sizes: &Sizes, _: f64, params: &mut MultiTaskParams) {
        params.gamma = Some(recipe.amount(&GAMMA).in_data_units(gamma_scale(sizes)));
    }
}
