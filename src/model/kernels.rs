//! Single operations, from host arrays to host arrays.

use rayon::prelude::*;

use super::tucker::{Tucker, hooi};
use crate::backend::{
    Backend, Dense, Effort, Engine, Layout, Matrices, ModeView, Product, Spectra, on_engine, roots,
    unfolded,
};
use crate::data::{Floats, Real};
use crate::error::Result;
use crate::penalty::{SpectralPenalty, into_gains};

fn send<B: Backend>(backend: &B, values: Floats) -> B::Array {
    backend.upload(values.into_vec())
}

fn fetch<B: Backend>(backend: &B, array: B::Array) -> Result<Floats> {
    backend.download(array).map(Floats::from_vec)
}

/// Divides each piece of `len` entries by its largest, so that squares neither overflow nor vanish.
/// Returns the divisors, which are 0 for a piece of zeros.
fn normalise<T: Real>(values: &mut [T], len: usize) -> Vec<f64> {
    let piece = |piece: &mut [T]| {
        let largest = piece
            .iter()
            .fold(T::zero(), |largest, value| largest.max(value.abs()));
        if largest > T::zero() {
            piece.iter_mut().for_each(|value| *value = *value / largest);
        }
        largest.wide()
    };
    values.par_chunks_mut(len).map(piece).collect()
}

pub(crate) fn matmul(
    engine: &Engine,
    [(left, a), (right, b)]: [(Matrices, Floats); 2],
) -> Result<Floats> {
    let product = Product::packed(left, right);
    on_engine!(engine, |backend| {
        let mut out = backend.zeros(product.out.len());
        backend.product(&product, &send(&backend, a), &send(&backend, b), &mut out);
        fetch(&backend, out)
    })
}

pub(crate) fn unfold(engine: &Engine, view: ModeView, values: Floats) -> Result<Floats> {
    on_engine!(engine, |backend| fetch(
        &backend,
        unfolded(&backend, view, &send(&backend, values))
    ))
}

pub(crate) fn mode_product(
    engine: &Engine,
    (shape, tensor): (&[usize], Floats),
    (rows, matrix): (usize, Floats),
    mode: usize,
) -> Result<Floats> {
    on_engine!(engine, |backend| {
        let tensor = Dense {
            array: send(&backend, tensor),
            shape: shape.to_vec(),
        };
        fetch(
            &backend,
            tensor
                .multiply(
                    &backend,
                    mode,
                    Matrices::one(rows, shape[mode]),
                    &send(&backend, matrix),
                )
                .array,
        )
    })
}

/// `u`, `s` and `vt` of a batch.
pub(crate) fn svd(engine: &Engine, values: Floats, shape: [usize; 3]) -> Result<[Floats; 3]> {
    on_engine!(engine, |backend| Ok(svd_on(
        &backend,
        values.into_vec(),
        shape
    )?
    .map(Floats::from_vec)))
}

pub(crate) fn svd_on<B: Backend>(
    backend: &B,
    mut values: Vec<B::Real>,
    [count, rows, cols]: [usize; 3],
) -> Result<[Vec<B::Real>; 3]> {
    use crate::data::Sealed;
    let scales = normalise(&mut values, rows * cols);
    let transposed = |array: B::Array, rows: usize, cols: usize| {
        backend.permute(array, &[count, rows, cols], &[0, 2, 1])
    };
    let (k, batch) = (rows.min(cols), backend.upload(values));
    let (u, values, vt) = if rows <= cols {
        let svd = backend.svd(batch, [count, rows, cols])?;
        (transposed(svd.left, k, rows), svd.values, svd.right)
    } else {
        let svd = backend.svd(transposed(batch, rows, cols), [count, cols, rows])?;
        (transposed(svd.right, k, rows), svd.values, svd.left)
    };
    let mut values = backend.download(values)?;
    for (values, scale) in values.chunks_mut(k).zip(scales) {
        values
            .iter_mut()
            .for_each(|value| *value = Sealed::of(value.wide() * scale));
    }
    Ok([backend.download(u)?, values, backend.download(vt)?])
}

/// The prox of each matrix, and the penalty there.
pub(crate) fn prox(
    engine: &Engine,
    values: Floats,
    shape: [usize; 3],
    penalty: &dyn SpectralPenalty,
    threshold: f64,
) -> Result<(Floats, f64)> {
    on_engine!(engine, |backend| prox_on(
        &backend,
        values.into_vec(),
        shape,
        penalty,
        threshold
    ))
}

fn prox_on<B: Backend>(
    backend: &B,
    mut values: Vec<B::Real>,
    [count, rows, cols]: [usize; 3],
    penalty: &dyn SpectralPenalty,
    threshold: f64,
) -> Result<(Floats, f64)> {
    let layout = Layout::slices(count, rows, cols);
    let scales = normalise(&mut values, rows * cols);
    let (source, mut spectra) = (backend.upload(values), Spectra::new(backend, vec![layout]));
    spectra.measure(backend, &[&source], Effort::Exact);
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
    Ok((fetch(backend, out)?, value))
}

pub(crate) fn tucker(
    engine: &Engine,
    values: Floats,
    shape: &[usize],
    size: &hooi::Size,
    refine: bool,
) -> Result<Tucker<f64>> {
    on_engine!(engine, |backend| {
        let mut values = values.into_vec();
        let scale = normalise(&mut values, shape.iter().product())[0];
        let mut model = hooi::decompose(&backend, values, shape, size, refine)?;
        model.core *= scale;
        Ok(model)
    })
}
