//! Turns a fitted mixture into a hierarchy, by the mean and covariance of each task and of an unseen one.

use ndarray::{Array1, Array2, Array3, Axis, s};

use super::super::covariance::Spectrum;
use super::super::{Clusters, Effects, Hierarchy, Spreads, shaped};
use super::fit::ClusteredFit;
use super::tasks::{outer, send};
use crate::backend::{Backend, BlockProduct, Matrices, Scaling};
use crate::error::Result;

impl<B: Backend> ClusteredFit<'_, B> {
    /// Each task's weights less `shared`.
    pub(super) fn effects(&self, shared: &Array1<f64>) -> Result<Effects> {
        let backend = &self.backend;
        let factor = &self.rows.factor;
        let mixture = &self.state.mixture;
        let noise = self.state.noise;
        let (tasks, size) = (factor.levels, factor.size);
        let rows = Scaling::by_row(Matrices::one(tasks, size), 0);
        let blocks = Scaling::by_row(Matrices::one(tasks, size * size), 0);
        let mut posteriors = self.rows.expect(backend, mixture, noise).0;
        let mut means = backend.zeros(tasks * size);
        for (posterior, gaussian) in posteriors.iter_mut().zip(mixture) {
            factor.add_to_each(
                backend,
                &send(backend, &(&gaussian.centre - shared)),
                size,
                &mut posterior.means,
            );
            backend.scale(
                &rows.adding(1.0),
                &posterior.memberships,
                &posterior.means,
                &mut means,
            );
        }
        let mut covariances = backend.zeros(tasks * size * size);
        let mut memberships = Array2::zeros((tasks, mixture.len()));
        for (posterior, mut column) in posteriors.iter_mut().zip(memberships.columns_mut()) {
            backend.combine(&mut posterior.means, 1.0, &[(-1.0, &means)]);
            let about_the_mean = BlockProduct {
                keep: noise,
                ..BlockProduct::new(size, 1, size)
            };
            backend.contract(
                &factor.selves,
                &about_the_mean,
                [&posterior.means, &posterior.means],
                &mut posterior.covariances,
            );
            backend.scale(
                &blocks.adding(1.0),
                &posterior.memberships,
                &posterior.covariances,
                &mut covariances,
            );
            column.assign(&Array1::from(backend.read_wide(&posterior.memberships)?));
        }
        let [means, covariances] = backend.read_all([&means, &covariances])?;
        Ok(Effects {
            means: shaped((tasks, size), means),
            covariances: shaped((tasks, size, size), covariances),
            memberships,
        })
    }

    /// The result is in the solver's units, with the largest cluster first.
    pub(super) fn posterior(&self) -> Result<Hierarchy> {
        let (sample, mixture, size) = (self.sample, &self.state.mixture, self.rows.factor.size);
        let mut order: Vec<usize> = (0..mixture.len()).collect();
        order.sort_by(|&a, &b| mixture[b].share.total_cmp(&mixture[a].share));
        let centre = mixture.iter().fold(Array1::zeros(size), |sum, gaussian| {
            sum + &gaussian.centre * gaussian.share
        });
        let [mut prior, mut covariance] = [(); 2].map(|()| Array2::zeros((size, size)));
        for (gaussian, precision) in mixture.iter().zip(&self.precisions) {
            let between = outer(&(&gaussian.centre - &centre));
            prior.scaled_add(gaussian.share, &(&gaussian.prior.covariance + &between));
            covariance.scaled_add(
                gaussian.share.powi(2),
                &Spectrum::of(precision).map(f64::recip),
            );
            covariance.scaled_add(gaussian.share / self.rows.factor.levels as f64, &between);
        }
        let mut effects = self.effects(&centre)?;
        effects.memberships = effects.memberships.select(Axis(1), &order);
        let mut term = sample.term(0, prior, effects, size);
        let root = Spectrum::of(&covariance).map(|value| value.max(0.0).sqrt());
        // A known task's covariance is that of its whole weights.
        term.loadings -= &root;
        let mut shared = Array2::zeros((sample.rows.ncols(), 1));
        let mut loadings = Array2::zeros((sample.rows.ncols(), size));
        for (at, &feature) in term.grouping.features.iter().enumerate() {
            shared[[feature, 0]] = centre[at];
            loadings.slice_mut(s![feature, ..]).assign(&root.row(at));
        }
        Ok(Hierarchy {
            shared,
            loadings,
            span: None,
            terms: vec![term],
            clusters: Some(Clusters {
                shares: order.iter().map(|&at| mixture[at].share).collect(),
                centres: Array2::from_shape_fn((order.len(), size), |(at, feature)| {
                    mixture[order[at]].centre[feature] - centre[feature]
                }),
                covariances: Array3::from_shape_fn((order.len(), size, size), |(at, row, col)| {
                    mixture[order[at]].prior.covariance[[row, col]]
                }),
            }),
            spreads: Spreads {
                dispersion: self.state.noise,
                latent_noise: self.state.noise,
                shared_prior: None,
                random_sources: 0,
                deviance: self.deviance,
                mean_weight: sample.mean_weight,
            },
        })
    }
}
