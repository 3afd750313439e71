//! The Tucker model of a tensor of tasks by features. Romera-Paredes, Aung, Bianchi-Berthouze and
//! Pontil 2013.

use ndarray::Array2;

use super::least_squares::LeastSquares;
use super::scales::{Scales, shared_columns};
use super::splitting::Outputs;
use super::{Design, Finished, MultiTaskParams, Path, Recipe, Regularizer, Weights};
use crate::backend::Backend;
use crate::backend::cpu::Cpu;
use crate::data::{Indexer, convert};
use crate::error::Result;
use crate::model::tucker::{Als, Examples, Tucker, hooi};
use crate::solver::{Limits, Run};

pub(super) struct Fit<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    als: Als<B>,
    first_factors: Vec<Array2<f64>>,
    /// About the lambda at which one component stops paying for itself.
    top: f64,
}

impl<'a, B: Backend> Fit<'a, B> {
    pub fn new(backend: B, design: &'a Design, recipe: &Recipe) -> Result<Self> {
        let (shape, ranks) = (
            [&design.shape[..], &[design.width()]].concat(),
            design.ranks(recipe)?,
        );
        let mut solver = LeastSquares::new(
            &backend,
            design,
            design.row_space(&backend)?,
            shared_columns(design, Regularizer::Tucker, None),
        );
        let scales = Scales::measure(
            &backend,
            design,
            &Outputs::new(&backend, design),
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

        let indexer = Indexer::new(&design.shape);
        let counted = || {
            design
                .outputs()
                .zip(&design.weights)
                .filter(|(_, weight)| **weight > 0.0)
                .map(|(output, _)| output)
        };
        let (targets, weights) = design
            .targets
            .iter()
            .zip(&design.weights)
            .filter(|(_, weight)| **weight > 0.0)
            .unzip();
        let examples = Examples {
            indices: (0..design.shape.len())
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
            design.loss,
            design.constant.is_some(),
        );
        Ok(Self {
            backend,
            design,
            als,
            first_factors: factors,
            top: scales.curvature * (strongest / part).powi(2),
        })
    }

    /// The factor on each part of the model that brings it to the target's units.
    fn part_unit(&self) -> f64 {
        self.design
            .spread
            .powf(1.0 / (self.design.shape.len() + 2) as f64)
    }

    fn lambda_unit(&self) -> f64 {
        (self.design.spread / self.part_unit()).powi(2)
    }

    fn solver_weights(&self) -> Result<(Weights, Tucker<f64>)> {
        let model = self.als.model(&self.backend)?;
        let shared = self
            .als
            .shared(&self.backend)?
            .unwrap_or(vec![0.0; self.design.width()]);
        Ok((
            self.design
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
        Ok(self.design.restore(self.solver_weights()?.0))
    }

    fn finish(&mut self, recipe: &Recipe) -> Result<Finished> {
        let ((weights, mut model), lambda) = (
            self.solver_weights()?,
            recipe.lambda.resolve(self.lambda_unit(), self.top),
        );
        let objective = (self.design.mean_loss(&weights) + lambda * model.penalty())
            * self.design.spread.powi(2);
        model.core *= self.part_unit();
        model
            .factors
            .iter_mut()
            .for_each(|factor| *factor *= self.part_unit());
        Ok(Finished {
            weights: self.design.restore(weights),
            objective,
            duality_gap: None,
            ranks: model.core.shape().to_vec(),
            atoms: None,
            tucker: Some(model),
        })
    }
}
