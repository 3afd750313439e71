//! From the data's units to residuals of unit size, and back.
//!
//! A value is transformed, loses any first guess and is scaled by its slice, which gives the *fitting scale* of the
//! objective. Subtracting the offset and dividing by the spread then gives the solver's units.

mod new_indices;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::preparation::{Center, Preparation, Transform, transformed, untransformed};
use super::profile::Profile;
use super::slice_scale::{self, Rule};
use super::summary::{Moments, ROUNDING, slice_moments};
use super::{Indexer, Observations, Real, effects};

/// Cells that one thread converts at a time.
const PIECE: usize = 1 << 16;
/// The residual of a value outside its transform's domain, if 0 is outside it too.
const OUT_OF_DOMAIN: f64 = -4.0;
/// The residuals of new values are clamped to this size.
const LARGEST_RESIDUAL: f64 = 1e3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standardiser {
    pub shape: Vec<usize>,
    transform: Option<Transform>,
    /// The mode, and the mean and deviation of each of its slices.
    slices: Option<(usize, Vec<(f64, f64)>)>,
    /// A rule for each of those slices, or one for the whole tensor, or none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Rule>,
    /// Each cell's first guess, transformed, or else 0. It is empty if no cell has one.
    #[serde(skip)]
    first_guesses: Vec<f64>,
    mean: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    profile: Option<Profile>,
    effects: Vec<Vec<f64>>,
    /// The root mean square of the residuals, on the fitting scale.
    pub spread: f64,
    pub count: usize,
    /// The residuals' deviation over their spread, which is small if they lie far from zero. It is 0
    /// if they are constant.
    #[serde(skip)]
    pub contrast: f64,
}

impl Standardiser {
    pub fn fit(seen: &Observations, preparation: &Preparation) -> Self {
        let Preparation {
            transform,
            scale_by,
            center,
            natural_bounds,
            ..
        } = *preparation;
        let (indexer, apart) = (Indexer::new(seen.shape()), preparation.apart(seen));
        let mut standardiser = Self {
            transform,
            slices: apart.map(|mode| (mode, vec![(0.0, 1.0); seen.shape()[mode]])),
            ..Self::identity(seen.shape(), 0)
        };
        if natural_bounds
            || !preparation.transforms.is_empty()
            || !preparation.column_bounds.is_empty()
        {
            standardiser.rules = slice_scale::rules(seen, preparation);
        }
        if let Some(guesses) = &seen.first_guesses {
            let on_scale = |(cell, &guess)| {
                let guess = transformed(standardiser.slice(&indexer, cell).0.transform, guess);
                if guess.is_finite() { guess } else { 0.0 }
            };
            standardiser.first_guesses = guesses.iter().enumerate().map(on_scale).collect();
        }
        if let Some(mode) = scale_by {
            standardiser.slices = Some((
                mode,
                standardiser.measure_slices(seen, mode, &preparation.slice_weights),
            ));
        }

        let moments = |standardiser: &Self| {
            Moments::total(&seen.fold(Moments::default, |moments, cell, value| {
                moments.add(standardiser.forward(&indexer, cell, value))
            }))
        };
        let residuals = |standardiser: &Self| {
            let mut listed = seen.list(Some);
            let pairs = listed.values.iter_mut().zip(&listed.cells);
            pairs.for_each(|(value, &cell)| *value = standardiser.forward(&indexer, cell, *value));
            listed
        };
        if center != Center::None {
            standardiser.mean = moments(&standardiser).mean();
        }
        standardiser.profile = preparation
            .period
            .map(|period| Profile::fit(seen, &residuals(&standardiser), period));
        if center == Center::Effects {
            let listed = residuals(&standardiser);
            standardiser.effects = effects::backfit(seen.shape(), listed, preparation.shrinkage);
        }
        let residuals = moments(&standardiser);
        standardiser.count = residuals.count() as usize;
        standardiser.spread = Some(residuals.root_mean_square())
            .filter(|&spread| spread > 0.0)
            .unwrap_or(1.0);
        standardiser.contrast = residuals.deviation() / standardiser.spread;
        standardiser
    }

    /// One that changes nothing.
    pub fn identity(shape: &[usize], count: usize) -> Self {
        Self {
            shape: shape.to_vec(),
            transform: None,
            slices: None,
            rules: Vec::new(),
            first_guesses: Vec::new(),
            mean: 0.0,
            profile: None,
            effects: Vec::new(),
            spread: 1.0,
            count,
            contrast: 0.0,
        }
    }

    /// The same scales for another tensor, if they suit it. A profile follows the places of its indices.
    pub fn carried_to(&self, seen: &Observations) -> Option<Self> {
        let mut carried = Self {
            shape: seen.shape().to_vec(),
            ..self.clone()
        };
        if let Some(profile) = &mut carried.profile {
            profile.align(seen)?;
        }
        carried.is_consistent().then_some(carried)
    }

    /// Whether [`Self::gain_and_shift`] at one index of a mode puts the cells of every other in their order.
    pub fn orders_alike(&self, mode: usize) -> bool {
        let is_alike = |rule: &Rule| rule.transform == self.rules[0].transform;
        let is_scaled_across = |(apart, slices): &(usize, Vec<(f64, f64)>)| {
            let has_gains = slices.iter().any(|slice| slice.1 != slices[0].1);
            *apart != mode
                && ((has_gains && !self.effects.is_empty()) || !self.rules.iter().all(is_alike))
        };
        self.profile.is_none() && !self.slices.as_ref().is_some_and(is_scaled_across)
    }

    /// The line that takes a cell's residual to its value, before the transform is undone and the value clipped.
    pub fn gain_and_shift(&self, indexer: &Indexer, cell: usize) -> [f64; 2] {
        let (_, mean, deviation) = self.slice(indexer, cell);
        [
            self.spread * deviation,
            self.offset(indexer, cell) * deviation + mean,
        ]
    }

    /// Each slice's mean, and its deviation over its weight.
    fn measure_slices(&self, seen: &Observations, mode: usize, weights: &[f64]) -> Vec<(f64, f64)> {
        let indexer = Indexer::new(seen.shape());
        let value = |cell, value| {
            let (rule, first_guess, _) = self.slice(&indexer, cell);
            transformed(rule.transform, value) - first_guess
        };
        let slices = slice_moments(seen, &[mode], value).remove(0);
        let whole = Moments::total(&slices);
        let scale = |(index, slice): (usize, &Moments)| {
            let slice = if slice.count() == 0.0 { &whole } else { slice };
            // A table's constant column gets a tiny scale, so that its fills stay constant.
            let constant = match seen.axes[mode].variable(index) {
                Some(_) => (ROUNDING * slice.mean().abs()).max(1e-100),
                None => slice.mean().abs(),
            };
            let spread = [slice.deviation(), constant]
                .into_iter()
                .find(|&spread| spread > 0.0);
            let weight = weights.get(seen.axes[mode].place(index)).unwrap_or(&1.0);
            (slice.mean(), spread.unwrap_or(1.0) / weight)
        };
        slices.iter().enumerate().map(scale).collect()
    }

    /// Whether the fields agree with the shape. Those of a damaged file may not.
    pub fn is_consistent(&self) -> bool {
        let sizes = self.effects.iter().map(Vec::len);
        let slices = self.slices.as_ref();
        (self.effects.is_empty() || sizes.eq(self.shape.iter().copied()))
            && slices.is_none_or(|(mode, slices)| self.shape.get(*mode) == Some(&slices.len()))
            && [0, slices.map_or(1, |slices| slices.1.len())].contains(&self.rules.len())
            && self
                .profile
                .as_ref()
                .is_none_or(|profile| profile.suits(&self.shape))
    }

    #[inline]
    fn offset(&self, indexer: &Indexer, cell: usize) -> f64 {
        let base = self
            .profile
            .as_ref()
            .map_or(self.mean, |profile| self.mean + profile.at(indexer, cell));
        let effects = self.effects.iter().enumerate();
        effects.fold(base, |offset, (mode, effects)| {
            offset + effects[indexer.index(cell, mode)]
        })
    }

    /// The rule, mean and deviation of a cell's slice. The mean includes the cell's first guess.
    #[inline]
    fn slice(&self, indexer: &Indexer, cell: usize) -> (Rule, f64, f64) {
        let (index, (mean, deviation)) =
            self.slices
                .as_ref()
                .map_or((0, (0.0, 1.0)), |(mode, slices)| {
                    let index = indexer.index(cell, *mode);
                    (index, slices[index])
                });
        let stored = self.rules.get(index);
        let rule = Rule {
            transform: self.transform.or(stored.and_then(|rule| rule.transform)),
            range: stored.map_or([f64::NEG_INFINITY, f64::INFINITY], |rule| rule.range),
        };
        let first_guess = self.first_guesses.get(cell).unwrap_or(&0.0);
        (rule, mean + first_guess, deviation)
    }

    /// The natural bounds of a cell's fill.
    pub fn range(&self, indexer: &Indexer, cell: usize) -> [f64; 2] {
        self.slice(indexer, cell).0.range
    }

    #[inline]
    pub fn forward(&self, indexer: &Indexer, cell: usize, value: f64) -> f64 {
        let (rule, mean, deviation) = self.slice(indexer, cell);
        ((transformed(rule.transform, value) - mean) / deviation - self.offset(indexer, cell))
            / self.spread
    }

    /// As [`Self::forward`], for a new value. One outside the transform's domain is treated as 0, or
    /// failing that as far below the observations. Extreme results are clamped.
    pub fn forward_within_domain(&self, indexer: &Indexer, cell: usize, value: f64) -> f64 {
        let residual = self.forward(indexer, cell, value);
        if residual.is_finite() || value.is_nan() {
            return residual.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL);
        }
        Some(self.forward(indexer, cell, 0.0))
            .filter(|residual| residual.is_finite())
            .unwrap_or(OUT_OF_DOMAIN)
    }

    #[inline]
    pub fn restore(&self, indexer: &Indexer, cell: usize, residual: f64) -> f64 {
        let (
            Rule {
                transform,
                range: [low, high],
            },
            mean,
            deviation,
        ) = self.slice(indexer, cell);
        let value = (residual * self.spread + self.offset(indexer, cell)) * deviation + mean;
        num_traits::clamp_max(
            num_traits::clamp_min(untransformed(transform, value), low),
            high,
        )
    }

    /// Each cell's mean residual, NaN where it has none; and the counts, if any cell repeats.
    pub fn dense<T: Real>(&self, seen: &Observations) -> (Vec<T>, Option<Vec<T>>) {
        let indexer = Indexer::new(&self.shape);
        let mut means: Vec<T> = super::zeroed(seen.cell_count());
        if seen.has_repeats() {
            let mut counts = means.clone();
            seen.visit(0..means.len(), |cell, value| {
                counts[cell] += T::one();
                let change =
                    (T::of(self.forward(&indexer, cell, value)) - means[cell]) / counts[cell];
                means[cell] += change;
            });
            means
                .iter_mut()
                .zip(&counts)
                .filter(|(_, count)| count.is_zero())
                .for_each(|(mean, _)| *mean = T::nan());
            return (means, Some(counts));
        }
        means
            .par_chunks_mut(PIECE)
            .enumerate()
            .for_each(|(piece, means)| {
                let start = piece * PIECE;
                means.fill(T::nan());
                seen.visit(start..start + means.len(), |cell, value| {
                    means[cell - start] = T::of(self.forward(&indexer, cell, value))
                });
            });
        (means, None)
    }

    /// Restores a whole tensor in place and clips it. Observed cells of `given` come back as given,
    /// a repeated cell as its mean.
    pub fn restore_all<T: Real>(
        &self,
        residuals: &mut [T],
        [low, high]: [f64; 2],
        given: Option<&Observations>,
    ) {
        let indexer = Indexer::new(&self.shape);
        let affine = self.transform.is_none()
            && self.slices.is_none()
            && self.effects.is_empty()
            && self.rules.is_empty()
            && self.first_guesses.is_empty()
            && self.profile.is_none();
        residuals
            .par_chunks_mut(PIECE)
            .enumerate()
            .for_each(|(piece, values)| {
                let start = piece * PIECE;
                if affine {
                    let (spread, mean) = (self.spread, self.mean);
                    values.iter_mut().for_each(move |value| {
                        *value = T::of((value.wide() * spread + mean).max(low).min(high))
                    });
                } else {
                    values.iter_mut().zip(start..).for_each(|(value, cell)| {
                        *value = T::of(self.restore(&indexer, cell, value.wide()).clamp(low, high))
                    });
                }
                let Some(given) = given else { return };
                let (mut last, mut count, mut sum) = (usize::MAX, 0.0, 0.0);
                given.visit(start..start + values.len(), |cell, value| {
                    (count, sum) = if cell == last {
                        (count + 1.0, sum + value)
                    } else {
                        (1.0, value)
                    };
                    last = cell;
                    values[cell - start] = T::of(sum / count);
                });
            });
    }
}
