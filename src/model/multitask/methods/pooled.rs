//! `pooled`: `|w|^2`, with one `w` for all tasks.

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

pub(super) struct PooledTasks;

impl TaskMethod for PooledTasks {
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        &[KERNEL]
    }

    fn start(&self, recipe: &mut TaskRecipe) {
        quadratic::start(recipe);
    }

    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        quadratic::walk(given)
    }

    fn shares_all(&self, _: &MultiTaskParams) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for PooledTasks {
    fn ignores_rotation(&self) -> bool {
        true
    }

    fn beta(&self, _: &MultiTaskParams) -> Option<f64> {
        Some(0.0)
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
        convex::open(
            engine,
            input,
            Box::new(NearMean {
                beta: 0.0,
                shared_only: true,
            }),
        )
    }

    fn adapt(&self, _: &Learned, new: &NewTasks) -> Result<Adapted> {
        new.under_ridge(f64::INFINITY)
    }
}
