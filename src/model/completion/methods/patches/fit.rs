//! The sweeps of `patches`. The assumed noise falls from each sweep to the next, each sweep starts with
//! momentum from the last, and the result is the mean of the later sweeps.

use super::geometry::Geometry;
use super::grain;
use super::outliers::{Outliers, mu};
use super::references::References;
use super::start::Start;
use crate::backend::Backend;
use crate::backend::patches::{PatchArrays, is_set, without};
use crate::data::{Floats, Sealed, convert};
use crate::error::Result;
use crate::model::completion::{Completing, CompletionPath, Estimate};
use crate::solver::{Limits, Run, Status};

/// The noise's deviation in the first and the last sweep, as multiples of the start's error.
const FIRST_NOISE: f64 = 0.5;
const LAST_NOISE: f64 = 0.22;
/// More noise keeps a robust fit from learning the outliers that it has not found yet.
const ROBUST_NOISE: f64 = 4.0;
const LEAST_NOISE: f64 = 1e-12;
/// `noise_share`, the share of a group's variance that counts as noise, falls by this over the sweeps.
const SHARE_FALL: f64 = 0.1;
const MOMENTUM: f64 = 0.55;

pub(super) struct Patches<B: Backend> {
    backend: B,
    geometry: Geometry,
    /// The start, and after the one solve its result.
    values: B::Array,
    /// The grain to add to the gaps of that result, and its gain.
    grain: Option<(B::Array, f64)>,
    observed: Vec<u32>,
    start_error: f64,
    /// The observations that are held out of the sweeps to estimate the grain's gain.
    held: Vec<(usize, B::Real)>,
    outliers: Option<Outliers<B::Real>>,
}

impl<B: Backend> Patches<B> {
    pub fn new(backend: B, input: &Completing) -> Result<Self> {
        let geometry = Geometry::of(&input.recipe.params, input.seen.shape());
        let means = geometry.arrange(input.standardiser.dense::<B::Real>(input.seen).0);
        let start = Start::new(&backend, &geometry, &means);
        let outliers = mu(input.recipe)
            .map(|mu| Outliers::new(&start, &geometry, &means, mu))
            .transpose()?;
        let rejected = outliers
            .as_ref()
            .map_or(&[][..], |outliers| &outliers.cells);
        let (mut values, start_error) = start.estimate(rejected)?;
        let mut held: Vec<usize> = start
            .held_out()
            .filter(|cell| rejected.binary_search(cell).is_err())
            .collect();
        if !geometry.is_still() || geometry.shape.contains(&1) || outliers.is_some() {
            let given: Vec<B::Real> = held.iter().map(|&cell| means[cell]).collect();
            backend.write_at(&mut values, &std::mem::take(&mut held), &given);
        }
        let observed = without(start.observed, held.iter().copied());
        if let Some(earlier) = input.start {
            let mut earlier: Vec<B::Real> = geometry.arrange(earlier.clone().into_vec());
            let seen: Vec<usize> = (0..means.len())
                .filter(|&cell| is_set(&observed, cell))
                .collect();
            let kept = seen.iter().zip(backend.read_at(&values, &seen)?);
            kept.for_each(|(&cell, value)| earlier[cell] = value);
            values = backend.upload(earlier);
        }
        let held = held.into_iter().map(|cell| (cell, means[cell])).collect();
        Ok(Self {
            backend,
            geometry,
            values,
            grain: None,
            observed,
            start_error,
            held,
            outliers,
        })
    }

    /// Estimates the grain's gain from the held-out observations, and then writes those into the result.
    fn find_grain(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let (backend, layout) = (&self.backend, (self.geometry.shape, self.geometry.channels));
        let grain = grain::nearby(
            backend,
            layout,
            &self.observed,
            &self.values,
            self.start_error,
        );
        let (cells, given): (Vec<usize>, Vec<B::Real>) = self.held.drain(..).unzip();
        let errors = given.iter().zip(backend.read_at(&self.values, &cells)?);
        let pairs = backend.read_at(&grain, &cells)?.into_iter().zip(errors);
        let gain = grain::gain(
            pairs.map(|(grain, (given, fill))| [grain.wide(), given.wide() - fill.wide()]),
        );
        backend.write_at(&mut self.values, &cells, &given);
        cells
            .iter()
            .for_each(|cell| self.observed[cell / 32] |= 1 << (cell % 32));
        self.grain = (gain != 0.0).then_some((grain, gain));
        Ok(())
    }

    /// The result at `places`, which `read` takes from an array.
    fn result(
        &self,
        places: impl Iterator<Item = usize>,
        read: impl Fn(&B::Array) -> Result<Vec<B::Real>>,
    ) -> Result<Vec<B::Real>> {
        let mut values = read(&self.values)?;
        if let Some((grain, gain)) = &self.grain {
            for ((value, grain), place) in values.iter_mut().zip(read(grain)?).zip(places) {
                if !is_set(&self.observed, place) {
                    *value += Sealed::of(gain * grain.wide());
                }
            }
        }
        Ok(values)
    }
}

impl<B: Backend> CompletionPath for Patches<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        let (first, sweeps) = (self.geometry.sweep(0), self.geometry.sweeps);
        let count: u64 = self
            .observed
            .iter()
            .map(|word| u64::from(word.count_ones()))
            .sum();
        let observed_share = count as f64 / (first.places() * first.channels) as f64;
        // The observations are matched in any case, so an exact fit is the usual one.
        let lambda = if lambda > 0.0 { lambda } else { 1.0 };
        let lambda = lambda * self.outliers.as_ref().map_or(1.0, |_| ROBUST_NOISE);
        // A robust fit may reject any observation, so every tile counts as having gaps.
        let none_observed = self.outliers.as_ref().map(|_| vec![0; self.observed.len()]);
        let mut references =
            References::new(&first, none_observed.as_ref().unwrap_or(&self.observed));
        let mut arrays = PatchArrays::new(
            &self.backend,
            &first,
            std::mem::replace(&mut self.values, self.backend.zeros(0)),
        );
        let mut observed = self.backend.upload_indices(self.observed.clone());
        let (mut run, settled) = (Run::new(), sweeps / 2);
        let reviews = if self.outliers.is_some() { settled } else { 0 };
        for number in 0..sweeps {
            let backend = &self.backend;
            if let Some(outliers) = self.outliers.as_mut().filter(|_| number <= reviews) {
                if number > 0 {
                    outliers.review(backend, number - 1, arrays.estimate_mut())?;
                }
                observed = backend.upload_indices(match number < reviews {
                    true => without(self.observed.clone(), outliers.left_out(number)),
                    false => without(self.observed.clone(), outliers.cells.iter().copied()),
                });
            }
            let (mut sweep, progress) = (
                self.geometry.sweep(number),
                number as f64 / (sweeps - 1).max(1) as f64,
            );

            let deviation =
                self.start_error * FIRST_NOISE * (LAST_NOISE / FIRST_NOISE).powf(progress);
            sweep.noise = (sweep.noise * lambda * deviation * deviation).max(LEAST_NOISE);
            sweep.noise_share *= SHARE_FALL.powf(progress);
            sweep.observed_share = observed_share;
            if number >= settled {
                sweep.mean_share = 1.0 / (number - settled + 1) as f64;
            }
            // A review changes the estimate, so momentum needs two sweeps after the last.
            if number > reviews {
                sweep.momentum = MOMENTUM;
            }
            backend.sweep_patches(
                &sweep,
                references.draw(&sweep, self.geometry.coverage()),
                &observed,
                &mut arrays,
            );

            let change = references.follow(&backend.read_wide(&arrays.movement)?, number == 0);
            if run.record(limits, change, change).is_break() {
                break;
            }
        }
        if run.history.len() == sweeps && run.status != Status::Interrupted {
            run.status = Status::Converged;
        }
        self.values = arrays.into_result(run.history.len() > settled);
        self.find_grain()?;
        Ok(run)
    }

    fn values_at(&mut self, cells: &[usize]) -> Result<Vec<f64>> {
        let places = self.geometry.places(cells);
        self.result(places.iter().copied(), |array| {
            self.backend.read_at(array, &places)
        })
        .map(convert)
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        let values = self.result(0.., |array| Ok(self.backend.read(&[array])?.remove(0)))?;
        Ok(Estimate {
            values: Floats::from_vec(self.geometry.restore(values)),
            penalty: 0.0,
            ranks: Vec::new(),
        })
    }
}
