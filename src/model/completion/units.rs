//! Converts the settings and the objective between the data's units and the solver's.

use super::{CompletionParams, CompletionRecipe};
use crate::data::{Center, Standardiser};
use crate::model::{Scale, Scaled};

/// The weight of a robust fit's sparse errors, whose natural size is the penalty's slope.
pub(crate) const MU: Scaled<CompletionParams> = Scaled {
    name: "mu",
    given: |params| params.mu,
    neutral: 1.4,
};

/// The size of a data set, on which the natural sizes of settings depend.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    pub shape: &'a [usize],
    /// The number of observations, and the root mean square of their residuals.
    pub count: usize,
    pub spread: f64,
}

impl<'a> Extent<'a> {
    pub fn of(standardiser: &'a Standardiser) -> Self {
        Self {
            shape: &standardiser.shape,
            count: standardiser.count,
            spread: standardiser.spread,
        }
    }

    pub fn cells(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product()
    }

    /// The slope of `weight` times a matrix's trace norm, in each entry of pure noise.
    pub fn noise_slope(&self, weight: f64, [rows, cols]: [f64; 2]) -> f64 {
        weight / (self.count as f64 / self.cells() * rows.max(cols)).sqrt()
    }
}

/// How strongly a penalty acts on one data set.
#[derive(Clone, Copy)]
pub(crate) struct Sensitivity {
    /// Its natural lambda is the one that just removes noise as large as the data.
    pub lambda: Scale,
    /// The penalty's slope in each entry of pure noise.
    pub slope: f64,
}

impl Sensitivity {
    /// For a lambda that has no unit, with this natural size.
    pub fn unitless(natural: f64) -> Self {
        let lambda = Scale { unit: 1.0, natural };
        Self { lambda, slope: 1.0 }
    }

    /// For a penalty that grows in proportion to the estimate.
    pub fn of_norm(extent: &Extent, slope: f64) -> Self {
        Self {
            lambda: Scale {
                unit: extent.spread,
                natural: 1.0 / slope,
            },
            slope,
        }
    }
}

/// One recipe on one data set.
pub(crate) struct Units<'a> {
    recipe: &'a CompletionRecipe,
    extent: Extent<'a>,
    lambda: Scale,
    mu: Scale,
}

impl<'a> Units<'a> {
    pub fn new(recipe: &'a CompletionRecipe, extent: Extent<'a>) -> Self {
        let Sensitivity { lambda, slope } = recipe.method().sensitivity(recipe, &extent);
        let mu = Scale {
            unit: extent.spread / lambda.unit,
            natural: slope,
        };
        Self {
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
        if self.recipe.method().conditions_on_observations() {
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
        recipe.method().resolve(recipe, &self.extent, &mut params);
        params
    }
}
