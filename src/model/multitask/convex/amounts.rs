//! Turns a recipe's settings, given or relative, into the solver's units and terms.

use super::Fit;
use crate::backend::Backend;
use crate::model::multitask::scales::{FREE_RIDGE, RIGID};
use crate::model::multitask::splitting::Terms;
use crate::model::multitask::{Recipe, Regularizer};

/// Stands for a lambda of 0, over its natural size, where the data step needs some pull.
const LEAST_LAMBDA: f64 = 1e-12;

/// A recipe's amounts, in the solver's units.
#[derive(Clone, Copy)]
pub(super) struct Amounts {
    pub lambda: f64,
    pub gamma: f64,
    pub alpha: f64,
    pub rho: f64,
}

impl<B: Backend> Fit<'_, B> {
    pub(super) fn mean_degree(&self) -> f64 {
        (2.0 * self.design.edges.iter().map(|edge| edge.2).sum::<f64>()
            / self.design.tasks() as f64)
            .max(1e-12)
    }

    /// For lambda, gamma, alpha and rho: one solver's unit in the data's units.
    pub(super) fn units(&self) -> Amounts {
        let spread = self.design.spread;
        let lambda = if self.model.is_quadratic() {
            1.0
        } else if self.model == Regularizer::Envelope {
            spread * spread
        } else {
            spread
        };
        Amounts {
            lambda,
            gamma: if self.model == Regularizer::MeanTrace {
                1.0 / spread
            } else {
                1.0
            },
            alpha: spread,
            rho: spread.powi(-2),
        }
    }

    pub(super) fn amounts(&self, recipe: &Recipe) -> Amounts {
        let (units, tasks) = (self.units(), self.design.tasks_with_rows());
        let alpha = recipe.alpha.resolve(units.alpha, self.scales.norm);
        let top = if self.model == Regularizer::Envelope {
            self.top * alpha
        } else {
            self.top
        };
        let lambda = recipe
            .lambda
            .resolve(units.lambda, top)
            .max(LEAST_LAMBDA * top);
        // At its natural size, each further term curves about as much as the main penalty.
        let gamma = match self.model {
            Regularizer::Graph => 1.0 / (tasks * self.mean_degree()),
            Regularizer::MeanTrace => tasks / (2.0 * self.typical),
            _ => lambda / (2.0 * self.typical),
        };
        Amounts {
            lambda,
            alpha,
            gamma: recipe.gamma.resolve(units.gamma, gamma),
            rho: recipe.rho.resolve(units.rho, lambda / self.typical.powi(3)),
        }
    }

    pub(super) fn terms(&self, recipe: &Recipe) -> Terms {
        let Amounts {
            lambda, gamma, rho, ..
        } = self.amounts(recipe);
        let (ridge, rigid) = (
            2.0 * lambda / self.design.tasks_with_rows(),
            RIGID * self.scales.largest_curvature,
        );
        let (free, beta) = (
            if self.design.constant.is_some() {
                FREE_RIDGE
            } else {
                0.0
            },
            recipe.params.beta.unwrap_or(0.0),
        );
        let (own_ridge, shared_ridge, direct) = match self.model {
            Regularizer::Ridge => (ridge, free, 1.0),
            Regularizer::Graph => (ridge, free, gamma),
            Regularizer::Mean if beta == 1.0 => (ridge, free, 1.0),
            Regularizer::Mean | Regularizer::Pooled => (
                (ridge / beta).min(rigid.max(RIGID * ridge)),
                2.0 * lambda / (1.0 - beta),
                1.0,
            ),
            Regularizer::MeanTrace => (ridge * gamma, free, 1.0),
            Regularizer::Orthogonal => (2.0 * gamma, free, rho / lambda),
            _ => (0.0, free, 1.0),
        };
        Terms {
            lambda,
            direct,
            own_ridge,
            shared_ridges: [
                shared_ridge,
                if self.design.constant.is_some() {
                    free
                } else {
                    shared_ridge
                },
            ],
        }
    }
}
