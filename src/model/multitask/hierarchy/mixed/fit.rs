//! A mixed model on its backend, and Newton's method for its effects at given variances.

use ndarray::{Array2, s};

use super::super::Sample;
use super::super::covariance::{Bounds, Prior};
use super::equations::{Equations, Penalties};
use super::tiers::{SharedBasis, Tiers};
use super::variances::Variances;
use crate::backend::Backend;
use crate::data::{Loss, epsilon};
use crate::error::{Error, Result};
use crate::solver::Limits;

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

pub(super) struct MixedFit<'a, B: Backend> {
    pub backend: B,
    pub sample: &'a Sample,
    pub tiers: Tiers,
    pub basis: SharedBasis,
    pub equations: Equations<B>,
    pub variances: Variances,
    pub is_dispersed: bool,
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

    pub fn bounds(&self) -> Bounds {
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
    pub fn first_shared(&self) -> usize {
        self.tiers.shared.start * self.sample.contrasts
    }

    /// The number of leading dense unknowns that the likelihood integrates over.
    pub fn integrated(&self) -> usize {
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
    pub fn settle(&mut self, limits: &Limits) -> Result<f64> {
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

    pub fn least_dispersion(&self) -> f64 {
        if self.sample.loss == Loss::Squared {
            Bounds::least_noise(epsilon::<B::Real>())
        } else {
            1.0
        }
    }
}
