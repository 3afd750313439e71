//! A learned distribution of rows, on the host. It fills new rows and draws their missing entries.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::factors::FactorModel;
use super::form::Form;
use super::mixture::Mixtures;
use super::rows::{Chunks, Inferred};
use crate::backend::{Backend, Engine, host, on_engine};
use crate::error::Result;
use crate::model::completion::moment::{Moment, restored, standardised};

/// Its arguments and results are `[variables, rows]`, in the solver's units. NaN is missing.
#[derive(Clone, Debug)]
pub(crate) struct Gaussians {
    pub moments: Vec<Moment>,
    pub form: Form,
}

impl Form {
    fn infer(&self, engine: &Engine, values: ArrayView2<f64>, in_full: bool) -> Result<Inferred> {
        let flat: Vec<f64> = values.iter().copied().collect();
        on_engine!(engine, |backend| self.infer_on(
            &backend,
            &flat,
            values.nrows(),
            in_full
        ))
    }

    fn infer_on<B: Backend>(
        &self,
        backend: &B,
        values: &[f64],
        variables: usize,
        in_full: bool,
    ) -> Result<Inferred> {
        match self {
            Self::Mixtures {
                weights,
                means,
                covariances,
            } => {
                let chunks = Chunks::new(backend, values, variables, None);
                chunks.infer(
                    backend,
                    &mut Mixtures::new(backend, &chunks, weights, means, covariances),
                    in_full,
                )
            }
            Self::Factors { loadings, noise } => {
                let chunks = Chunks::new(backend, values, variables, Some(loadings.ncols()));
                chunks.infer(
                    backend,
                    &mut FactorModel::new(backend, &chunks, loadings, noise),
                    in_full,
                )
            }
        }
    }

    /// Returns one component as a model, and `count` draws of its deviation from its mean.
    fn component(&self, at: usize, count: usize, random: &mut ChaCha8Rng) -> (Self, Array2<f64>) {
        let mut normal = |rows| {
            Array2::<f64>::from_shape_simple_fn((rows, count), || random.sample(StandardNormal))
        };
        let by_row = |variances: Array1<f64>| {
            variances
                .mapv(|variance| variance.max(0.0).sqrt())
                .insert_axis(Axis(1))
        };
        match self {
            Self::Mixtures {
                means, covariances, ..
            } => {
                let (values, basis) =
                    host::eigenvectors(covariances.index_axis(Axis(0), at).to_owned());
                let alone = Self::Mixtures {
                    weights: Array2::ones((1, 1)),
                    means: means.slice(s![at..=at, ..]).to_owned(),
                    covariances: covariances.slice(s![at..=at, .., ..]).to_owned(),
                };
                (
                    alone,
                    basis
                        .t()
                        .dot(&(normal(values.len()) * by_row(values.into()))),
                )
            }
            Self::Factors { loadings, noise } => {
                let common = loadings.dot(&normal(loadings.ncols()));
                (
                    self.clone(),
                    common + normal(noise.len()) * by_row(noise.clone()),
                )
            }
        }
    }
}

impl Gaussians {
    /// Whether the parts agree, as those from a file may not.
    pub fn is_consistent(&self, variables: usize) -> bool {
        self.moments.len() == variables
            && match &self.form {
                Form::Mixtures {
                    weights,
                    means,
                    covariances,
                } => {
                    !weights.is_empty()
                        && means.dim() == (weights.len(), variables)
                        && covariances.dim() == (weights.len(), variables, variables)
                }
                Form::Factors { loadings, noise } => {
                    loadings.ncols() > 0 && [loadings.nrows(), noise.len()] == [variables; 2]
                }
            }
    }

    fn mapped(
        &self,
        values: impl Into<Array1<f64>>,
        rule: impl Fn(f64, Moment) -> f64,
    ) -> Array2<f64> {
        let (values, variables) = (values.into(), self.moments.len());
        let shape = (variables, values.len() / variables);
        let mut values = values
            .into_shape_with_order(shape)
            .expect("the shape is the array's");
        for (mut values, &moment) in values.rows_mut().into_iter().zip(&self.moments) {
            values.mapv_inplace(|value| rule(value, moment));
        }
        values
    }

    fn standardised(&self, values: ArrayView2<f64>) -> Array2<f64> {
        self.mapped(Array1::from_iter(values.iter().copied()), standardised)
    }

    fn restored(&self, values: impl Into<Array1<f64>>) -> Array2<f64> {
        self.mapped(values, restored)
    }

    /// The means, and the deviations if they are wanted.
    pub fn fill(
        &self,
        engine: &Engine,
        values: ArrayView2<f64>,
        with_deviations: bool,
    ) -> Result<[Array2<f64>; 2]> {
        let inferred =
            self.form
                .infer(engine, self.standardised(values).view(), with_deviations)?;
        let deviations = self.mapped(inferred.variances, |variance, [_, deviation]| {
            variance.max(0.0).sqrt() * deviation
        });
        Ok([self.restored(inferred.means), deviations])
    }

    /// Draws each row's missing entries by Matheron's rule: an unconditional draw, plus the conditional
    /// mean given the observations less that draw.
    pub fn draw(
        &self,
        engine: &Engine,
        values: ArrayView2<f64>,
        random: &mut ChaCha8Rng,
    ) -> Result<Array2<f64>> {
        let (mut values, rows) = (self.standardised(values), values.ncols());
        let memberships = self.form.infer(engine, values.view(), true)?.memberships;
        let mut members = vec![Vec::new(); memberships.len() / rows];
        for row in 0..rows {
            let mut left: f64 = random.random();
            let passes = |at: &usize| {
                left -= memberships[at * rows + row];
                left < 0.0
            };
            let chosen = (0..members.len()).find(passes).unwrap_or(members.len() - 1);
            members[chosen].push(row);
        }
        for (at, members) in members
            .iter()
            .enumerate()
            .filter(|(_, rows)| !rows.is_empty())
        {
            let (alone, free) = self.form.component(at, members.len(), random);
            let rest = values.select(Axis(1), members) - &free;
            let filled = alone.infer(engine, rest.view(), false)?.means;
            for (((variable, place), free), filled) in free.indexed_iter().zip(filled) {
                values[[variable, members[place]]] = free + filled;
            }
        }
        Ok(self.restored(Array1::from_iter(values)))
    }
}
