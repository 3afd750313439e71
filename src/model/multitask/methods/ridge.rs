//! `ridge`: `1/T sum |w_t|^2`, under which the tasks are independent.

use crate::backend::Engine;
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{
    self,
    quadratic::{self, NearMean},
};
use crate::model::multitask::kernel::KERNEL;
use crate::model::multitask::{
    Fitter, IndexedTable, MultiTaskParams, PenalisedMethod, SearchSize, TaskMethod, TaskPath,
    TaskProblem, TaskRecipe,
};
use crate::model::{Parameter, Walk};

pub(super) struct RidgeTasks;

impl TaskMethod for RidgeTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        &[KERNEL]
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        quadratic::start(recipe);
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        quadratic::walk(given)
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for RidgeTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn beta(&self, _: &MultiTaskParams) -> Option<f64> {
        Some(1.0)
    }

    fn search_size(&self) -> SearchSize {
        SearchSize::direct(25.0)
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        convex::open(engine, input, Box::new(NearMean::APART))
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        new.under_ridge(learned.lambda())
    }
}
