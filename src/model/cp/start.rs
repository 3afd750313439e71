//! Random factors to start from.

use ndarray::{Array1, Array2, Axis, s};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::Cells;
use crate::backend::host;
use crate::data::{Indexer, Listed};
use crate::error::Result;
use crate::model::tucker::start;

/// With fewer observations than this multiple of [`Cells::threshold`], a random start seldom finds
/// every component.
const SPARSE: f64 = 10.0;
/// A direction whose squared cosines with the loadings sum to less than this counts as outside their span.
const UNSPANNED: f64 = 0.25;

pub(super) struct Starts {
    sizes: Vec<usize>,
    rank: usize,
    /// For a sparse tensor, the leading directions of each mode but the first, which is solved first.
    subspaces: Vec<Array2<f64>>,
}

impl Starts {
    /// If the model `has_effects` of its own, they must not take up the leading directions.
    pub fn new(
        (cells, has_effects): (&Cells, bool),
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
            let values = if has_effects {
                cells.without_effects()
            } else {
                cells.values.clone()
            };
            let listed: Listed = cells.rows().map(cell).zip(values).collect();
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

    pub fn is_sparse(&self) -> bool {
        !self.subspaces.is_empty()
    }

    /// The standard deviation of a loading that gives the tensor's entries unit variance.
    pub fn deviation(&self) -> f64 {
        (self.rank as f64).powf(-0.5 / self.sizes.len() as f64)
    }

    /// A chain on a sparse tensor can miss a component, and leave another idle or doubled. One of the leading
    /// directions is then outside the loadings' span. This points the spare component there, and returns its place.
    pub fn revive(&self, factors: &mut [Array2<f64>]) -> Option<usize> {
        let overlaps = |(basis, factor): (&Array2<f64>, &Array2<f64>)| {
            let loadings = factor.slice(s![.., ..self.rank]);
            let norms = (loadings.pow2().sum_axis(Axis(0)) * basis.nrows() as f64
                + f64::MIN_POSITIVE)
                .sqrt();
            basis.t().dot(&loadings) / norms
        };
        let overlaps = Vec::from_iter(self.subspaces.iter().zip(&factors[1..]).map(overlaps));
        let weakest = |gram: Array2<f64>| {
            let (squares, vectors) = host::eigenvectors(gram);
            (squares[squares.len() - 1], vectors.slice_move(s![-1, ..]))
        };
        let longest = (0..overlaps.len()).max_by_key(|&at| self.sizes[at + 1])?;
        let (square, mixture) = weakest(overlaps[longest].t().dot(&overlaps[longest]));
        let spare = (0..self.rank).max_by(|&a, &b| mixture[a].abs().total_cmp(&mixture[b].abs()));
        let spare = spare.filter(|_| square < UNSPANNED)?;
        factors[0].column_mut(spare).fill(0.0);
        for ((factor, basis), mut overlaps) in
            factors[1..].iter_mut().zip(&self.subspaces).zip(overlaps)
        {
            overlaps.column_mut(spare).fill(0.0);
            let direction: Array1<f64> = basis.dot(&weakest(overlaps.dot(&overlaps.t())).1);
            factor
                .column_mut(spare)
                .assign(&(direction * self.deviation()));
        }
        Some(spare)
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
