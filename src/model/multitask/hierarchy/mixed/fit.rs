//! A mixed model on its backend, and Newton's method for its effects at given variances.

use ndarray::{Array2, s};

use super::super::Sample;
use super::super::covariance::{Bounds, Prior, Shape};
use super::classes;
use super::equations::{Equations, Penalties};
use super::tiers::{SharedBasis, Tiers};
use super::variances::Variances;
use crate::backend::Backend;
use crate::data::{Loss, epsilon};
use crate::error::{Error, Result};
use crate::model::multitask::Likelihood;
use crate::solver::Limits;

/// The prior precision of a free weight. Classes that can be separated need a little more.
const FREE: f64 = 1e-10;
const NEARLY_FREE: f64 = 1e-2;
/// Weights that separate the classes are still moving after so many Newton steps, and others are not.
const STEPS_TO_SEPARATE: usize = 5;
/// The greatest variance of a logit or a log rate. It only keeps the arithmetic finite.
const MOST_VARIANCE: f64 = 1e4;
/// The greatest that a shrunken covariance may reach. Laplace's likelihood overrates slopes that settle every
/// outcome of their task, and such slopes predict badly.
const MOST_SHRUNKEN_VARIANCE: f64 = 25.0;
/// The trust radius of a Newton step in the predictions starts here, and halves down to the least.
const FIRST_RADIUS: f64 = 4.0;
const LEAST_RADIUS: f64 = 0.5;
/// After a Newton step shorter than this, the effects are accurate enough to step the variances.
const SETTLED: f64 = 0.3;
const MOST_NEWTON_STEPS: usize = 20;

pub(super) struct MixedFit<'a, B: Backend> {
    pub backend: B,
    pub sample: &'a Sample,
    pub tiers: Tiers,
    pub basis: SharedBasis,
    /// One set, or one for each class that is fitted apart.
    pub parts: Vec<Equations<B>>,
    /// The prior precision of a free weight.
    free: f64,
    /// The family of each term's covariance in the last solve.
    pub shapes: Vec<Shape>,
    /// That of the last Newton step.
    tolerance: f64,
    pub variances: Variances,
    pub is_dispersed: bool,
    /// Whether `nu` shrinks the covariances.
    pub is_shrunken: bool,
    /// Each term's spherical or diagonal covariance, to which it is shrunk.
    pub targets: Option<Vec<Array2<f64>>>,
    /// The dispersion that was fitted with those targets.
    pub anchor: Option<f64>,
}

impl<'a, B: Backend> MixedFit<'a, B> {
    pub fn new(backend: B, sample: &'a Sample, tiers: Tiers, is_dispersed: bool) -> Self {
        let basis = SharedBasis::of(sample);
        let bounds = Bounds::of(epsilon::<B::Real>(), 1.0);
        let first = |term| Prior::first(sample.size(term), sample.contrasts, bounds);
        let shared = Array2::from_elem((1, 1), 2.0 / sample.shared.len().max(1) as f64);
        let priors = (0..sample.terms.len())
            .map(first)
            .chain(basis.is_shrunk.then(|| Prior::new(&shared, bounds)));
        let (columns, is_regression) = (basis.expand(sample, &tiers), sample.loss == Loss::Squared);
        let is_restricted = is_regression && sample.likelihood != Some(Likelihood::Ml);
        let integrated = sample.contrasts
            * match is_restricted || basis.is_shrunk {
                true => columns.ncols(),
                false => tiers.shared.start,
            };
        let part = |part| {
            Equations::new(
                &backend,
                (sample, part),
                &tiers.sparse,
                &columns,
                integrated,
            )
        };
        Self {
            parts: (0..sample.parts).map(part).collect(),
            free: if is_regression { FREE } else { NEARLY_FREE },
            shapes: Vec::new(),
            tolerance: 0.0,
            variances: Variances {
                priors: priors.collect(),
                dispersion: if is_regression { 0.5 } else { 1.0 },
            },
            backend,
            sample,
            tiers,
            basis,
            is_dispersed,
            is_shrunken: false,
            targets: None,
            anchor: None,
        }
    }

    pub fn bounds(&self) -> Bounds {
        let epsilon = epsilon::<B::Real>();
        match self.sample.loss {
            Loss::Squared => Bounds::of(epsilon, self.variances.dispersion),
            _ => Bounds {
                most: if self.is_shrunken {
                    MOST_SHRUNKEN_VARIANCE
                } else {
                    MOST_VARIANCE
                },
                ..Bounds::of(epsilon, 1.0)
            },
        }
    }

    /// The first dense unknown of the shared weights.
    pub fn first_shared(&self) -> usize {
        self.tiers.shared.start * self.sample.contrasts
    }

    pub fn penalties(&self) -> Penalties<B> {
        let (Variances { priors, dispersion }, sample) = (&self.variances, self.sample);
        let (order, shared) = (self.parts[0].order, self.first_shared());
        let mut dense = Array2::eye(order) * self.free;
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

    /// One Newton step on each part. Returns the longest, and whether any was solved too roughly.
    fn step_effects(&mut self, penalties: &Penalties<B>, radius: f64) -> Result<(f64, bool)> {
        let (backend, dispersion) = (&self.backend, self.variances.dispersion);
        let (mut longest, mut is_rough, tolerance) = (0.0_f64, false, self.tolerance);
        let mut step = |equations: &mut Equations<B>| {
            equations.factor(backend, penalties, tolerance)?;
            let mut halfway = equations.solve_forward(backend, None, Some(penalties))?;
            if !equations.link.is_quadratic() {
                equations.measure_skew(backend, dispersion)?;
            }
            equations.follow_skew(backend, &mut halfway);
            let (distance, rough) = equations.step(backend, halfway, radius)?;
            (longest, is_rough) = (longest.max(distance), is_rough || rough);
            match distance.is_finite() {
                true => Ok(()),
                false => Err(Error::Numerical(
                    "the weights overflowed; check the features' scale".into(),
                )),
            }
        };
        if let [whole] = &mut self.parts[..] {
            step(whole)?;
            whole.link.refresh(backend);
        } else {
            classes::sweep(backend, &mut self.parts, step)?;
            classes::centre(backend, &mut self.parts);
        }
        Ok((longest, is_rough))
    }

    /// Brings the effects near their optimum. Returns the length of the last Newton step.
    pub fn settle(&mut self, limits: &Limits) -> Result<f64> {
        self.settle_within(MOST_NEWTON_STEPS, limits)
    }

    fn settle_within(&mut self, steps: usize, limits: &Limits) -> Result<f64> {
        let (penalties, mut distance, mut radius) = (self.penalties(), f64::INFINITY, FIRST_RADIUS);
        self.tolerance = limits.stopping.tolerance;
        for _ in 0..steps {
            let (before, is_rough);
            (before, (distance, is_rough)) = (distance, self.step_effects(&penalties, radius)?);
            if distance > before {
                radius = LEAST_RADIUS.max(radius / 2.0);
            }
            if (distance < SETTLED && !is_rough) || limits.watch.poll(limits.stage) {
                break;
            }
        }
        Ok(distance)
    }

    /// Moves the effects from their mode to their mean, with the variances and the free weights held. That is
    /// where the equations hold for probabilities or counts that are averaged over the posterior.
    pub fn average_effects(&mut self) -> Result<()> {
        let (penalties, backend) = (self.penalties(), &self.backend);
        let equations = &mut self.parts[0];
        let loadings = equations.row_loadings(backend);
        let covariances = equations.row_covariances(backend, &loadings, self.variances.dispersion);
        equations.link.variances = Some(equations.link.typical_variances(backend, &covariances));
        // A wide posterior has its mean far from its mode, so the radius grows for as long as the steps shrink.
        let (mut radius, mut before) = (FIRST_RADIUS, f64::INFINITY);
        for _ in 0..MOST_NEWTON_STEPS {
            equations.link.refresh(backend);
            equations.factor(backend, &penalties, self.tolerance)?;
            let mut halfway = equations.solve_forward(backend, None, Some(&penalties))?;
            equations.split_off_free(backend, &mut halfway);
            let (distance, is_rough) = equations.step(backend, halfway, radius)?;
            // The error that a Newton step leaves is about its square.
            if distance.powi(2) < 10.0 * self.tolerance && !is_rough {
                break;
            }
            (radius, before) = (
                radius * if distance < before { 2.0 } else { 0.25 },
                distance,
            );
        }
        equations.link.variances = None;
        Ok(())
    }

    /// Takes the weak prior off the shared weights, unless they then run off. Returns whether it did.
    pub fn free_shared_weights(&mut self, limits: &Limits) -> Result<bool> {
        let snapshot = self.parts[0].snapshot(&self.backend);
        self.free = FREE;
        match self.settle_within(STEPS_TO_SEPARATE, limits) {
            Ok(distance) if distance < SETTLED => Ok(true),
            Ok(_) | Err(Error::Numerical(_)) => {
                self.free = NEARLY_FREE;
                self.parts[0].restore(&self.backend, &snapshot);
                self.settle(limits).map(|_| false)
            }
            Err(error) => Err(error),
        }
    }

    pub fn least_dispersion(&self) -> f64 {
        if self.sample.loss == Loss::Squared {
            Bounds::least_noise(epsilon::<B::Real>())
        } else {
            1.0
        }
    }
}
