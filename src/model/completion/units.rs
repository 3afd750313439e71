//! Converts the settings and the objective between the data's units and the solver's.

use super::extent::{Extent, Sensitivity};
use super::{CompletionMethod, CompletionParams, CompletionRecipe};
use crate::data::Center;
use crate::model::{Scale, Scaled};

/// The weight of a robust fit's sparse errors, whose natural size is the penalty's slope.
pub(crate) const MU: Scaled<CompletionParams> = Scaled {
    name: "mu",
    given: |params| params.mu,
    neutral: 1.4,
};

/// One recipe on one data set.
pub(crate) struct Units<'a> {
    method: &'a dyn CompletionMethod,
    recipe: &'a CompletionRecipe,
    extent: Extent<'a>,
    lambda: Scale,
    mu: Scale,
}

impl<'a> Units<'a> {
    pub(super) fn of(
        method: &'a dyn CompletionMethod,
        recipe: &'a CompletionRecipe,
        extent: Extent<'a>,
    ) -> Self {
        let Sensitivity { lambda, slope } = method.sensitivity(recipe, &extent);
        let mu = Scale {
            unit: extent.spread / lambda.unit,
            natural: slope,
        };
        Self {
            method,
            recipe,
            extent,
            lambda,
            mu,
        }
    }

    pub fn lambda(&self) -> f64 {
        self.recipe.lambda.in_solver_units(self.lambda)
    }

    /// `None` unless the fit is robust.
    pub fn mu(&self) -> Option<f64> {
        self.recipe
            .params
            .robust
            .then(|| self.recipe.amount(&MU).in_solver_units(self.mu))
    }

    /// The objective in the data's units, from its terms in the solver's.
    pub fn objective(&self, misfit: f64, penalty: f64) -> f64 {
        let (square, lambda) = (self.extent.spread * self.extent.spread, self.lambda());
        if self.method.conditions_on_observations() {
            penalty
        } else if lambda == 0.0 {
            penalty * square / self.lambda.unit
        } else {
            (misfit + lambda * penalty) * square
        }
    }

    /// The recipe's settings in the data's units.
    pub fn resolve(&self) -> CompletionParams {
        let (recipe, mut params) = (self.recipe, self.recipe.params.clone());
        params.lambda = Some(recipe.lambda.in_data_units(self.lambda));
        params.mu = params
            .robust
            .then(|| recipe.amount(&MU).in_data_units(self.mu));
        params.shrinkage = params
            .shrinkage
            .filter(|_| params.center == Some(Center::Effects));
        self.method.resolve(recipe, &self.extent, &mut params);
        params
    }
}
