//! `mean`: `1/T sum |w_t|^2 + (1 - beta) / beta 1/T sum |w_t - wbar|^2`, which draws the tasks to
//! their mean. Evgeniou and Pontil 2004.

use crate::backend::Engine;
use crate::error::{Result, require};
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{
    self,
    quadratic::{self, NearMean},
};
use crate::model::multitask::kernel::KERNEL;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, SearchSize, TaskMethod, TaskPath,
    TaskProblem, TaskRecipe, TaskSurvey,
};
use crate::model::{Climb, Ladder, Parameter, Walk};

const BETAS: [f64; 9] = [0.9, 0.6, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4];
const FIRST: usize = 3;

fn betas(recipe: &TaskRecipe, _: &TaskSurvey) -> Option<Ladder<MultiTaskParams>> {
    let climb = Climb::Outwards {
        first: FIRST,
        patience: 2,
    };
    Ladder::extending(recipe, climb, BETAS, ..=1.0, |recipe, beta| {
        recipe.params.beta = Some(beta)
    })
}

fn beta(params: &MultiTaskParams) -> f64 {
    params.beta.unwrap_or(BETAS[FIRST])
}

pub(super) struct MeanTasks;

impl TaskMethod for MeanTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        const { &[Parameter::new("beta", &[betas]), KERNEL] }
    }

    fn check_ranges(&self, given: &MultiTaskParams) -> Result<()> {
        require("beta", given.beta, "from 0 to 1", |beta| {
            (0.0..=1.0).contains(&beta)
        })
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        quadratic::start(recipe);
        recipe.params.beta = Some(beta(&recipe.params));
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        quadratic::walk(given)
    }

    fn shares_all(&self, params: &MultiTaskParams) -> bool {
        beta(params) < 1.0
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for MeanTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn beta(&self, params: &MultiTaskParams) -> Option<f64> {
        Some(beta(params))
    }

    fn search_size(&self) -> SearchSize {
        SearchSize::direct(130.0)
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        let model = NearMean {
            beta: beta(&input.recipe.params),
            shared_only: false,
        };
        convex::open(engine, input, Box::new(model))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        new.under_ridge(learned.lambda() / beta(learned.params))
    }
}
