//! Batched singular value decompositions, and proxes on singular values.

use ndarray::{Array, ArrayD, ArrayView, Dimension, IxDyn};

use super::{as_batch, check_finite, flat, run, shaped, size};
use crate::api::Device;
use crate::backend::Engine;
use crate::data::Real;
use crate::error::{Result, require_non_negative, require_positive};
use crate::model::kernels;
use crate::penalty::{Envelope, Trace, Truncated};

/// Thin singular value decompositions, `a = u diag(s) vt`, with `k` the shorter side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd<T> {
    /// `[..., rows, k]`, with orthonormal columns.
    pub u: ArrayD<T>,
    /// `[..., k]`, descending.
    pub s: ArrayD<T>,
    /// `[..., k, cols]`, with orthonormal rows.
    pub vt: ArrayD<T>,
}

/// Decomposes the matrices in the last two axes. In f32, the values, the vectors' orthogonality and
/// the product are good to about 1e-5 of the largest value.
///
/// # Errors
/// If an entry is not finite, or the device fails.
pub fn svd<T: Real, D: Dimension>(device: &Device, matrices: ArrayView<T, D>) -> Result<Svd<T>> {
    let shape @ [_, rows, cols] = as_batch("matrices", matrices.shape())?;
    check_finite(&matrices)?;
    let (batch, k) = (&matrices.shape()[..matrices.ndim() - 2], rows.min(cols));
    let [u, s, vt] = run::<T, _>(
        device,
        200.0 * size(&shape) * k as f64,
        8.0 * size(&shape),
        |engine| kernels::svd(engine, flat(&matrices), shape),
    )?;
    let array = |tail: &[usize], values| shaped::<T, IxDyn>(&[batch, tail].concat(), values);
    Ok(Svd {
        u: array(&[rows, k], u),
        s: array(&[k], s),
        vt: array(&[k, cols], vt),
    })
}

/// A penalty on the singular values of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Spectral {
    /// Their sum.
    Trace,
    /// The convex envelope of the rank on the Frobenius ball of this radius.
    Envelope(f64),
    /// Their sum, after this many of the largest.
    Truncated(usize),
}

/// The result of [`prox`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prox<T, D: Dimension> {
    /// The minimiser.
    pub point: Array<T, D>,
    /// The penalty there, summed over the batch.
    pub value: f64,
}

/// For each matrix `A` in the last two axes, the minimiser of
/// `threshold penalty(X) + |X - A|^2 / 2`. It goes through Gram matrices, so in f32 it is good to
/// about 1e-4 of the largest singular value.
///
/// # Errors
/// If an entry is not finite, a setting is out of range, or the device fails.
pub fn prox<T: Real, D: Dimension>(
    device: &Device,
    matrices: ArrayView<T, D>,
    penalty: Spectral,
    threshold: f64,
) -> Result<Prox<T, D>> {
    let shape = as_batch("matrices", matrices.shape())?;
    check_finite(&matrices)?;
    require_non_negative("threshold", Some(threshold))?;
    if let Spectral::Envelope(alpha) = penalty {
        require_positive("alpha", Some(alpha))?;
        require_positive("threshold", Some(threshold))?;
    }
    let shrink = |engine: &Engine| match penalty {
        Spectral::Trace => kernels::prox(engine, flat(&matrices), shape, &Trace, threshold),
        Spectral::Envelope(alpha) => kernels::prox(
            engine,
            flat(&matrices),
            shape,
            &Envelope { alpha },
            threshold,
        ),
        Spectral::Truncated(spared) => kernels::prox(
            engine,
            flat(&matrices),
            shape,
            &Truncated { spared },
            threshold,
        ),
    };
    let (point, value) = run::<T, _>(
        device,
        20.0 * size(&shape) * shape[1].min(shape[2]) as f64,
        6.0 * size(&shape),
        shrink,
    )?;
    Ok(Prox {
        point: shaped(matrices.shape(), point),
        value,
    })
}
