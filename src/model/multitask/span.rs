//! The span of the rows, on which a model is fitted where features outnumber them.
//!
//! Under a penalty that no rotation of the features changes, the best weights lie in that span.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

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

/// A basis of the rows that keeps the last `constants` features as they are. It is `None` unless
/// features outnumber rows.
pub(super) fn basis(rows: &Array2<f64>, constants: usize) -> Option<Array2<f64>> {
    let width = rows.ncols();
    if width <= FEW_FEATURES.max(rows.nrows() + constants) {
        return None;
    }
    let span = row_span(rows.slice(s![.., ..width - constants]));
    let mut basis = Array2::zeros((span.nrows().max(1) + constants, width));
    basis
        .slice_mut(s![..span.nrows(), ..span.ncols()])
        .assign(&span);
    basis
        .slice_mut(s![span.nrows().max(1).., span.ncols()..])
        .fill(1.0);
    Some(basis)
}
