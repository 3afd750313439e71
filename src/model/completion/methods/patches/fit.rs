//! The sweeps. The noise falls from each to the next, each starts beyond the last in the direction
//! that it moved, and the result is the mean of the later ones.

use super::geometry::Geometry;
use super::grain;
use super::references::References;
use super::start::Start;
use crate::backend::Backend;
use crate::backend::patches::{PatchArrays, is_set, pack_flags};
use crate::data::{Floats, Sealed};
use crate::error::Result;
use crate::model::completion::{Completing, CompletionPath, Estimate};
use crate::solver::{Limits, Run, Status};

/// The noise's deviation in the first and the last sweep, over the start's error.
const NOISE: [f64; 2] = [0.5, 0.22];
const LEAST_NOISE: f64 = 1e-12;
/// The factor by which the share of a group's own variance falls meanwhile.
const SHARE_FALL: f64 = 0.1;
const MOMENTUM: f64 = 0.55;
/// A robust fit doubts an observation that is this many typical errors from its prediction, times mu.
const DOUBT: f64 = 3.0;

pub(super) struct Patches<B: Backend> {
    backend: B,
    geometry: Geometry,
    /// The estimate, between solves.
    values: Vec<B::Real>,
    observed: Vec<u32>,
    start_error: f64,
    /// The observations that are kept from the sweeps to weigh the grain.
    held: Vec<(usize, B::Real)>,
    /// The observations that count as missing for now, and how near one must come to count again.
    doubted: Vec<(usize, B::Real)>,
    tolerance: f64,
}

impl<B: Backend> Patches<B> {
    pub fn new(backend: B, input: &Completing) -> Result<Self> {
        let geometry = Geometry::of(&input.recipe.params, input.seen.shape());
        let means = geometry.arrange(input.standardiser.dense::<B::Real>(input.seen).0);
        let start = Start::new(&backend, &geometry, &means);
        let (doubted, tolerance) = match super::mu(input.recipe) {
            Some(mu) => start.outliers(DOUBT * mu)?,
            None => Default::default(),
        };
        let (mut values, start_error) = start.estimate(&doubted)?;
        let mut held: Vec<usize> = start
            .held_out()
            .filter(|cell| doubted.binary_search(cell).is_err())
            .collect();
        if !geometry.is_still() || geometry.shape.contains(&1) {
            held.drain(..).for_each(|cell| values[cell] = means[cell]);
        }
        let mut observed = pack_flags(means.iter().map(|mean| !mean.wide().is_nan()));
        doubted
            .iter()
            .chain(&held)
            .for_each(|&cell| observed[cell / 32] &= !(1 << (cell % 32)));
        if let Some(earlier) = input.start {
            let earlier: Vec<B::Real> = geometry.arrange(earlier.clone().into_vec());
            (0..values.len())
                .filter(|&cell| !is_set(&observed, cell))
                .for_each(|cell| values[cell] = earlier[cell]);
        }
        let [doubted, held] = [doubted, held]
            .map(|cells| cells.into_iter().map(|cell| (cell, means[cell])).collect());
        Ok(Self {
            backend,
            geometry,
            values,
            observed,
            start_error,
            held,
            doubted,
            tolerance,
        })
    }

    fn with_grain(&self, estimate: B::Array) -> Result<Vec<B::Real>> {
        let (backend, layout) = (&self.backend, (self.geometry.shape, self.geometry.channels));
        if self.held.is_empty() {
            return backend.download(estimate);
        }
        let grain = grain::nearby(backend, layout, &self.observed, &estimate, self.start_error);
        let (grain, mut values) = (backend.download(grain)?, backend.download(estimate)?);
        let gain = grain::gain(
            self.held
                .iter()
                .map(|&(cell, given)| [grain[cell].wide(), given.wide() - values[cell].wide()]),
        );
        for cell in (0..values.len()).filter(|&cell| !is_set(&self.observed, cell)) {
            values[cell] += Sealed::of(gain * grain[cell].wide());
        }
        self.held
            .iter()
            .for_each(|&(cell, given)| values[cell] = given);
        Ok(values)
    }

    /// Lets the doubted observations that the estimate has come near count again.
    fn readmit(&mut self, values: &mut [B::Real]) {
        self.doubted.retain(|&(cell, given)| {
            let is_far = (given.wide() - values[cell].wide()).abs() > self.tolerance;
            if !is_far {
                values[cell] = given;
                self.observed[cell / 32] |= 1 << (cell % 32);
            }
            is_far
        });
    }
}

impl<B: Backend> CompletionPath for Patches<B> {
    fn solve(&mut self, lambda: f64, limits: &Limits) -> Result<Run> {
        let (first, sweeps, len) = (
            self.geometry.sweep(0),
            self.geometry.sweeps,
            self.values.len(),
        );
        // The observations are matched in any case, so an exact fit is the usual one.
        let lambda = if lambda > 0.0 { lambda } else { 1.0 };
        let mut references = References::new(&first, &self.observed);
        let mut arrays = PatchArrays::new(
            &self.backend,
            &first,
            self.backend.upload(std::mem::take(&mut self.values)),
        );
        let mut observed = self.backend.upload_indices(self.observed.clone());
        let ([mut before, mut mean], mut run) =
            ([(); 2].map(|()| self.backend.zeros(len)), Run::new());
        let (settled, mut resumed) = (sweeps / 2, 0);
        for number in 0..sweeps {
            if !self.doubted.is_empty()
                && (1..=settled).contains(&number)
                && (settled - number) % 2 == 0
            {
                let mut values = self.backend.read(&[&arrays.estimate])?.remove(0);
                self.readmit(&mut values);
                (arrays.estimate, observed) = (
                    self.backend.upload(values),
                    self.backend.upload_indices(self.observed.clone()),
                );
                resumed = number - 1;
            }
            let (backend, estimate) = (&self.backend, &mut arrays.estimate);
            if number >= resumed + 2 {
                backend.combine(&mut before, -MOMENTUM, &[(1.0 + MOMENTUM, estimate)]);
                std::mem::swap(&mut before, estimate);
            } else {
                backend.copy(estimate, &mut before);
            }
            let (mut sweep, progress) = (
                self.geometry.sweep(number),
                number as f64 / (sweeps - 1).max(1) as f64,
            );

            let deviation = self.start_error * NOISE[0] * (NOISE[1] / NOISE[0]).powf(progress);
            sweep.noise = (sweep.noise * lambda * deviation * deviation).max(LEAST_NOISE);
            sweep.noise_share *= SHARE_FALL.powf(progress);
            backend.sweep_patches(
                &sweep,
                references.draw(&sweep, self.geometry.coverage()),
                &observed,
                &mut arrays,
            );

            let change = references.follow(&backend.read_wide(&arrays.movement)?, number == 0);
            let is_last = run.record(limits, change, change).is_break();
            if number >= settled || is_last {
                let share = 1.0 / (number.saturating_sub(settled) + 1) as f64;
                backend.combine(&mut mean, 1.0 - share, &[(share, &arrays.estimate)]);
            }
            if is_last {
                break;
            }
        }
        if run.history.len() == sweeps && run.status != Status::Interrupted {
            run.status = Status::Converged;
        }
        drop((arrays, before));
        self.values = self.geometry.restore(self.with_grain(mean)?);
        Ok(run)
    }

    fn values_at(&self, cells: &[usize]) -> Result<Vec<f64>> {
        Ok(cells.iter().map(|&cell| self.values[cell].wide()).collect())
    }

    fn finish(self: Box<Self>) -> Result<Estimate> {
        Ok(Estimate {
            values: Floats::from_vec(self.values),
            penalty: 0.0,
            ranks: Vec::new(),
        })
    }
}
