//! The product of one side of a layout with a small matrix.

use super::{Backend, Layout, Matrices, Product, Side};

/// The small operand of a mode product: `out = keep * out + factor * matrix x source`.
pub(crate) struct Multiplier<'a, B: Backend> {
    pub matrix: Matrices,
    pub holder: &'a B::Array,
    pub factor: f64,
    pub keep: f64,
}

impl<'a, B: Backend> Multiplier<'a, B> {
    pub fn new(matrix: Matrices, holder: &'a B::Array) -> Self {
        Self {
            matrix,
            holder,
            factor: 1.0,
            keep: 0.0,
        }
    }
}

impl Layout {
    pub fn multiply<B: Backend>(
        &self,
        backend: &B,
        multiplier: Multiplier<B>,
        source: &B::Array,
        out: &mut B::Array,
    ) {
        let Multiplier {
            matrix,
            holder,
            factor,
            keep,
        } = multiplier;
        let (product, a, b) = match self.side {
            Side::Left => (Product::packed(matrix, self.matrices()), holder, source),
            Side::Right => (
                Product::packed(self.matrices(), matrix.transposed()),
                source,
                holder,
            ),
        };
        backend.product(&product.times(factor).keeping(keep), a, b, out);
    }
}
