//! The Tucker model of a tensor of tasks by features. Romera-Paredes, Aung, Bianchi-Berthouze and
//! Pontil 2013.

use ndarray::Array2;

use super::least_squares::LeastSquares;
use super::scales::{Scales, shared_columns};
use super::splitting::Outputs;
use super::{Finished, MultiTaskParams, Path, Recipe, Regularizer, Sample, Weights};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::data::{Indexer, convert};
use crate::error::Result;
use crate::model::tucker::{Als, Examples, Tucker, hooi};
use crate::solver::{Limits, Run};

pub(super) struct Fit<'a, B: Backend> {
    backend: B,
    sample: &'a Sample,
    als: Als<B>,
    first_factors: Vec<Array2<f64>>,
    /// About the lambda at which one component stops paying for itself.
    top: f64,
}

impl<'a, B: Backend> Fit<'a, B> {
    pub fn new(backend: B, sample: &'a Sample, recipe: &Recipe) -> Result<Self> {
        let (shape, ranks) = (
            [&sample.shape[..], &[sample.width()]].concat(),
            sample.ranks(recipe)?,
        );
        let mut solver = LeastSquares::new(
            &backend,
            sample,
            sample.row_space(&backend)?,
            shared_columns(sample, Regularizer::Tucker, None),
        );
        let scales = Scales::measure(
            &backend,
            sample,
            &Outputs::new(&backend, sample),
            &mut solver,
        )?;

        // The start is the HOSVD of the loss's gradient, with all parts of one size.
        let step: Vec<f64> = scales
            .pull
            .iter()
            .map(|pull| pull / scales.curvature)
            .collect();
        let start = hooi::decompose(
            &Cpu::<f64>::new(),
            step,
            &shape,
            &hooi::Size::Ranks(ranks),
            false,
        )?;
        let strongest = start
            .core
            .iter()
            .fold(1e-6, |strongest: f64, entry| strongest.max(entry.abs()));
        let part = strongest.powf(1.0 / (shape.len() + 1) as f64);
        let factors: Vec<_> = start.factors.iter().map(|factor| factor * part).collect();

        let indexer = Indexer::new(&sample.shape);
        let counted = || {
            sample
                .outputs()
                .zip(&sample.weights)
                .filter(|(_, weight)| **weight > 0.0)
                .map(|(output, _)| output)
        };
        let (targets, weights) = sample
            .targets
            .iter()
            .zip(&sample.weights)
            .filter(|(_, weight)| **weight > 0.0)
            .unzip();
        let examples = Examples {
            indices: (0..sample.shape.len())
                .map(|mode| {
                    counted()
                        .map(|(task, _)| indexer.index(task, mode) as u32)
                        .collect()
                })
                .collect(),
            features: counted().flat_map(|(_, row)| row.to_vec()).collect(),
            targets,
            weights,
        };
        let als = Als::new(
            &backend,
            &examples,
            &factors,
            sample.loss,
            sample.constant.is_some(),
        );
        Ok(Self {
            backend,
            sample,
            als,
            first_factors: factors,
            top: scales.curvature * (strongest / part).powi(2),
        })
    }

    /// The factor on each part of the model that brings it to the target's units.
    fn part_unit(&self) -> f64 {
        self.sample
            .spread
            .powf(1.0 / (self.sample.shape.len() + 2) as f64)
    }

    fn lambda_unit(&self) -> f64 {
        (self.sample.spread / self.part_unit()).powi(2)
    }

    fn solver_weights(&self) -> Result<(Weights, Tucker<f64>)> {
        let model = self.als.model(&self.backend)?;
        let shared = self
            .als
            .shared(&self.backend)?
            .unwrap_or(vec![0.0; self.sample.width()]);
        Ok((
            self.sample
                .weights_from(convert(model.expand(&Cpu::<f64>::new())?), shared),
            model,
        ))
    }
}

impl<B: Backend> Path for Fit<'_, B> {
    fn solve(&mut self, recipe: &Recipe, limits: &Limits) -> Result<Run> {
        // A component that a stronger lambda has zeroed would never come back.
        self.als.restart(&self.backend, &self.first_factors);
        self.als.run(
            &self.backend,
            recipe.lambda.resolve(self.lambda_unit(), self.top),
            limits,
        )
    }

    fn params(&self, recipe: &Recipe) -> MultiTaskParams {
        let lambda = recipe.lambda.resolve(self.lambda_unit(), self.top) * self.lambda_unit();
        MultiTaskParams {
            lambda: Some(recipe.lambda.given_or(lambda)),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.sample.restore(self.solver_weights()?.0))
    }

    fn finish(&mut self, recipe: &Recipe) -> Result<Finished> {
        let ((weights, mut model), lambda) = (
            self.solver_weights()?,
            recipe.lambda.resolve(self.lambda_unit(), self.top),
        );
        let objective = (self.sample.mean_loss(&weights) + lambda * model.penalty())
            * self.sample.spread.powi(2);
        model.core *= self.part_unit();
        model
            .factors
            .iter_mut()
            .for_each(|factor| *factor *= self.part_unit());
        Ok(Finished {
            weights: self.sample.restore(weights),
            objective,
            duality_gap: None,
            ranks: model.core.shape().to_vec(),
            atoms: None,
            tucker: Some(model),
        })
    }
}
