//! The orthonormal DCT-II along some modes, as mode products.

use std::f64::consts::PI;

use ndarray::Array2;

use crate::backend::{Backend, Layout, Matrices, ModeView, Multiplier};

/// The DCT-II matrix, with a basis vector in each row.
pub(super) fn matrix(n: usize) -> Array2<f64> {
    Array2::from_shape_fn((n, n), |(wave, at)| {
        let norm = (if wave == 0 { 1.0 } else { 2.0 } / n as f64).sqrt();
        norm * (PI * wave as f64 * (at as f64 + 0.5) / n as f64).cos()
    })
}

pub(super) struct Cosine<B: Backend> {
    modes: Vec<(Layout, B::Array)>,
    /// Products alternate between this and the caller's array.
    pub spare: B::Array,
}

impl<B: Backend> Cosine<B> {
    pub fn new(backend: &B, shape: &[usize], modes: impl Iterator<Item = usize>) -> Self {
        let along = |mode: usize| {
            (
                ModeView::of(shape, mode).layout(),
                backend.upload_wide(matrix(shape[mode]).into_iter().collect()),
            )
        };
        Self {
            modes: modes.filter(|&mode| shape[mode] > 1).map(along).collect(),
            spare: backend.zeros(shape.iter().product()),
        }
    }

    pub fn forward(&mut self, backend: &B, array: &mut B::Array) {
        self.apply(backend, array, |waves| waves);
    }

    pub fn backward(&mut self, backend: &B, array: &mut B::Array) {
        self.apply(backend, array, Matrices::transposed);
    }

    fn apply(&mut self, backend: &B, array: &mut B::Array, orient: fn(Matrices) -> Matrices) {
        for (layout, waves) in &self.modes {
            let matrix = orient(Matrices::one(layout.order(), layout.order()));
            layout.multiply(
                backend,
                Multiplier::new(matrix, waves),
                array,
                &mut self.spare,
            );
            std::mem::swap(array, &mut self.spare);
        }
    }
}
