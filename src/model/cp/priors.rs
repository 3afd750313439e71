//! What a fitted CP model expects of an index that it has no observation of.

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::CpFit;
use super::regression::inverse_root;
use crate::data::Indexer;

/// The Gaussian from which one mode's rows come, in each draw.
#[derive(Clone, Debug)]
pub(crate) struct RowPriors {
    /// Draws by features by a row's entries. The features are a constant, any side ones, and any of the pattern.
    pub links: Array3<f64>,
    pub precisions: Array3<f64>,
    pub pattern: Option<Pattern>,
    /// An index that is not observed has its prior's mean.
    pub is_observed: Vec<bool>,
}

/// The means to find the [pattern](super::pattern) of new observations.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// For each mode, a row for each index of the fit.
    pub directions: Vec<Array2<f64>>,
    /// What the constant and the side features predict of its features, which is subtracted from them.
    pub expected: Array2<f64>,
}

impl RowPriors {
    /// The number of side features.
    pub fn side_width(&self) -> usize {
        let of_pattern = self
            .pattern
            .as_ref()
            .map_or(0, |pattern| pattern.expected.ncols());
        self.links.dim().1.saturating_sub(1 + of_pattern)
    }
}

impl CpFit {
    /// The groups of components, and a row's entries in each: its loadings, and in a draw its effect too.
    pub(super) fn layout(&self) -> [usize; 2] {
        [self.draws.max(1), self.rank + usize::from(self.draws > 0)]
    }

    /// The factor's column for each entry of a row.
    fn columns(&self, mode: usize, draw: usize) -> impl Iterator<Item = usize> + use<> {
        let first = draw * self.model.weights.len() / self.draws.max(1);
        (first..first + self.rank).chain((self.draws > 0).then_some(first + self.rank + mode))
    }

    pub(super) fn rows(&self, mode: usize, draw: usize, indices: &[usize]) -> Array2<f64> {
        let (factor, columns) = (
            &self.model.factors[mode],
            Vec::from_iter(self.columns(mode, draw)),
        );
        Array2::from_shape_fn((indices.len(), columns.len()), |(row, at)| {
            factor[[indices[row], columns[at]]]
        })
    }

    pub(super) fn set_rows(
        &mut self,
        mode: usize,
        draw: usize,
        indices: &[usize],
        rows: ArrayView2<f64>,
    ) {
        let columns = Vec::from_iter(self.columns(mode, draw));
        for (&index, row) in indices.iter().zip(rows.rows()) {
            let mut out = self.model.factors[mode].row_mut(index);
            columns
                .iter()
                .zip(row)
                .for_each(|(&column, &entry)| out[column] = entry);
        }
    }

    /// Multiplies a draw's loadings in one mode, so that they need no weights.
    pub(super) fn gains(&self, draw: usize) -> Array1<f64> {
        let [draws, _] = self.layout();
        let loadings = self
            .columns(0, draw)
            .take(self.rank)
            .map(|column| self.model.weights[column] * draws as f64);
        loadings.chain((self.draws > 0).then_some(1.0)).collect()
    }

    /// A model that has no priors takes the mean and the covariance of its own rows.
    pub fn complete_priors(&mut self) {
        let [draws, width] = self.layout();
        for mode in self.priors.len()..self.model.factors.len() {
            let is_observed = Vec::from_iter(
                self.model.factors[mode]
                    .outer_iter()
                    .map(|row| row.iter().any(|&entry| entry != 0.0)),
            );
            let used = Vec::from_iter((0..is_observed.len()).filter(|&index| is_observed[index]));
            let (mut links, mut precisions) = (
                Array3::zeros((draws, 1, width)),
                Array3::zeros((draws, width, width)),
            );
            for draw in 0..draws {
                let (mut rows, count) = (self.rows(mode, draw, &used), used.len().max(1) as f64);
                // One more row in each direction, of the others' size, keeps the covariance of a few definite.
                let sizes = rows.pow2().sum_axis(Axis(0)) / count + 1e-12;
                let mean = rows.sum_axis(Axis(0)) / count;
                rows -= &mean;
                let root = inverse_root(
                    ((rows.t().dot(&rows) + Array2::from_diag(&sizes)) / count).view(),
                );
                links.slice_mut(s![draw, 0, ..]).assign(&mean);
                precisions
                    .slice_mut(s![draw, .., ..])
                    .assign(&root.t().dot(&root));
            }
            self.priors.push(RowPriors {
                links,
                precisions,
                pattern: None,
                is_observed,
            });
        }
    }

    /// Gives these `indices` of a mode, which it may lack so far, the means that their `side` features give.
    pub fn expect(&mut self, mode: usize, indices: &[usize], side: &Array2<f64>) {
        self.complete_priors();
        let factor = &mut self.model.factors[mode];
        let size = indices
            .iter()
            .map(|index| index + 1)
            .fold(factor.nrows(), usize::max);
        let more = Array2::ones((size - factor.nrows(), factor.ncols()));
        factor
            .append(Axis(0), more.view())
            .expect("the widths agree");
        self.priors[mode].is_observed.resize(size, false);
        for draw in 0..self.layout()[0] {
            let link = self.priors[mode].links.index_axis(Axis(0), draw);
            let means = side.dot(&link.slice(s![1..=side.ncols(), ..])) + link.row(0);
            self.set_rows(
                mode,
                draw,
                indices,
                means.mapv(|mean| f64::from(mean as f32)).view(),
            );
        }
    }

    /// The variance that each cell has from those of its indices that were never observed.
    pub(super) fn prior_variances(&self, cells: &[usize]) -> Vec<f64> {
        let (indexer, [draws, _]) = (Indexer::new(&self.model.shape()), self.layout());
        let mut variances = vec![0.0; cells.len()];
        for (mode, priors) in self.priors.iter().enumerate() {
            let places = Vec::from_iter(
                (0..cells.len()).filter(|&at| !priors.is_observed[indexer.index(cells[at], mode)]),
            );
            let indices =
                |other| Vec::from_iter(places.iter().map(|&at| indexer.index(cells[at], other)));
            let indices = Vec::from_iter((0..self.priors.len()).map(indices));
            let of_draw = |draw: usize| {
                let mut partners = self
                    .gains(draw)
                    .broadcast((places.len(), self.layout()[1]))
                    .expect("it is a row")
                    .to_owned();
                for other in (0..indices.len()).filter(|&other| other != mode) {
                    let mut loadings = partners.slice_mut(s![.., ..self.rank]);
                    loadings *= &self
                        .rows(other, draw, &indices[other])
                        .slice(s![.., ..self.rank]);
                }
                let root = inverse_root(priors.precisions.index_axis(Axis(0), draw));
                partners.dot(&root.t()).pow2().sum_axis(Axis(1))
            };
            // A few draws measure a variance well enough.
            let some = Vec::from_iter(
                (0..draws)
                    .step_by(draws.div_ceil(16))
                    .filter(|_| !places.is_empty()),
            );
            for found in Vec::from_par_iter(some.par_iter().map(|&draw| of_draw(draw))) {
                places
                    .iter()
                    .zip(found)
                    .for_each(|(&at, variance)| variances[at] += variance / some.len() as f64);
            }
        }
        variances
    }

    /// Whether the parts agree, as those from a file may not.
    pub fn is_consistent(&self) -> bool {
        let (factors, [draws, width]) = (&self.model.factors, self.layout());
        let components = draws * (self.rank + if self.draws > 0 { factors.len() } else { 0 });
        let suits = |(priors, factor): (&RowPriors, &Array2<f64>)| {
            let (given, (_, features, _)) = (1 + priors.side_width(), priors.links.dim());
            let fits = |Pattern {
                            directions,
                            expected,
                        }: &Pattern| {
                expected.nrows() == given
                    && given + expected.ncols() == features
                    && directions.len() == factors.len()
                    && directions
                        .iter()
                        .all(|rows| rows.ncols() + 1 == expected.ncols())
            };
            features > 0
                && priors.links.dim() == (draws, features, width)
                && priors.precisions.dim() == (draws, width, width)
                && priors.is_observed.len() == factor.nrows()
                && priors.pattern.iter().all(fits)
        };
        self.rank > 0
            && self.noise >= 0.0
            && self.model.weights.len() == components
            && factors.iter().all(|factor| factor.ncols() == components)
            && [0, factors.len()].contains(&self.priors.len())
            && self.priors.iter().zip(factors).all(suits)
    }
}
