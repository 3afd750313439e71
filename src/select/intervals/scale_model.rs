//! The size of error to expect in a cell: a gamma regression with a log link, on its features and an
//! effect for each of its slices.

use std::collections::HashMap;

use ndarray::{Array1, Array2, Axis};

use super::features::Features;
use crate::backend::host;
use crate::data::{Indexer, KINDS};
use crate::select::constants::{LARGEST_RATIO, SCALE_RIDGE, SCALE_SWEEPS};
use crate::select::held_out::HeldOut;

/// Standardises one feature, and keeps it near the range that was fitted.
struct Term {
    /// The sizes come first, and then an indicator for each kind of gap.
    feature: usize,
    /// A size counts by the logarithm of itself plus this, which is a tenth of its mean.
    floor: f64,
    mean: f64,
    deviation: f64,
    range: [f64; 2],
}

impl Term {
    fn raw(features: &Features, feature: usize, floor: f64, at: usize) -> f64 {
        match features.sizes.get(feature) {
            Some(sizes) => (f64::from(sizes[at]) + floor).ln(),
            None => f64::from(features.kinds[at] as usize == feature - features.sizes.len()),
        }
    }

    fn fit(features: &Features, feature: usize, rows: &[usize]) -> Self {
        let sum = |sizes: &Vec<f32>| rows.iter().map(|&at| f64::from(sizes[at])).sum::<f64>();
        let floor =
            (0.1 * features.sizes.get(feature).map_or(0.0, sum) / rows.len() as f64).max(1e-30);
        let raw: Array1<f64> = rows
            .iter()
            .map(|&at| Self::raw(features, feature, floor, at))
            .collect();
        let (mean, deviation) = raw.mean().map_or((0.0, 0.0), |mean| (mean, raw.std(0.0)));
        let [least, most] =
            [f64::min, f64::max].map(|extreme| raw.iter().copied().fold(mean, extreme));
        Self {
            feature,
            floor,
            mean,
            deviation: if deviation > 1e-6 {
                deviation
            } else {
                f64::INFINITY
            },
            range: [least - deviation / 2.0, most + deviation / 2.0],
        }
    }

    fn at(&self, features: &Features, at: usize) -> f64 {
        let raw = Self::raw(features, self.feature, self.floor, at);
        (raw.max(self.range[0]).min(self.range[1]) - self.mean) / self.deviation
    }
}

pub(super) struct ScaleModel {
    indexer: Indexer,
    intercept: f64,
    terms: Vec<Term>,
    slopes: Array1<f64>,
    /// `[mode][index]`.
    effects: Vec<Vec<f64>>,
}

impl ScaleModel {
    /// Fits the sizes of the `residuals` in these `rows`, by Fisher scoring and backfitting.
    pub fn fit(
        shape: &[usize],
        features: &Features,
        residuals: &[f64],
        cells: &[HeldOut],
        rows: &[usize],
    ) -> Self {
        let mut gap_sizes = HashMap::<usize, f64>::new();
        rows.iter()
            .for_each(|&at| *gap_sizes.entry(cells[at].gap).or_default() += 1.0);
        // The errors in one gap are correlated, so each counts for less.
        let weights: Array1<f64> = rows
            .iter()
            .map(|&at| gap_sizes[&cells[at].gap].powf(-0.5))
            .collect();
        let sizes: Array1<f64> = rows.iter().map(|&at| residuals[at].abs()).collect();
        let terms =
            (0..features.sizes.len() + KINDS).map(|feature| Term::fit(features, feature, rows));
        let terms: Vec<Term> = terms.collect();
        let entry = |(row, term): (usize, usize)| terms[term].at(features, rows[row]);
        let design = Array2::from_shape_fn((rows.len(), terms.len()), entry);
        let weighted = &design * &weights.view().insert_axis(Axis(1));
        let information = weighted.t().dot(&design) + SCALE_RIDGE * Array2::eye(terms.len());
        let (eigenvalues, basis) = host::eigenvectors(information);

        let mut model = Self {
            indexer: Indexer::new(shape),
            intercept: sizes.mean().unwrap_or(1.0).max(1e-30).ln(),
            slopes: Array1::zeros(terms.len()),
            effects: shape.iter().map(|&size| vec![0.0; size]).collect(),
            terms,
        };
        // Each error over its scale.
        let mut ratios = &sizes / model.intercept.exp();
        for _ in 0..SCALE_SWEEPS {
            let scores = ratios.mapv(|ratio| ratio.min(LARGEST_RATIO) - 1.0);
            let gradient = weighted.t().dot(&scores) - SCALE_RIDGE * &model.slopes;
            let step = basis
                .t()
                .dot(&(basis.dot(&gradient) / ndarray::aview1(&eigenvalues)));
            ratios /= &design.dot(&step).exp();
            model.slopes += &step;
            let mean_ratio = ((ratios.dot(&weights) + 1e-9) / (weights.sum() + 1e-9)).max(0.1);
            ratios /= mean_ratio;
            model.intercept += mean_ratio.ln();
            for (mode, effects) in model.effects.iter_mut().enumerate() {
                let indices = || {
                    rows.iter()
                        .map(|&at| model.indexer.index(cells[at].cell, mode))
                };
                let mut sums = vec![(SCALE_RIDGE, SCALE_RIDGE); effects.len()];
                for ((index, ratio), weight) in indices().zip(&mut ratios).zip(&weights) {
                    *ratio *= effects[index].exp();
                    sums[index].0 += weight * ratio.min(LARGEST_RATIO);
                    sums[index].1 += weight;
                }
                *effects = sums
                    .iter()
                    .map(|(ratios, weights)| (ratios / weights).ln())
                    .collect();
                indices()
                    .zip(&mut ratios)
                    .for_each(|(index, ratio)| *ratio /= effects[index].exp());
            }
        }
        model
    }

    pub fn scales(&self, features: &Features) -> Vec<f64> {
        let scale = |(at, &cell): (usize, &usize)| {
            let terms = self.terms.iter().zip(&self.slopes);
            let terms = terms.map(|(term, slope)| slope * term.at(features, at));
            let effects = self.indexer.indices(cell).zip(&self.effects);
            let effects = effects.map(|(index, effects)| effects[index]);
            (self.intercept + terms.chain(effects).sum::<f64>()).exp()
        };
        features.cells.iter().enumerate().map(scale).collect()
    }
}
