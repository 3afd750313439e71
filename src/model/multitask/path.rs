//! What the solver of a penalised model is given, and what it provides.

use std::ops::Range;

use ndarray::Array2;

use super::{Design, HeldOutRows, MultiTaskParams, TaskRecipe, Weights};
use crate::backend::{Phase, Placer};
use crate::error::Result;
use crate::model::tucker::Tucker;
use crate::solver::{Limits, Run, Status, Stopping};

/// The duality gap, over the objective, beyond which a fit has not converged.
const WIDEST_GAP: f64 = 0.1;

/// One fit, as a solver sees it.
pub(crate) struct TaskProblem<'a, 'b> {
    pub design: &'a Design,
    pub recipe: &'b TaskRecipe,
    /// An earlier fit's specific weights, of the right shape.
    pub start: Option<&'b Array2<f64>>,
    /// Whether the shared part spans all features, rather than the intercept alone.
    pub shares_all: bool,
}

impl TaskProblem<'_, '_> {
    /// The columns of the shared part.
    pub fn shared_columns(&self) -> Range<usize> {
        let (design, width) = (self.design, self.design.width());
        match self.shares_all {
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
