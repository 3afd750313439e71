//! Opens a penalised fit, on the span of the rows where its method allows that.

use super::span::Spanned;
use super::{
    Fitting, HeldOutRows, IndexedTable, MultiTaskParams, PenalisedMethod, Solution, TaskPath,
    TaskRecipe, Weights,
};
use crate::backend::Engine;
use crate::error::Result;
use crate::solver::{Limits, Run};

impl<'a> Fitting<'a, '_> {
    pub fn open(
        self,
        method: &dyn PenalisedMethod,
        engine: &Engine,
        table: &IndexedTable,
    ) -> Result<Box<dyn TaskPath + 'a>> {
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
        method.open(engine, table, self)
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
