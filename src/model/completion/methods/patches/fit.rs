//! The sweeps. The noise falls from each to the next, each starts beyond the last in the direction
//! that it moved, and the result is the mean of the later ones.

use super::doubts::Doubts;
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
/// More noise keeps a robust fit from learning the outliers that it has not found yet.
const ROBUST_NOISE: f64 = 4.0;
const LEAST_NOISE: f64 = 1e-12;
/// The factor by which the share of a group's own variance falls meanwhile.
const SHARE_FALL: f64 = 0.1;
const MOMENTUM: f64 = 0.55;

pub(super) struct Patches<B: Backend> {
    backend: B,
    geometry: Geometry,
    /// The start, and after the one solve its result.
    values: Vec<B::Real>,
    observed: Vec<u32>,
    start_error: f64,
    /// The observations that are kept from the sweeps to weigh the grain.
    held: Vec<(usize, B::Real)>,
    doubts: Option<Doubts<B::Real>>,
}

impl<B: Backend> Patches<B> {
    pub fn new(backend: B, input: &Completing) -> Result<Self> {
        let geometry = Geometry::of(&input.recipe.params, input.seen.shape());
        let means = geometry.arrange(input.standardiser.dense::<B::Real>(input.seen).0);
        let start = Start::new(&backend, &geometry, &means);
        let doubts = super::mu(input.recipe)
            .map(|mu| Doubts::new(&start, &geometry, &means, mu))
            .transpose()?;
        let doubted = doubts.as_ref().map_or(&[][..], |doubts| &doubts.cells);
        let (mut values, start_error) = start.estimate(doubted)?;
        let mut held: Vec<usize> = start
            .held_out()
            .filter(|cell| doubted.binary_search(cell).is_err())
            .collect();
        if !geometry.is_still() || geometry.shape.contains(&1) || doubts.is_some() {
            held.drain(..).for_each(|cell| values[cell] = means[cell]);
        }
        let observed = pack_flags(means.iter().map(|mean| !mean.wide().is_nan()));
        let observed = without(observed, held.iter().copied());
        if let Some(earlier) = input.start {
            let earlier: Vec<B::Real> = geometry.arrange(earlier.clone().into_vec());
            (0..values.len())
                .filter(|&cell| !is_set(&observed, cell))
                .for_each(|cell| values[cell] = earlier[cell]);
        }
        let held = held.into_iter().map(|cell| (cell, means[cell])).collect();
        Ok(Self {
            backend,
            geometry,
            values,
            observed,
            start_error,
            held,
            doubts,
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
}

fn without(mut flags: Vec<u32>, cells: impl Iterator<Item = usize>) -> Vec<u32> {
    cells.for_each(|cell| flags[cell / 32] &= !(1 << (cell % 32)));
    flags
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
        let lambda = lambda * self.doubts.as_ref().map_or(1.0, |_| ROBUST_NOISE);
        // A robust fit may come to doubt any observation.
        let sure = self.doubts.as_ref().map(|_| vec![0; self.observed.len()]);
        let mut references = References::new(&first, sure.as_ref().unwrap_or(&self.observed));
        let mut arrays = PatchArrays::new(
            &self.backend,
            &first,
            self.backend.upload(std::mem::take(&mut self.values)),
        );
        let mut observed = self.backend.upload_indices(self.observed.clone());
        let ([mut before, mut mean], mut run) =
            ([(); 2].map(|()| self.backend.zeros(len)), Run::new());
        let settled = sweeps / 2;
        let reviews = if self.doubts.is_some() { settled } else { 0 };
        for number in 0..sweeps {
            let (backend, estimate) = (&self.backend, &mut arrays.estimate);
            if let Some(doubts) = self.doubts.as_mut().filter(|_| number <= reviews) {
                if number > 0 {
                    let mut values = backend.read(&[estimate])?.remove(0);
                    doubts.review(number - 1, &mut values);
                    *estimate = backend.upload(values);
                }
                observed = backend.upload_indices(match number < reviews {
                    true => without(self.observed.clone(), doubts.left_out(number)),
                    false => without(self.observed.clone(), doubts.cells.iter().copied()),
                });
            }
            if number >= reviews + 2 {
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
