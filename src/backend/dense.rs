//! A tensor on a backend with its shape, for work that changes the shape and so allocates.

use super::{Backend, Eigen, Matrices, ModeView, Multiplier, Product, Refinement, roots};
use crate::error::Result;

/// Products over shorter runs are slow, so a mode followed by fewer entries is unfolded first.
const SHORTEST_RUN: usize = 16;

pub(crate) struct Dense<B: Backend> {
    pub array: B::Array,
    pub shape: Vec<usize>,
}

/// The left singular vectors of an unfolding, one to a row, with their values.
pub(crate) struct ModeBasis<B: Backend> {
    pub rows: B::Array,
    values: B::Array,
    is_squared: bool,
}

impl<B: Backend> ModeBasis<B> {
    pub fn read_values(&self, backend: &B) -> Result<Vec<f64>> {
        let values = backend.read_wide(&self.values)?;
        if self.is_squared {
            roots(values)
        } else {
            Ok(values)
        }
    }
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

    /// The mode product with a matrix that lies in `holder`.
    pub fn multiply(&self, backend: &B, mode: usize, matrix: Matrices, holder: &B::Array) -> Self {
        mode_product_of(backend, (&self.array, &self.shape), mode, matrix, holder)
    }

    /// Returns at least `wanted` singular vectors of a mode, and all that have a singular value.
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
                values: svd.values,
                is_squared: false,
                rows: svd.right,
            });
        }
        let (view, unfolding) = workable(backend, ModeView::of(&self.shape, mode), &self.array);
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
            values: eigen.values,
            is_squared: true,
            rows: eigen.basis,
        })
    }
}

/// The view and array through which to multiply a mode: the unfolding where runs are short.
fn workable<B: Backend>(
    backend: &B,
    view: ModeView,
    tensor: &B::Array,
) -> (ModeView, Option<B::Array>) {
    if view.before > 1 && (2..SHORTEST_RUN).contains(&view.after) {
        (
            ModeView {
                before: 1,
                after: view.before * view.after,
                ..view
            },
            Some(unfolded(backend, view, tensor)),
        )
    } else {
        (view, None)
    }
}

/// [`Dense::multiply`], for an array that is borrowed.
pub(crate) fn mode_product_of<B: Backend>(
    backend: &B,
    (tensor, original): (&B::Array, &[usize]),
    mode: usize,
    matrix: Matrices,
    holder: &B::Array,
) -> Dense<B> {
    let mut shape = original.to_vec();
    shape[mode] = matrix.shape[1];
    let mut array = backend.zeros(shape.iter().product());
    let (view, unfolding) = workable(backend, ModeView::of(original, mode), tensor);
    view.layout().multiply(
        backend,
        Multiplier::new(matrix, holder),
        unfolding.as_ref().unwrap_or(tensor),
        &mut array,
    );
    if unfolding.is_some() {
        array = unfolded(backend, ModeView::of(&shape, mode).swapped(), &array);
    }
    Dense { array, shape }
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
