//! From the data's units to residuals of unit size, and back.
//!
//! A value is transformed and scaled by its slice, which gives the *fitting scale* of the
//! objective. Subtracting the offset and dividing by the spread then gives the solver's units.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::summary::{Moments, first_where, slice_moments};
use super::{Indexer, Observations, Real, choice, effects};
use crate::error::Result;

/// Cells that one thread converts at a time.
const PIECE: usize = 1 << 16;

choice! {
    /// The offset that is subtracted before fitting.
    Center as "center" {
        /// Zero.
        None = "none",
        /// The observed mean.
        Mean = "mean",
        /// The mean, plus a shrunken effect for each index of each mode.
        Effects = "effects",
    }
}

choice! {
    /// A change of scale that is made before fitting and undone after.
    Transform as "transform" {
        /// The natural logarithm, for positive data.
        Log = "log",
        /// `log(1 + y)`, for data above -1.
        Log1p = "log1p",
        /// The square root, for data that is not negative.
        Sqrt = "sqrt",
    }
}

#[inline]
fn transformed(transform: Option<Transform>, value: f64) -> f64 {
    match transform {
        None => value,
        Some(Transform::Log) => value.ln(),
        Some(Transform::Log1p) => value.ln_1p(),
        Some(Transform::Sqrt) => value.sqrt(),
    }
}

/// What a [`Standardiser`] is to do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Preparation {
    pub transform: Option<Transform>,
    pub scale_by: Option<usize>,
    pub center: Center,
    pub shrinkage: f64,
}

impl Preparation {
    pub fn check(&self, seen: &Observations) -> Result<()> {
        let Some(transform) = self.transform else {
            return Ok(());
        };
        first_where(
            seen,
            |value| !transformed(self.transform, value).is_finite(),
            &format!("the {transform} transform is undefined there"),
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Standardiser {
    pub shape: Vec<usize>,
    transform: Option<Transform>,
    /// The mode, and the mean and deviation of each of its slices.
    slices: Option<(usize, Vec<(f64, f64)>)>,
    mean: f64,
    effects: Vec<Vec<f64>>,
    /// The root mean square of the residuals, on the fitting scale.
    pub spread: f64,
    pub count: usize,
}

impl Standardiser {
    pub fn fit(seen: &Observations, preparation: Preparation) -> Self {
        let Preparation {
            transform,
            scale_by,
            center,
            shrinkage,
        } = preparation;
        let slices = scale_by.map(|mode| {
            let slices =
                slice_moments(seen, &[mode], |value| transformed(transform, value)).remove(0);
            let whole = Moments::total(slices.clone());
            let scale = |slice: &Moments| {
                let slice = if slice.0[0] == 0.0 { &whole } else { slice };
                let spread = [slice.deviation(), slice.mean().abs()]
                    .into_iter()
                    .find(|&spread| spread > 0.0);
                (slice.mean(), spread.unwrap_or(1.0))
            };
            (mode, slices.iter().map(scale).collect())
        });
        let mut own = Self {
            shape: seen.shape().to_vec(),
            transform,
            slices,
            mean: 0.0,
            effects: Vec::new(),
            spread: 1.0,
            count: 0,
        };
        let indexer = Indexer::new(seen.shape());
        let moments = |own: &Self| {
            Moments::total(seen.fold(Moments::default, |moments, cell, value| {
                moments.add(own.forward(&indexer, cell, value))
            }))
        };
        if center != Center::None {
            own.mean = moments(&own).mean();
        }
        if center == Center::Effects {
            let mut residuals = seen.list(Some);
            residuals
                .values
                .iter_mut()
                .zip(&residuals.cells)
                .for_each(|(value, &cell)| *value = own.forward(&indexer, cell, *value));
            own.effects = effects::backfit(seen.shape(), residuals, shrinkage);
        }
        let residuals = moments(&own);
        own.count = residuals.0[0] as usize;
        own.spread = Some(residuals.root_mean_square())
            .filter(|&spread| spread > 0.0)
            .unwrap_or(1.0);
        own
    }

    /// Whether the parts agree with the shape, as those from a file may not.
    pub fn is_consistent(&self) -> bool {
        let effects = self.effects.is_empty()
            || self
                .effects
                .iter()
                .map(Vec::len)
                .eq(self.shape.iter().copied());
        effects
            && self
                .slices
                .as_ref()
                .is_none_or(|(mode, slices)| self.shape.get(*mode) == Some(&slices.len()))
    }

    #[inline]
    fn offset(&self, indexer: &Indexer, cell: usize) -> f64 {
        self.effects
            .iter()
            .enumerate()
            .fold(self.mean, |offset, (mode, effects)| {
                offset + effects[indexer.index(cell, mode)]
            })
    }

    #[inline]
    fn slice(&self, indexer: &Indexer, cell: usize) -> (f64, f64) {
        self.slices.as_ref().map_or((0.0, 1.0), |(mode, slices)| {
            slices[indexer.index(cell, *mode)]
        })
    }

    #[inline]
    pub fn forward(&self, indexer: &Indexer, cell: usize, value: f64) -> f64 {
        let (mean, deviation) = self.slice(indexer, cell);
        ((transformed(self.transform, value) - mean) / deviation - self.offset(indexer, cell))
            / self.spread
    }

    #[inline]
    pub fn restore(&self, indexer: &Indexer, cell: usize, residual: f64) -> f64 {
        let (mean, deviation) = self.slice(indexer, cell);
        let value = (residual * self.spread + self.offset(indexer, cell)) * deviation + mean;
        match self.transform {
            None => value,
            Some(Transform::Log) => value.exp(),
            Some(Transform::Log1p) => value.exp_m1(),
            Some(Transform::Sqrt) => value.max(0.0).powi(2),
        }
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
        let affine = self.transform.is_none() && self.slices.is_none() && self.effects.is_empty();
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
