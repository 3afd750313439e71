//! Stacking (Breiman 1996): least squares on the candidates' held-out errors, with weights that are not
//! negative and sum to 1. A kind of gap, its labels or its numbers, and then a column get separate weights if they gain beyond chance.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis};
use rand_distr::{Distribution, Exp1};

use super::constants::{BOOTSTRAP_SIZE, FEWEST_GAPS, LEAST_SEPARATE_GAIN, SHRINKAGE_Z_SQUARED};
use super::held_out::HeldOut;
use crate::data::{GapKind, generator};
use crate::model::completion::Exception;

pub(super) struct Stack<'a> {
    pub cells: &'a [HeldOut],
    /// `[cells, candidates]`, weighted so that a candidate's sum of squares is its mean squared error.
    pub errors: Array2<f64>,
    /// Whether each of a table's variables is of numbers, if that is known. Labels may suit other candidates.
    pub are_numbers: &'a [bool],
}

impl Stack<'_> {
    fn gram(&self, rows: &[usize]) -> Array2<f64> {
        let errors = self.errors.select(Axis(0), rows);
        errors.t().dot(&errors)
    }

    fn all_rows(&self) -> Vec<usize> {
        (0..self.cells.len()).collect()
    }

    fn group(
        &self,
        rows: &[usize],
        key: impl Fn(&HeldOut) -> usize,
    ) -> BTreeMap<usize, Vec<usize>> {
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        for &row in rows {
            groups.entry(key(&self.cells[row])).or_default().push(row);
        }
        groups
    }

    fn is_label(&self, cell: &HeldOut) -> bool {
        self.are_numbers.get(cell.column) == Some(&false)
    }

    /// The candidates that help a table's numbers, and those that help its labels.
    pub fn select(&self, price: impl Fn(usize) -> f64) -> Vec<usize> {
        let mut chosen = Vec::new();
        for rows in self
            .group(&self.all_rows(), |cell| self.is_label(cell).into())
            .values()
        {
            let more = self.select_for(rows, &price);
            chosen.extend(Vec::from_iter(
                more.into_iter().filter(|other| !chosen.contains(other)),
            ));
        }
        chosen
    }

    /// Forward selection. Starts from the best, and adds a candidate while one lowers the error by more than its
    /// `price`, which is a share of that error.
    fn select_for(&self, rows: &[usize], price: impl Fn(usize) -> f64) -> Vec<usize> {
        let kinds = self.group(rows, |cell| cell.kind as usize);
        let grams: Vec<_> = kinds.values().map(|rows| self.gram(rows)).collect();
        let error_of = |members: &[usize]| {
            let least = |gram: &Array2<f64>| {
                let gram = gram.select(Axis(0), members).select(Axis(1), members);
                let weights = least_on_simplex(&gram);
                weights.dot(&gram.dot(&weights)).max(0.0)
            };
            grams.iter().map(least).sum::<f64>().sqrt()
        };
        let mut chosen = Vec::new();
        loop {
            let with = |other| error_of(&[&chosen[..], &[other]].concat()) * (1.0 + price(other));
            let others = (0..self.errors.ncols()).filter(|other| !chosen.contains(other));
            let priced = others.map(|other| (other, with(other)));
            match priced.min_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((best, error)) if chosen.is_empty() || error < error_of(&chosen) => {
                    chosen.push(best);
                }
                _ => return chosen,
            }
        }
    }

    /// The mean weights over a Bayesian bootstrap of the gaps, so that candidates that tie share.
    fn bootstrap(&self, rows: &[usize]) -> Array1<f64> {
        let groups = self.group(rows, |cell| cell.gap % BOOTSTRAP_SIZE);
        let grams: Vec<_> = groups.values().map(|rows| self.gram(rows)).collect();
        let (mut random, mut sum) = (generator(0, 3), Array1::zeros(self.errors.ncols()));
        for _ in 0..BOOTSTRAP_SIZE {
            let mut resampled = Array2::zeros(grams[0].dim());
            for gram in &grams {
                resampled.scaled_add(Exp1.sample(&mut random), gram);
            }
            sum += &least_on_simplex(&resampled);
        }
        sum / BOOTSTRAP_SIZE as f64
    }

    /// Weights for these rows alone, shrunk towards the `general` ones. `None` if they gain too little.
    fn separate_weights(&self, rows: &[usize], general: &Array1<f64>) -> Option<Array1<f64>> {
        let separate = least_on_simplex(&self.gram(rows));
        let loss = |weights: &Array1<f64>, rows: &[usize]| {
            let square = |&row: &usize| self.errors.row(row).dot(weights).powi(2);
            rows.iter().map(square).sum::<f64>()
        };
        let gaps = self.group(rows, |cell| cell.gap);
        let gain = |rows: &Vec<usize>| loss(general, rows) - loss(&separate, rows);
        let gains: Array1<f64> = gaps.values().map(gain).collect();
        if gains.len() < FEWEST_GAPS || gains.sum() <= LEAST_SEPARATE_GAIN * loss(general, rows) {
            return None;
        }
        let z_squared = gains.sum().powi(2) / (gains.var(1.0) * gains.len() as f64);
        let kept = 1.0 - SHRINKAGE_Z_SQUARED / z_squared;
        (kept > 0.0).then(|| general + kept * (self.bootstrap(rows) - general))
    }

    /// Each candidate's general weight, and its exceptions. Columns have none without a `column_mode`.
    pub fn weigh(&self, column_mode: Option<usize>) -> Vec<(f64, Vec<Exception>)> {
        let general = self.bootstrap(&self.all_rows());
        let mut parts: Vec<_> = rounded(&general).map(|weight| (weight, vec![])).collect();
        let mut except = |gap, slice, weights: &Array1<f64>| {
            for ((_, exceptions), weight) in parts.iter_mut().zip(rounded(weights)) {
                exceptions.push(Exception { gap, slice, weight });
            }
        };
        for (kind, rows) in self.group(&self.all_rows(), |cell| cell.kind as usize) {
            let (gap, of_kind) = (GapKind::ALL[kind], self.separate_weights(&rows, &general));
            if let Some(weights) = &of_kind {
                except(gap, None, weights);
            }
            let Some(mode) = column_mode else { continue };
            let general = of_kind.as_ref().unwrap_or(&general);
            let sorts = self.group(&rows, |cell| self.is_label(cell).into());
            for rows in sorts.values() {
                let of_sort = (sorts.len() > 1)
                    .then(|| self.separate_weights(rows, general))
                    .flatten();
                for (column, rows) in self.group(rows, |cell| cell.column) {
                    let of_column =
                        self.separate_weights(&rows, of_sort.as_ref().unwrap_or(general));
                    if let Some(weights) = of_column.as_ref().or(of_sort.as_ref()) {
                        except(gap, Some([mode, column]), weights);
                    }
                }
            }
        }
        parts
    }
}

/// To thousandths that still sum to 1.
fn rounded(weights: &Array1<f64>) -> impl Iterator<Item = f64> {
    weights.iter().scan(0.0, |sum: &mut f64, weight| {
        let before = (1000.0 * *sum).round();
        *sum += weight.max(0.0);
        Some(((1000.0 * *sum).round() - before) / 1000.0)
    })
}

/// Minimises `w' gram w` by pairwise Frank-Wolfe steps, from the best single candidate.
fn least_on_simplex(gram: &Array2<f64>) -> Array1<f64> {
    let least_by = |key: &dyn Fn(usize) -> f64| {
        let least = (0..gram.nrows()).min_by(|&a, &b| key(a).total_cmp(&key(b)));
        least.expect("there are candidates")
    };
    let first = least_by(&|at| gram[[at, at]]);
    let (mut weights, mut slopes) = (Array1::zeros(gram.nrows()), gram.row(first).to_owned());
    weights[first] = 1.0;
    for _ in 0..50 * gram.nrows() {
        let to = least_by(&|at| slopes[at]);
        let is_used = |at: usize| weights[at] > 0.0;
        let from = least_by(&|at| if is_used(at) { -slopes[at] } else { f64::MAX });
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
