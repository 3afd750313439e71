//! Batched singular value decompositions, and proxes on singular values.

use ndarray::{Array, ArrayD, ArrayView, Dimension};

use crate::api::device_array::Stream;
use crate::api::operands::{as_batch, check_finite, run, size};
use crate::api::{Device, DeviceArray};
use crate::backend::{
    Backend, Layout, Normalised, Refinement, Spectra, on_engine, roots, thin_svd,
};
use crate::data::Real;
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
    let work = 200.0 * size(&shape) * rows.min(cols) as f64;
    run::<T, _>(device, work, 8.0 * size(&shape), |engine| {
        let DeviceSvd { u, s, vt } = DeviceArray::send(engine, &matrices)?.svd()?;
        Ok(Svd {
            u: u.into_host()?,
            s: s.into_host()?,
            vt: vt.into_host()?,
        })
    })
}

/// An [`Svd`] that is still on its device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceSvd<T> {
    /// `[..., rows, k]`, with orthonormal columns.
    pub u: DeviceArray<T>,
    /// `[..., k]`, descending.
    pub s: DeviceArray<T>,
    /// `[..., k, cols]`, with orthonormal rows.
    pub vt: DeviceArray<T>,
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
    let penalty = penalty.checked(threshold)?;
    let work = 20.0 * size(&shape) * shape[1].min(shape[2]) as f64;
    run::<T, _>(device, work, 6.0 * size(&shape), |engine| {
        let gains = Gains::OnHost(&*penalty, threshold);
        let (point, value) = DeviceArray::send(engine, &matrices)?.shrink(gains)?;
        Ok(Prox {
            point: point.into_host()?,
            value,
        })
    })
}

impl Spectral {
    fn checked(self, threshold: f64) -> Result<Box<dyn SpectralPenalty>> {
        require_non_negative("threshold", Some(threshold))?;
        Ok(match self {
            Self::Trace => Box::new(TraceNorm),
            Self::Envelope(alpha) => {
                require_positive("alpha", Some(alpha))?;
                require_positive("threshold", Some(threshold))?;
                Box::new(RankEnvelope { alpha })
            }
            Self::Truncated(spared) => Box::new(TruncatedNorm { spared }),
        })
    }
}

/// How singular values become gains.
#[derive(Clone, Copy)]
enum Gains<'a> {
    /// A penalty's prox at a threshold, which gives its value too.
    OnHost(&'a dyn SpectralPenalty, f64),
    /// A soft threshold on all but the first few.
    Soft { threshold: f64, spared: usize },
}

impl<T: Real> DeviceArray<T> {
    /// As [`svd`], but entries are not checked.
    pub fn svd(&self) -> Result<DeviceSvd<T>> {
        let [count, rows, cols] = as_batch("matrices", self.shape())?;
        let (batch, k) = (&self.shape()[..self.shape().len() - 2], rows.min(cols));
        let engine = self.engine_for(&[], 7.0 * size(self.shape()))?;
        on_engine!(engine, |backend| {
            let matrices = Normalised::of(&backend, backend.borrow(self), [count, rows * cols]);
            let [u, s, vt] = thin_svd(&backend, matrices, [rows, cols])?;
            let leave =
                |tail: &[usize], entries| backend.leave(engine, &[batch, tail].concat(), entries);
            Ok(DeviceSvd {
                u: leave(&[rows, k], u)?,
                s: leave(&[k], s)?,
                vt: leave(&[k, cols], vt)?,
            })
        })
    }

    /// The minimiser of [`prox`], but entries are not checked. The host finds the roots of
    /// [`Spectral::Envelope`], so that one waits for the singular values.
    pub fn prox(&self, penalty: Spectral, threshold: f64) -> Result<Self> {
        let checked = penalty.checked(threshold)?;
        let gains = match penalty {
            Spectral::Trace => Gains::Soft {
                threshold,
                spared: 0,
            },
            Spectral::Truncated(spared) => Gains::Soft { threshold, spared },
            Spectral::Envelope(_) => Gains::OnHost(&*checked, threshold),
        };
        Ok(self.shrink(gains)?.0)
    }

    fn shrink(&self, gains: Gains) -> Result<(Self, f64)> {
        let [count, rows, cols] = as_batch("matrices", self.shape())?;
        let (layout, engine) = (
            Layout::slices(count, rows, cols),
            self.engine_for(&[], 5.0 * size(self.shape()))?,
        );
        on_engine!(engine, |backend| {
            let (point, value) = shrink(&backend, backend.borrow(self), layout, gains)?;
            Ok((backend.leave(engine, self.shape(), point)?, value))
        })
    }
}

/// The prox of each matrix, and the penalty there if the host found the gains.
fn shrink<B: Backend>(
    backend: &B,
    source: &B::Array,
    layout: Layout,
    gains: Gains,
) -> Result<(B::Array, f64)> {
    let (count, n) = (layout.shape[0], layout.order());
    let mut scaled = Normalised::of(backend, source, [count, layout.len() / count]);
    let mut spectra = Spectra::new(backend, vec![layout]);
    spectra.measure(backend, &[&scaled.rows], Refinement::Exact);
    let (value, rank) = match gains {
        Gains::OnHost(penalty, threshold) => {
            let [squares, magnitudes] =
                backend.read_all([&spectra.eigen.values, &scaled.magnitudes])?;
            let mut values = roots(squares)?;
            for (values, magnitude) in values.chunks_mut(n).zip(magnitudes) {
                values.iter_mut().for_each(|value| *value *= magnitude);
            }
            let found = into_gains(&mut values, n, |values| penalty.shrink(values, threshold));
            spectra.set_gains(backend, &values);
            found
        }
        Gains::Soft { threshold, spared } => {
            spectra.soften(backend, &scaled.magnitudes, threshold, spared);
            (0.0, n)
        }
    };
    let map = spectra.map(backend, 0, rank);
    map.apply(
        backend,
        source,
        &mut backend.zeros(map.thin_len()),
        &mut scaled.rows,
    );
    Ok((scaled.rows, value))
}
