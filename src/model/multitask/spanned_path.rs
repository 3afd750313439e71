//! Opens a penalised fit, on the span of the rows where its method allows that.

use ndarray::Array2;

use super::design::Spanned;
use super::{
    Design, HeldOutRows, IndexedTable, MultiTaskParams, PenalisedMethod, Solution, TaskPath,
    TaskProblem, TaskRecipe, Weights, sparse_ridge,
};
use crate::backend::Engine;
use crate::error::Result;
use crate::solver::{Limits, Run};

/// One fit to be made.
pub(crate) struct Fitting<'a, 'b> {
    pub design: &'a Design,
    pub recipe: &'b TaskRecipe,
    /// An earlier fit's specific weights, of the right shape.
    pub start: Option<&'b Array2<f64>>,
}

impl<'a> Fitting<'a, '_> {
    pub fn open(
        self,
        method: &dyn PenalisedMethod,
        engine: &Engine,
        table: &IndexedTable,
    ) -> Result<Box<dyn TaskPath + 'a>> {
        if self.design.sparse.is_some() {
            let beta = method
                .beta(&self.recipe.params)
                .expect("only such a method gets sparse features");
            return sparse_ridge::open(engine, self.design, beta);
        }
        if let Some(spanned) = method
            .ignores_rotation()
            .then(|| self.design.spanned())
            .flatten()
        {
            let start = self.start.map(|specific| spanned.inward(specific));
            let input = Fitting {
                design: &spanned.design,
                recipe: self.recipe,
                start: start.as_ref(),
            };
            return Ok(Box::new(SpannedPath {
                spanned,
                path: input.open(method, engine, table)?,
                held_out: None,
            }));
        }
        let (design, tasks, width) = (self.design, self.design.tasks(), self.design.width());
        let numbers = (3 * design.rows.len() + 12 * design.targets.len()) as f64
            + (tasks * width) as f64 * (3.0 * design.shape.len() as f64 + 10.0);
        let what = || format!("a model of {tasks} tasks and {width} features");
        engine.admit(what, numbers, numbers)?;
        let problem = TaskProblem {
            design,
            recipe: self.recipe,
            start: self.start,
            shares_all: self.recipe.method().shares_all(&self.recipe.params),
        };
        method.open(engine, table, problem)
    }
}

struct SpannedPath<'a> {
    spanned: &'a Spanned,
    path: Box<dyn TaskPath + 'a>,
    /// The held-out rows on the basis, which are cached by the first prediction.
    held_out: Option<HeldOutRows>,
}

impl TaskPath for SpannedPath<'_> {
    fn solve(&mut self, recipe: &TaskRecipe, limits: &Limits) -> Result<Run> {
        self.path.solve(recipe, limits)
    }

    fn params(&self, recipe: &TaskRecipe) -> MultiTaskParams {
        self.path.params(recipe)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.spanned.outward(self.path.weights()?))
    }

    fn predict(&mut self, held_out: &HeldOutRows) -> Result<Vec<f64>> {
        let inward = || held_out.along(&self.spanned.basis);
        self.path.predict(self.held_out.get_or_insert_with(inward))
    }

    fn finish(&mut self, recipe: &TaskRecipe) -> Result<Solution> {
        let solution = self.path.finish(recipe)?;
        Ok(Solution {
            weights: self.spanned.outward(solution.weights),
            ..solution
        })
    }
}
