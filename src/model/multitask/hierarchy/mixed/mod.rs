//! The linear and generalised mixed model: `u_k ~ N(0, D_k)` for each term.
//!
//! An iteration solves for the effects, and steps each `D_k` and the dispersion. A regression's
//! variances maximise the restricted likelihood, and those of other losses Laplace's.

mod coupling;
mod equations;
mod link;
mod posterior;
mod sparse;
mod tiers;
mod variances;

use ndarray::{Array2, s};

use self::equations::{Equations, Penalties};
use self::tiers::{SharedBasis, Tiers};
use self::variances::{Squarem, Variances};
use super::covariance::{Bounds, Prior, Shape, noise};
use super::{Effects, Hierarchy, HierarchyPath, Sample};
use crate::backend::{Backend, Engine, on_engine};
use crate::data::{Loss, epsilon};
use crate::error::{Error, Result};
use crate::model::multitask::MultiTaskParams;
use crate::solver::{Limits, Run, Status};

/// The prior precision of a free weight. Classes that can be separated need a little more.
const FREE: f64 = 1e-10;
const NEARLY_FREE: f64 = 1e-2;
/// The greatest variance of a logit or a log rate. Classes that tasks separate would raise it for ever.
const MOST_VARIANCE: f64 = 25.0;
/// The trust radius of a Newton step in the predictions starts here, and halves down to the least.
const FIRST_RADIUS: f64 = 4.0;
const LEAST_RADIUS: f64 = 0.5;
/// After a Newton step shorter than this, the effects are accurate enough to step the variances.
const SETTLED: f64 = 0.3;
const MOST_NEWTON_STEPS: usize = 20;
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
    let numbers = blocks
        + rows as f64 * (3.0 * contrasts as f64 * (order as f64 + effects) + crossed)
        + 8.0 * (order as f64).powi(2);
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
) -> Result<(Vec<Effects>, Run)> {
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
        Ok((
            fit.posterior()?
                .terms
                .into_iter()
                .map(|term| term.effects)
                .collect(),
            run,
        ))
    })
}

struct MixedFit<'a, B: Backend> {
    backend: B,
    sample: &'a Sample,
    tiers: Tiers,
    basis: SharedBasis,
    equations: Equations<B>,
    variances: Variances,
    is_dispersed: bool,
    /// Each term's spherical or diagonal covariance, to which it is shrunk.
    targets: Option<Vec<Array2<f64>>>,
    /// The dispersion that was fitted with those targets.
    anchor: Option<f64>,
}

impl<'a, B: Backend> MixedFit<'a, B> {
    fn new(backend: B, sample: &'a Sample, tiers: Tiers, is_dispersed: bool) -> Self {
        let (basis, bounds) = (
            SharedBasis::of(sample),
            Bounds::of(epsilon::<B::Real>(), 1.0),
        );
        let first = |term| Prior::first(sample.size(term), sample.contrasts, bounds);
        let shared = Array2::from_elem((1, 1), 2.0 / sample.shared.len().max(1) as f64);
        let priors = (0..sample.terms.len())
            .map(first)
            .chain(basis.is_shrunk.then(|| Prior::new(&shared, bounds)));
        Self {
            equations: Equations::new(
                &backend,
                sample,
                &tiers.sparse,
                basis.expand(sample, &tiers),
            ),
            variances: Variances {
                priors: priors.collect(),
                dispersion: if sample.loss == Loss::Squared {
                    0.5
                } else {
                    1.0
                },
            },
            backend,
            sample,
            tiers,
            basis,
            is_dispersed,
            targets: None,
            anchor: None,
        }
    }

    fn bounds(&self) -> Bounds {
        let epsilon = epsilon::<B::Real>();
        match self.sample.loss {
            Loss::Squared => Bounds::of(epsilon, self.variances.dispersion),
            _ => Bounds {
                most: MOST_VARIANCE,
                ..Bounds::of(epsilon, 1.0)
            },
        }
    }

    /// The first dense unknown of the shared weights.
    fn first_shared(&self) -> usize {
        self.tiers.shared.start * self.sample.contrasts
    }

    /// The number of leading dense unknowns that the likelihood integrates over.
    fn integrated(&self) -> usize {
        match self.sample.loss == Loss::Squared || self.basis.is_shrunk {
            true => self.equations.order,
            false => self.first_shared(),
        }
    }

    fn penalties(&self) -> Penalties<B> {
        let (Variances { priors, dispersion }, sample) = (&self.variances, self.sample);
        let (order, shared) = (self.equations.order, self.first_shared());
        let free = if sample.loss == Loss::Squared {
            FREE
        } else {
            NEARLY_FREE
        };
        let mut dense = Array2::eye(order) * free;
        for &(term, first) in &self.tiers.dense {
            for start in (first * sample.contrasts..)
                .step_by(sample.size(term))
                .take(sample.terms[term].1.count)
            {
                let block = start..start + sample.size(term);
                dense
                    .slice_mut(s![block.clone(), block])
                    .assign(&priors[term].precision);
            }
        }
        if let Some(prior) = priors.get(sample.terms.len()) {
            dense
                .diag_mut()
                .slice_mut(s![shared + sample.contrasts..])
                .fill(prior.precision[[0, 0]]);
        }
        let send = |precision: &Array2<f64>| {
            self.backend
                .upload_wide(precision.iter().map(|entry| entry * dispersion).collect())
        };
        Penalties {
            sparse: self
                .tiers
                .sparse
                .iter()
                .map(|&term| send(&priors[term].precision))
                .collect(),
            dense: send(&dense),
        }
    }

    /// Brings the effects near their optimum. Returns the length of the last Newton step.
    fn settle(&mut self, limits: &Limits) -> Result<f64> {
        let (penalties, factor_cols, mut distance) =
            (self.penalties(), self.integrated(), f64::INFINITY);
        let (backend, equations) = (&self.backend, &mut self.equations);
        let mut radius = FIRST_RADIUS;
        for _ in 0..MOST_NEWTON_STEPS {
            equations.factor(backend, &penalties, limits.stopping.tolerance)?;
            let (before, is_rough);
            (before, (distance, is_rough)) =
                (distance, equations.step(backend, &penalties, radius)?);
            if distance > before {
                radius = LEAST_RADIUS.max(radius / 2.0);
            }
            if !distance.is_finite() {
                return Err(Error::Numerical(
                    "the weights overflowed; check the features' scale".into(),
                ));
            }
            if !equations.link.is_quadratic() {
                equations.measure_variances(backend, self.variances.dispersion, factor_cols);
            }
            equations.link.refresh(backend);
            if (distance < SETTLED && !is_rough) || limits.watch.poll(limits.stage) {
                break;
            }
        }
        Ok(distance)
    }

    fn least_dispersion(&self) -> f64 {
        if self.sample.loss == Loss::Squared {
            Bounds::least_noise(epsilon::<B::Real>())
        } else {
            1.0
        }
    }

    /// One plain step of the variances, and its relative change.
    fn step(&self, shapes: &[Shape]) -> Result<(Variances, f64)> {
        let (Variances { priors, dispersion }, bounds) = (&self.variances, self.bounds());
        let (scatters, squares) = self.scatters()?;
        let shapes = shapes.iter().chain([&Shape::Spherical(1)]);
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
        let free = if self.basis.is_shrunk {
            1
        } else {
            self.basis.rows.nrows()
        };
        // With no row to spare, the noise stays at its first guess.
        if self.is_dispersed && self.sample.len() > free {
            let random: f64 = priors
                .iter()
                .zip(&scatters)
                .map(|(prior, scatter)| prior.determined(scatter).diag().sum())
                .sum();
            next.dispersion = noise(
                squares,
                (self.sample.len() - free) as f64 - random,
                self.anchor,
            )
            .max(self.least_dispersion());
        }
        let change = changes
            .into_iter()
            .fold((next.dispersion / dispersion - 1.0).abs(), f64::max);
        Ok((next, change))
    }

    /// Ends with the effects solved at the variances that it keeps.
    fn converge(&mut self, shapes: &[Shape], limits: &Limits) -> Result<Run> {
        let (mut run, mut squarem) = (Run::new(), Squarem::new());
        loop {
            let distance = self.settle(limits)?;
            let (next, change) = self.step(shapes)?;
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
}

impl<B: Backend> HierarchyPath for MixedFit<'_, B> {
    fn solve(&mut self, params: &MultiTaskParams, limits: &Limits) -> Result<Run> {
        let (sample, nu, mut run) = (self.sample, params.nu.unwrap_or(0.0), Run::new());
        let shape = if params.diagonal == Some(true) {
            Shape::Diagonal
        } else {
            Shape::Spherical
        };
        let simple = vec![shape(sample.contrasts); sample.terms.len()];
        if (0..sample.terms.len()).all(|term| sample.size(term) == 1) {
            return self.converge(&simple, limits);
        }
        if self.targets.is_none() && nu > 0.0 {
            let mut rough = *limits;
            rough.stopping.tolerance = limits.stopping.tolerance.max(TARGET_TOLERANCE);
            rough.stopping.max_iterations = limits.stopping.max_iterations.div_ceil(2);
            run = self.converge(&simple, &rough)?;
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
        let shapes: Vec<Shape> = (0..sample.terms.len()).map(shape).collect();
        let mut rest = *limits;
        rest.stopping.max_iterations -= run.history.len();
        run.extend(self.converge(&shapes, &rest)?);
        Ok(run)
    }

    fn finish(&mut self) -> Result<Hierarchy> {
        self.sample.restore(self.posterior()?)
    }
}
