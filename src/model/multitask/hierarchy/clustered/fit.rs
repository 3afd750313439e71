//! A mixture on its backend, and the iterations of EM from one start.

use ndarray::{Array1, Array2};

use super::super::covariance::{self, Bounds, Prior, Scatter, Shape, Spectrum};
use super::super::{Sample, shaped};
use super::tasks::{Gaussian, TaskRows};
use crate::backend::Backend;
use crate::data::{convert, epsilon};
use crate::error::{Error, Result};
use crate::solver::{Limits, Run};

/// The prior precision of a centre, which holds it where features are collinear or a cluster is empty.
const CENTRE_PRECISION: f64 = 0.1;

#[derive(Clone)]
pub(super) struct State {
    pub mixture: Vec<Gaussian>,
    pub noise: f64,
    /// The log likelihood of the state before the last step.
    pub likelihood: f64,
}

pub(super) struct ClusteredFit<'a, B: Backend> {
    pub backend: B,
    pub sample: &'a Sample,
    pub rows: TaskRows<B>,
    pub clusters: usize,
    pub seed: u64,
    pub state: State,
    /// The fit of one spherical Gaussian, from which the clusters start.
    pub single: Option<State>,
    /// From the last step: each centre's precision, and the mean squared error.
    pub precisions: Vec<Array2<f64>>,
    pub deviance: f64,
}

impl<'a, B: Backend> ClusteredFit<'a, B> {
    pub fn new(backend: B, sample: &'a Sample, clusters: usize, seed: u64) -> Self {
        let size = sample.size(0);
        let prior = Prior::first(size, 1, Bounds::of(epsilon::<B::Real>(), 1.0));
        Self {
            rows: TaskRows::new(&backend, sample),
            state: State {
                mixture: vec![Gaussian {
                    share: 1.0,
                    centre: Array1::zeros(size),
                    prior,
                }],
                noise: 0.5,
                likelihood: 0.0,
            },
            backend,
            sample,
            clusters,
            seed,
            single: None,
            precisions: Vec::new(),
            deviance: 0.0,
        }
    }

    /// Memberships need determinants, so the floor on a variance is higher than a mixed model's.
    pub fn bounds(&self, noise: f64) -> Bounds {
        Bounds::of(10.0 * epsilon::<B::Real>().max(1e-8), noise)
    }

    /// One iteration. Returns its change.
    fn step(&mut self, shape: &Shape) -> Result<f64> {
        let (backend, State { mixture, noise, .. }) = (&self.backend, &self.state);
        let (posteriors, likelihoods) = self.rows.expect(backend, mixture, *noise);
        let mut sums: Vec<B::Array> = posteriors
            .iter()
            .flat_map(|posterior| self.rows.sums(backend, posterior))
            .collect();
        sums.push(
            self.rows
                .total(backend, &self.rows.factor.ones, &likelihoods, 1),
        );
        let sums: Vec<Vec<f64>> = backend
            .read(&sums.iter().collect::<Vec<_>>())?
            .into_iter()
            .map(convert)
            .collect();
        if !sums.iter().flatten().all(|sum| sum.is_finite()) {
            return Err(Error::Numerical(
                "the variances overflowed; check the features' scale".into(),
            ));
        }
        let rows = self.sample.len() as f64;
        let tasks = self.rows.factor.levels as f64;
        let size = self.rows.factor.size;
        let (mut next, mut squares, mut determined, mut change) = (Vec::new(), 0.0, 0.0, 0.0_f64);
        self.precisions.clear();
        for (gaussian, [members, cluster_squares, means, scatter, covariances]) in
            mixture.iter().zip(sums.as_chunks().0)
        {
            let scatter = Scatter {
                levels: members[0],
                means: shaped((size, size), scatter.clone()),
                covariances: shaped((size, size), covariances.clone()) * *noise,
            };
            let (prior, moved) = gaussian.prior.step(&scatter, shape, self.bounds(*noise));
            let precision = &gaussian.prior.precision;
            let seen = precision * members[0] - precision.dot(&scatter.covariances).dot(precision);
            let known = Spectrum::of(&seen);
            let prior_mean = self.single.as_ref().map_or(Array1::zeros(size), |single| {
                single.mixture[0].centre.clone()
            });
            let gradient = precision.dot(&Array1::from(means.clone()))
                - (&gaussian.centre - prior_mean) * CENTRE_PRECISION;
            let shift = known
                .map(|value| (value.max(0.0) + CENTRE_PRECISION).recip())
                .dot(&gradient);
            self.precisions
                .push(known.map(|value| value.max(0.0) + CENTRE_PRECISION));
            change = change
                .max(moved * (members[0] * mixture.len() as f64 / tasks).min(1.0))
                .max((shift.dot(&gradient).abs() / rows).sqrt());
            squares += cluster_squares[0];
            determined += gaussian.prior.determined(&scatter).diag().sum();
            next.push(Gaussian {
                share: (members[0] + 1.0) / (tasks + mixture.len() as f64),
                centre: &gaussian.centre + shift,
                prior,
            });
        }
        let stepped = covariance::noise(
            squares,
            rows - determined,
            self.single.as_ref().map(|single| single.noise),
        )
        .max(10.0 * Bounds::least_noise(epsilon::<B::Real>()));
        change = change.max((stepped / noise - 1.0).abs());
        self.deviance = squares / rows;
        self.state = State {
            mixture: next,
            noise: stepped,
            likelihood: sums[sums.len() - 1][0] - rows / 2.0 * noise.ln(),
        };
        Ok(change)
    }

    pub fn converge(&mut self, shape: &Shape, limits: &Limits) -> Result<Run> {
        let mut run = Run::new();
        loop {
            let change = self.step(shape)?;
            if run.record(limits, change, change).is_break() {
                return Ok(run);
            }
        }
    }
}
