//! The linear and generalised mixed model: `u_k ~ N(0, D_k)` for each term.
//!
//! An iteration solves for the effects, and steps each `D_k` and the dispersion. A regression's
//! variances maximise its likelihood or the restricted one, and those of other losses Laplace's.

mod classes;
mod conclusion;
mod coupling;
mod equations;
mod errors;
mod fit;
mod laplace;
mod likelihood;
mod link;
mod posterior;
mod sparse;
mod tiers;
mod variances;

use self::fit::MixedFit;
use self::tiers::Tiers;
use self::variances::{Squarem, Variances};
use super::covariance::{Prior, Shape, noise};
use super::{Conclusion, Effects, Hierarchy, HierarchyPath, Sample, TargetModel};
use crate::backend::{Backend, Engine, on_engine};
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::{Likelihood, MultiTaskParams};
use crate::solver::{Limits, Run, Status};

/// The fit that finds the shrinkage target needs no tighter tolerance than this.
const TARGET_TOLERANCE: f64 = 3e-3;

pub(in crate::model::multitask) fn work(sample: &Sample) -> f64 {
    Tiers::of(sample).work(sample)
}

fn admit(engine: &Engine, sample: &Sample) -> Result<Tiers> {
    let (tiers, rows, contrasts) = (Tiers::of(sample), sample.len(), sample.contrasts);
    let order = tiers.shared.end * contrasts;
    let sizes = || {
        tiers
            .sparse
            .iter()
            .map(|&term| (sample.terms[term].1.count as f64, sample.size(term) as f64))
    };
    let effects: f64 = sizes().map(|(_, size)| size).sum();
    let blocks: f64 = sizes()
        .map(|(levels, size)| 6.0 * levels * size * (size + order as f64))
        .sum();
    let crossed = if tiers.sparse.len() > 1 {
        effects * effects
    } else {
        0.0
    };
    let each_part = blocks
        + rows as f64 * (3.0 * contrasts as f64 * (order as f64 + effects) + crossed)
        + 8.0 * (order as f64).powi(2);
    let numbers = sample.parts as f64 * each_part;
    engine.admit(
        || format!("a mixed model of {rows} rows with {effects} varying weights"),
        numbers,
        numbers,
    )?;
    Ok(tiers)
}

pub(in crate::model::multitask) fn open<'a>(
    engine: &Engine,
    sample: &'a Sample,
    params: &MultiTaskParams,
) -> Result<Box<dyn HierarchyPath + 'a>> {
    let tiers = admit(engine, sample)?;
    let is_dispersed =
        sample.loss == Loss::Squared || (sample.loss == Loss::Poisson && params.is_overdispersed());
    on_engine!(engine, |backend| Ok(Box::new(MixedFit::new(
        backend,
        sample,
        tiers,
        is_dispersed
    ))))
}

pub(in crate::model::multitask) fn adapt(
    engine: &Engine,
    learned: &Hierarchy,
    sample: &Sample,
    limits: &Limits,
) -> Result<(Vec<Vec<Effects>>, Run)> {
    let (tiers, square) = (admit(engine, sample)?, sample.spread.powi(2));
    on_engine!(engine, |backend| {
        let mut fit = MixedFit::new(backend, sample, tiers, false);
        fit.variances.dispersion = learned.spreads.dispersion / square;
        let known = |(grouping, _): &(super::Grouping, _)| {
            learned
                .terms
                .iter()
                .find(|term| term.grouping.columns == grouping.columns)
        };
        let priors = sample
            .terms
            .iter()
            .filter_map(known)
            .map(|term| Prior::new(&(&term.prior / square), fit.bounds()));
        fit.variances.priors = priors.collect();
        let mut run = Run::new();
        loop {
            let distance = fit.settle(limits)? / 10.0;
            if run.record(limits, distance, distance).is_break() {
                break;
            }
        }
        let effects = |part: Hierarchy| part.terms.into_iter().map(|term| term.effects).collect();
        Ok((
            fit.posterior()?.parts.into_iter().map(effects).collect(),
            run,
        ))
    })
}

impl<B: Backend> MixedFit<'_, B> {
    /// One plain step of the variances, and its relative change.
    fn step(&self) -> Result<(Variances, f64)> {
        let (Variances { priors, dispersion }, bounds) = (&self.variances, self.bounds());
        let (scatters, squares) = self.scatters()?;
        let shapes = self.shapes.iter().chain([&Shape::Spherical(1)]);
        let steps = priors
            .iter()
            .zip(&scatters)
            .zip(shapes)
            .map(|((prior, scatter), shape)| prior.step(scatter, shape, bounds));
        let (stepped, changes): (Vec<Prior>, Vec<f64>) = steps.unzip();
        let mut next = Variances {
            priors: stepped,
            dispersion: *dispersion,
        };
        let free = match self.sample.likelihood {
            _ if self.basis.is_shrunk => 1.0,
            Some(Likelihood::Ml) if self.sample.loss == Loss::Squared => 0.0,
            _ => self.basis.rows.nrows() as f64,
        };
        // With no row to spare, the noise stays at its first guess.
        if self.is_dispersed && self.sample.count() > free {
            let random: f64 = priors
                .iter()
                .zip(&scatters)
                .map(|(prior, scatter)| prior.determined(scatter).diag().sum())
                .sum();
            next.dispersion = noise(squares, self.sample.count() - free - random, self.anchor)
                .max(self.least_dispersion());
        }
        let change = changes
            .into_iter()
            .fold((next.dispersion / dispersion - 1.0).abs(), f64::max);
        Ok((next, change))
    }

    /// Ends with the effects solved at the variances that it keeps.
    fn converge(&mut self, limits: &Limits) -> Result<Run> {
        let (mut run, mut squarem) = (Run::new(), Squarem::new());
        loop {
            let distance = self.settle(limits)?;
            let (next, change) = self.step()?;
            if run.record(limits, change, distance / 10.0).is_break() {
                return Ok(run);
            }
            self.variances = squarem.after(
                &self.variances,
                next,
                change,
                self.bounds(),
                self.least_dispersion(),
            );
        }
    }

    /// Converges again, within the iterations that the `run` has left.
    fn resume(&mut self, run: &mut Run, limits: &Limits) -> Result<()> {
        let mut rest = *limits;
        rest.stopping.max_iterations -= run.history.len();
        run.extend(self.converge(&rest)?);
        Ok(())
    }
}

impl<B: Backend> HierarchyPath for MixedFit<'_, B> {
    fn solve(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Run> {
        let (sample, nu, mut run) = (self.sample, params.nu.unwrap_or(0.0), Run::new());
        let shape = if params.diagonal == Some(true) {
            Shape::Diagonal
        } else {
            Shape::Spherical
        };
        self.shapes = vec![shape(sample.contrasts); sample.terms.len()];
        if (0..sample.terms.len()).all(|term| sample.size(term) == 1) {
            return self.converge(limits);
        }
        self.is_shrunken = nu > 0.0;
        if self.targets.is_none() && nu > 0.0 {
            let mut rough = *limits;
            rough.stopping.tolerance = limits.stopping.tolerance.max(TARGET_TOLERANCE);
            rough.stopping.max_iterations = limits.stopping.max_iterations.div_ceil(2);
            run = self.converge(&rough)?;
            self.targets = Some(
                self.variances
                    .priors
                    .iter()
                    .map(|prior| prior.covariance.clone())
                    .collect(),
            );
            self.anchor = Some(self.variances.dispersion);
            if run.status == Status::Interrupted {
                return Ok(run);
            }
        }
        let shape = |term: usize| {
            let target = self
                .targets
                .as_ref()
                .map_or(&self.variances.priors[term].covariance, |targets| {
                    &targets[term]
                });
            Shape::Shrunk {
                nu,
                target: target.clone(),
            }
        };
        self.shapes = (0..sample.terms.len()).map(shape).collect();
        self.resume(&mut run, limits)?;
        Ok(run)
    }

    fn finish(&mut self) -> Result<TargetModel> {
        self.sample.restore(self.posterior()?)
    }

    fn conclude(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Conclusion> {
        let run = self.solve(params, limits)?;
        self.conclusion(run, limits)
    }
}
