//! The models that ADMM solves, and the quadratic ones that need only its data step.

mod amounts;
mod setup;

use ndarray::Axis;

use super::scales::{Scales, column_norms};
use super::splitting::{Splitting, Terms};
use super::{Design, Finished, MultiTaskParams, Path, Recipe, Regularizer, Weights, gap};
use crate::backend::Backend;
use crate::data::Loss;
use crate::error::Result;
use crate::solver::{Admm, Limits, Run};

pub(super) struct Fit<'a, B: Backend> {
    backend: B,
    design: &'a Design,
    model: Regularizer,
    splitting: Splitting<B>,
    /// Absent where one data step is the answer.
    admm: Option<Admm<B>>,
    scales: Scales,
    /// The lambda from which the own weights about vanish, before `envelope`'s factor of alpha.
    top: f64,
    /// The size of a typical singular value of the own weights.
    typical: f64,
    fresh: bool,
}

impl<B: Backend> Fit<'_, B> {
    /// In the solver's units. A lone penalty's prox has the exact zeros and rank, so it is preferred.
    fn solver_weights(&mut self) -> Result<Weights> {
        let backend = &self.backend;
        let mut own = backend.duplicate(
            &self.splitting.coupling.estimate,
            self.design.tasks() * self.design.width(),
        );
        if let (
            Some(admm),
            Regularizer::L21
            | Regularizer::Trace
            | Regularizer::MeanTrace
            | Regularizer::Orthogonal,
        ) = (&mut self.admm, self.model)
        {
            admm.settle(backend, &mut self.splitting, 0, &mut own)?;
        }
        if self.model == Regularizer::Pooled {
            backend.fill(&mut own, 0.0);
        }
        let [own, shared] = backend.read_all([&own, &self.splitting.least_squares.shared])?;
        Ok(self.design.weights_from(own, shared))
    }

    /// Everything in the objective but the loss, in the solver's units.
    fn penalty(&mut self, weights: &Weights) -> Result<f64> {
        let (
            Terms {
                lambda,
                direct,
                own_ridge,
                shared_ridges,
            },
            own,
        ) = (self.splitting.terms, &weights.own);
        let sent = self.backend.upload_wide(own.iter().copied().collect());
        let spectral = match &mut self.admm {
            Some(admm) if !admm.ranks.is_empty() => {
                let anchor = |block: usize| {
                    if self.model == Regularizer::Latent {
                        self.splitting.coupling.anchor(block)
                    } else {
                        &sent
                    }
                };
                admm.penalty(
                    &self.backend,
                    &(0..admm.ranks.len()).map(anchor).collect::<Vec<_>>(),
                )?
            }
            _ => 0.0,
        };
        let other: f64 = match self.model {
            Regularizer::L21 => column_norms(own).iter().sum(),
            Regularizer::Graph => self
                .design
                .edges
                .iter()
                .map(|&(source, target, weight)| {
                    weight * (&own.row(source) - &own.row(target)).pow2().sum()
                })
                .sum(),
            Regularizer::Orthogonal => {
                let gram = |group: bool| {
                    let part = own.select(
                        Axis(0),
                        &(0..own.nrows())
                            .filter(|&task| self.design.groups[task] == group)
                            .collect::<Vec<_>>(),
                    );
                    part.t().dot(&part)
                };
                (gram(false) * gram(true)).sum()
            }
            _ => 0.0,
        };
        let last = weights.shared[weights.shared.len() - 1].powi(2);
        let shared = shared_ridges[0] * (weights.shared.dot(&weights.shared) - last)
            + shared_ridges[1] * last;
        Ok(lambda * (spectral + direct * other) + (own_ridge * own.pow2().sum() + shared) / 2.0)
    }
}

impl<B: Backend> Path for Fit<'_, B> {
    fn solve(&mut self, recipe: &Recipe, limits: &Limits) -> Result<Run> {
        let terms = self.terms(recipe);
        let (backend, splitting) = (&self.backend, &mut self.splitting);
        splitting.terms = terms;
        let Some(admm) = &mut self.admm else {
            // The second pass refines the first.
            for _ in 0..2 {
                backend.fill(&mut splitting.coupling.estimate, 0.0);
                splitting.least_squares.solve(
                    backend,
                    terms.own_ridge,
                    terms.shared_ridges,
                    &mut splitting.coupling.estimate,
                );
            }
            return Ok(Run::new());
        };
        if std::mem::take(&mut self.fresh) && self.model == Regularizer::Orthogonal {
            // The convex problem, without the overlap, is the start.
            splitting.terms.direct = 0.0;
            admm.run(backend, splitting, limits)?;
            splitting.terms = terms;
        }
        admm.run(backend, splitting, limits)
    }

    fn params(&self, recipe: &Recipe) -> MultiTaskParams {
        use Regularizer as R;
        let (model, amounts, units) = (self.model, self.amounts(recipe), self.units());
        MultiTaskParams {
            lambda: Some(recipe.lambda.given_or(amounts.lambda * units.lambda)),
            gamma: matches!(model, R::Graph | R::MeanTrace | R::Orthogonal)
                .then(|| recipe.gamma.given_or(amounts.gamma * units.gamma)),
            alpha: (model == R::Envelope)
                .then(|| recipe.alpha.given_or(amounts.alpha * units.alpha)),
            rho: (model == R::Orthogonal).then(|| recipe.rho.given_or(amounts.rho * units.rho)),
            ..recipe.params.clone()
        }
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.design.restore(self.solver_weights()?))
    }

    fn finish(&mut self, recipe: &Recipe) -> Result<Finished> {
        use Regularizer as R;
        let (weights, design, model) = (self.solver_weights()?, self.design, self.model);
        let ranks = self
            .admm
            .as_ref()
            .map_or(Vec::new(), |admm| admm.ranks.clone());
        let slopes = match &mut self.admm {
            Some(admm) if design.loss == Loss::Hinge && matches!(model, R::L21 | R::Trace) => {
                Some(admm.subgradient(&self.backend, &mut self.splitting, 1)?)
            }
            _ => None,
        };
        let objective = design.mean_loss(&weights) + self.penalty(&weights)?;
        let (amounts, square) = (self.amounts(recipe), design.spread * design.spread);
        let bound = matches!(model, R::L21 | R::Trace)
            .then(|| gap::lower_bound(design, model, amounts.lambda, &weights, slopes))
            .transpose()?;
        let duality_gap = bound.map(|bound| (objective - bound).max(0.0) * square);
        Ok(Finished {
            weights: design.restore(weights),
            objective: objective * square,
            duality_gap,
            ranks,
            atoms: None,
            tucker: None,
        })
    }
}
