//! What the quadratic penalties share, and the three that differ only in `beta`:
//!
//! `1/T sum |w_t|^2 + (1 - beta) / beta 1/T sum |w_t - wbar|^2`
//!
//! With the shared part at its best, that is `1 / (1 - beta) |shared|^2 + 1 / beta 1/T sum |specific_t|^2`.

use super::objective::{ConvexModel, Form, LEAST_NATURAL_LAMBDA, Sizes, Terms};
use crate::model::multitask::params::falling_lambda;
use crate::model::multitask::scales::RIGID;
use crate::model::multitask::{MultiTaskParams, TaskRecipe};
use crate::model::{Amount, Scale, Walk};

pub fn start(recipe: &mut TaskRecipe) {
    recipe.lambda = Amount::or(recipe.params.lambda, 1e-3);
}

/// A ridge never zeroes a weight, so its useful range is wide.
pub fn walk(given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
    given.lambda.is_none().then(|| falling_lambda(3.0, 11.0))
}

pub(in crate::model::multitask) fn lambda_scale(sizes: &Sizes) -> Scale {
    Scale {
        unit: 1.0,
        natural: (5.0 * sizes.largest_curvature * sizes.tasks).max(LEAST_NATURAL_LAMBDA),
    }
}

pub struct NearMean {
    /// At 1 the tasks are independent, and at 0 they are pooled.
    pub beta: f64,
    /// Whether to drop what rounding leaves of the specific weights.
    pub shared_only: bool,
}

impl NearMean {
    pub const APART: Self = Self {
        beta: 1.0,
        shared_only: false,
    };
}

impl ConvexModel for NearMean {
    fn form(&self, _: &[usize]) -> Form {
        Form {
            shared_only: self.shared_only,
            ..Form::default()
        }
    }

    fn lambda_scale(&self, _: &TaskRecipe, sizes: &Sizes) -> Scale {
        lambda_scale(sizes)
    }

    fn terms(&self, _: &TaskRecipe, sizes: &Sizes, lambda: f64) -> Terms {
        let specific_ridge = sizes.ridge(lambda);
        if self.beta == 1.0 {
            return Terms {
                specific_ridge,
                ..sizes.terms(lambda)
            };
        }
        let rigid = (RIGID * sizes.largest_curvature).max(RIGID * specific_ridge);
        let shared_ridge = 2.0 * lambda / (1.0 - self.beta);
        Terms {
            specific_ridge: (specific_ridge / self.beta).min(rigid),
            shared_ridges: [shared_ridge, sizes.free_ridge.unwrap_or(shared_ridge)],
            ..sizes.terms(lambda)
        }
    }
}
