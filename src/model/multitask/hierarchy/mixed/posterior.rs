//! Reads a mixed model's posterior from the backend: its sums for a step, and all of it at the end.

use std::f64::consts::PI;

use ndarray::{Array1, Array2, Array3, Axis, s};

use super::super::covariance::Scatter;
use super::super::{Effects, Hierarchy, Spreads, Term, shaped};
use super::fit::MixedFit;
use crate::backend::{Backend, Matrices, Product};
use crate::data::{Loss, convert};
use crate::error::{Error, Result};

/// One read of the dense part.
struct Dense {
    sums: Vec<f64>,
    effects: Array1<f64>,
    /// The covariance factor, divided by the noise's standard deviation.
    loadings: Array2<f64>,
    /// The arrays that were read with it.
    others: std::vec::IntoIter<Vec<f64>>,
}

impl<B: Backend> MixedFit<'_, B> {
    fn read_with(&self, others: &[B::Array]) -> Result<Dense> {
        let equations = &self.equations;
        let wanted: Vec<&B::Array> = [&equations.link.sums, &equations.effects, &equations.root]
            .into_iter()
            .chain(others)
            .collect();
        let mut read: Vec<Vec<f64>> = self
            .backend
            .read(&wanted)?
            .into_iter()
            .map(convert)
            .collect();
        if !read.iter().flatten().all(|value| value.is_finite()) {
            return Err(Error::Numerical(
                "the variances overflowed; check the features' scale".into(),
            ));
        }
        let others = read.split_off(3).into_iter();
        let [sums, effects, root] = read.try_into().expect("three were kept");
        Ok(Dense {
            sums,
            effects: effects.into(),
            loadings: shaped((equations.order, equations.order), root).reversed_axes(),
            others,
        })
    }

    /// Returns the scatter for each prior, and Pearson's sum of squares.
    pub(super) fn scatters(&self) -> Result<(Vec<Scatter>, f64)> {
        let (backend, sample, factor_cols) = (&self.backend, self.sample, self.integrated());
        let mut sums = Vec::new();
        if let Some(sparse) = &self.equations.sparse {
            for (at, term) in sparse.tier.terms.iter().enumerate() {
                let (levels, size) = (term.factor.levels, term.factor.size);
                let ([mut means, mut covariances], square) = (
                    [(); 2].map(|()| backend.zeros(size * size)),
                    Matrices::one(size, size),
                );
                let effects = Matrices::one(levels, size).at(term.first).transposed();
                backend.product(
                    &Product::gram(effects, square),
                    &sparse.effects,
                    &sparse.effects,
                    &mut means,
                );
                let total =
                    Product::packed(Matrices::one(1, levels), Matrices::one(levels, size * size));
                backend.product(
                    &total,
                    &term.factor.ones,
                    &sparse.tier.covariances(backend, at),
                    &mut covariances,
                );
                if factor_cols > 0 {
                    let loadings = term.part(self.equations.order).columns(0..factor_cols);
                    backend.product(
                        &Product::gram(loadings, square).keeping(1.0),
                        &sparse.loadings,
                        &sparse.loadings,
                        &mut covariances,
                    );
                }
                sums.extend([means, covariances]);
            }
        }
        let Dense {
            sums: squares,
            effects,
            loadings,
            others: mut sums,
        } = self.read_with(&sums)?;
        let (dispersion, mut scatters) = (self.variances.dispersion, Vec::new());
        for &term in &self.tiers.sparse {
            let size = sample.size(term);
            let [means, covariances] =
                [(); 2].map(|()| shaped((size, size), sums.next().expect("each was read")));
            scatters.push((
                term,
                Scatter {
                    levels: sample.terms[term].1.count as f64,
                    means,
                    covariances: covariances * dispersion,
                },
            ));
        }
        let dense = self.tiers.dense.iter().map(|&(term, first)| {
            (
                term,
                first * sample.contrasts,
                sample.terms[term].1.count,
                sample.size(term),
            )
        });
        let slopes = self.first_shared() + sample.contrasts;
        let shared = self
            .basis
            .is_shrunk
            .then(|| (sample.terms.len(), slopes, self.equations.order - slopes, 1));
        for (term, first, levels, size) in dense.chain(shared) {
            let means = shaped(
                (levels, size),
                effects.slice(s![first..first + levels * size]).to_vec(),
            );
            let mut covariances = Array2::zeros((size, size));
            for block in loadings
                .slice(s![first..first + levels * size, ..factor_cols])
                .axis_chunks_iter(Axis(0), size)
            {
                covariances.scaled_add(dispersion, &block.dot(&block.t()));
            }
            scatters.push((
                term,
                Scatter {
                    levels: levels as f64,
                    means: means.t().dot(&means),
                    covariances,
                },
            ));
        }
        scatters.sort_by_key(|&(term, _)| term);
        Ok((
            scatters.into_iter().map(|(_, scatter)| scatter).collect(),
            squares[0],
        ))
    }

    /// `means` and `loadings` are the term's rows. The latter are divided by the noise's deviation.
    fn term(
        &self,
        at: usize,
        means: &[f64],
        covariances: Option<Vec<f64>>,
        loadings: Vec<f64>,
    ) -> Term {
        let levels = self.sample.terms[at].1.count;
        let size = self.sample.size(at);
        let factor_cols = self.equations.order;
        let dispersion = self.variances.dispersion;
        let effects = Effects {
            means: shaped((levels, size), means.to_vec()),
            covariances: covariances.map_or(Array3::zeros((levels, size, size)), |blocks| {
                shaped((levels, size, size), blocks) * dispersion
            }),
            memberships: Array2::zeros((levels, 0)),
        };
        Term {
            loadings: shaped((levels, size, factor_cols), loadings) * dispersion.sqrt(),
            ..self
                .sample
                .term(at, self.variances.priors[at].covariance.clone(), effects, 0)
        }
    }

    fn sparse_terms(&self) -> Result<Vec<(usize, Term)>> {
        let (Some(sparse), backend) = (&self.equations.sparse, &self.backend) else {
            return Ok(Vec::new());
        };
        let ([effects, loadings], factor_cols) = (
            backend.read_all([&sparse.effects, &sparse.loadings])?,
            self.equations.order,
        );
        let mut terms = Vec::new();
        for (at, (term, &number)) in sparse.tier.terms.iter().zip(&self.tiers.sparse).enumerate() {
            let (first, len) = (term.first, term.factor.levels * term.factor.size);
            let covariances = backend.read_wide(&sparse.tier.covariances(backend, at))?;
            let loadings = loadings[first * factor_cols..][..len * factor_cols].to_vec();
            terms.push((
                number,
                self.term(
                    number,
                    &effects[first..][..len],
                    Some(covariances),
                    loadings,
                ),
            ));
        }
        // Pairs and levels are both numbered as they first appear, so a nested term's agree.
        let (levels, (_, largest)) = (
            sparse.tier.largest().factor.levels,
            terms.last_mut().expect("a tier has a term"),
        );
        for transfer in sparse
            .tier
            .transfers
            .iter()
            .filter(|transfer| transfer.coupling.pairs.len() == levels)
        {
            let [size, parent_size] = transfer.coupling.sizes;
            let blocks = shaped(
                (levels, size, parent_size),
                backend.read_wide(&transfer.carried)?,
            );
            largest.parents.push((
                self.tiers.sparse[transfer.coupling.ends[1]],
                blocks * -self.variances.dispersion,
            ));
        }
        Ok(terms)
    }

    /// The result is in the solver's units.
    pub(super) fn posterior(&self) -> Result<Hierarchy> {
        let (sample, dispersion, basis) =
            (self.sample, self.variances.dispersion, &self.basis.rows);
        let Dense {
            sums,
            effects,
            loadings,
            ..
        } = self.read_with(&[])?;
        let (mut terms, contrasts, factor_cols) =
            (self.sparse_terms()?, sample.contrasts, self.equations.order);
        for &(term, first) in &self.tiers.dense {
            let unknowns = first * contrasts
                ..first * contrasts + sample.terms[term].1.count * sample.size(term);
            let loadings = loadings
                .slice(s![unknowns.clone(), ..])
                .iter()
                .copied()
                .collect();
            terms.push((
                term,
                self.term(term, &effects.slice(s![unknowns]).to_vec(), None, loadings),
            ));
        }
        terms.sort_by_key(|&(term, _)| term);
        let (first, rank) = (self.first_shared(), basis.nrows());
        let shared = shaped((rank, contrasts), effects.slice(s![first..]).to_vec());
        let loadings = shaped(
            (rank, contrasts * factor_cols),
            loadings.slice(s![first.., ..]).iter().copied().collect(),
        );
        let loadings = basis
            .t()
            .dot(&loadings)
            .iter()
            .map(|loading| loading * dispersion.sqrt())
            .collect();
        let shared_prior = self
            .variances
            .priors
            .get(sample.terms.len())
            .map(|prior| prior.covariance[[0, 0]]);
        let count = sample.targets.iter().sum::<f64>().max(0.5) / sample.len() as f64;
        Ok(Hierarchy {
            shared: basis.t().dot(&shared),
            loadings: shaped((basis.ncols() * contrasts, factor_cols), loadings),
            span: self.basis.is_shrunk.then(|| {
                // The first levels of categories have no weights, so they are outside no span.
                let unweighted: Vec<usize> = (0..basis.ncols())
                    .filter(|at| sample.shared.binary_search(at).is_err())
                    .collect();
                let units =
                    Array2::from_shape_fn((unweighted.len(), basis.ncols()), |(row, col)| {
                        f64::from(unweighted[row] == col)
                    });
                ndarray::concatenate![Axis(0), *basis, units]
            }),
            terms: terms.into_iter().map(|(_, term)| term).collect(),
            clusters: None,
            spreads: Spreads {
                dispersion,
                latent_noise: match sample.loss {
                    Loss::Squared => dispersion,
                    Loss::Poisson => (dispersion / count).ln_1p(),
                    _ => PI * PI / 3.0,
                },
                shared_prior,
                random_sources: self.integrated(),
                deviance: sums[2] / sample.len() as f64,
            },
        })
    }
}
