//! A tensor on a backend with its shape, for work that changes the shape and so allocates.

use super::{Backend, Eigen, Matrices, ModeView, Multiplier, Product, Refinement, roots};
use crate::error::Result;

/// Shorter runs starve a matrix product, so a mode followed by fewer entries is unfolded first.
const SHORTEST_RUN: usize = 16;

pub(crate) struct Dense<B: Backend> {
    pub array: B::Array,
    pub shape: Vec<usize>,
}

/// The left singular vectors of an unfolding, one to a row, with their values.
pub(crate) struct ModeBasis<B: Backend> {
    pub rows: B::Array,
    pub values: Vec<f64>,
}

impl<B: Backend> Dense<B> {
    pub fn permuted(self, backend: &B, order: &[usize]) -> Self {
        Self {
            array: backend.permute(self.array, &self.shape, order),
            shape: order.iter().map(|&mode| self.shape[mode]).collect(),
        }
    }

    pub fn unfolding(&self, backend: &B, mode: usize) -> B::Array {
        unfolded(backend, ModeView::of(&self.shape, mode), &self.array)
    }

    /// The view and array through which to multiply a mode: the unfolding where runs are short.
    fn workable(&self, backend: &B, mode: usize) -> (ModeView, Option<B::Array>) {
        let view = ModeView::of(&self.shape, mode);
        if view.before > 1 && (2..SHORTEST_RUN).contains(&view.after) {
            (
                ModeView {
                    before: 1,
                    after: view.before * view.after,
                    ..view
                },
                Some(self.unfolding(backend, mode)),
            )
        } else {
            (view, None)
        }
    }

    /// The mode product with a matrix that lies in `holder`.
    pub fn multiply(&self, backend: &B, mode: usize, matrix: Matrices, holder: &B::Array) -> Self {
        let mut shape = self.shape.clone();
        shape[mode] = matrix.shape[1];
        let mut array = backend.zeros(shape.iter().product());
        let (view, unfolding) = self.workable(backend, mode);
        view.layout().multiply(
            backend,
            Multiplier::new(matrix, holder),
            unfolding.as_ref().unwrap_or(&self.array),
            &mut array,
        );
        if unfolding.is_some() {
            array = unfolded(backend, ModeView::of(&shape, mode).swapped(), &array);
        }
        Self { array, shape }
    }

    /// At least `wanted` singular vectors of a mode, and all that have a singular value.
    pub fn basis(&self, backend: &B, mode: usize, wanted: usize) -> Result<ModeBasis<B>> {
        let size = self.shape[mode];
        let rest = self.shape.iter().product::<usize>() / size;
        if size > rest && wanted <= rest {
            let transposed = unfolded(
                backend,
                ModeView {
                    before: size,
                    size: rest,
                    after: 1,
                },
                &self.unfolding(backend, mode),
            );
            let svd = backend.svd(transposed, [1, rest, size])?;
            return Ok(ModeBasis {
                values: backend.read_wide(&svd.values)?,
                rows: svd.right,
            });
        }
        let (view, unfolding) = self.workable(backend, mode);
        let source = unfolding.as_ref().unwrap_or(&self.array);
        let mut eigen = Eigen::new(backend, &[(1, size)]);
        backend.product(
            &Product::gram(view.layout().oriented(), Matrices::one(size, size)),
            source,
            source,
            &mut eigen.matrices,
        );
        backend.decompose(&mut eigen, Refinement::Exact);
        Ok(ModeBasis {
            values: roots(backend.read_wide(&eigen.values)?)?,
            rows: eigen.basis,
        })
    }
}

pub(crate) fn unfolded<B: Backend>(backend: &B, view: ModeView, source: &B::Array) -> B::Array {
    let mut out = backend.zeros(view.len());
    backend.unfold(view, source, &mut out);
    out
}

/// The order that sorts modes by size, and the order that undoes it.
pub(crate) fn ascending_order(shape: &[usize]) -> [Vec<usize>; 2] {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.sort_by_key(|&mode| shape[mode]);
    let back = inverse_order(&order);
    [order, back]
}

pub(crate) fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut positions = vec![0; order.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(at, &mode)| positions[mode] = at);
    positions
}
