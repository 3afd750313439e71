//! Maps on singular values, through Gram matrices.
//!
//! With `A A' = V' diag(s^2) V`, the matrix with singular values `f(s)` and the same vectors is
//! `V' diag(f(s) / s) V A`. The ratios `f(s) / s` are the *gains*.

use super::{
    Backend, Eigen, Entrywise, Group, Layout, Matrices, Multiplier, Product, Refinement, Scaling,
    SpectralMap,
};
use crate::data::epsilon;
use crate::error::{Error, Result};

/// Two thin products cost `2 rank` against `n`, at a lower rate, so they gain below `n / 3`.
const THIN_RATIO: usize = 3;
/// The relative error allowed in a trace norm, by a worst-case bound on rounding.
const WORST_ERROR: f64 = 1e-4;

/// The singular values and short-side vectors of several layouts, found in one batch.
pub(crate) struct Spectra<B: Backend> {
    pub layouts: Vec<Layout>,
    pub eigen: Eigen<B>,
    gains: B::Array,
}

impl<B: Backend> SpectralMap<'_, B> {
    /// The scratch that [`Self::apply`] needs, the same for every rank that is factored.
    pub fn thin_len(&self) -> usize {
        if self.factors.len() == 1 {
            0
        } else {
            self.layout.len() / THIN_RATIO
        }
    }

    /// `out = map(source)`.
    pub fn apply(&self, backend: &B, source: &B::Array, thin: &mut B::Array, out: &mut B::Array) {
        let multiplier = |at: usize| Multiplier::new(self.factors[at].0, self.factors[at].1);
        if self.factors.len() == 1 {
            self.layout.multiply(backend, multiplier(0), source, out);
        } else {
            self.layout.multiply(backend, multiplier(0), source, thin);
            self.layout.with_order(self.factors[0].0.shape[1]).multiply(
                backend,
                multiplier(1),
                thin,
                out,
            );
        }
    }
}

impl<B: Backend> Spectra<B> {
    pub fn new(backend: &B, layouts: Vec<Layout>) -> Self {
        let sizes: Vec<_> = layouts
            .iter()
            .map(|layout| (layout.grams(), layout.order()))
            .collect();
        let eigen = Eigen::new(backend, &sizes);
        Self {
            layouts,
            gains: backend.zeros(eigen.value_count()),
            eigen,
        }
    }

    /// Decomposes one array for each layout. The eigenvalues stay on the device.
    pub fn measure(&mut self, backend: &B, arrays: &[&B::Array], refinement: Refinement) {
        for (at, array) in arrays.iter().enumerate() {
            let gram = Product::gram(
                self.layouts[at].oriented(),
                self.eigen.groups[at].matrices(),
            );
            backend.product(&gram, array, array, &mut self.eigen.matrices);
        }
        backend.decompose(&mut self.eigen, refinement);
    }

    /// Returns the singular values of the arrays, in one read. A Gram matrix cannot resolve those below
    /// `sqrt(epsilon)` times the largest, so they are then taken from the row norms of the rotated array.
    pub fn singular_values(&mut self, backend: &B, arrays: &[&B::Array]) -> Result<Vec<f64>> {
        self.measure(backend, arrays, Refinement::Exact);
        let Eigen {
            groups,
            matrices,
            basis,
            values,
            ..
        } = &mut self.eigen;
        // Where a read stalls the device, always refining is cheaper than reading to see if it is needed.
        let squares = (!B::READS_WAIT)
            .then(|| backend.read_wide(values))
            .transpose()?;
        for ((group, layout), array) in groups.iter().zip(&self.layouts).zip(arrays) {
            if squares.as_ref().is_some_and(|squares| {
                squares[group.value_range()]
                    .chunks(group.n)
                    .all(roots_are_accurate::<B>)
            }) {
                continue;
            }
            let mut rotated = backend.zeros(layout.len());
            layout.multiply(
                backend,
                Multiplier::new(group.matrices(), basis),
                array,
                &mut rotated,
            );
            backend.product(
                &Product::gram(layout.oriented(), group.matrices()),
                &rotated,
                &rotated,
                matrices,
            );
            let columns = Matrices {
                offset: group.value_offset,
                ..Matrices::batch(group.count, group.n, 1)
            };
            let diagonals = Matrices {
                offset: group.offset,
                strides: [group.stride, group.n + 1, 1],
                ..columns
            };
            backend.restride(diagonals, matrices, columns, values);
        }
        let mut values = roots(backend.read_wide(values)?)?;
        for group in groups {
            values[group.value_range()]
                .chunks_mut(group.n)
                .for_each(|spectrum| spectrum.sort_by(|a, b| b.total_cmp(a)));
        }
        Ok(values)
    }

    /// Sends the gains of every layout, in the order of the eigenvalues.
    pub fn set_gains(&mut self, backend: &B, gains: &[f64]) {
        backend.write(&mut self.gains, gains);
    }

    /// Sets the gains of a soft threshold without a read, for one layout whose matrices were divided by
    /// `magnitudes`. The first few of each are `spared`.
    pub fn soften(&mut self, backend: &B, magnitudes: &B::Array, threshold: f64, spared: usize) {
        let Group { count, n, .. } = self.eigen.groups[0];
        let (values, all) = (&mut self.eigen.values, Matrices::one(count, n));
        backend.entrywise(
            Entrywise::Larger,
            values,
            &[&backend.zeros(count * n)],
            None,
        );
        backend.entrywise(Entrywise::Root, values, &[], None);
        backend.scale(
            &Scaling::by_row(all, 0),
            magnitudes,
            values,
            &mut self.gains,
        );
        backend.entrywise(
            Entrywise::SoftGain { threshold },
            &mut self.gains,
            &[],
            None,
        );
        if spared > 0 {
            let (first, ones) = (all.columns(0..spared.min(n)), backend.filled(n, 1.0));
            let sparing = Scaling::by_column(first, 0).reading(first.broadcast());
            backend.scale(&sparing, &ones, &ones, &mut self.gains);
        }
    }

    /// The map for one layout, whose gains are zero after the first `rank` of each matrix.
    pub fn map(&mut self, backend: &B, at: usize, rank: usize) -> SpectralMap<'_, B> {
        let (layout, group, rank) = (self.layouts[at], self.eigen.groups[at], rank.max(1));
        let eigen = &mut self.eigen;
        let weighting = eigen.weighting(at, rank);
        backend.scale(&weighting, &self.gains, &eigen.basis, &mut eigen.scratch);
        let factors = if THIN_RATIO * rank <= group.n {
            let rows = group.matrices().first_rows(rank);
            vec![(rows, &eigen.scratch), (rows.transposed(), &eigen.basis)]
        } else {
            let product = eigen.recomposition(at, rank, group.matrices());
            backend.product(&product, &eigen.basis, &eigen.scratch, &mut eigen.matrices);
            vec![(group.matrices(), &eigen.matrices)]
        };
        SpectralMap { layout, factors }
    }
}

/// Whether the roots of a Gram matrix's eigenvalues give the trace norm. Each eigenvalue may be off
/// by a rounding of the largest.
fn roots_are_accurate<B: Backend>(squares: &[f64]) -> bool {
    let rounding_bound = epsilon::<B::Real>() * squares[0];
    let (error, sum) = squares.iter().fold((0.0, 0.0), |(error, sum), square| {
        (
            error + rounding_bound / (2.0 * square.sqrt()),
            sum + square.sqrt(),
        )
    });
    error <= WORST_ERROR * sum
}

/// Singular values from a Gram matrix's eigenvalues, which rounding can make negative.
pub(crate) fn roots(mut squares: Vec<f64>) -> Result<Vec<f64>> {
    if !squares.iter().all(|square| square.is_finite()) {
        return Err(Error::Numerical(
            "a spectrum is not finite; check the settings' scale".into(),
        ));
    }
    squares
        .iter_mut()
        .for_each(|square| *square = square.max(0.0).sqrt());
    Ok(squares)
}
