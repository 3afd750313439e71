//! Settings in a form that carries over between a fold, a crop and the whole tensor.

use super::{CompletionParams, Penalty};
use crate::data::{Center, Preparation, Standardiser};
use crate::model::Amount;

/// Every setting of one fit. `params` has those that need no scaling.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Recipe {
    pub params: CompletionParams,
    pub lambda: Amount,
    pub alpha: Amount,
    pub mu: Amount,
}

impl Recipe {
    /// The given settings, with a neutral value for each that is left out.
    pub fn new(params: &CompletionParams, penalty: Penalty) -> Self {
        let center = params.center.or(Some(Center::Mean));
        Self {
            params: CompletionParams {
                penalty,
                center,
                ..params.clone()
            },
            lambda: Amount::or(
                params.lambda,
                if penalty == Penalty::Tucker { 1.0 } else { 0.0 },
            ),
            alpha: Amount::or(params.alpha, 1.35),
            mu: Amount::or(params.mu, 1.4),
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub fn preparation(&self) -> Preparation {
        let CompletionParams {
            transform,
            scale_by,
            center,
            shrinkage,
            ..
        } = self.params;
        Preparation {
            transform,
            scale_by,
            center: center.unwrap_or(Center::Mean),
            shrinkage: shrinkage.unwrap_or(1.0),
        }
    }

    pub fn slice_modes(&self) -> [usize; 2] {
        self.params.slice_modes.unwrap_or([0, 1])
    }

    pub fn ordered_modes(&self) -> &[usize] {
        self.params.ordered_modes.as_deref().unwrap_or(&[])
    }

    pub fn mode_weight(&self, shape: &[usize], mode: usize) -> f64 {
        match (&self.params.mode_weights, self.params.penalty) {
            (_, Penalty::Latent) => 1.0 / (shape[mode] as f64).sqrt(),
            (Some(weights), _) => weights[mode],
            (None, _) => 1.0 / shape.len() as f64,
        }
    }

    /// The arrays the size of the tensor that a fit holds.
    pub fn arrays(&self, order: usize) -> usize {
        match self.params.penalty {
            Penalty::Tucker => 2,
            Penalty::Latent => 2 * order + 5,
            Penalty::Tubal => 10,
            Penalty::Gradient => 5 * self.ordered_modes().len() + 9,
            _ => order + 3,
        }
    }

    /// The multiplications of one iteration.
    pub fn work(&self, shape: &[usize], observations: usize) -> f64 {
        if let Some(ranks) = &self.params.ranks {
            return 20.0
                * observations as f64
                * ranks.iter().map(|&rank| rank as f64).product::<f64>();
        }
        let cells: f64 = shape.iter().map(|&size| size as f64).product();
        let sides: f64 = shape
            .iter()
            .map(|&size| (size as f64).min(cells / size as f64))
            .sum();
        let blocks = match self.params.penalty {
            Penalty::Tubal => 3.0,
            Penalty::Gradient => 3.0 * self.ordered_modes().len() as f64,
            _ => 1.0,
        };
        cells * sides * blocks
    }
}

/// The natural sizes of a recipe's settings on one data set, in the solver's units.
#[derive(Clone, Copy)]
pub(crate) struct Units {
    /// The data's spread, which is the unit of alpha.
    pub spread: f64,
    /// Lambda in the data's units over lambda in the solver's.
    lambda_scale: f64,
    /// The lambda that just removes noise as large as the data.
    noise_lambda: f64,
    pub alpha: f64,
    pub mu: f64,
}

impl Units {
    pub fn new(recipe: &Recipe, standardiser: &Standardiser) -> Self {
        Self::of(
            recipe,
            &standardiser.shape,
            standardiser.count,
            standardiser.spread,
        )
    }

    /// The `mu` at which `trace` parts a fully observed tensor into background and foreground.
    pub fn background_mu(params: &CompletionParams, shape: &[usize]) -> f64 {
        let recipe =
            Recipe::new(params, Penalty::Trace).with(|recipe| recipe.mu = Amount::Relative(1.0));
        Self::of(&recipe, shape, shape.iter().product(), 1.0).mu
    }

    /// For `count` observations whose residuals have this `spread`.
    pub fn of(recipe: &Recipe, shape: &[usize], count: usize, spread: f64) -> Self {
        let cells: f64 = shape.iter().map(|&size| size as f64).product();
        let density = count as f64 / cells;
        let alpha = recipe.alpha.resolve(spread, cells.sqrt());
        // Each kind of matrix that is penalised: its weight and its two sides.
        let matrices: Vec<(f64, f64, f64)> = match (recipe.params.penalty, recipe.slice_modes()) {
            (Penalty::Tubal | Penalty::Gradient, [rows, cols]) => {
                vec![(1.0, shape[rows] as f64, shape[cols] as f64)]
            }
            _ => (0..shape.len())
                .map(|mode| {
                    (
                        recipe.mode_weight(shape, mode),
                        shape[mode] as f64,
                        cells / shape[mode] as f64,
                    )
                })
                .collect(),
        };
        // The slope of the penalty in each entry of pure noise. Latent parts take the least.
        let slopes = matrices
            .iter()
            .map(|(weight, rows, cols)| weight / (density * rows.max(*cols)).sqrt());
        let slope = if recipe.params.penalty == Penalty::Latent {
            slopes.fold(f64::INFINITY, f64::min)
        } else {
            slopes.sum()
        };
        let (lambda_scale, noise_lambda, slope) = match recipe.params.penalty {
            Penalty::Envelope => (spread * spread, alpha / slope, slope / alpha),
            Penalty::Tucker => (
                spread.powf(2.0 - 2.0 / (shape.len() + 1) as f64),
                1.0,
                slope,
            ),
            _ => (spread, 1.0 / slope, slope),
        };
        let mu = recipe.mu.resolve(spread / lambda_scale, slope);
        Self {
            spread,
            lambda_scale,
            noise_lambda,
            alpha,
            mu,
        }
    }

    pub fn lambda(&self, lambda: Amount) -> f64 {
        lambda.resolve(self.lambda_scale, self.noise_lambda)
    }

    /// The objective in the data's units, from its terms in the solver's.
    pub fn objective(&self, lambda: f64, misfit: f64, penalty: f64) -> f64 {
        let square = self.spread * self.spread;
        if lambda == 0.0 {
            penalty * square / self.lambda_scale
        } else {
            (misfit + lambda * penalty) * square
        }
    }

    /// The recipe's settings in the data's units. Those that were given stay exactly as given.
    pub fn resolve(&self, recipe: &Recipe) -> CompletionParams {
        let params = recipe.params.clone();
        CompletionParams {
            lambda: Some(
                recipe
                    .lambda
                    .given_or(self.lambda(recipe.lambda) * self.lambda_scale),
            ),
            alpha: (params.penalty == Penalty::Envelope)
                .then(|| recipe.alpha.given_or(self.alpha * self.spread)),
            mu: params.robust.then(|| {
                recipe
                    .mu
                    .given_or(self.mu * self.spread / self.lambda_scale)
            }),
            shrinkage: params
                .shrinkage
                .filter(|_| params.center == Some(Center::Effects)),
            ..params
        }
    }
}
