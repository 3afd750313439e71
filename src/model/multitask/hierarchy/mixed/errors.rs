//! The covariance of the free shared weights, from the curvature of Laplace's likelihood in them and in the variances.
//!
//! Henderson's equations give it with the variances and the determinant held fixed. That is too small where
//! tasks have few rows. The curvature is taken by central differences of the exact gradient.

use ndarray::{Array1, Array2, Axis, s};

use super::super::Hierarchy;
use super::super::covariance::{Prior, Shape, Spectrum};
use super::fit::MixedFit;
use crate::backend::Backend;
use crate::error::Result;
use crate::solver::Limits;

/// A weight moves by this many errors, and a variance by this share. Both are long enough for f32, and leave
/// an error of about their square.
const WEIGHT_STEP: f64 = 0.1;
const VARIANCE_STEP: f64 = 0.05;
/// Each parameter costs four factorings, so with more than these the errors would cost several fits.
pub(super) const MOST_PARAMETERS: usize = 50;
/// A curvature under this is no maximum, or is lost in rounding.
const LEAST_CURVATURE: f64 = 1e-4;

/// The point about which differences are taken.
struct Estimate<B: Backend> {
    state: Vec<B::Array>,
    priors: Vec<Prior>,
    /// The free shared weights' block of the covariance factor, which is upper triangular.
    loadings: Array2<f64>,
    /// Each term, with a direction in which its covariance moves.
    directions: Vec<(usize, Array2<f64>)>,
}

impl<B: Backend> MixedFit<'_, B> {
    /// Moves the free shared weights by these multiples of their errors, and the effects to their mode.
    /// Returns the weights' gradient, as a part of a forward solve.
    pub(super) fn follow_weights(&mut self, moves: &[f64], limits: &Limits) -> Result<B::Array> {
        let (penalties, dispersion) = (self.penalties(), self.variances.dispersion);
        let (backend, equations) = (&self.backend, &mut self.parts[0]);
        let forward = |equations: &mut super::equations::Equations<B>| {
            equations.factor(backend, &penalties, limits.stopping.tolerance)?;
            let mut halfway = equations.solve_forward(backend, None, Some(&penalties))?;
            let gradient = equations.split_off_free(backend, &mut halfway);
            Ok::<_, crate::Error>((halfway, gradient))
        };
        let mut padded = vec![0.0; equations.order - moves.len()];
        padded.extend(moves.iter().map(|length| length * dispersion.sqrt()));
        let (mut halfway, _) = forward(equations)?;
        backend.combine(
            &mut halfway.0.dense,
            1.0,
            &[(1.0, &backend.upload_wide(padded))],
        );
        equations.step(backend, halfway, f64::MAX)?;
        equations.link.refresh(backend);

        let (halfway, mut gradient) = forward(equations)?;
        equations.measure_skew(backend, dispersion)?;
        equations.step(backend, halfway, f64::MAX)?;
        equations.link.refresh(backend);
        let pull = &equations.skew.as_ref().expect("it was measured").pull;
        backend.combine(&mut gradient, 1.0, &[(1.0, pull)]);
        Ok(gradient)
    }

    /// The gradient after a step along one parameter. The weights come first, in units of their errors.
    fn gradient_near(
        &mut self,
        estimate: &Estimate<B>,
        (parameter, step): (usize, f64),
        limits: &Limits,
    ) -> Result<Array1<f64>> {
        let weights = estimate.loadings.nrows();
        let moves = Vec::from_iter((0..weights).map(|at| step * f64::from(at == parameter)));
        self.parts[0].restore(&self.backend, &estimate.state);
        self.variances.priors.clone_from(&estimate.priors);
        if let Some((term, direction)) = parameter
            .checked_sub(weights)
            .map(|at| &estimate.directions[at])
        {
            let moved = &estimate.priors[*term].covariance + direction * step;
            self.variances.priors[*term] = Prior::new(&moved, self.bounds());
        }
        let halfway = self.follow_weights(&moves, limits)?;
        let mut dense = self.read_with(&self.parts[0], &[halfway])?;
        let (first, halfway) = (
            self.first_shared(),
            dense.others.next().expect("it was read"),
        );
        // Forward substitution undoes the product with `R`.
        let mut slopes = Array1::zeros(weights);
        for at in 0..weights {
            let line = dense.loadings.slice(s![first.., first + at]);
            slopes[at] = (halfway[first + at] - line.dot(&slopes)) / line[at];
        }
        let (scatters, priors) = (self.scatters()?.0, &self.variances.priors);
        let along = |(term, direction): &(usize, Array2<f64>)| {
            (priors[*term].gradient(&scatters[*term]) * direction).sum()
        };
        let by_weight = slopes.dot(&estimate.loadings) / self.variances.dispersion.sqrt();
        Ok(by_weight
            .into_iter()
            .chain(estimate.directions.iter().map(along))
            .collect())
    }

    /// The matrix that takes the free shared weights' columns of the covariance factor to those of the whole
    /// likelihood. `None` if there are too many parameters, or the likelihood is not at a maximum.
    pub(super) fn widening(&mut self, limits: &Limits) -> Result<Option<Array2<f64>>> {
        self.follow_weights(&[], limits)?;
        let (first, scatters) = (self.first_shared(), self.scatters()?.0);
        let directions = |(term, shape): (usize, &Shape)| {
            let all = self.variances.priors[term].directions(&scatters[term], shape);
            all.into_iter().map(move |direction| (term, direction))
        };
        let dense = self.read_with(&self.parts[0], &[])?;
        let estimate = Estimate::<B> {
            state: self.parts[0].snapshot(&self.backend),
            priors: self.variances.priors.clone(),
            loadings: dense.loadings.slice(s![first.., first..]).to_owned(),
            directions: self
                .shapes
                .iter()
                .enumerate()
                .flat_map(directions)
                .collect(),
        };
        let weights = estimate.loadings.nrows();
        let count = weights + estimate.directions.len();
        if count > MOST_PARAMETERS {
            return Ok(None);
        }
        let mut curvature = Array2::zeros((count, count));
        for (parameter, mut line) in curvature.rows_mut().into_iter().enumerate() {
            let step = if parameter < weights {
                WEIGHT_STEP
            } else {
                VARIANCE_STEP
            };
            for step in [-step, step] {
                if limits.watch.poll(limits.stage) {
                    return Ok(None);
                }
                line.scaled_add(
                    -0.5 / step,
                    &self.gradient_near(&estimate, (parameter, step), limits)?,
                );
            }
        }
        let curvature = (&curvature + &curvature.t()) / 2.0;
        let inverse = Spectrum::of(&curvature.slice(s![weights.., weights..]).to_owned())
            .map(|value| f64::from(value > LEAST_CURVATURE) / value.max(LEAST_CURVATURE));
        let (own, mixed) = curvature
            .slice(s![..weights, ..])
            .split_at(Axis(1), weights);
        let profiled = Spectrum::of(&(&own - mixed.dot(&inverse).dot(&mixed.t())));
        let is_maximum = profiled.values.iter().all(|&value| value > LEAST_CURVATURE);
        Ok(is_maximum.then(|| profiled.map(|value| value.sqrt().recip())))
    }
}

impl Hierarchy {
    /// Multiplies the last columns of the covariance factor.
    pub(super) fn widen(&mut self, widening: &Array2<f64>) {
        let first = self.loadings.ncols() - widening.nrows();
        let of_terms = self
            .terms
            .iter_mut()
            .flat_map(|term| term.loadings.rows_mut());
        for row in self.loadings.rows_mut().into_iter().chain(of_terms) {
            let mut last = row.slice_move(s![first..]);
            let widened = last.dot(widening);
            last.assign(&widened);
        }
    }
}
