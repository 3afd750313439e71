//! A CP model's weights and factors, and the tensor that they make.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};
use rayon::prelude::*;

use crate::backend::{Backend, Matrices, Product, Scaling, host};
use crate::data::{Indexer, Real, convert};
use crate::error::Result;

/// The most entries of the Khatri-Rao products that expand some components.
const EXPANDED_AT_ONCE: usize = 1 << 21;

/// A weight for each component, and a factor for each mode with a column for each component. The
/// tensor is the weighted sum of the outer products of those columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Cp<T> {
    pub(crate) weights: Array1<T>,
    pub(crate) factors: Vec<Array2<T>>,
}

impl<T: Real> Cp<T> {
    /// The components' norms, in falling order.
    pub fn weights(&self) -> ArrayView1<'_, T> {
        self.weights.view()
    }

    /// Each factor, of its mode's size by the rank, with columns of norm 1.
    pub fn factors(&self) -> Vec<ArrayView2<'_, T>> {
        self.factors.iter().map(|factor| factor.view()).collect()
    }
}

impl Cp<f64> {
    pub(crate) fn shape(&self) -> Vec<usize> {
        self.factors.iter().map(|factor| factor.nrows()).collect()
    }

    /// Builds the canonical form: unit columns by falling weight, with positive sums in all modes but the first
    /// that is not `nonnegative`. A matrix's components can be rotated, so without constraints they become its SVD.
    pub(super) fn canonical(mut factors: Vec<Array2<f64>>, nonnegative: &[bool]) -> Result<Self> {
        let is_free = !nonnegative.contains(&true);
        let signed = nonnegative.iter().position(|&is| !is).unwrap_or(0);
        let rank = factors[0].ncols();
        let mut long = factors.iter_mut().filter(|factor| factor.nrows() > 1);
        if is_free && let (Some(left), Some(right), None) = (long.next(), long.next(), long.next())
        {
            let (basis, sizes, turn) = host::thin_svd(left.view())?;
            let (u, values, vt) =
                host::thin_svd((right.dot(&turn.t()) * Array1::from(sizes)).view())?;
            let kept = s![.., ..values.len()];
            (*left, *right) = (Array2::zeros(left.dim()), Array2::zeros(right.dim()));
            left.slice_mut(kept).assign(&basis.dot(&vt.t()));
            right.slice_mut(kept).assign(&(u * Array1::from(values)));
        }
        let (mut weights, mut signs) = (Array1::<f64>::ones(rank), Array1::<f64>::ones(rank));
        for (mode, factor) in factors.iter_mut().enumerate().rev() {
            let norms = factor.pow2().sum_axis(Axis(0)).sqrt();
            // The modes before the signed one have no negative sums, and so are not flipped.
            let flips = match mode == signed {
                true => signs.clone(),
                false => factor.sum_axis(Axis(0)).mapv(f64::signum),
            };
            *factor *= &(&flips / &norms.mapv(|norm| norm.max(f64::MIN_POSITIVE)));
            (weights, signs) = (weights * norms, signs * flips);
        }
        let mut order: Vec<usize> = (0..rank).collect();
        order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let sorted = |factor: &Array2<f64>| {
            Array2::from_shape_fn(factor.dim(), |(row, at)| factor[[row, order[at]]])
        };
        Ok(Self {
            weights: weights.select(Axis(0), &order),
            factors: factors.iter().map(sorted).collect(),
        })
    }

    /// Leaves each component's part of one entry in `terms`.
    pub(super) fn terms_at(&self, indices: impl Iterator<Item = usize>, terms: &mut Vec<f64>) {
        terms.clear();
        terms.extend(self.weights.as_slice().expect("it is contiguous"));
        for (factor, index) in self.factors.iter().zip(indices) {
            let row = factor.row(index).to_slice().expect("it is in C order");
            terms
                .iter_mut()
                .zip(row)
                .for_each(|(term, loading)| *term *= loading);
        }
    }

    /// Applies `of_terms` to the components' terms at each cell.
    pub(super) fn at_cells(
        &self,
        cells: &[usize],
        of_terms: impl Fn(&[f64]) -> f64 + Sync,
    ) -> Vec<f64> {
        let indexer = Indexer::new(&self.shape());
        let value = |terms: &mut Vec<f64>, &cell: &usize| {
            self.terms_at(indexer.indices(cell), terms);
            of_terms(terms)
        };
        cells
            .par_iter()
            .with_min_len(256)
            .map_init(Vec::new, value)
            .collect()
    }

    pub(crate) fn values_at(&self, cells: &[usize]) -> Vec<f64> {
        self.at_cells(cells, |terms| terms.iter().sum())
    }

    /// The whole tensor, in C order: the product of two Khatri-Rao matrices of about equal height.
    pub(crate) fn expand<B: Backend>(&self, backend: &B) -> Result<Vec<B::Real>> {
        let (shape, rank) = (self.shape(), self.weights.len());
        let heights = |split: usize| {
            [&shape[..split], &shape[split..]].map(|sizes| sizes.iter().product::<usize>())
        };
        let split = (1..shape.len()).min_by_key(|&split| heights(split).iter().sum::<usize>());
        let split = split.expect("a tensor has two modes");
        let [rows, cols] = heights(split);
        let (mut out, at_once) = (
            backend.zeros(rows * cols),
            (EXPANDED_AT_ONCE / (rows + cols)).max(1),
        );
        for first in (0..rank).step_by(at_once) {
            let width = at_once.min(rank - first);
            let send = |part: ArrayView2<f64>| {
                let entries: Vec<f64> = part
                    .slice(s![.., first..first + width])
                    .iter()
                    .copied()
                    .collect();
                backend.upload(convert(entries))
            };
            let khatri_rao = |start: B::Array, factors: &[Array2<f64>]| {
                let extend = |(so_far, height): (B::Array, usize), factor: &Array2<f64>| {
                    let data = Matrices::batch(height, factor.nrows(), width);
                    let repeated = Matrices {
                        strides: [width, 0, 1],
                        ..data
                    };
                    let (scaling, mut longer) = (
                        Scaling::new(data, 0, [0, width, 1]),
                        backend.zeros(data.len()),
                    );
                    backend.scale(
                        &scaling.reading(repeated),
                        &send(factor.view()),
                        &so_far,
                        &mut longer,
                    );
                    (longer, height * factor.nrows())
                };
                factors.iter().fold((start, 1), extend).0
            };
            let product = Product::packed(
                Matrices::one(rows, width),
                Matrices::one(cols, width).transposed(),
            );
            backend.product(
                &product.keeping(1.0),
                &khatri_rao(
                    send(self.weights.view().insert_axis(Axis(0))),
                    &self.factors[..split],
                ),
                &khatri_rao(backend.filled(width, 1.0), &self.factors[split..]),
                &mut out,
            );
        }
        backend.download(out)
    }
}
