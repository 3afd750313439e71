//! A first pass over the observations: whether they can be fitted, and what to warn about.

use super::{Indexer, Observations, Role};
use crate::error::{Error, Result};

/// Slices whose spreads differ by this factor are probably in different units.
const MIXED_UNITS_RATIO: f64 = 100.0;
/// Fewer observations say little about a slice's spread.
const FEWEST_FOR_SPREAD: f64 = 8.0;
const MOST_LISTED: usize = 5;
/// A spread under this share of the mean is rounding.
pub(super) const ROUNDING: f64 = 1e-13;
/// Squares of data below this size vanish, and every error would seem to be 0.
pub(super) const SMALLEST: f64 = 1e-140;
pub(super) const TOO_SMALL: &str = "the data must be scaled up, since its size is under 1e-140";

/// The sums are of differences from the first value, so that a small spread survives a large mean.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    count: f64,
    origin: f64,
    sum: f64,
    squares: f64,
    least: f64,
    greatest: f64,
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

impl Moments {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if self.count == 0.0 {
            (self.origin, self.least, self.greatest) = (value, value, value);
        }
        let step = value - self.origin;
        self.count += 1.0;
        self.sum += step;
        self.squares += step * step;
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let shift = other.origin - self.origin;
            self.count += other.count;
            self.sum += other.sum + other.count * shift;
            self.squares += other.squares + shift * (2.0 * other.sum + other.count * shift);
            self.least = self.least.min(other.least);
            self.greatest = self.greatest.max(other.greatest);
        }
    }

    pub fn total(parts: &[Self]) -> Self {
        let mut total = Self::default();
        parts.iter().for_each(|&part| total.merge(part));
        total
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn least(&self) -> f64 {
        self.least
    }

    pub fn greatest(&self) -> f64 {
        self.greatest
    }

    pub fn mean(&self) -> f64 {
        self.origin + self.sum / self.count.max(1.0)
    }

    pub fn variance(&self) -> f64 {
        let count = self.count.max(1.0);
        self.squares / count - (self.sum / count).powi(2)
    }

    pub fn root_mean_square(&self) -> f64 {
        (self.variance() + self.mean().powi(2)).sqrt()
    }

    /// The standard deviation, or 0 if it is no more than the rounding error of the values.
    pub fn deviation(&self) -> f64 {
        let variance = self.variance();
        if variance > (ROUNDING * self.mean()).powi(2) {
            variance.sqrt()
        } else {
            0.0
        }
    }
}

/// The moments of `value(cell, observation)` in every slice of the given modes.
pub(super) fn slice_moments(
    seen: &Observations,
    modes: &[usize],
    value: impl Fn(usize, f64) -> f64 + Sync,
) -> Vec<Vec<Moments>> {
    let indexer = Indexer::new(seen.shape());
    let empty = || {
        modes
            .iter()
            .map(|&mode| vec![Moments::default(); seen.shape()[mode]])
            .collect::<Vec<_>>()
    };
    let mut total = empty();
    let mut merge = |part: Vec<Vec<Moments>>| {
        total
            .iter_mut()
            .flatten()
            .zip(part.into_iter().flatten())
            .for_each(|(total, part)| total.merge(part))
    };
    let add = |slices: &mut Vec<Vec<Moments>>, cell: usize, raw: f64| {
        let value = value(cell, raw);
        slices
            .iter_mut()
            .zip(modes)
            .for_each(|(slices, &mode)| slices[indexer.index(cell, mode)].add(value));
    };
    // Each parallel piece has its own table, which a very long mode cannot afford.
    if seen.shape().iter().sum::<usize>() > 20_000 {
        let mut whole = empty();
        seen.visit(0..seen.cell_count(), |cell, raw| add(&mut whole, cell, raw));
        merge(whole);
    } else {
        seen.fold(empty, add).into_iter().for_each(merge);
    }
    total
}

pub(crate) struct Summary {
    pub count: usize,
    /// The moments of each slice of each mode.
    pub slices: Vec<Vec<Moments>>,
}

impl Summary {
    pub fn of(seen: &Observations) -> Result<Self> {
        seen.check_shape()?;
        let modes: Vec<usize> = (0..seen.shape().len()).collect();
        let slices = slice_moments(seen, &modes, |_, value| value);
        let whole = Moments::total(&slices[0]);
        if whole.count == 0.0 {
            return Err(Error::data(
                "nothing is observed: every entry is NaN or masked",
            ));
        }
        if !whole.root_mean_square().is_finite() {
            first_where(
                seen,
                |value| value.abs() > 1e140,
                "observations must be finite and within 1e140",
            )?;
        }
        if whole.root_mean_square() < SMALLEST {
            first_where(seen, |value| value != 0.0, TOO_SMALL)?;
        }
        Ok(Self {
            count: whole.count as usize,
            slices,
        })
    }

    /// The moments of each slice of `mode`, or without one, of the whole tensor as a single slice.
    pub fn by_slice(&self, mode: Option<usize>) -> Vec<Moments> {
        let whole = || vec![Moments::total(&self.slices[0])];
        mode.map_or_else(whole, |mode| self.slices[mode].clone())
    }

    /// The deviations of the slices of `mode` that vary and have at least `fewest` observations.
    pub fn spreads(&self, mode: usize, fewest: f64) -> Vec<f64> {
        let is_measured = |slice: &&Moments| slice.count >= fewest && slice.deviation() > 0.0;
        let measured = self.slices[mode].iter().filter(is_measured);
        measured.map(Moments::deviation).collect()
    }

    pub fn warnings(&self, seen: &Observations, scaled: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (mode, slices) in self.slices.iter().enumerate() {
            // In a table, an outage of every series or a row with no number is an ordinary gap.
            if matches!(seen.axes[mode].role, Role::Time { .. } | Role::Rows) {
                continue;
            }
            let mut wanted = vec![seen.never.is_none(); slices.len()];
            if let Some(never) = &seen.never {
                let indexer = Indexer::new(seen.shape());
                (0..never.len()).for_each(|cell| wanted[indexer.index(cell, mode)] |= !never[cell]);
            }
            let empty: Vec<usize> = (0..slices.len())
                .filter(|&index| wanted[index] && slices[index].count() == 0.0)
                .collect();
            if !empty.is_empty() {
                let label = |&index: &usize| match seen
                    .labels
                    .get(mode)
                    .and_then(|(_, labels)| labels.get(index))
                {
                    Some(label) => format!("{index} ({label})"),
                    None => index.to_string(),
                };
                let listed = empty
                    .iter()
                    .take(MOST_LISTED)
                    .map(label)
                    .collect::<Vec<_>>()
                    .join(", ");
                let more = if empty.len() > MOST_LISTED {
                    format!(" and {} more", empty.len() - MOST_LISTED)
                } else {
                    String::new()
                };
                warnings.push(format!(
                    "{} has no observation at index {listed}{more}; values there are guesses",
                    seen.mode_name(mode)
                ));
            }
        }
        let widest = (0..self.slices.len())
            .map(|mode| (mode, self.spread_ratio(mode)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((mode, ratio)) =
            widest.filter(|&(_, ratio)| !scaled && ratio > MIXED_UNITS_RATIO)
        {
            warnings.push(format!(
                "the slices of {} differ {ratio:.0} times in spread; if they are in different units, try --scale-by {mode} or --transform log",
                seen.mode_name(mode)
            ));
        }
        warnings
    }

    /// The 90th percentile of the slices' spreads over the 10th, which ignores a few outlying slices.
    fn spread_ratio(&self, mode: usize) -> f64 {
        let mut spreads = self.spreads(mode, FEWEST_FOR_SPREAD);
        spreads.sort_by(f64::total_cmp);
        let edge = spreads.len() / 10;
        spreads
            .get(edge)
            .map_or(1.0, |least| spreads[spreads.len() - 1 - edge] / least)
    }
}

/// Fails with the index of the first observation that is `wrong`, if there is one.
pub(super) fn first_where(
    seen: &Observations,
    wrong: impl Fn(f64) -> bool + Sync,
    rule: &str,
) -> Result<()> {
    let firsts = seen.fold(
        || None,
        |first, cell, value| *first = first.or(wrong(value).then_some((cell, value))),
    );
    match firsts.into_iter().flatten().next() {
        Some((cell, value)) => {
            let index: Vec<usize> = Indexer::new(seen.shape()).indices(cell).collect();
            Err(Error::data(format!(
                "the observation at {index:?} is {value:e}, and {rule}"
            )))
        }
        None => Ok(()),
    }
}
