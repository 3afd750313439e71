//! What the file of a multi-task method provides.

use std::ops::Range;

use ndarray::Array2;

use super::adapt::{Adapted, Learned, NewTasks};
use super::hierarchy::HierarchicalMethod;
use super::{Design, HeldOutRows, IndexedTable, MultiTaskParams, Regularizer, Weights};
use crate::backend::{Engine, Phase, Placer};
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result};
use crate::model::tucker::Tucker;
use crate::model::{Amount, Family, Parameter, Recipe, Walk};
use crate::solver::{Limits, Run, Status, Stopping};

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

/// The duality gap, over the objective, beyond which a fit has not converged.
const WIDEST_GAP: f64 = 0.1;

/// A relative lambda is a share of the least one at which the specific weights are about zero.
pub(crate) type TaskRecipe = Recipe<MultiTaskParams>;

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

    fn fitter(&self) -> Fitter<'_>;
}

/// The two kinds of method.
#[derive(Clone, Copy)]
pub(crate) enum Fitter<'a> {
    Penalised(&'a dyn PenalisedMethod),
    Hierarchical(&'a dyn HierarchicalMethod),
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
        input: Fitting<'a, '_>,
    ) -> Result<Box<dyn TaskPath + 'a>>;

    /// Fits new tasks under what a model of this method has learned.
    fn adapt(&self, learned: &Learned, new: &NewTasks) -> Result<Adapted>;
}

/// The sizes of the data, from which a method chooses its candidate settings.
pub(crate) struct TaskSurvey {
    /// The tasks' shape, then the features.
    pub shape: Vec<usize>,
    /// For each of those modes in the order of the table's columns, its place in `shape`.
    pub places: Vec<usize>,
    /// Rows times targets.
    pub outputs: usize,
}

impl Family for MultiTaskParams {
    type Survey = TaskSurvey;
}

/// One fit to be made.
pub(crate) struct Fitting<'a, 'b> {
    pub design: &'a Design,
    pub recipe: &'b TaskRecipe,
    /// An earlier fit's specific weights, of the right shape.
    pub start: Option<&'b Array2<f64>>,
}

impl Fitting<'_, '_> {
    /// The columns of the shared part.
    pub fn shared_columns(&self) -> Range<usize> {
        let (design, width) = (self.design, self.design.width());
        match self.recipe.method().shares_all(&self.recipe.params) {
            true => 0..width,
            false => width - usize::from(design.constant.is_some())..width,
        }
    }
}

/// A fit that stays on its backend while the strength of its penalty changes.
pub(crate) trait TaskPath: Send {
    /// Continues from the last solution. Only the recipe's amounts may have changed.
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run>;
    /// The recipe in the data's units.
    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams;
    fn weights(&mut self) -> Result<Weights>;
    /// Predicts the held-out rows, without offsets. Every call on a path must pass the same rows.
    fn predict(&mut self, held_out: &HeldOutRows) -> Result<Vec<f64>> {
        Ok(held_out.predict(&self.weights()?))
    }
    fn finish(&mut self, recipe: &TaskRecipe) -> Result<Solution>;
}

impl dyn TaskPath + '_ {
    /// Solves and finishes. Where features differ greatly in size, small residuals can leave a wide
    /// duality gap, so the fit goes on until that closes too. Without a penalty there is no such gap.
    pub fn conclude(
        &mut self,
        recipe: &TaskRecipe,
        mut limits: Limits,
        placer: &Placer,
    ) -> Result<(Run, Solution)> {
        let solve = |path: &mut Self, limits: &Limits| {
            placer.time(Phase::Solve, || path.solve(recipe, limits))
        };
        let (mut run, most) = (solve(self, &limits)?, limits.stopping.max_iterations);
        loop {
            let solution = self.finish(recipe)?;
            let is_open = solution
                .duality_gap
                .is_some_and(|gap| gap > WIDEST_GAP * solution.objective);
            if run.status != Status::Converged || !is_open || recipe.lambda.is_zero() {
                return Ok((run, solution));
            }
            limits.stopping.tighten(0.1);
            limits.stopping.max_iterations = most.saturating_sub(run.history.len());
            match limits.stopping {
                Stopping {
                    max_iterations: 0, ..
                } => run.status = Status::MaxIterations,
                Stopping {
                    tolerance: ..f64::EPSILON,
                    ..
                } => run.status = Status::Stalled,
                _ => run.extend(solve(self, &limits)?),
            }
        }
    }
}

pub(crate) struct Solution {
    pub weights: Weights,
    pub objective: f64,
    pub duality_gap: Option<f64>,
    pub ranks: Vec<usize>,
    /// What a new task can reuse, beyond the weights.
    pub atoms: Option<Array2<f64>>,
    pub tucker: Option<Tucker<f64>>,
}

impl TaskRecipe {
    /// The given settings under a named model, with a first value for each that is left out.
    pub fn new(given: &MultiTaskParams, model: Regularizer) -> Self {
        let params = MultiTaskParams {
            model,
            ..given.clone()
        };
        let mut recipe = Self::of(params, Amount::or(given.lambda, 0.05));
        recipe.method().start(&mut recipe);
        recipe
    }

    pub fn method(&self) -> &'static dyn TaskMethod {
        self.params
            .model
            .method()
            .expect("a recipe names its model")
    }

    pub fn is_hierarchy(&self) -> bool {
        matches!(self.method().fitter(), Fitter::Hierarchical(_))
    }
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

/// A path on which lambda falls by five steps a decade, for a number of decades between these two.
pub(super) fn falling_lambda(least_decades: f64, most_decades: f64) -> Walk<MultiTaskParams> {
    Walk {
        vary: Recipe::set_lambda_multiple,
        first: 1.0,
        density: -5.0,
        decades: [least_decades, most_decades],
        setback: 0.003,
        patience: 3,
        is_level: |step| step.decades > 4.0 && step.change < 2e-5,
    }
}
