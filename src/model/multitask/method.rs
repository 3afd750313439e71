//! What the file of a multi-task method provides.

use super::adapt::{Adapted, Learned, NewTasks};
use super::hierarchy::HierarchicalMethod;
use super::params::falling_lambda;
use super::{IndexedTable, Kernel, MultiTaskParams, TaskPath, TaskProblem, TaskRecipe};
use crate::backend::Engine;
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::{Amount, Parameter, Walk};
use crate::solver::Stopping;

/// The default stopping rules of the final fit, and of a trial on a fold.
#[derive(Clone, Copy)]
pub(crate) struct Stoppings {
    pub last: Stopping,
    pub trial: Stopping,
}

pub(crate) const CONVEX: Stoppings = Stoppings {
    last: Stopping::new(1e-4, 3000),
    trial: Stopping::new(3e-3, 200),
};
/// Alternating models put their tolerance on the square root of the objective's decrease.
pub(super) const ALTERNATING: Stoppings = Stoppings {
    last: Stopping::new(3e-3, 3000),
    trial: Stopping::new(1.5e-2, 40),
};

/// Hierarchies put their tolerance on the relative change in their variances.
pub(super) const BY_LIKELIHOOD: Stoppings = Stoppings {
    last: Stopping::new(1e-4, 1000),
    trial: Stopping::new(1e-2, 30),
};

pub(crate) trait TaskMethod {
    /// The settings that it takes, beyond those of every method.
    fn parameters(&self) -> &'static [Parameter<MultiTaskParams>] {
        &[]
    }

    /// Refuses an out-of-range value of one of those. It is called whichever method was named.
    fn check_ranges(&self, _given: &MultiTaskParams) -> Result<()> {
        Ok(())
    }

    /// Refuses a common setting that this method cannot honour.
    fn admits(&self, _given: &MultiTaskParams) -> Result<()> {
        Ok(())
    }

    /// Refuses a table that lacks an input that this method needs.
    fn check_table(&self, _table: &Tasks) -> Result<()> {
        Ok(())
    }

    /// Sets the initial values of the settings that were left out.
    fn start(&self, _recipe: &mut TaskRecipe) {}

    /// The recipe of `params`, which name this method, after [`Self::start`].
    fn recipe(&self, params: MultiTaskParams) -> TaskRecipe {
        let lambda = Amount::or(params.lambda, 0.05);
        let mut recipe = TaskRecipe::of(params, lambda);
        self.start(&mut recipe);
        recipe
    }

    /// Whether the given settings need no cross-validation, even if some tunable ones are left out.
    fn is_settled(&self, _given: &MultiTaskParams) -> bool {
        false
    }

    /// Its path from strong regularisation to weak. `None` if the strength is given.
    fn walk(&self, given: &MultiTaskParams) -> Option<Walk<MultiTaskParams>> {
        given.lambda.is_none().then(|| falling_lambda(2.5, 7.0))
    }

    fn stoppings(&self) -> Stoppings {
        CONVEX
    }

    /// Whether its tasks are all combinations of the task columns, as a tensor.
    fn is_tensor(&self) -> bool {
        false
    }

    /// Whether a task gets weights from its neighbours in the table's graph, even without rows.
    fn follows_edges(&self) -> bool {
        false
    }

    /// Whether the shared part spans all features, rather than the intercept alone.
    fn shares_all(&self, params: &MultiTaskParams) -> bool {
        self.is_tensor() && !params.raw
    }

    /// Whether it can fit sparse features without expanding them.
    fn takes_sparse(&self, params: &MultiTaskParams) -> bool {
        let is_plain = params.loss != Loss::Hinge
            && params.kernel.is_none_or(|kernel| kernel == Kernel::Linear);
        is_plain
            && matches!(self.fitter(), Fitter::Penalised(method) if method.beta(params).is_some())
    }

    fn fitter(&self) -> Fitter<'_>;
}

/// The kinds of method.
#[derive(Clone, Copy)]
pub(crate) enum Fitter<'a> {
    Penalised(&'a dyn PenalisedMethod),
    Hierarchical(&'a dyn HierarchicalMethod),
    Network,
}

/// The typical size of a search for a method's settings, on one fold.
#[derive(Clone, Copy)]
pub(crate) struct SearchSize {
    pub trials: f64,
    /// The iterations of a trial under the squared loss. A direct solve has none.
    pub iterations: f64,
    /// The unfoldings that an iteration decomposes.
    pub unfoldings: f64,
}

impl SearchSize {
    pub const fn direct(trials: f64) -> Self {
        Self {
            trials,
            iterations: 0.0,
            unfoldings: 0.0,
        }
    }
}

pub(crate) trait PenalisedMethod: Sync {
    /// Whether rotating the features leaves its penalty, and its settings' meaning, as they are.
    fn ignores_rotation(&self) -> bool {
        false
    }

    /// The `beta` at which `mean` has this penalty, if it does.
    fn beta(&self, _params: &MultiTaskParams) -> Option<f64> {
        None
    }

    /// The GPU dispatches of an iteration, apart from those that decompose its unfoldings.
    fn dispatches(&self) -> f64 {
        20.0
    }

    fn search_size(&self) -> SearchSize {
        SearchSize {
            trials: 20.0,
            iterations: 20.0,
            unfoldings: 1.0,
        }
    }

    /// Sets the fit up on a backend. The design is of some rows of `table`.
    fn open<'a>(
        &self,
        engine: &Engine,
        table: &IndexedTable,
        input: TaskProblem<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>>;

    /// Fits new tasks under what a model of this method has learned.
    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted>;
}

/// Refuses a loss of unbounded curvature, for a method whose step size needs that bound.
pub(super) fn require_bounded_curvature(given: &MultiTaskParams, name: &str) -> Result<()> {
    if !matches!(given.loss, Loss::Squared | Loss::Logistic) {
        return Err(Error::argument(
            "loss",
            given.loss,
            format!("squared or logistic for {name}"),
        ));
    }
    Ok(())
}
