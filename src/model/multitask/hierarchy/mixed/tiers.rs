//! Decides how each term is solved, and lays out the columns of those that are factored densely.

use ndarray::{Array2, Axis, s};

use super::super::factor::placed;
use crate::data::Loss;
use crate::model::multitask::hierarchy::Sample;
use crate::model::multitask::span::row_span;

/// Terms join the dense columns while one pass over those takes at most this many multiplications.
const DENSE_WORK: f64 = 6e7;
/// Shared weights are shrunk if there are more of them than this, and under ten rows for each.
const FEW_SHARED: usize = 15;

/// The largest term is eliminated level by level. The smallest are factored with the shared weights,
/// which is exact. Any between them take conjugate gradients.
pub(super) struct Tiers {
    /// The largest term is last.
    pub sparse: Vec<usize>,
    /// Each term, with its first dense column.
    pub dense: Vec<(usize, usize)>,
    /// The first column of the shared weights, and about where they end.
    pub shared: std::ops::Range<usize>,
}

impl Tiers {
    pub fn of(sample: &Sample) -> Self {
        let columns =
            |term: usize| sample.terms[term].1.count * sample.terms[term].0.features.len();
        let mut sparse: Vec<usize> = (0..sample.terms.len()).collect();
        sparse.sort_by_key(|&term| columns(term));
        let mut dense = Vec::new();
        let mut first = 0;
        let shared = sample.shared.len().clamp(1, sample.len() + 1);
        // Adapted levels have no loadings, so none may be dense.
        while sparse.len() > 1 && !sample.shared.is_empty() {
            let width = ((first + columns(sparse[0]) + shared) * sample.contrasts) as f64;
            if sample.parts as f64 * (sample.len() as f64).max(width) * width * width > DENSE_WORK {
                break;
            }
            dense.push((sparse[0], first));
            first += columns(sparse.remove(0));
        }
        Self {
            sparse,
            dense,
            shared: first..first + shared,
        }
    }

    /// The approximate multiplications of one iteration.
    pub fn work(&self, sample: &Sample) -> f64 {
        let rows = sample.len() as f64;
        let dense = (self.shared.end * sample.contrasts) as f64;
        let sizes = || {
            self.sparse
                .iter()
                .map(|&term| (sample.terms[term].1.count as f64, sample.size(term) as f64))
        };
        let (levels, largest) = sizes().next_back().unwrap_or_default();
        let blocks: f64 = sizes()
            .map(|(levels, size)| levels * (2e3 + size * (size + dense) * (size + 2.0 * dense)))
            .sum();
        let crossed = sizes()
            .rev()
            .skip(1)
            .map(|(count, size)| rows.min(count * levels) * (largest * size + 3.0) * (dense + 4.0));
        let features = dense + sizes().map(|(_, size)| size + 10.0).sum::<f64>();
        let reweighing = if sample.loss == Loss::Squared {
            0.0
        } else {
            6.0 * features + 30.0
        };
        let variances: f64 = (0..sample.terms.len())
            .map(|term| 100.0 * (sample.size(term) as f64).powi(3))
            .sum();
        let each_part = blocks
            + 40.0 * crossed.sum::<f64>()
            + rows * features * (15.0 + reweighing)
            + 2.0 * dense.powi(3)
            + 5e5;
        sample.parts as f64 * each_part + variances
    }
}

/// Orthogonal columns that stand for the shared features, whether those are collinear or outnumber the rows.
pub(super) struct SharedBasis {
    /// Orthonormal rows over all the features, with the intercept's first. Without shared weights, a row of zeros.
    pub rows: Array2<f64>,
    /// Whether the weights are too many to be free.
    pub is_shrunk: bool,
}

impl SharedBasis {
    pub fn of(sample: &Sample) -> Self {
        let slopes = sample.shared.get(1..).unwrap_or_default();
        let span = row_span(sample.rows.select(Axis(1), slopes).view());
        let rank = span.nrows();
        let mut rows = Array2::zeros((span.nrows() + 1, sample.rows.ncols()));
        rows[[0, 0]] = f64::from(!sample.shared.is_empty());
        for (&feature, column) in slopes.iter().zip(span.columns()) {
            rows.slice_mut(s![1.., feature]).assign(&column);
        }
        // A class carries less information than a number, and a few weights can separate a few rows.
        let few = if sample.loss.is_classifier() {
            0
        } else {
            FEW_SHARED
        };
        let (weights, count) = (rank * sample.contrasts, sample.count() as usize);
        // A likelihood that was asked for needs free weights. Classes that are fitted apart each have few rows.
        let is_shrunk = 2 * weights > count
            || (sample.likelihood.is_none() && weights > (count / 10).max(few))
            || sample.parts > 1;
        Self { rows, is_shrunk }
    }

    /// The dense columns of every row.
    pub fn expand(&self, sample: &Sample, tiers: &Tiers) -> Array2<f64> {
        let mut columns = Array2::zeros((sample.len(), tiers.shared.start + self.rows.nrows()));
        columns
            .slice_mut(s![.., tiers.shared.start..])
            .assign(&sample.rows.dot(&self.rows.t()));
        for &(term, first) in &tiers.dense {
            let (grouping, levels) = &sample.terms[term];
            for (row, level) in placed(&levels.of_rows) {
                let row = row as usize;
                let start = first + level as usize * grouping.features.len();
                for (column, &feature) in (start..).zip(&grouping.features) {
                    columns[[row, column]] = sample.rows[[row, feature]];
                }
            }
        }
        columns
    }
}
