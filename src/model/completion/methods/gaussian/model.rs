//! A learned distribution of rows, on the host. It fills new rows, and draws whole ones.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use rand_distr::weighted::WeightedIndex;

use super::factors::FactorModel;
use super::form::Form;
use super::mixture::Mixtures;
use super::rows::{Chunks, RowModel};
use crate::backend::{Backend, Engine, host, on_engine};
use crate::error::Result;
use crate::model::completion::Learned;
use crate::model::completion::moment::{Moment, mapped, restored, standardised};

/// Its arguments and results are `[variables, rows]`, in the solver's units. NaN is missing.
pub(super) struct Gaussians {
    moments: Vec<Moment>,
    form: Form,
}

impl Form {
    pub fn on<B: Backend>(&self, backend: &B, chunks: &Chunks<B>) -> Box<dyn RowModel<B>> {
        match self {
            Self::Mixtures {
                weights,
                means,
                covariances,
            } => Box::new(Mixtures::new(backend, chunks, weights, means, covariances)),
            Self::Factors { loadings, noise } => {
                Box::new(FactorModel::new(backend, chunks, loadings, noise))
            }
        }
    }
}

impl Gaussians {
    pub fn of(learned: &Learned, variables: usize) -> Result<Self> {
        Ok(Self {
            moments: learned.moments(variables)?,
            form: Form::of(learned, variables)?,
        })
    }

    /// The means, and the deviations if they are wanted.
    pub fn fill(
        &self,
        engine: &Engine,
        values: ArrayView2<f64>,
        with_deviations: bool,
    ) -> Result<[Array2<f64>; 2]> {
        let values = Vec::from_iter(mapped(
            values.iter().copied().collect(),
            &self.moments,
            standardised,
        ));
        let inferred = on_engine!(engine, |backend| {
            let chunks = Chunks::new(&backend, &values, self.moments.len(), self.form.rank());
            chunks.infer(
                &backend,
                &mut *self.form.on(&backend, &chunks),
                with_deviations,
            )
        })?;
        let deviation =
            |variance: f64, [_, deviation]: Moment| variance.max(0.0).sqrt() * deviation;
        Ok([
            mapped(inferred.means, &self.moments, restored),
            mapped(inferred.variances, &self.moments, deviation),
        ])
    }

    /// This `count` of independent rows.
    pub fn draw(&self, count: usize, random: &mut ChaCha8Rng) -> Result<Array2<f64>> {
        let normal = |shape: (usize, usize), random: &mut ChaCha8Rng| {
            Array2::<f64>::from_shape_simple_fn(shape, || random.sample(StandardNormal))
        };
        let roots = |variances: Array1<f64>| {
            variances
                .mapv(|variance| variance.max(0.0).sqrt())
                .insert_axis(Axis(1))
        };
        let mut rows = normal((self.moments.len(), count), random);
        match &self.form {
            Form::Factors { loadings, noise } => {
                rows = rows * roots(noise.clone())
                    + loadings.dot(&normal((loadings.ncols(), count), random))
            }
            Form::Mixtures {
                weights,
                means,
                covariances,
            } => {
                let components =
                    WeightedIndex::new(weights.iter()).map_err(|_| Learned::mismatch())?;
                let factor = |covariance: ArrayView2<f64>| {
                    let (values, basis) = host::eigenvectors(covariance.to_owned());
                    (basis * roots(values.into())).reversed_axes()
                };
                let factors = Vec::from_iter(covariances.outer_iter().map(factor));
                for mut row in rows.columns_mut() {
                    let at = random.sample(&components);
                    let drawn = factors[at].dot(&row) + means.row(at);
                    row.assign(&drawn);
                }
            }
        }
        Ok(mapped(
            rows.iter().copied().collect(),
            &self.moments,
            restored,
        ))
    }
}
