//! `l21`: the sum over features of the norm across tasks. Its prox is a soft threshold of
//! each of those norms. Lounici, Pontil, van de Geer and Tsybakov 2011.

mod screened;

use ndarray::{Array1, Array2};

use crate::backend::{Backend, Engine, Entrywise, Matrices, Product, Scaling, on_engine};
use crate::error::Result;
use crate::model::multitask::adapt::{Adapted, Learned, NewTasks};
use crate::model::multitask::convex::{self, ConvexModel, DirectPenalty, Form};
use crate::model::multitask::scales::column_norms;
use crate::model::multitask::{
    Fitter, Fitting, IndexedTable, PenalisedMethod, SearchSize, TaskMethod, TaskPath,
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
        input: Fitting<'a, '_>,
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

fn open_whole<'a>(engine: &Engine, input: Fitting<'a, '_>) -> Result<Box<dyn TaskPath + 'a>> {
    on_engine!(engine, |backend| {
        let penalty = FeatureNorms::new(&backend, input.design.tasks(), input.design.width());
        convex::open_with(backend, input, Box::new(L21Tasks), Some(Box::new(penalty)))
    })
}

impl ConvexModel for L21Tasks {
    fn form(&self, _: &[usize]) -> Form {
        Form {
            by_feature: true,
            settles: true,
            has_gap: true,
            ..Form::default()
        }
    }
}

struct FeatureNorms<B: Backend> {
    weights: Matrices,
    ones: B::Array,
    gains: B::Array,
}

impl<B: Backend> FeatureNorms<B> {
    fn new(backend: &B, tasks: usize, features: usize) -> Self {
        Self {
            weights: Matrices::one(tasks, features),
            ones: backend.filled(tasks, 1.0),
            gains: backend.zeros(features),
        }
    }
}

impl<B: Backend> DirectPenalty<B> for FeatureNorms<B> {
    fn value(&self, specific: &Array2<f64>) -> f64 {
        column_norms(specific).iter().sum()
    }

    fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array) {
        backend.copy(point, out);
        backend.entrywise(Entrywise::Multiply, out, &[point], None);
        backend.product(
            &Product::packed(Matrices::one(1, self.weights.shape[1]), self.weights),
            &self.ones,
            out,
            &mut self.gains,
        );
        backend.entrywise(Entrywise::Root, &mut self.gains, &[], None);
        backend.entrywise(
            Entrywise::SoftGain { threshold },
            &mut self.gains,
            &[],
            None,
        );
        backend.scale(
            &Scaling::new(self.weights, 0, [0, 0, 1]),
            &self.gains,
            point,
            out,
        );
    }
}
