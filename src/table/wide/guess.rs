//! A column's first guess: a regression on the few simple fills that predict it best.
//!
//! A model of rows cannot see that two of them are one patient's, or neighbours. The guess brings that
//! in, and the model then learns the departures from it.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;

use super::groups::Smoothed;
use super::sources::Source;
use crate::data::{Along, Moments, SimpleFill, generator, quantile};

/// The most simple fills in one guess.
const MOST_TERMS: usize = 4;
/// Each must take this share off the error, by this many standard errors, since many are tried.
const LEAST_GAIN: f64 = 0.02;
const LEAST_Z: f64 = 3.0;
/// A curve along another column must take off more, since the model's transforms and clusters give curves too.
const LEAST_GAIN_OF_A_CURVE: f64 = 0.15;
/// A regression on other columns takes no more rows.
const MOST_ROWS: usize = 2000;
/// Positive values are guessed by their logarithms if the top twentieth is this many times the bottom one.
const WIDE_SPAN: f64 = 10.0;
/// A regression needs this many rows for each of its terms.
const ROWS_PER_TERM: usize = 15;
/// The terms are few and scaled alike, so coordinate descent has settled by then.
const SWEEPS: usize = 300;

/// A column on the scale on which it is guessed.
pub(super) struct Guessed {
    values: Vec<f64>,
    is_logged: bool,
    moments: Moments,
}

/// Least squares with an intercept, over the `rows`. It returns the fit at any row.
fn regression<'a>(
    terms: Vec<&'a [f64]>,
    values: &[f64],
    rows: &[usize],
    least_weight: f64,
) -> impl Fn(usize) -> f64 + use<'a> {
    let mut design = Array2::from_shape_fn((rows.len(), terms.len()), |(at, term)| {
        terms[term][rows[at]]
    });
    let targets = Array1::from_iter(rows.iter().map(|&row| values[row]));
    let centres = design.sum_axis(Axis(0)) / rows.len() as f64;
    design -= &centres;
    let mean = targets.mean().unwrap_or(f64::NAN);
    let (gram, products) = (design.t().dot(&design), design.t().dot(&(targets - mean)));
    let mut weights = Array1::<f64>::zeros(terms.len());
    for term in (0..SWEEPS)
        .flat_map(|_| 0..terms.len())
        .filter(|&term| gram[[term, term]] > 0.0)
    {
        let step = (products[term] - gram.row(term).dot(&weights)) / gram[[term, term]];
        weights[term] = (weights[term] + step).max(least_weight);
    }
    move |row| {
        mean + (0..terms.len())
            .map(|term| weights[term] * (terms[term][row] - centres[term]))
            .sum::<f64>()
    }
}

impl Guessed {
    pub fn new(values: &[f64]) -> Self {
        let known = Vec::from_iter(values.iter().copied().filter(|value| !value.is_nan()));
        let [least, low, high] = [0.0, 0.05, 0.95].map(|share| quantile(known.clone(), share));
        let is_logged = least > 0.0 && high > WIDE_SPAN * low;
        let values = Vec::from_iter(
            values
                .iter()
                .map(|&value| if is_logged { value.ln() } else { value }),
        );
        Self {
            moments: values
                .iter()
                .copied()
                .filter(|value| !value.is_nan())
                .collect(),
            values,
            is_logged,
        }
    }

    /// Its values, if it has no gap.
    pub fn complete(&self) -> Option<&[f64]> {
        (self.moments.count() as usize == self.values.len()).then_some(&self.values)
    }

    fn known_rows(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.values.len()).filter(|&row| !self.values[row].is_nan())
    }

    pub fn term(&self, source: &Source, fill: &SimpleFill) -> Smoothed {
        source.smoothed(fill.smoother, &self.values)
    }

    /// What a step towards the `term` takes off the absolute errors of the `guess`, if that is beyond chance.
    /// The step starts from the guess if the term `replaces` it, and else from the mean, as an effect does.
    fn gain(&self, guess: &[f64], term: &[f64], replaces: bool, least: f64) -> Option<f64> {
        let mean = self.moments.mean();
        let pair = |row: usize| {
            (
                self.values[row] - guess[row],
                term[row] - if replaces { guess[row] } else { mean },
            )
        };
        let pairs = (0..guess.len())
            .map(pair)
            .filter(|(error, step)| !(error + step).is_nan());
        let (along, length) = pairs
            .clone()
            .fold((0.0, 0.0), |(along, length), (error, step)| {
                (along + error * step, length + step * step)
            });
        let size = (along / length).clamp(0.0, 1.0);
        let [mut total, mut gain, mut signs, mut count] = [0.0; 4];
        let mut squares = 0.0;
        for (error, step) in pairs {
            let change = error.abs() - (error - size * step).abs();
            (total, gain, squares) = (
                total + error.abs(),
                gain + change,
                squares + change * change,
            );
            (signs, count) = (signs + change.signum(), count + 1.0);
        }
        // Heavy tails hide a gain from the first test, and not from the sign test.
        let z = f64::max(gain / squares.sqrt(), signs / f64::sqrt(count) / 2.0);
        (gain > least * total && z > LEAST_Z).then_some(gain)
    }

    /// The linear regression on some of the `predictors`, which have no gaps.
    fn linear(&self, mut predictors: Vec<&[f64]>) -> Vec<f64> {
        let step = (self.moments.count() as usize).div_ceil(MOST_ROWS).max(1);
        let rows = Vec::from_iter(self.known_rows().step_by(step));
        predictors.truncate(rows.len() / ROWS_PER_TERM);
        let fit = regression(predictors, &self.values, &rows, f64::MIN);
        (0..self.values.len()).map(fit).collect()
    }

    /// Picks simple fills one by one, for as long as one adds to what a model of rows has anyway: a
    /// regression on the `complete` columns.
    pub fn choose<'a>(
        &self,
        sources: impl Iterator<Item = &'a Source>,
        complete: Vec<&[f64]>,
    ) -> Vec<SimpleFill> {
        let with_fills = |source: &'a Source| {
            source
                .simple_fills()
                .map(move |fill| (self.term(source, &fill), fill))
        };
        let mut candidates = Vec::from_iter(sources.flat_map(with_fills));
        let (mut guess, mut chosen) = (self.linear(complete), Vec::new());
        let mut terms = vec![Smoothed {
            fills: guess.clone(),
            is_far: vec![false; guess.len()],
        }];
        while chosen.len() < MOST_TERMS {
            let gain = |(at, (term, fill)): (usize, &(Smoothed, SimpleFill))| {
                let least = match fill.along {
                    Some(Along::Column(_)) => LEAST_GAIN_OF_A_CURVE,
                    _ => LEAST_GAIN,
                };
                let gains =
                    [true, false].map(|replaces| self.gain(&guess, &term.fills, replaces, least));
                Some((at, gains.into_iter().flatten().reduce(f64::max)?))
            };
            // The earliest wins a tie.
            let gains = candidates.iter().enumerate().filter_map(gain);
            let Some((best, _)) = gains.min_by(|a, b| b.1.total_cmp(&a.1)) else {
                break;
            };
            let (term, fill) = candidates.remove(best);
            terms.push(term);
            chosen.push(fill);
            guess = self.combined(&terms);
        }
        chosen
    }

    /// Regresses on the terms that each row has, apart for rows that are far from any observation. No weight
    /// is negative, which would draw on the row's own value. It is NaN where there is no term.
    pub fn combined(&self, terms: &[Smoothed]) -> Vec<f64> {
        let pattern = |row: usize| {
            (0..terms.len())
                .filter(|&term| !terms[term].fills[row].is_nan())
                .fold(0_u32, |bits, term| bits | 1 << term)
        };
        let class = |row: usize| (pattern(row), terms.iter().any(|term| term.is_far[row]));
        let (classes, mut members) = (
            Vec::from_iter((0..self.values.len()).map(class)),
            BTreeMap::<_, Vec<usize>>::new(),
        );
        classes
            .iter()
            .enumerate()
            .for_each(|(row, class)| members.entry(*class).or_default().push(row));
        let mut guess = vec![f64::NAN; self.values.len()];
        for ((bits, is_far), rows) in members.into_iter().filter(|class| class.0.0 != 0) {
            let used = (0..terms.len()).filter(|term| bits & 1 << term != 0);
            let used = Vec::from_iter(used.map(|term| &terms[term].fills[..]));
            let have_terms = self
                .known_rows()
                .filter(|&row| classes[row].0 & bits == bits);
            let mut training =
                Vec::from_iter(have_terms.clone().filter(|&row| classes[row].1 == is_far));
            if training.len() < ROWS_PER_TERM * (used.len() + 1) {
                training = have_terms.collect();
            }
            let fit = regression(used, &self.values, &training, 0.0);
            rows.into_iter().for_each(|row| guess[row] = fit(row));
        }
        guess
    }

    /// Where the `guess` is NaN, as for a key that wholly lacks the column, it regresses on the `others`.
    /// Known rows go without their guess as often as the gaps do, so that held-out errors are like theirs.
    /// Returns the guess in the column's unit.
    pub fn finish(&self, mut guess: Vec<f64>, others: Vec<&[f64]>, at: usize) -> Vec<f64> {
        let share_without = |is_gap: bool| {
            let rows = (0..guess.len()).filter(|&row| self.values[row].is_nan() == is_gap);
            Moments::from_iter(rows.map(|row| f64::from(guess[row].is_nan()))).mean()
        };
        let (excess, mut random) = (
            (share_without(true) - share_without(false)).min(0.5),
            generator(at as u64, 9),
        );
        let known = Vec::from_iter(self.known_rows());
        known
            .iter()
            .filter(|_| random.random::<f64>() < excess)
            .for_each(|&row| guess[row] = f64::NAN);
        if guess.iter().any(|guess| guess.is_nan()) {
            for (guess, linear) in guess.iter_mut().zip(self.linear(others)) {
                *guess = if guess.is_nan() { linear } else { *guess };
            }
        }
        let restore = |guess: f64| {
            let guess = guess.clamp(self.moments.least(), self.moments.greatest());
            if self.is_logged { guess.exp() } else { guess }
        };
        guess.into_iter().map(restore).collect()
    }

    /// What other columns may regress on without seeing a value that validation hides: the column if
    /// it has no gap, and else its guess.
    pub fn as_predictor(&self, guess: &[f64]) -> Vec<f64> {
        let or_mean = |&value: &f64| {
            if value.is_nan() {
                self.moments.mean()
            } else {
                value
            }
        };
        self.complete()
            .unwrap_or(guess)
            .iter()
            .map(or_mean)
            .collect()
    }
}
