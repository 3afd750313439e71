//! The size of error to expect in a cell: the exponential of a sum of its features' terms and its
//! slices' effects, fitted to held-out errors by a gamma likelihood.

use std::collections::HashMap;

use ndarray::{Array1, Array2, Axis};

use super::features::Features;
use crate::backend::host;
use crate::data::{GapKind, Indexer};
use crate::select::completion::expected::Tag;

const SWEEPS: usize = 8;
/// Terms and effects are shrunk as if by this many errors of the usual size.
const TERM_RIDGE: f64 = 20.0;
const EFFECT_RIDGE: f64 = 20.0;
/// A size counts by the logarithm of itself plus this share of its mean.
const FLOOR: f64 = 0.1;
/// A feature counts up to this many deviations past those that were fitted.
const BEYOND: f64 = 0.5;
/// One error moves a step by no more than this.
const MOST_PULL: f64 = 8.0;

/// One feature as a number of mean 0 and deviation 1.
struct Term {
    floor: f64,
    mean: f64,
    deviation: f64,
    range: [f64; 2],
}

impl Term {
    /// The sizes come first, and then an indicator for each kind of gap.
    fn raw(features: &Features, term: usize, floor: f64, at: usize) -> f64 {
        match features.sizes.get(term) {
            Some(sizes) => (f64::from(sizes[at]) + floor).ln(),
            None => f64::from(features.kinds[at] as usize == term - features.sizes.len()),
        }
    }

    fn fit(features: &Features, term: usize, rows: &[usize]) -> Self {
        let sum = |sizes: &Vec<f32>| rows.iter().map(|&at| f64::from(sizes[at])).sum::<f64>();
        let floor =
            (FLOOR * features.sizes.get(term).map_or(0.0, sum) / rows.len() as f64).max(1e-30);
        let raw: Array1<f64> = rows
            .iter()
            .map(|&at| Self::raw(features, term, floor, at))
            .collect();
        let (mean, deviation) = raw.mean().map_or((0.0, 0.0), |mean| (mean, raw.std(0.0)));
        let [least, most] =
            [f64::min, f64::max].map(|extreme| raw.fold(mean, |own, &other| extreme(own, other)));
        Self {
            floor,
            mean,
            deviation: if deviation > 1e-6 {
                deviation
            } else {
                f64::INFINITY
            },
            range: [least - BEYOND * deviation, most + BEYOND * deviation],
        }
    }

    fn at(&self, features: &Features, term: usize, at: usize) -> f64 {
        (Self::raw(features, term, self.floor, at)
            .max(self.range[0])
            .min(self.range[1])
            - self.mean)
            / self.deviation
    }
}

pub(super) struct ScaleModel {
    level: f64,
    terms: Vec<Term>,
    slopes: Array1<f64>,
    effects: Vec<Vec<f64>>,
}

impl ScaleModel {
    /// To the `misses` in these `rows` of the features.
    pub fn fit(
        indexer: &Indexer,
        features: &Features,
        misses: &[f64],
        tags: &[Tag],
        rows: &[usize],
    ) -> Self {
        let mut gap_sizes = HashMap::<usize, f64>::new();
        rows.iter()
            .for_each(|&at| *gap_sizes.entry(tags[at].gap).or_default() += 1.0);
        // The errors in one gap go together, so each says less.
        let weights: Array1<f64> = rows
            .iter()
            .map(|&at| gap_sizes[&tags[at].gap].sqrt().recip())
            .collect();
        let sizes: Array1<f64> = rows.iter().map(|&at| misses[at].abs()).collect();
        let terms: Vec<Term> = (0..features.sizes.len() + GapKind::ALL.len())
            .map(|term| Term::fit(features, term, rows))
            .collect();
        let design = Array2::from_shape_fn((rows.len(), terms.len()), |(row, term)| {
            terms[term].at(features, term, rows[row])
        });
        let weighted = &design * &weights.view().insert_axis(Axis(1));
        let (curvatures, basis) =
            host::eigenvectors(weighted.t().dot(&design) + TERM_RIDGE * Array2::eye(terms.len()));

        let mut own = Self {
            level: sizes.mean().unwrap_or(1.0).max(1e-30).ln(),
            slopes: Array1::zeros(terms.len()),
            effects: indexer.shape.iter().map(|&size| vec![0.0; size]).collect(),
            terms,
        };
        // Each error over its scale.
        let mut ratios = &sizes / own.level.exp();
        for _ in 0..SWEEPS {
            let pull = weighted
                .t()
                .dot(&ratios.mapv(|ratio| ratio.min(MOST_PULL) - 1.0))
                - TERM_RIDGE * &own.slopes;
            let step = basis
                .t()
                .dot(&(basis.dot(&pull) / ndarray::aview1(&curvatures)));
            ratios /= &design.dot(&step).exp();
            own.slopes += &step;
            let level = ((ratios.dot(&weights) + 1e-9) / (weights.sum() + 1e-9)).max(0.1);
            ratios /= level;
            own.level += level.ln();
            for (mode, effects) in own.effects.iter_mut().enumerate() {
                let indices = || {
                    rows.iter()
                        .map(|&at| indexer.index(features.cells[at], mode))
                };
                let mut sums = vec![[EFFECT_RIDGE; 2]; effects.len()];
                for ((index, ratio), weight) in indices().zip(&mut ratios).zip(&weights) {
                    *ratio *= effects[index].exp();
                    sums[index] = [
                        sums[index][0] + weight * ratio.min(MOST_PULL),
                        sums[index][1] + weight,
                    ];
                }
                *effects = sums
                    .iter()
                    .map(|[ratios, weights]| (ratios / weights).ln())
                    .collect();
                indices()
                    .zip(&mut ratios)
                    .for_each(|(index, ratio)| *ratio /= effects[index].exp());
            }
        }
        own
    }

    pub fn scales(&self, indexer: &Indexer, features: &Features) -> Vec<f64> {
        let scale = |(at, &cell): (usize, &usize)| {
            let terms = self
                .terms
                .iter()
                .zip(&self.slopes)
                .enumerate()
                .map(|(term, (own, slope))| slope * own.at(features, term, at));
            let effects = indexer
                .indices(cell)
                .zip(&self.effects)
                .map(|(index, effects)| effects[index]);
            (self.level + terms.chain(effects).sum::<f64>()).exp()
        };
        features.cells.iter().enumerate().map(scale).collect()
    }
}
