//! Reads a mixed model's posterior from the backend: its sums for a step, and all of it at the end.

use std::f64::consts::PI;

use ndarray::{Array1, Array2, Array3, Axis, aview1, s};

use super::super::covariance::Scatter;
use super::super::{Effects, Hierarchy, Spreads, TargetModel, Term, shaped};
use super::equations::Equations;
use super::fit::MixedFit;
use crate::backend::{Backend, Matrices, Product};
use crate::data::{Loss, convert};
use crate::error::{Error, Result};

/// One read of the dense part.
pub(super) struct Dense {
    pub sums: Vec<f64>,
    effects: Array1<f64>,
    /// The skew's shift of the effects, or zeros.
    shift: Array1<f64>,
    /// The covariance factor, divided by the noise's standard deviation.
    pub loadings: Array2<f64>,
    /// The arrays that were read with it.
    pub others: std::vec::IntoIter<Vec<f64>>,
}

impl<B: Backend> MixedFit<'_, B> {
    pub(super) fn read_with(&self, equations: &Equations<B>, others: &[B::Array]) -> Result<Dense> {
        let wanted: Vec<&B::Array> = [&equations.link.sums, &equations.effects, &equations.root]
            .into_iter()
            .chain(others)
            .chain(equations.skew.iter().map(|skew| &skew.shift.dense))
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
        let shift = read.pop_if(|_| equations.skew.is_some());
        let others = read.split_off(3).into_iter();
        let [sums, effects, root] = read.try_into().expect("three were kept");
        Ok(Dense {
            sums,
            effects: effects.into(),
            shift: shift.map_or(Array1::zeros(equations.order), Array1::from),
            loadings: shaped((equations.order, equations.order), root).reversed_axes(),
            others,
        })
    }

    /// Returns the scatter for each prior, and Pearson's sum of squares.
    pub(super) fn scatters(&self) -> Result<(Vec<Scatter>, f64)> {
        let (mut totals, squares) = self.scatters_of(&self.parts[0])?;
        for equations in &self.parts[1..] {
            for (total, scatter) in totals.iter_mut().zip(self.scatters_of(equations)?.0) {
                total.levels += scatter.levels;
                total.means += &scatter.means;
                total.covariances += &scatter.covariances;
            }
        }
        Ok((totals, squares))
    }

    fn scatters_of(&self, equations: &Equations<B>) -> Result<(Vec<Scatter>, f64)> {
        let (backend, sample, factor_cols) = (&self.backend, self.sample, equations.integrated);
        let mut sums = Vec::new();
        if let Some(sparse) = &equations.sparse {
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
                if let Some(shift) = equations.sparse_shift() {
                    let product = Product::new(effects, effects.transposed(), square).keeping(1.0);
                    backend.product(&product, &sparse.effects, shift, &mut means);
                    backend.product(&product, shift, &sparse.effects, &mut means);
                }
                let total =
                    Product::packed(Matrices::one(1, levels), Matrices::one(levels, size * size));
                backend.product(
                    &total,
                    &term.factor.ones,
                    &sparse.tier.covariances(backend, at),
                    &mut covariances,
                );
                if factor_cols > 0 {
                    let loadings = term.part(equations.order).columns(0..factor_cols);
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
            shift,
            loadings,
            others: mut sums,
        } = self.read_with(equations, &sums)?;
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
            .then(|| (sample.terms.len(), slopes, equations.order - slopes, 1));
        for (term, first, levels, size) in dense.chain(shared) {
            let [modes, shifts] = [&effects, &shift].map(|all| {
                shaped(
                    (levels, size),
                    all.slice(s![first..first + levels * size]).to_vec(),
                )
            });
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
                    means: modes.t().dot(&(&modes + &shifts)) + shifts.t().dot(&modes),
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

    /// A term whose means are 0. The `loadings` are its rows, divided by the noise's deviation.
    fn term(&self, at: usize, covariances: Option<Vec<f64>>, loadings: Vec<f64>) -> Term {
        let levels = self.sample.terms[at].1.count;
        let size = self.sample.size(at);
        let factor_cols = self.parts[0].order;
        let dispersion = self.variances.dispersion;
        let effects = Effects {
            means: Array2::zeros((levels, size)),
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

    fn sparse_terms(&self, equations: &Equations<B>) -> Result<Vec<(usize, Term)>> {
        let (Some(sparse), backend) = (&equations.sparse, &self.backend) else {
            return Ok(Vec::new());
        };
        let (loadings, factor_cols) = (backend.read_wide(&sparse.loadings)?, equations.order);
        let mut terms = Vec::new();
        for (at, (term, &number)) in sparse.tier.terms.iter().zip(&self.tiers.sparse).enumerate() {
            let (first, len) = (term.first, term.factor.levels * term.factor.size);
            let covariances = backend.read_wide(&sparse.tier.covariances(backend, at))?;
            let loadings = loadings[first * factor_cols..][..len * factor_cols].to_vec();
            terms.push((number, self.term(number, Some(covariances), loadings)));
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

    /// The result is in the solver's units. The effects stay at their mode, and are no longer factored.
    pub(super) fn posterior(&mut self) -> Result<TargetModel> {
        if self.parts.len() > 1 {
            (self.parts.iter_mut()).for_each(|class| class.link.sum_own_deviance(&self.backend));
        }
        let parts = self.parts.iter().map(|part| self.without_means(part));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        // Among many classes, the softmax of the modes is close to the mean of the softmax.
        let is_averaged = self.sample.loss != Loss::Squared && parts.len() == 1;
        let modes = is_averaged.then(|| self.parts[0].snapshot(&self.backend));
        if is_averaged {
            self.average_effects()?;
        }
        for (part, equations) in parts.iter_mut().zip(&self.parts) {
            self.read_means(equations, part)?;
        }
        if let Some(modes) = modes {
            self.parts[0].restore(&self.backend, &modes);
        }
        Ok(TargetModel { parts })
    }

    fn read_means(&self, equations: &Equations<B>, fit: &mut Hierarchy) -> Result<()> {
        let (basis, contrasts) = (&self.basis.rows, self.sample.contrasts);
        let mut set = |term: usize, effects: &[f64]| {
            let means = fit.terms[term].effects.means.iter_mut();
            means
                .zip(effects)
                .for_each(|(mean, &effect)| *mean = effect);
        };
        if let Some(sparse) = &equations.sparse {
            let effects = self.backend.read_wide(&sparse.effects)?;
            for (term, &number) in sparse.tier.terms.iter().zip(&self.tiers.sparse) {
                set(number, &effects[term.first..]);
            }
        }
        let mut effects = self.backend.read_wide(&equations.effects)?;
        for &(term, first) in &self.tiers.dense {
            set(term, &effects[first * contrasts..]);
        }
        let shared = shaped(
            (basis.nrows(), contrasts),
            effects.split_off(self.first_shared()),
        );
        fit.shared = basis.t().dot(&shared);
        Ok(())
    }

    fn without_means(&self, equations: &Equations<B>) -> Result<Hierarchy> {
        let (sample, dispersion, basis) =
            (self.sample, self.variances.dispersion, &self.basis.rows);
        let Dense { sums, loadings, .. } = self.read_with(equations, &[])?;
        let (mut terms, contrasts, factor_cols) = (
            self.sparse_terms(equations)?,
            sample.contrasts,
            equations.order,
        );
        for &(term, first) in &self.tiers.dense {
            let unknowns = first * contrasts
                ..first * contrasts + sample.terms[term].1.count * sample.size(term);
            let loadings = loadings.slice(s![unknowns, ..]).iter().copied().collect();
            terms.push((term, self.term(term, None, loadings)));
        }
        terms.sort_by_key(|&(term, _)| term);
        let (first, rank) = (self.first_shared(), basis.nrows());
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
        let count = aview1(&sample.targets)
            .dot(&aview1(&sample.weights))
            .max(0.5)
            / sample.count();
        Ok(Hierarchy {
            shared: Array2::zeros((basis.ncols(), contrasts)),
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
                random_sources: equations.integrated,
                deviance: sums[2] / sample.count(),
                mean_weight: sample.mean_weight,
            },
        })
    }
}
