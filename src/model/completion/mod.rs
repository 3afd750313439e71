//! Completion by a penalty on a dense estimate:
//!
//! `minimise 1/2 sum over observations (y - c - W[cell] - S[cell])^2 + lambda (Omega(W) + mu |S|_1)`
//!
//! `S` is present in a robust fit only, and `lambda = 0` means matching each cell's mean.

mod cells;
mod cosine;
mod fit;
mod gradient;
mod guess;
mod modewise;
mod params;
mod recipe;
mod tubal;

pub(crate) use fit::{Finished, Path, admit, open};
pub use params::{CompletionParams, Penalty};
pub(crate) use recipe::{Recipe, Units};

use self::cells::Cells;
use crate::backend::Backend;
use crate::solver::{Block, Problem};

/// What a penalty's file provides: its blocks, and how they are tied to the observed cells.
trait Splitting<B: Backend>: Problem<B> + Send + Sized + 'static {
    /// `start` is the first estimate. Both are in the mode order of `plan`.
    fn new(backend: &B, plan: &Plan, cells: Cells<B>, start: B::Array) -> (Self, Vec<Block>);
    fn cells(&mut self) -> &mut Cells<B>;
    fn estimate(&self) -> &B::Array;
    /// Makes the estimate the one to return, with the anchors that go with it.
    fn finish(&mut self, _backend: &B) {}
    fn into_estimate(self) -> B::Array;
}

/// A fit's settings in the solver's units, and the order in which it keeps the modes.
struct Plan<'a> {
    recipe: &'a Recipe,
    /// The original mode at each position.
    order: Vec<usize>,
    /// The sizes in that order.
    shape: Vec<usize>,
    alpha: f64,
    /// Whether there is no earlier result to start from.
    cold: bool,
}

impl Plan<'_> {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }
}
