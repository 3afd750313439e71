//! The first estimate: linear interpolation through the gaps, then diffusion with correlated channels.
//! The sweeps do as well from it as from a low-rank start, which costs far more.

use rand::RngExt;

use super::geometry::Geometry;
use crate::backend::patches::{Diffusion, pack_flags, without};
use crate::backend::{Backend, Laplacian};
use crate::data::{Sealed, generator};
use crate::error::Result;

/// Steps and their relaxation: where the modes weigh about alike, and where one dominates.
const EVEN: (usize, f64) = (12, 1.6);
const UNEVEN: (usize, f64) = (32, 1.8);
/// A mode's weight is this power of the least roughness over its own, and at least `LEAST_WEIGHT`.
const LIKENESS_POWER: i32 = 5;
const LEAST_WEIGHT: f64 = 0.01;
/// The most cells that are sampled to measure a mode's roughness.
const MOST_SAMPLED: usize = 400_000;
const ENOUGH_PAIRS: usize = 20_000;
/// Up to so many places with observations are held out, and no more than this share.
const HELD_OUT: usize = 2500;
const HELD_OUT_SHARE: f64 = 0.02;
const GREATEST_CORRELATION: f64 = 0.99;

pub(super) struct Start<'a, B: Backend> {
    backend: &'a B,
    /// NaN in the gaps.
    means: &'a [B::Real],
    /// One bit for each observed cell, from [`pack_flags`].
    pub observed: Vec<u32>,
    /// The weight of the neighbours along each mode.
    weights: [f64; 3],
    shape: [usize; 3],
    channels: usize,
    /// The places that measure the error.
    held: Vec<usize>,
}

impl<'a, B: Backend> Start<'a, B> {
    pub fn new(backend: &'a B, geometry: &Geometry, means: &'a [B::Real]) -> Self {
        let (shape, channels, mut random) = (geometry.shape, geometry.channels, generator(0, 15));
        let has_any = |place: &usize| {
            means[place * channels..][..channels]
                .iter()
                .any(|mean| !mean.wide().is_nan())
        };
        let places = means.len() / channels;
        let tries = std::iter::repeat_with(|| random.random_range(0..places))
            .take((HELD_OUT_SHARE * places as f64) as usize);
        Self {
            backend,
            means,
            observed: pack_flags(means),
            weights: mode_weights(shape, channels, means),
            shape,
            channels,
            held: tries.filter(has_any).take(HELD_OUT).collect(),
        }
    }

    fn cells(&self, place: usize) -> std::ops::Range<usize> {
        place * self.channels..(place + 1) * self.channels
    }

    /// The observations that [`Self::estimate`] holds out.
    pub fn held_out(&self) -> impl Iterator<Item = usize> {
        let cells = self.held.iter().flat_map(|&place| self.cells(place));
        cells.filter(|&cell| !self.means[cell].wide().is_nan())
    }

    /// Returns the estimate made without the sorted `outliers` and the held-out observations, and its
    /// root mean square error on the held-out ones.
    pub fn estimate(&self, outliers: &[usize]) -> Result<(B::Array, f64)> {
        let estimate = self.fill(outliers.iter().copied().chain(self.held_out()).collect())?;
        let trusted: Vec<usize> = self
            .held_out()
            .filter(|cell| outliers.binary_search(cell).is_err())
            .collect();
        let fills = trusted
            .iter()
            .zip(self.backend.read_at(&estimate, &trusted)?);
        let squares = fills.map(|(&cell, fill)| (self.means[cell].wide() - fill.wide()).powi(2));
        let (count, sum) = squares.fold((0.0, 0.0), |(count, sum), square| {
            (count + 1.0, sum + square)
        });
        Ok((
            estimate,
            if count > 0.0 {
                f64::sqrt(sum / count)
            } else {
                1.0
            },
        ))
    }

    /// Predicts the `hidden` observations from the others.
    pub fn predict(&self, hidden: &[usize]) -> Result<Vec<B::Real>> {
        self.backend.read_at(&self.fill(hidden.to_vec())?, hidden)
    }

    /// The estimate without the `hidden` observations.
    fn fill(&self, hidden: Vec<usize>) -> Result<B::Array> {
        let (backend, mut given) = (self.backend, self.means.to_vec());
        hidden
            .iter()
            .for_each(|&cell| given[cell] = Sealed::of(f64::NAN));
        let observed = backend.upload_indices(without(self.observed.clone(), hidden.into_iter()));
        let laplacian =
            Laplacian::even(&[&self.shape[..], &[self.channels]].concat(), &self.weights);
        let lines = backend.interpolate(&laplacian, backend.upload(given))?;
        if self.shape == [1; 3] {
            return Ok(lines);
        }
        let (steps, relaxation) = if self.weights.contains(&LEAST_WEIGHT) {
            UNEVEN
        } else {
            EVEN
        };
        let diffusion = Diffusion {
            shape: self.shape,
            channels: self.channels,
            weights: self.weights,
            correlation: self.correlation(&lines)?,
            relaxation,
        };
        Ok(backend.diffuse(&diffusion, steps, &observed, lines))
    }

    /// Estimates the correlation between the channels' residuals. It is scaled up, because most of a
    /// line's error comes from its end points, which the channels do not share.
    fn correlation(&self, lines: &B::Array) -> Result<f64> {
        let cells: Vec<usize> = self
            .held
            .iter()
            .flat_map(|&place| self.cells(place))
            .collect();
        let fills = cells.iter().zip(self.backend.read_at(lines, &cells)?);
        let errors: Vec<f64> = fills
            .map(|(&cell, fill)| self.means[cell].wide() - fill.wide())
            .collect();
        let (mut products, mut squares) = (0.0, 0.0);
        for errors in errors.chunks(self.channels) {
            let add = |[count, sum, square_sum]: [f64; 3], error: f64| {
                [count + 1.0, sum + error, square_sum + error * error]
            };
            let [count, sum, square_sum] = errors
                .iter()
                .copied()
                .filter(|error| !error.is_nan())
                .fold([0.0; 3], add);
            (products, squares) = (
                products + sum * sum - square_sum,
                squares + (count - 1.0) * square_sum,
            );
        }
        Ok((4.0 * products / squares.max(f64::MIN_POSITIVE)).clamp(0.0, GREATEST_CORRELATION))
    }
}

/// Weights each mode by the mean absolute difference between observed neighbours along it.
fn mode_weights<T: crate::Real>(shape: [usize; 3], channels: usize, means: &[T]) -> [f64; 3] {
    let roughness = [0, 1, 2].map(|mode| {
        let (stride, mut random) = (
            shape[mode + 1..].iter().product::<usize>() * channels,
            generator(0, 17),
        );
        let cells = std::iter::repeat_with(|| random.random_range(0..means.len())).take(
            if shape[mode] > 1 {
                MOST_SAMPLED.min(2 * means.len())
            } else {
                0
            },
        );
        let inner = cells.filter(|&cell| {
            !means[cell].wide().is_nan() && cell / stride % shape[mode] + 1 < shape[mode]
        });
        let steps = inner
            .map(|cell| (means[cell].wide() - means[cell + stride].wide()).abs())
            .filter(|step| !step.is_nan());
        let (count, sum) = steps
            .take(ENOUGH_PAIRS)
            .fold((0.0, 0.0), |(count, sum), step| (count + 1.0, sum + step));
        sum / count
    });
    let least = roughness
        .iter()
        .fold(f64::INFINITY, |least, &step| least.min(step));
    roughness.map(|step| {
        if step > least {
            (least / step).powi(LIKENESS_POWER).max(LEAST_WEIGHT)
        } else {
            1.0
        }
    })
}
