//! The size of error to expect in a cell: a gamma regression with a log link, on its features and an
//! effect for each of its slices.

use std::collections::HashMap;

use ndarray::{Array1, Array2, aview1};

use crate::backend::host;
use crate::data::Indexer;
use crate::select::constants::{LARGEST_RATIO, SCALE_RIDGE, SCALE_SWEEPS};
use crate::select::held_out::HeldOut;

/// Standardises one feature, and keeps it near the range that was fitted.
struct Term {
    /// A size counts by the logarithm of itself plus this, which is a tenth of its mean.
    floor: f64,
    mean: f64,
    deviation: f64,
    range: [f64; 2],
}

impl Term {
    fn fit(sizes: &[f32], rows: &[usize]) -> Self {
        let sizes: Array1<f64> = rows.iter().map(|&at| f64::from(sizes[at])).collect();
        let floor = (0.1 * sizes.mean().unwrap_or(0.0)).max(1e-30);
        let logs = (sizes + floor).ln();
        let (mean, deviation) = logs.mean().map_or((0.0, 0.0), |mean| (mean, logs.std(0.0)));
        let [least, most] = [f64::min, f64::max].map(|pick| logs.iter().copied().fold(mean, pick));
        Self {
            floor,
            mean,
            deviation,
            range: [least - deviation / 2.0, most + deviation / 2.0],
        }
    }

    /// A feature that did not vary has no effect.
    fn at(&self, size: f32) -> f64 {
        if self.deviation <= 1e-6 {
            return 0.0;
        }
        let log = (f64::from(size) + self.floor).ln();
        (log.max(self.range[0]).min(self.range[1]) - self.mean) / self.deviation
    }
}

/// `scale = base * exp(slopes . terms) * product of the factors of the cell's slices`.
pub(in crate::select) struct ScaleModel {
    indexer: Indexer,
    base: f64,
    terms: Vec<Term>,
    slopes: Array1<f64>,
    /// `[mode][index]`.
    factors: Vec<Array1<f64>>,
}

impl ScaleModel {
    /// Fits the sizes of the `residuals` in these `rows`, by Fisher scoring and backfitting.
    pub fn fit(
        shape: &[usize],
        features: &[Vec<f32>],
        residuals: &[f64],
        cells: &[HeldOut],
        rows: &[usize],
    ) -> Self {
        let mut gap_sizes = HashMap::<usize, f64>::new();
        for &at in rows {
            *gap_sizes.entry(cells[at].gap).or_default() += 1.0;
        }
        // The errors in one gap are correlated, so each counts for less.
        let weights = aview1(rows).mapv(|at| gap_sizes[&cells[at].gap].powf(-0.5));
        let sizes = aview1(rows).mapv(|at| residuals[at].abs());
        let terms = Vec::from_iter(features.iter().map(|sizes| Term::fit(sizes, rows)));
        let entry = |(row, term): (usize, usize)| terms[term].at(features[term][rows[row]]);
        let design = Array2::from_shape_fn((rows.len(), terms.len()), entry);
        let weighted = &design.t() * &weights;
        let information = weighted.dot(&design) + SCALE_RIDGE * Array2::eye(terms.len());
        let (eigenvalues, basis) = host::eigenvectors(information);
        let inverse = (&basis.t() / &aview1(&eigenvalues)).dot(&basis);

        let mut model = Self {
            indexer: Indexer::new(shape),
            base: sizes.mean().unwrap_or(1.0).max(1e-30),
            slopes: Array1::zeros(terms.len()),
            factors: shape.iter().map(|&size| Array1::ones(size)).collect(),
            terms,
        };
        // Each error over its scale.
        let mut ratios = sizes / model.base;
        for _ in 0..SCALE_SWEEPS {
            let scores = ratios.mapv(|ratio| ratio.min(LARGEST_RATIO) - 1.0);
            let step = inverse.dot(&(weighted.dot(&scores) - SCALE_RIDGE * &model.slopes));
            ratios /= &design.dot(&step).exp();
            model.slopes += &step;
            let mean_ratio = ((ratios.dot(&weights) + 1e-9) / (weights.sum() + 1e-9)).max(0.1);
            ratios /= mean_ratio;
            model.base *= mean_ratio;
            for (mode, factors) in model.factors.iter_mut().enumerate() {
                let indices = aview1(rows).mapv(|at| model.indexer.index(cells[at].cell, mode));
                ratios *= &indices.mapv(|index| factors[index]);
                let mut sums = Array1::from_elem(factors.len(), SCALE_RIDGE);
                let mut counts = sums.clone();
                for (row, &index) in indices.iter().enumerate() {
                    sums[index] += weights[row] * ratios[row].min(LARGEST_RATIO);
                    counts[index] += weights[row];
                }
                *factors = sums / counts;
                ratios /= &indices.mapv(|index| factors[index]);
            }
        }
        model
    }

    /// The scale of a `cell` whose features are at position `at`.
    pub fn scale(&self, cell: usize, features: &[Vec<f32>], at: usize) -> f64 {
        let terms = self.terms.iter().zip(features).zip(&self.slopes);
        let terms = terms.map(|((term, sizes), slope)| slope * term.at(sizes[at]));
        let slices = self.indexer.indices(cell).zip(&self.factors);
        let factor: f64 = slices.map(|(index, factors)| factors[index]).product();
        self.base * terms.sum::<f64>().exp() * factor
    }
}
