//! Multi-task models:
//!
//! `minimise 1/T sum_t 1/m_t sum_i loss(y, <w_t, x>) + lambda Omega(W)`
//!
//! A task's weights are held as `w_t = shared + own_t`. The penalty is on the own parts, and the
//! shared part is absent, free or under a ridge, by model. That covers the models that are written
//! with the mean of the `w_t`, since the best shared part is that mean.

pub(crate) mod adapt;
mod convex;
mod design;
mod dictionary;
mod features;
mod gap;
mod indexed_table;
mod kernel;
mod least_squares;
mod params;
mod recipe;
mod row_space;
mod scales;
mod splitting;
mod tucker;

use ndarray::{Array1, Array2};

pub(crate) use design::Design;
pub(crate) use features::FeatureMap;
pub(crate) use indexed_table::{IndexedTable, Prepared};
pub(crate) use kernel::KernelMap;
pub use params::{Kernel, MultiTaskParams, Regularizer};
pub(crate) use recipe::Recipe;

use super::tucker::Tucker;
use crate::backend::{Engine, on_engine};
use crate::error::Result;
use crate::solver::{Limits, Run};

/// Weights on the encoded features, in the target's units.
#[derive(Clone, Debug)]
pub(crate) struct Weights {
    /// A row for each task.
    pub own: Array2<f64>,
    pub shared: Array1<f64>,
}

pub(crate) struct Finished {
    pub weights: Weights,
    pub objective: f64,
    pub duality_gap: Option<f64>,
    pub ranks: Vec<usize>,
    /// What a new task can reuse, beyond the weights.
    pub atoms: Option<Array2<f64>>,
    pub tucker: Option<Tucker<f64>>,
}

/// A fit that stays on its backend while the strength of its penalty changes.
pub(crate) trait Path: Send {
    /// Continues from the last solution. Only the recipe's amounts may have changed.
    fn solve(&mut self, recipe: &Recipe, limits: &Limits) -> Result<Run>;
    /// The recipe in the data's units.
    fn params(&self, recipe: &Recipe) -> MultiTaskParams;
    fn weights(&mut self) -> Result<Weights>;
    fn finish(&mut self, recipe: &Recipe) -> Result<Finished>;
}

/// `start` is an earlier fit's own weights, of the right shape.
pub(crate) fn open<'a>(
    engine: &Engine,
    design: &'a Design,
    recipe: &Recipe,
    start: Option<&Array2<f64>>,
) -> Result<Box<dyn Path + 'a>> {
    let numbers = (3 * design.rows.len() + 12 * design.targets.len()) as f64
        + (design.tasks() * design.width()) as f64 * (3.0 * design.shape.len() as f64 + 10.0);
    engine.admit(
        || {
            format!(
                "a model of {} tasks and {} features",
                design.tasks(),
                design.width()
            )
        },
        numbers,
        numbers,
    )?;
    on_engine!(engine, |backend| Ok(match recipe.params.model {
        Regularizer::Tucker => Box::new(tucker::Fit::new(backend, design, recipe)?),
        Regularizer::Dictionary => Box::new(dictionary::Fit::new(backend, design, recipe, None)?),
        _ => Box::new(convex::Fit::new(backend, design, recipe, start)?),
    }))
}
