//! `l21` on the few features that can matter, where features outnumber rows.
//!
//! The strong rule of Tibshirani et al. 2012 guesses them from the last solution's gradient. Any other
//! whose gradient then passes lambda joins them, so the optimum is the whole problem's.

use ndarray::{Array1, Array2, Axis};

use super::whole::open_whole;
use crate::backend::Engine;
use crate::error::Result;
use crate::model::Amount;
use crate::model::multitask::scales::column_norms;
use crate::model::multitask::{
    Design, MultiTaskParams, Solution, TaskPath, TaskProblem, TaskRecipe, Weights,
};
use crate::solver::{Limits, Run, Status};

/// With no more features than this, screening does not pay.
const FEW_FEATURES: usize = 200;
/// The active set may grow by this many features at once, or double if it is larger.
const FIRST_GUESS: usize = 32;

pub(super) fn suits(design: &Design) -> bool {
    design.width() > FEW_FEATURES.max(design.rows.nrows())
}

pub(super) struct ScreenedPath<'a> {
    engine: Engine,
    design: &'a Design,
    /// The unscreened problem is never solved. It only gives lambda its natural size.
    whole: Box<dyn TaskPath + 'a>,
    /// The last solution, on all the features.
    weights: Weights,
    objective: f64,
    duality_gap: Option<f64>,
    /// The norm of the loss's gradient in each feature.
    gradient_norms: Vec<f64>,
}

impl<'a> ScreenedPath<'a> {
    pub fn new(engine: &Engine, input: TaskProblem<'a, '_>) -> Result<Self> {
        let design = input.design;
        let specific = input
            .start
            .cloned()
            .unwrap_or_else(|| Array2::zeros((design.tasks(), design.width())));
        let mut path = Self {
            whole: open_whole(engine, input)?,
            engine: engine.clone(),
            design,
            weights: design.restore(Weights {
                specific: specific / design.spread,
                shared: Array1::zeros(design.width()),
            }),
            objective: 0.0,
            duality_gap: None,
            gradient_norms: Vec::new(),
        };
        path.measure_gradient();
        Ok(path)
    }

    fn measure_gradient(&mut self) {
        let design = self.design;
        let slopes = design.slopes(&design.standardise(&self.weights));
        self.gradient_norms = column_norms(&(design.gradient(&slopes) * design.spread));
    }

    /// Adds the features with the largest gradient norms above `threshold`. Returns whether there were any.
    fn activate(&self, active: &mut Vec<usize>, threshold: f64) -> bool {
        let is_new = |feature: &usize| {
            self.gradient_norms[*feature] > threshold && active.binary_search(feature).is_err()
        };
        let mut joining: Vec<usize> = (0..self.gradient_norms.len()).filter(is_new).collect();
        joining.sort_by(|&a, &b| self.gradient_norms[b].total_cmp(&self.gradient_norms[a]));
        joining.truncate(active.len().max(FIRST_GUESS));
        active.extend(&joining);
        active.sort_unstable();
        !joining.is_empty()
    }

    fn solve_on(&mut self, active: &[usize], recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        let design = self
            .design
            .with_rows(self.design.rows.select(Axis(1), active));
        let start = self.weights.specific.select(Axis(1), active);
        let mut path = open_whole(
            &self.engine,
            TaskProblem {
                design: &design,
                recipe,
                start: Some(&start),
                shares_all: false,
            },
        )?;
        let (run, solution) = (path.solve(recipe, limits)?, path.finish(recipe)?);
        (self.objective, self.duality_gap) = (solution.objective, solution.duality_gap);
        for (at, &feature) in active.iter().enumerate() {
            self.weights
                .specific
                .column_mut(feature)
                .assign(&solution.weights.specific.column(at));
            self.weights.shared[feature] = solution.weights.shared[at];
        }
        self.measure_gradient();
        Ok(run)
    }
}

impl TaskPath for ScreenedPath<'_> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        let lambda = self.params(recipe).lambda.unwrap_or_default();
        let recipe = recipe.with(|recipe| recipe.lambda = Amount::Given(lambda));
        let norms = column_norms(&self.weights.specific);
        let last = self.design.width() - 1;
        let mut active: Vec<usize> = (0..last)
            .filter(|&feature| norms[feature] > 0.0)
            .chain([last])
            .collect();
        let earlier = self.gradient_norms.iter().copied().fold(lambda, f64::max);
        self.activate(&mut active, 2.0 * lambda - earlier);
        let mut run = Run::new();
        loop {
            run.extend(self.solve_on(&active, &recipe, limits)?);
            if run.status == Status::Interrupted
                || !self.activate(&mut active, lambda * (1.0 + limits.stopping.tolerance))
            {
                return Ok(run);
            }
        }
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        self.whole.params(recipe)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.weights.clone())
    }

    fn finish(&mut self, _: &TaskRecipe) -> Result<Solution> {
        Ok(Solution {
            weights: self.weights.clone(),
            objective: self.objective,
            duality_gap: self.duality_gap,
            ranks: Vec::new(),
            atoms: None,
            tucker: None,
        })
    }
}
