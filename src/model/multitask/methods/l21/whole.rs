//! `l21` on all the features of a design.

use ndarray::Array2;

use crate::backend::{Backend, Engine, Entrywise, Matrices, Product, Scaling, on_engine};
use crate::error::Result;
use crate::model::multitask::convex::{self, ConvexModel, DirectPenalty, Form};
use crate::model::multitask::scales::column_norms;
use crate::model::multitask::{TaskPath, TaskProblem};

pub(super) fn open_whole<'a>(
    engine: &Engine,
    input: TaskProblem<'a, '_>,
) -> Result<Box<dyn TaskPath + 'a>> {
    on_engine!(engine, |backend| {
        let penalty = FeatureNorms::new(&backend, input.design.tasks(), input.design.width());
        convex::open_with(backend, input, Box::new(L21Model), Some(Box::new(penalty)))
    })
}

struct L21Model;

impl ConvexModel for L21Model {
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
