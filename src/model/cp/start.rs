//! Random factors to start from.

use ndarray::{Array2, s};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::Cells;
use crate::data::{Indexer, Listed};
use crate::error::Result;
use crate::model::tucker::start;

/// With fewer observations than this multiple of [`Cells::threshold`], a random start seldom finds
/// every component.
const SPARSE: f64 = 10.0;

pub(super) struct Starts {
    sizes: Vec<usize>,
    rank: usize,
    /// For a sparse tensor, the leading directions of each mode but the first, which is solved first.
    subspaces: Vec<Array2<f64>>,
}

impl Starts {
    pub fn new(
        cells: &Cells,
        rank: usize,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        let is_matrix = cells.sizes.iter().filter(|&&size| size > 1).count() < 3;
        let mut subspaces = Vec::new();
        if !is_matrix && (cells.values.len() as f64) < SPARSE * cells.threshold(rank) {
            let indexer = Indexer::new(&cells.sizes);
            let cell = |row: &[u32]| {
                row.iter()
                    .zip(&indexer.strides)
                    .map(|(&at, stride)| at as usize * stride)
                    .sum()
            };
            let listed: Listed = cells
                .rows()
                .map(cell)
                .zip(cells.values.iter().copied())
                .collect();
            let subspace = |mode: usize| {
                start::factor(
                    &indexer,
                    &listed,
                    mode,
                    rank.min(cells.sizes[mode]),
                    is_interrupted,
                )
            };
            subspaces = (1..cells.sizes.len())
                .into_par_iter()
                .map(subspace)
                .collect::<Result<_>>()?;
        }
        Ok(Self {
            sizes: cells.sizes.clone(),
            rank,
            subspaces,
        })
    }

    /// The standard deviation of a loading that gives the tensor's entries unit variance.
    pub fn deviation(&self) -> f64 {
        (self.rank as f64).powf(-0.5 / self.sizes.len() as f64)
    }

    /// Draws stacked factors of this width, whose additive effects are 0.
    pub fn draw(&self, width: usize, random: &mut impl Rng) -> Vec<f64> {
        let mut normal = |rows: usize| {
            Array2::from_shape_simple_fn((rows, self.rank), || {
                random.sample::<f64, _>(StandardNormal)
            })
        };
        let factor = |(mode, &size): (usize, &usize)| {
            let loadings = match mode.checked_sub(1).and_then(|at| self.subspaces.get(at)) {
                Some(basis) => basis.dot(&normal(basis.ncols())) / (basis.ncols() as f64).sqrt(),
                None => normal(size),
            };
            let mut rows = Array2::zeros((size, width));
            rows.slice_mut(s![.., ..self.rank])
                .scaled_add(self.deviation(), &loadings);
            rows
        };
        self.sizes.iter().enumerate().flat_map(factor).collect()
    }
}
