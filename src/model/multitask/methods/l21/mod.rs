//! `l21`: the sum over features of the norm across tasks. Its prox is a soft threshold of
//! each of those norms. Lounici, Pontil, van de Geer and Tsybakov 2011.

mod screened;
mod whole;

use ndarray::{Array1, Array2};

use self::whole::open_whole;
use crate::backend::Engine;
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::scales::column_norms;
use crate::model::multitask::{
    Fitter, IndexedTable, PenalisedMethod, SearchSize, TaskMethod, TaskPath, TaskProblem,
};

pub(super) struct L21Tasks;

impl TaskMethod for L21Tasks {
    fn fitter(&self) -> Fitter<'_> {
        Fitter::Penalised(self)
    }
}

impl PenalisedMethod for L21Tasks {
    fn search_size(&self) -> SearchSize {
        SearchSize {
            trials: 15.0,
            iterations: 20.0,
            unfoldings: 0.0,
        }
    }

    fn open<'a>(
        &self,
        engine: &Engine,
        _: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        match screened::suits(input.design) {
            true => Ok(Box::new(screened::ScreenedPath::new(engine, input)?)),
            false => open_whole(engine, input),
        }
    }

    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted> {
        let length = |norm| learned.length(norm, learned.lambda(), 0.0);
        let lengths: Array1<f64> = column_norms(&learned.specific)
            .into_iter()
            .map(length)
            .collect();
        new.along(&Array2::from_diag(&lengths))
    }
}
