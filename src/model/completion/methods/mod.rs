//! Every completion method, and the way from a name to its method.

mod autoregressive;
mod cp;
mod envelope;
mod gaussian;
mod gradient;
mod latent;
mod network;
mod none;
mod patches;
mod smooth;
mod trace;
mod truncated;
mod tubal;
mod tucker;

use super::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Extent,
    Penalty, Units,
};
use crate::backend::{Engine, Purpose, Workload};
use crate::error::Result;
use crate::model::Amount;

impl Penalty {
    /// `None` leaves the choice to validation.
    pub(crate) fn method(self) -> Option<&'static dyn CompletionMethod> {
        Some(match self {
            Self::Auto => return None,
            Self::Trace => &trace::TraceCompletion,
            Self::Envelope => &envelope::EnvelopeCompletion,
            Self::Latent => &latent::LatentCompletion,
            Self::Truncated => &truncated::TruncatedCompletion,
            Self::Tubal => &tubal::TubalCompletion,
            Self::Gradient => &gradient::GradientCompletion,
            Self::Tucker => &tucker::TuckerCompletion,
            Self::Smooth => &smooth::SmoothCompletion,
            Self::None => &none::NoCompletion,
            Self::Gaussian => &gaussian::GaussianCompletion,
            Self::Autoregressive => &autoregressive::AutoregressiveCompletion,
            Self::Patches => &patches::PatchCompletion,
            Self::Network => &network::NetworkCompletion,
            Self::Cp => &cp::CpCompletion,
        })
    }

    pub(crate) fn methods() -> impl Iterator<Item = (Self, &'static dyn CompletionMethod)> {
        Self::ALL
            .iter()
            .filter_map(|&penalty| Some((penalty, penalty.method()?)))
    }
}

impl CompletionRecipe {
    /// The given settings under a named penalty, before [`CompletionMethod::start`].
    pub fn new(given: &CompletionParams, penalty: Penalty) -> Self {
        let center = given
            .center
            .or(penalty.method().map(|method| method.usual_center(given)));
        let params = CompletionParams {
            penalty,
            center,
            blend: Vec::new(),
            ..given.clone()
        };
        Self::of(params, Amount::or(given.lambda, 0.0))
    }

    /// The recipe of settings that are all given.
    pub fn given(params: &CompletionParams) -> Self {
        Self::new(params, params.penalty)
    }

    pub fn method(&self) -> &'static dyn CompletionMethod {
        self.params
            .penalty
            .method()
            .expect("a recipe names its penalty")
    }

    pub fn workload(&self, shape: &[usize], observations: usize, purpose: Purpose) -> Workload {
        let (method, count) = (self.method(), observations as f64);
        let cost = method.cost(self, shape, observations);
        // A dense tensor goes up and comes back. Listed cells go up with their indices, once for each mode.
        let transferred = match method.is_dense() {
            true => 2.0 * shape.iter().map(|&size| size as f64).product::<f64>(),
            false => count * (shape.len() as f64).powi(2),
        };
        let cells = shape
            .iter()
            .fold(1, |cells: usize, &size| cells.saturating_mul(size));
        let iterations = match purpose {
            Purpose::Trial => cost
                .iterations
                .min(method.trial_stopping(self, cells).max_iterations as f64),
            Purpose::Result => cost.iterations,
        };
        Workload::iterating(iterations, cost.iteration, cost.dispatches).transferring(transferred)
    }
}

impl Completing<'_> {
    pub fn open(&self, engine: &Engine) -> Result<Box<dyn CompletionPath>> {
        let method = self.recipe.method();
        method.admit(engine, self.recipe, self.seen.shape())?;
        method.open(engine, self)
    }
}

impl<'a> Units<'a> {
    pub fn new(recipe: &'a CompletionRecipe, extent: Extent<'a>) -> Self {
        Self::of(recipe.method(), recipe, extent)
    }
}
