//! Finds the outliers, which a robust fit leaves out.
//!
//! Each observation is predicted from the others, first by the start and then by the early sweeps. Its
//! error is compared with the errors around it, because every error is large where the scene moves.

use rand::RngExt;

use super::geometry::Geometry;
use super::start::Start;
use crate::backend::Backend;
use crate::data::{Real, generator, quantile};
use crate::error::Result;
use crate::model::Amount;
use crate::model::completion::{CompletionRecipe, MU};

/// The observations are left out in turn, in this many folds.
const FOLDS: usize = 3;
/// The observations in a neighbourhood, and the quantile of its errors that counts as typical.
const NEIGHBOURHOOD: f64 = 40.0;
const TYPICAL: f64 = 0.65;
/// No neighbourhood's typical error is under this share of the mean, even where all is flat.
const LEAST_TYPICAL: f64 = 0.2;
/// An outlier's error exceeds the typical one by mu times this: after the start, and after a sweep.
const START_THRESHOLD: f64 = 1.6;
const SWEEP_THRESHOLD: f64 = 2.65;

/// The factor on the thresholds, which has no unit. It is `None` unless the fit is robust.
pub(super) fn mu(recipe: &CompletionRecipe) -> Option<f64> {
    let (Amount::Given(mu) | Amount::Relative(mu)) = recipe.amount(&MU);
    recipe.params.robust.then_some(mu)
}

pub(super) struct Outliers<T> {
    /// The outliers' cells, in ascending order.
    pub cells: Vec<usize>,
    given: Vec<T>,
    /// Each observation's absolute error when it was last left out.
    errors: Vec<f32>,
    folds: Vec<Vec<usize>>,
    neighbourhoods: Vec<Vec<usize>>,
    mu: f64,
}

impl<T: Real> Outliers<T> {
    /// Outliers spoil a first prediction, so it is made again without them.
    pub fn new<B: Backend<Real = T>>(
        start: &Start<B>,
        geometry: &Geometry,
        means: &[T],
        mu: f64,
    ) -> Result<Self> {
        let (mut folds, mut random) = (vec![Vec::new(); FOLDS], generator(0, 16));
        let seen: Vec<usize> = (0..means.len())
            .filter(|&cell| !means[cell].wide().is_nan())
            .collect();
        seen.iter()
            .for_each(|&cell| folds[random.random_range(0..FOLDS)].push(cell));
        let mut outliers = Self {
            cells: Vec::new(),
            given: means.to_vec(),
            errors: vec![0.0; means.len()],
            folds,
            neighbourhoods: neighbourhoods(geometry, &seen),
            mu,
        };
        for _ in 0..2 {
            for turn in 0..FOLDS {
                outliers.measure(turn, |cells| start.predict(cells))?;
            }
            outliers.classify(START_THRESHOLD);
        }
        Ok(outliers)
    }

    /// The cells of this turn's fold, and the outliers.
    pub fn left_out(&self, turn: usize) -> impl Iterator<Item = usize> {
        self.folds[turn % FOLDS].iter().chain(&self.cells).copied()
    }

    /// Reclassifies by an estimate made without this turn's cells, and writes the inliers back into it.
    pub fn review<B: Backend<Real = T>>(
        &mut self,
        backend: &B,
        turn: usize,
        estimate: &mut B::Array,
    ) -> Result<()> {
        let mut left_out = self.measure(turn, |cells| backend.read_at(estimate, cells))?;
        self.classify(SWEEP_THRESHOLD);
        left_out.retain(|cell| self.cells.binary_search(cell).is_err());
        let given: Vec<T> = left_out.iter().map(|&cell| self.given[cell]).collect();
        backend.write_at(estimate, &left_out, &given);
        Ok(())
    }

    /// Records the errors of `predict` on the cells that this turn leaves out, and returns those cells.
    fn measure(
        &mut self,
        turn: usize,
        predict: impl FnOnce(&[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<usize>> {
        let cells: Vec<usize> = self.left_out(turn).collect();
        for (&cell, estimate) in cells.iter().zip(predict(&cells)?) {
            self.errors[cell] = (self.given[cell].wide() - estimate.wide()).abs() as f32;
        }
        Ok(cells)
    }

    fn classify(&mut self, multiple: f64) {
        let error = |cell: &usize| f64::from(self.errors[*cell]);
        let all = || self.neighbourhoods.iter().flatten();
        let least = LEAST_TYPICAL * all().map(error).sum::<f64>() / all().count() as f64;
        self.cells.clear();
        for cells in &self.neighbourhoods {
            let tolerance = multiple
                * self.mu
                * quantile(cells.iter().map(error).collect(), TYPICAL).max(least);
            self.cells
                .extend(cells.iter().filter(|cell| error(cell) > tolerance));
        }
        self.cells.sort_unstable();
    }
}

/// The observed cells of each box of a grid.
fn neighbourhoods(geometry: &Geometry, seen: &[usize]) -> Vec<Vec<usize>> {
    let (sweep, ordered) = (
        geometry.sweep(0),
        geometry.shape.iter().filter(|&&size| size > 1).count(),
    );
    let places = NEIGHBOURHOOD * sweep.places() as f64 / seen.len() as f64;
    let side = places.powf(1.0 / ordered.max(1) as f64).round().max(1.0) as usize;
    let [frames, rows, columns] = sweep.shape.map(|size| size.div_ceil(side));
    let mut boxes = vec![Vec::new(); frames * rows * columns];
    for &cell in seen {
        let [frame, row, column] = sweep
            .indices(cell / sweep.channels)
            .map(|index| index / side);
        boxes[(frame * rows + row) * columns + column].push(cell);
    }
    boxes
}
