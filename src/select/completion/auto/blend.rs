//! Weighs candidates by least squares on their held-out errors, with weights that are not negative
//! and sum to 1. A kind of gap, and then a column, has weights of its own where those gain beyond chance.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rand_distr::{Distribution, Exp1};

use crate::data::{GapKind, KINDS, generator};
use crate::model::completion::Exception;
use crate::select::completion::expected::{Census, Tag};

/// Weights are the mean over this many resamplings of this many groups of gaps, so that candidates
/// that cannot be told apart share.
const RESAMPLINGS: usize = 40;
const GROUPS: usize = 48;
/// Own weights count for `1 - CHANCE / z^2` against the general ones, where they gain by `z`
/// standard errors, over this many gaps or more, and by this share of the squared error.
const CHANCE: f64 = 3.0;
const FEWEST_GAPS: usize = 4;
const LEAST_GAIN: f64 = 0.03;
/// More columns have no weights of their own.
const MOST_COLUMNS: usize = 256;

/// The held-out errors of some candidates.
pub(super) struct Evidence<'a> {
    tags: &'a [Tag],
    census: &'a Census,
    /// `[tags, candidates]`, scaled so that a column's sum of squares is its criterion's square.
    errors: Array2<f64>,
}

/// Each candidate's general weight, and its exceptions.
pub(super) type Weights = Vec<(f64, Vec<Exception>)>;

impl<'a> Evidence<'a> {
    pub fn new(tags: &'a [Tag], census: &'a Census, weights: &[f64], errors: &[&[f64]]) -> Self {
        let entry = |(at, candidate): (usize, usize)| {
            weights[at].sqrt() * census.scaled(tags[at], errors[candidate][at])
        };
        Self {
            tags,
            census,
            errors: Array2::from_shape_fn((tags.len(), errors.len()), entry),
        }
    }

    fn gram(&self, rows: &[usize]) -> Array2<f64> {
        let errors = self.errors.select(Axis(0), rows);
        errors.t().dot(&errors)
    }

    fn rows_by<K: Ord>(
        &self,
        rows: impl Iterator<Item = usize>,
        key: impl Fn(Tag) -> K,
    ) -> BTreeMap<K, Vec<usize>> {
        let mut groups = BTreeMap::<K, Vec<usize>>::new();
        rows.for_each(|row| groups.entry(key(self.tags[row])).or_default().push(row));
        groups
    }

    /// A function of some candidates, with weights for each kind of gap.
    pub fn error_of_best_blend(&self) -> impl Fn(&[usize]) -> f64 + use<> {
        let kinds = self.rows_by(0..self.tags.len(), |tag| tag.kind as usize);
        let grams: Vec<Array2<f64>> = kinds.values().map(|rows| self.gram(rows)).collect();
        move |members: &[usize]| {
            let least = |gram: &Array2<f64>| {
                let gram = gram.select(Axis(0), members).select(Axis(1), members);
                let weights = least_on_simplex(&gram);
                weights.dot(&gram.dot(&weights)).max(0.0)
            };
            if members.is_empty() {
                f64::MAX
            } else {
                grams.iter().map(least).sum::<f64>().sqrt()
            }
        }
    }

    /// Adds candidates to those `chosen`, up to `most` of them, while one lowers the error by more
    /// than its `price`, which is a share of that error.
    pub fn select(
        &self,
        mut chosen: Vec<usize>,
        most: usize,
        price: impl Fn(usize) -> f64,
    ) -> Vec<usize> {
        let error = self.error_of_best_blend();
        for _ in 0..most {
            let others = (0..self.errors.ncols()).filter(|candidate| !chosen.contains(candidate));
            let priced = others.map(|other| {
                (
                    other,
                    error(&[&chosen[..], &[other]].concat()) * (1.0 + price(other)),
                )
            });
            match priced.min_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((best, priced)) if priced < error(&chosen) => chosen.push(best),
                _ => break,
            }
        }
        chosen
    }

    /// By how many standard errors the first blend's squared error on these rows is above the second's.
    pub fn lead(&self, rows: &[usize], behind: ArrayView1<f64>, ahead: ArrayView1<f64>) -> f64 {
        let square =
            |weights: ArrayView1<f64>, row: usize| self.errors.row(row).dot(&weights).powi(2);
        let gaps = self.rows_by(rows.iter().copied(), |tag| tag.gap);
        let gain = |rows: &Vec<usize>| {
            rows.iter()
                .map(|&row| square(behind, row) - square(ahead, row))
                .sum()
        };
        let gains: Array1<f64> = gaps.values().map(gain).collect();
        let worthwhile =
            gains.sum() > LEAST_GAIN * rows.iter().map(|&row| square(behind, row)).sum::<f64>();
        if gains.len() < FEWEST_GAPS || !worthwhile {
            return 0.0;
        }
        gains.sum() / (gains.std(1.0) * (gains.len() as f64).sqrt())
    }

    fn resampled(&self, rows: &[usize]) -> Array1<f64> {
        let groups = self.rows_by(rows.iter().copied(), |tag| tag.gap % GROUPS);
        let grams: Vec<Array2<f64>> = groups.values().map(|rows| self.gram(rows)).collect();
        let (mut random, mut mean) = (generator(0, 3), Array1::zeros(self.errors.ncols()));
        for _ in 0..RESAMPLINGS {
            let mut gram = Array2::zeros(grams[0].dim());
            grams
                .iter()
                .for_each(|own| gram.scaled_add(Exp1.sample(&mut random), own));
            mean.scaled_add(1.0 / RESAMPLINGS as f64, &least_on_simplex(&gram));
        }
        mean
    }

    /// The weights of these rows, if they depart from the `general` ones.
    fn own_weights(&self, rows: &[usize], general: &Array1<f64>) -> Option<Array1<f64>> {
        let trust =
            |own: &Array1<f64>| 1.0 - CHANCE / self.lead(rows, general.view(), own.view()).powi(2);
        let trust = trust(&least_on_simplex(&self.gram(rows)));
        (trust > 0.0).then(|| general + trust * (self.resampled(rows) - general))
    }

    pub fn weigh(&self) -> Weights {
        let all: Vec<usize> = (0..self.tags.len()).collect();
        let general = self.resampled(&all);
        let mut weights: Weights = rounded(&general)
            .map(|weight| (weight, Vec::new()))
            .collect();
        let mut except = |gap: GapKind, slice: Option<[usize; 2]>, own: &Array1<f64>| {
            let pairs = weights.iter_mut().zip(rounded(own));
            pairs.for_each(|((_, exceptions), weight)| {
                exceptions.push(Exception { gap, slice, weight })
            });
        };
        for (kind, rows) in self.rows_by(all.into_iter(), |tag| tag.kind as usize) {
            let (gap, of_kind) = (GapKind::ALL[kind], self.own_weights(&rows, &general));
            of_kind.iter().for_each(|own| except(gap, None, own));
            let Some(mode) = self
                .census
                .column_mode
                .filter(|_| self.census.units.len() <= MOST_COLUMNS)
            else {
                continue;
            };
            for (column, rows) in self.rows_by(rows.into_iter(), |tag| tag.column) {
                if let Some(own) = self.own_weights(&rows, of_kind.as_ref().unwrap_or(&general)) {
                    except(gap, Some([mode, column]), &own);
                }
            }
        }
        weights
    }
}

/// The errors of the blend, from those of its parts.
pub(super) fn blended(
    tags: &[Tag],
    columns: usize,
    weights: &Weights,
    errors: &[&[f64]],
) -> Vec<f64> {
    let mut blended = vec![0.0; tags.len()];
    for ((general, exceptions), errors) in weights.iter().zip(errors) {
        let mut table = vec![[*general; KINDS]; columns];
        for exception in exceptions {
            let rows = exception
                .slice
                .map_or(0..columns, |[_, column]| column..column + 1);
            table[rows]
                .iter_mut()
                .for_each(|row| row[exception.gap as usize] = exception.weight);
        }
        for ((sum, tag), error) in blended.iter_mut().zip(tags).zip(*errors) {
            *sum += table[tag.column][tag.kind as usize] * error;
        }
    }
    blended
}

/// To thousandths that still sum to 1.
fn rounded(weights: &Array1<f64>) -> impl Iterator<Item = f64> {
    weights.iter().scan(0.0, |sum: &mut f64, weight| {
        let before = (1000.0 * *sum).round();
        *sum += weight.max(0.0);
        Some(((1000.0 * *sum).round() - before) / 1000.0)
    })
}

/// Minimises `w' gram w`, by moving weight from the steepest entry that has any to the least steep.
fn least_on_simplex(gram: &Array2<f64>) -> Array1<f64> {
    let extreme = |values: &mut dyn Iterator<Item = (usize, f64)>| {
        values
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0, |least| least.0)
    };
    let first = extreme(&mut gram.diag().into_iter().copied().enumerate());
    let (mut weights, mut slopes) = (Array1::zeros(gram.nrows()), gram.row(first).to_owned());
    weights[first] = 1.0;
    for _ in 0..50 * gram.nrows() {
        let to = extreme(&mut slopes.iter().copied().enumerate());
        let from = extreme(
            &mut slopes
                .iter()
                .map(|slope| -slope)
                .enumerate()
                .filter(|own| weights[own.0] > 0.0),
        );
        let curvature = gram[[to, to]] + gram[[from, from]] - 2.0 * gram[[to, from]];
        if slopes[from] - slopes[to] <= 1e-7 * gram[[first, first]] || curvature <= 0.0 {
            break;
        }
        let moved = f64::min(weights[from], (slopes[from] - slopes[to]) / curvature);
        weights[from] -= moved;
        weights[to] += moved;
        slopes.scaled_add(moved, &gram.row(to));
        slopes.scaled_add(-moved, &gram.row(from));
    }
    weights
}
