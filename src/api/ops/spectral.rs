//! Batched singular value decompositions, and proxes on singular values.

use ndarray::{Array, ArrayD, ArrayView, Dimension, IxDyn};

use super::{as_batch, check_finite, flat, run, shaped, size};
use crate::api::Device;
use crate::backend::{Backend, Engine, Layout, Refinement, Spectra, host, on_engine, roots};
use crate::data::{Floats, Real};
use crate::error::{Result, require_non_negative, require_positive};
use crate::penalty::{RankEnvelope, SpectralPenalty, TraceNorm, TruncatedNorm, into_gains};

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
        |engine| svd_on(engine, flat(&matrices), shape),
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
    let penalty: &dyn SpectralPenalty = match penalty {
        Spectral::Trace => &TraceNorm,
        Spectral::Envelope(alpha) => {
            require_positive("alpha", Some(alpha))?;
            require_positive("threshold", Some(threshold))?;
            &RankEnvelope { alpha }
        }
        Spectral::Truncated(spared) => &TruncatedNorm { spared },
    };
    let shrink = |engine: &Engine| prox_on(engine, flat(&matrices), shape, penalty, threshold);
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

fn svd_on(engine: &Engine, values: Floats, shape: [usize; 3]) -> Result<[Floats; 3]> {
    on_engine!(engine, |backend| {
        Ok(host::svd(&backend, values.into_vec(), shape)?.map(Floats::from_vec))
    })
}

/// The prox of each matrix, and the penalty there.
fn prox_on(
    engine: &Engine,
    values: Floats,
    shape: [usize; 3],
    penalty: &dyn SpectralPenalty,
    threshold: f64,
) -> Result<(Floats, f64)> {
    on_engine!(engine, |backend| shrink(
        &backend,
        values.into_vec(),
        shape,
        penalty,
        threshold
    ))
}

fn shrink<B: Backend>(
    backend: &B,
    mut values: Vec<B::Real>,
    [count, rows, cols]: [usize; 3],
    penalty: &dyn SpectralPenalty,
    threshold: f64,
) -> Result<(Floats, f64)> {
    let layout = Layout::slices(count, rows, cols);
    let scales = host::normalise(&mut values, rows * cols);
    let (source, mut spectra) = (backend.upload(values), Spectra::new(backend, vec![layout]));
    spectra.measure(backend, &[&source], Refinement::Exact);
    let mut gains = roots(backend.read_wide(&spectra.eigen.values)?)?;
    let (mut value, mut rank) = (0.0, 0);
    for (gains, scale) in gains.chunks_mut(layout.order()).zip(scales) {
        gains.iter_mut().for_each(|value| *value *= scale);
        let own = into_gains(gains, layout.order(), |values| {
            penalty.shrink(values, threshold)
        });
        gains.iter_mut().for_each(|gain| *gain *= scale);
        (value, rank) = (value + own.0, rank.max(own.1));
    }
    spectra.set_gains(backend, &gains);
    let (map, mut out) = (spectra.map(backend, 0, rank), backend.zeros(layout.len()));
    map.apply(
        backend,
        &source,
        &mut backend.zeros(map.thin_len()),
        &mut out,
    );
    Ok((backend.fetch(out)?, value))
}
