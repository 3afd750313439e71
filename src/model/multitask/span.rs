//! Fits on the span of the rows, where features outnumber them.
//!
//! Under a penalty that no rotation of the features changes, the best weights lie in that span.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::{Design, Weights};
use crate::backend::host;

/// An eigenvalue below this share of the largest is treated as rounding error.
const NEGLIGIBLE: f64 = 1e-11;
/// With no more features than this, a change of basis does not pay.
const FEW_FEATURES: usize = 64;

/// Orthonormal rows that span a matrix's, and along which its columns are orthogonal.
pub(super) fn row_span(matrix: ArrayView2<f64>) -> Array2<f64> {
    if matrix.is_empty() {
        return Array2::zeros((0, matrix.ncols()));
    }
    let is_wide = matrix.ncols() > matrix.nrows();
    let short = if is_wide { matrix } else { matrix.t() };
    let (squares, vectors) = host::eigenvectors(short.dot(&short.t()));
    let kept = squares
        .iter()
        .take_while(|&&square| square > NEGLIGIBLE * squares[0].max(1e-9));
    let lengths: Array1<f64> = kept.map(|square| square.sqrt()).collect();
    let vectors = vectors.slice(s![..lengths.len(), ..]);
    match is_wide {
        true => vectors.dot(&matrix) / lengths.insert_axis(Axis(1)),
        false => vectors.to_owned(),
    }
}

/// A design on a basis of its rows. A constant feature stays as it is.
pub(super) struct Spanned {
    pub design: Design,
    pub basis: Array2<f64>,
}

impl Spanned {
    pub fn of(design: &Design) -> Option<Self> {
        let (width, constants) = (design.width(), usize::from(design.constant.is_some()));
        if width <= FEW_FEATURES.max(design.rows.nrows() + constants) {
            return None;
        }
        let span = row_span(design.rows.slice(s![.., ..width - constants]));
        let mut basis = Array2::zeros((span.nrows().max(1) + constants, width));
        basis
            .slice_mut(s![..span.nrows(), ..span.ncols()])
            .assign(&span);
        basis
            .slice_mut(s![span.nrows().max(1).., span.ncols()..])
            .fill(1.0);
        Some(Self {
            design: design.with_rows(design.rows.dot(&basis.t())),
            basis,
        })
    }

    pub fn inward(&self, specific: &Array2<f64>) -> Array2<f64> {
        specific.dot(&self.basis.t())
    }

    pub fn outward(&self, Weights { specific, shared }: Weights) -> Weights {
        Weights {
            specific: specific.dot(&self.basis),
            shared: shared.dot(&self.basis),
        }
    }
}
