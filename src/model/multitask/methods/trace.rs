//! `trace`: `|W|_tr`, under which the tasks use the same few directions.
//! Argyriou, Evgeniou and Pontil 2008.

use crate::backend::Engine;
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, Form};
use crate::model::multitask::{
    Fitter, IndexedTable, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
};

pub(super) struct TraceTasks;

impl TaskMethod for TraceTasks {
    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for TraceTasks {
    fn ignores_rotation(&self) -> bool {
        true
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
        new.along(&learned.directions(learned.lambda(), 0.0)?)
    }
}

impl ConvexModel for TraceTasks {
    fn form(&self, _: &[usize]) -> Form {
        Form {
            unfoldings: vec![1.0],
            settles: true,
            warms: true,
            has_gap: true,
            ..Form::default()
        }
    }
}
