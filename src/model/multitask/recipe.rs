//! Settings in a form that carries over between a fold and the whole table.

use super::{MultiTaskParams, Regularizer};
use crate::model::Amount;

/// Every setting of one fit. `params` has those that need no scaling. A relative lambda is a share
/// of the least one at which the tasks' own weights about vanish.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Recipe {
    pub params: MultiTaskParams,
    pub lambda: Amount,
    pub gamma: Amount,
    pub alpha: Amount,
    pub rho: Amount,
    /// Relative to the median distance between rows.
    pub bandwidth: Amount,
}

impl Recipe {
    /// The given settings, with a neutral value for each that is left out.
    pub fn new(params: &MultiTaskParams, model: Regularizer) -> Self {
        Self {
            params: MultiTaskParams {
                model,
                beta: params.beta.or((model == Regularizer::Mean).then_some(0.1)),
                ..params.clone()
            },
            lambda: Amount::or(
                params.lambda,
                if model.is_quadratic() { 1e-3 } else { 0.05 },
            ),
            gamma: Amount::or(
                params.gamma,
                if model == Regularizer::Graph {
                    1.0
                } else {
                    0.0
                },
            ),
            alpha: Amount::or(params.alpha, 1.0),
            rho: Amount::or(params.rho, 1.0),
            bandwidth: Amount::or(params.bandwidth, 1.0),
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }
}
