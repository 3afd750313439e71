//! Every task's posterior under one Gaussian, on the backend.

use ndarray::{Array1, Array2};

use super::super::Sample;
use super::super::covariance::Prior;
use super::super::factor::Factor;
use crate::backend::{Backend, BlockProduct, Entrywise, Matrices, Outputs, Product, Scaling};

#[derive(Clone)]
pub(super) struct Gaussian {
    pub share: f64,
    pub centre: Array1<f64>,
    pub prior: Prior,
}

pub(super) struct Posteriors<B: Backend> {
    /// Each task's posterior mean, less the cluster's centre.
    pub means: B::Array,
    /// Each task's posterior covariance, divided by the noise's variance.
    pub covariances: B::Array,
    /// Each task's weighted squared errors.
    pub squares: B::Array,
    /// The logarithm of each task's joint density with this cluster, and then its membership.
    pub memberships: B::Array,
}

pub(super) struct TaskRows<B: Backend> {
    pub factor: Factor<B>,
    rows: usize,
    targets: B::Array,
    weights: B::Array,
    curvatures: B::Array,
    moments: B::Array,
}

pub(super) fn send<B: Backend>(
    backend: &B,
    values: &ndarray::ArrayRef<f64, impl ndarray::Dimension>,
) -> B::Array {
    backend.upload_wide(values.iter().copied().collect())
}

impl<B: Backend> TaskRows<B> {
    pub fn new(backend: &B, sample: &Sample) -> Self {
        let (factor, rows) = (Factor::new(backend, sample, 0), sample.len());
        let weights = backend.upload_wide(sample.weights.clone());
        let mut weighted = backend.zeros(rows * factor.size);
        backend.scale(
            &Scaling::by_row(Matrices::one(rows, factor.size), 0),
            &weights,
            &factor.rows,
            &mut weighted,
        );
        let mut curvatures = backend.zeros(factor.blocks().len());
        let mut moments = backend.zeros(factor.levels * factor.size);
        factor.gather(backend, &weighted, factor.size, (&mut curvatures, 0));
        let weighted_targets = sample
            .targets
            .iter()
            .zip(&sample.weights)
            .map(|(target, weight)| target * weight);
        factor.gather(
            backend,
            &backend.upload_wide(weighted_targets.collect()),
            1,
            (&mut moments, 0),
        );
        Self {
            factor,
            rows,
            targets: backend.upload_wide(sample.targets.clone()),
            weights,
            curvatures,
            moments,
        }
    }

    /// The log densities omit terms that are the same in every cluster.
    fn under(&self, backend: &B, gaussian: &Gaussian, noise: f64) -> Posteriors<B> {
        let (factor, tasks, size) = (&self.factor, self.factor.levels, self.factor.size);
        let centre = send(backend, &gaussian.centre);
        let penalty = send(backend, &(&gaussian.prior.precision * noise));
        let mut matrices = backend.duplicate(&self.curvatures, tasks * size * size);
        let mut means = backend.duplicate(&self.moments, tasks * size);
        factor.add_to_each(backend, &penalty, size * size, &mut matrices);
        let at_centre = |rows| Product::packed(Matrices::one(rows, size), Matrices::one(size, 1));
        backend.product(
            &at_centre(tasks * size).times(-1.0).keeping(1.0),
            &self.curvatures,
            &centre,
            &mut means,
        );
        let (mut covariances, mut logarithms) =
            (backend.zeros(tasks * size * size), backend.zeros(tasks));
        let outputs = Outputs::solutions(&mut means, 1).with_inverses(&mut covariances);
        backend.solve(
            &factor.systems,
            &matrices,
            outputs.with_log_determinants(&mut logarithms),
        );

        let mut errors = backend.duplicate(&self.targets, self.rows);
        backend.product(
            &at_centre(self.rows).keeping(-1.0),
            &factor.rows,
            &centre,
            &mut errors,
        );
        factor.spread(backend, (&means, 0), 1, &mut errors);
        let (mut weighted, mut squares) =
            (backend.duplicate(&errors, self.rows), backend.zeros(tasks));
        backend.entrywise(Entrywise::Multiply, &mut weighted, &[&self.weights], None);
        factor.inner_products(backend, [&errors, &weighted], &mut squares);

        let constant =
            gaussian.share.ln() - (gaussian.prior.log_determinant - size as f64 * noise.ln()) / 2.0;
        let (mut memberships, mut penalised) =
            (backend.filled(tasks, constant), backend.zeros(tasks * size));
        backend.combine(
            &mut memberships,
            1.0,
            &[(-0.5, &logarithms), (-0.5 / noise, &squares)],
        );
        backend.product(
            &Product::packed(Matrices::one(tasks, size), Matrices::one(size, size)),
            &means,
            &penalty,
            &mut penalised,
        );
        backend.contract(
            &factor.selves,
            &BlockProduct::new(1, size, 1).adding(-0.5 / noise),
            [&means, &penalised],
            &mut memberships,
        );
        Posteriors {
            means,
            covariances,
            squares,
            memberships,
        }
    }

    /// The posteriors under each Gaussian, and each task's log likelihood.
    pub fn expect(
        &self,
        backend: &B,
        mixture: &[Gaussian],
        noise: f64,
    ) -> (Vec<Posteriors<B>>, B::Array) {
        let mut all: Vec<_> = mixture
            .iter()
            .map(|gaussian| self.under(backend, gaussian, noise))
            .collect();
        let tasks = self.factor.levels;
        let mut largest = backend.duplicate(&all[0].memberships, tasks);
        let mut total = backend.zeros(tasks);
        for posterior in &all[1..] {
            backend.entrywise(
                Entrywise::Larger,
                &mut largest,
                &[&posterior.memberships],
                None,
            );
        }
        for posterior in &mut all {
            backend.combine(&mut posterior.memberships, 1.0, &[(-1.0, &largest)]);
            backend.entrywise(Entrywise::Exp, &mut posterior.memberships, &[], None);
            backend.combine(&mut total, 1.0, &[(1.0, &posterior.memberships)]);
        }
        for posterior in &mut all {
            backend.entrywise(
                Entrywise::Divide { shift: 0.0 },
                &mut posterior.memberships,
                &[&total],
                None,
            );
        }
        backend.entrywise(Entrywise::Log, &mut total, &[], None);
        backend.combine(&mut total, 1.0, &[(1.0, &largest)]);
        (all, total)
    }

    /// The sum over tasks of `len` numbers, each weighted by `gains`.
    pub fn total(&self, backend: &B, gains: &B::Array, values: &B::Array, len: usize) -> B::Array {
        let (tasks, mut out) = (self.factor.levels, backend.zeros(len));
        backend.product(
            &Product::packed(Matrices::one(1, tasks), Matrices::one(tasks, len)),
            gains,
            values,
            &mut out,
        );
        out
    }

    /// Sums over a cluster's members: their number, squares, means, means' outer products and covariances.
    pub fn sums(&self, backend: &B, posterior: &Posteriors<B>) -> [B::Array; 5] {
        let size = self.factor.size;
        let means = Matrices::one(self.factor.levels, self.factor.size);
        let (mut weighted, mut scatter) = (backend.zeros(means.len()), backend.zeros(size * size));
        backend.scale(
            &Scaling::by_row(means, 0),
            &posterior.memberships,
            &posterior.means,
            &mut weighted,
        );
        backend.product(
            &Product::packed(means.transposed(), means).symmetric(),
            &weighted,
            &posterior.means,
            &mut scatter,
        );
        let total = |values, len| self.total(backend, &posterior.memberships, values, len);
        [
            total(&self.factor.ones, 1),
            total(&posterior.squares, 1),
            total(&posterior.means, size),
            scatter,
            total(&posterior.covariances, size * size),
        ]
    }
}

pub(super) fn outer(vector: &Array1<f64>) -> Array2<f64> {
    Array2::from_shape_fn((vector.len(), vector.len()), |(row, col)| {
        vector[row] * vector[col]
    })
}
