//! `multilinear`: the mean of the trace norms of the unfoldings of the tensor of tasks by features.
//! Romera-Paredes, Aung, Bianchi-Berthouze and Pontil 2013.

use crate::backend::Engine;
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, Form};
use crate::model::multitask::{
    Fitter, IndexedTable, PenalisedMethod, TaskMethod, TaskPath, TaskProblem,
};

pub(super) struct MultilinearTasks;

impl TaskMethod for MultilinearTasks {
    fn is_tensor(&self) -> bool {
        true
    }

    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for MultilinearTasks {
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

impl ConvexModel for MultilinearTasks {
    fn form(&self, shape: &[usize]) -> Form {
        Form {
            warms: true,
            ..Form::mean_of_unfoldings(shape)
        }
    }
}
