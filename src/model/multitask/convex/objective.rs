//! How a convex method describes its objective to the solver.

use ndarray::Array2;

use crate::backend::Backend;
use crate::error::Result;
use crate::model::Scale;
use crate::model::multitask::least_squares::SharedRidges;
use crate::model::multitask::scales::{feature_norms, operator_norms};
use crate::model::multitask::{MultiTaskParams, TaskRecipe};
use crate::penalty::{SpectralPenalty, TraceNorm};

/// Keeps lambda's natural size above 0 where the loss has no gradient.
pub(super) const LEAST_NATURAL_LAMBDA: f64 = 1e-12;

/// The defaults are those of trace norms. Every `lambda` is in the solver's units.
pub(in crate::model::multitask) trait ConvexModel:
    Send + 'static
{
    /// `shape` is that of the weights: the tasks' modes, then the features.
    fn form(&self, shape: &[usize]) -> Form;

    /// Lambda's natural size is the least at which the specific weights are about zero.
    fn lambda_scale(&self, _recipe: &TaskRecipe, sizes: &Sizes) -> Scale {
        sizes.scale_of_norm(sizes.largest_dual_norm())
    }

    /// The penalty on each unfolding, and its slope in a small singular value.
    fn spectral(&self, _recipe: &TaskRecipe, _sizes: &Sizes) -> (Box<dyn SpectralPenalty>, f64) {
        (Box::new(TraceNorm), 1.0)
    }

    /// The first threshold of its [`DirectPenalty`].
    fn direct_threshold(&self, _recipe: &TaskRecipe, sizes: &Sizes, _lambda: f64) -> f64 {
        sizes.typical
    }

    fn terms(&self, _recipe: &TaskRecipe, sizes: &Sizes, lambda: f64) -> Terms {
        sizes.terms(lambda)
    }

    /// Writes its scaled settings into `params`, in the data's units.
    fn resolve(
        &self,
        _recipe: &TaskRecipe,
        _sizes: &Sizes,
        _lambda: f64,
        _params: &mut MultiTaskParams,
    ) {
    }
}

/// The structure of an objective, and the shortcuts that it allows the solver.
#[derive(Default)]
pub(in crate::model::multitask) struct Form {
    /// The weight of each unfolding that is penalised, from the first.
    pub unfoldings: Vec<f64>,
    /// Whether the penalty is on each feature's norm instead.
    pub by_feature: bool,
    /// Whether each unfolding is of a separate part, and the parts sum to the weights.
    pub sums: bool,
    /// Whether the result is the first block's prox, which has the exact zeros and rank.
    pub settles: bool,
    /// Whether a warm start can take its multipliers from the trace norm.
    pub warms: bool,
    /// Whether the largest dual norm is that of the whole penalty, which gives a duality gap.
    pub has_gap: bool,
    /// Whether the specific weights are zero by definition.
    pub shared_only: bool,
}

impl Form {
    /// The dual norm of a gradient in the specific weights, under each block of the penalty.
    pub(super) fn dual_norms<B: Backend>(
        &self,
        backend: &B,
        gradient: &B::Array,
        shape: &[usize],
    ) -> Result<Vec<f64>> {
        match self.by_feature {
            true => feature_norms(backend, gradient, shape),
            false => operator_norms(backend, gradient, shape, self.unfoldings.len()),
        }
    }

    pub fn mean_of_unfoldings(shape: &[usize]) -> Self {
        Self {
            unfoldings: vec![1.0 / shape.len() as f64; shape.len()],
            ..Self::default()
        }
    }
}

/// A penalty on the specific weights whose prox is a pass on the backend.
pub(in crate::model::multitask) trait DirectPenalty<B: Backend>:
    Send
{
    fn prox(&mut self, backend: &B, threshold: f64, point: &B::Array, out: &mut B::Array);
    fn value(&self, specific: &Array2<f64>) -> f64;

    /// A non-convex penalty starts from the optimum of the objective without it.
    fn is_convex(&self) -> bool {
        true
    }
}

/// The weights of the objective's terms, in the solver's units.
#[derive(Clone, Copy, Default)]
pub(in crate::model::multitask) struct Terms {
    /// The weight of every penalty block.
    pub lambda: f64,
    /// A further factor on the direct penalty.
    pub direct: f64,
    /// `specific_ridge / 2 |specific|^2`.
    pub specific_ridge: f64,
    pub shared_ridges: SharedRidges,
}

/// The statistics of one design that set the natural sizes of settings, in the solver's units.
pub(in crate::model::multitask) struct Sizes {
    /// The target's unit.
    pub spread: f64,
    /// The `T` of the objective.
    pub tasks: f64,
    /// The ridge on terms that are free, if the fit is not raw.
    pub free_ridge: Option<f64>,
    /// The loss's typical and largest curvature.
    pub curvature: f64,
    pub largest_curvature: f64,
    /// The norm of the specific weights under a ridge of the typical curvature.
    pub norm: f64,
    /// The dual norms of the loss's gradient at zero.
    pub dual_norms: Vec<f64>,
    /// A typical singular value of the specific weights.
    pub typical: f64,
    pub shape: Vec<usize>,
}

impl Sizes {
    pub fn largest_dual_norm(&self) -> f64 {
        self.dual_norms.iter().copied().fold(0.0, f64::max)
    }

    /// Lambda's scale for a norm penalty, which holds the weights at zero from `lambda_max` up.
    pub fn scale_of_norm(&self, lambda_max: f64) -> Scale {
        Scale {
            unit: self.spread,
            natural: lambda_max.max(LEAST_NATURAL_LAMBDA),
        }
    }

    /// The penalty's blocks alone, with the shared part free.
    pub fn terms(&self, lambda: f64) -> Terms {
        Terms {
            lambda,
            direct: 1.0,
            specific_ridge: 0.0,
            shared_ridges: [self.free_ridge.unwrap_or(0.0); 2],
        }
    }

    /// The `specific_ridge` of `lambda / T sum |w_t|^2`.
    pub fn ridge(&self, lambda: f64) -> f64 {
        2.0 * lambda / self.tasks
    }
}
