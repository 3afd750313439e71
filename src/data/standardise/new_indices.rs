//! The scales and effects of indices that a fit did not see. Those of the others are their prior.

use ndarray::Array1;

use super::Standardiser;
use crate::data::Indexer;
use crate::data::preparation::transformed;
use crate::data::slice_scale::Rule;
use crate::error::{Error, Result};

/// A normal prior: the mean and the variance of some values.
#[derive(Clone, Copy)]
struct Prior(f64, f64);

impl Prior {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let values = Array1::from_iter(values);
        Self(values.mean().unwrap_or(0.0), values.var(0.0))
    }

    /// The posterior mean, given an `estimate` whose error has this `variance`.
    fn shrink(self, estimate: f64, variance: f64) -> f64 {
        match self.1 > 0.0 && estimate.is_finite() {
            true => self.0 + (estimate - self.0) * self.1 / (self.1 + variance),
            false => self.0,
        }
    }
}

impl Standardiser {
    /// Lengthens a mode. Its new indices have no effect, and the scale of an average slice.
    pub fn grow(&mut self, mode: usize, size: usize) -> Result<()> {
        if self.profile.is_some() {
            return Err(Error::data("a model with a period takes no new labels"));
        }
        let mut shape = self.shape.clone();
        shape[mode] = size;
        self.shape = Indexer::checked(&shape)?.shape;
        self.effects
            .get_mut(mode)
            .into_iter()
            .for_each(|effects| effects.resize(size, 0.0));
        if let Some((_, slices)) = self.slices.as_mut().filter(|slices| slices.0 == mode) {
            let mean = |of: fn(&(f64, f64)) -> f64| {
                slices.iter().map(of).sum::<f64>() / slices.len() as f64
            };
            let average = (mean(|slice| slice.0), mean(|slice| slice.1));
            slices.resize(size, average);
            let widest = self.rules.iter().copied().reduce(|all, rule| Rule {
                range: [
                    all.range[0].min(rule.range[0]),
                    all.range[1].max(rule.range[1]),
                ],
                ..all
            });
            widest
                .into_iter()
                .for_each(|rule| self.rules.resize(size, rule));
        }
        Ok(())
    }

    /// Whether the indices of a mode have offsets or scales of their own.
    pub fn differs_along(&self, mode: usize) -> bool {
        let is_scaled = |(apart, slices): &(usize, Vec<(f64, f64)>)| {
            *apart == mode && slices.iter().any(|&slice| slice != (0.0, 1.0))
        };
        self.profile.is_some()
            || !self.first_guesses.is_empty()
            || !self.effects.is_empty()
            || self.slices.as_ref().is_some_and(is_scaled)
    }

    fn slices_along(&self, mode: usize) -> Option<&[(f64, f64)]> {
        self.slices
            .as_ref()
            .filter(|slices| slices.0 == mode)
            .map(|slices| &slices.1[..])
    }

    /// The variance that a residual gains where its index of a mode has no mean or effect of its own.
    pub fn variance_of_a_new_index(&self, mode: usize) -> f64 {
        let of_means = self.slices_along(mode).map_or(0.0, |slices| {
            Prior::of(slices.iter().map(|slice| slice.0)).1
                / Prior::of(slices.iter().map(|slice| slice.1)).0.powi(2)
        });
        let of_effects = self
            .effects
            .get(mode)
            .map_or(0.0, |effects| Prior::of(effects.iter().copied()).1);
        (of_means + of_effects) / self.spread.powi(2)
    }

    /// Fits the scale and the effect of each index of a mode that these `cells` have, to their `values`.
    pub fn fit_indices(&mut self, mode: usize, cells: &[usize], values: &[f64]) {
        let indexer = Indexer::new(&self.shape);
        let index = |row: &usize| indexer.index(cells[*row], mode);
        let mut rows = Vec::from_iter(0..cells.len());
        rows.sort_by_key(index);
        let scales = self.slices_along(mode).map(|slices| {
            [
                Prior::of(slices.iter().map(|slice| slice.0)),
                Prior::of(slices.iter().map(|slice| slice.1.ln())),
            ]
        });
        let effects = self
            .effects
            .get(mode)
            .map(|effects| Prior::of(effects.iter().copied()));
        for rows in rows.chunk_by(|a, b| index(a) == index(b)) {
            let (at, count) = (index(&rows[0]), rows.len() as f64);
            let transform = self.slice(&indexer, cells[rows[0]]).0.transform;
            if let Some(([means, logarithms], (_, slices))) = scales.zip(self.slices.as_mut()) {
                let own = rows.iter().map(|&row| transformed(transform, values[row]));
                let Prior(mean, variance) = Prior::of(own.filter(|value| value.is_finite()));
                // The logarithm of a deviation from `n` values has a variance of about `1 / 2 (n - 1)`.
                let own = (variance * count / (count - 1.0)).ln() / 2.0;
                let deviation = logarithms.shrink(own, 0.5 / (count - 1.0)).exp();
                slices[at] = (means.shrink(mean, deviation.powi(2) / count), deviation);
            }
            if let Some(prior) = effects {
                let residual =
                    |&row: &usize| self.forward_within_domain(&indexer, cells[row], values[row]);
                let own =
                    self.effects[mode][at] + self.spread * Prior::of(rows.iter().map(residual)).0;
                self.effects[mode][at] = prior.shrink(own, self.spread.powi(2) / count);
            }
        }
    }
}
