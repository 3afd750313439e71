//! Matrix products, unfoldings and mode products.

use ndarray::{Array, Array2, ArrayD, ArrayView, ArrayView2, Dimension, Ix2, IxDyn};

use super::{as_batch, check_filled, flat, run, shaped, size};
use crate::api::Device;
use crate::backend::{Backend, Dense, Engine, Matrices, ModeView, host, on_engine, unfolded};
use crate::data::{Floats, Real, spell};
use crate::error::{Error, Result};

fn mode_view(shape: &[usize], mode: usize) -> Result<ModeView> {
    check_filled("tensor", shape, 1)?;
    if mode >= shape.len() {
        return Err(Error::argument(
            "mode",
            mode,
            format!("below {}", shape.len()),
        ));
    }
    Ok(ModeView::of(shape, mode))
}

/// The products of the matrices in the last two axes. The other axes must be equal, unless `b` is
/// a single matrix.
///
/// # Errors
/// If the shapes do not fit, or the device fails.
pub fn matmul<T: Real, D: Dimension, E: Dimension>(
    device: &Device,
    a: ArrayView<T, D>,
    b: ArrayView<T, E>,
) -> Result<Array<T, D>> {
    let ([count, rows, depth], [b_count, b_rows, cols]) =
        (as_batch("a", a.shape())?, as_batch("b", b.shape())?);
    let batch = &a.shape()[..a.ndim() - 2];
    if b_rows != depth || (b_count > 1 && batch != &b.shape()[..b.ndim() - 2]) {
        return Err(Error::argument(
            "b",
            format!("of shape {}", spell(b.shape())),
            format!("one that can multiply {}", spell(a.shape())),
        ));
    }
    let shape = [batch, &[rows, cols]].concat();
    let left = if b_count == 1 {
        Matrices::one(count * rows, depth)
    } else {
        Matrices::batch(count, rows, depth)
    };
    let operands = || {
        [
            (left, flat(&a)),
            (Matrices::batch(b_count, depth, cols), flat(&b)),
        ]
    };
    let elements = size(&shape) + (a.len() + b.len()) as f64;
    Ok(shaped(
        &shape,
        run::<T, _>(device, size(&shape) * depth as f64, elements, |engine| {
            host::matmul(engine, operands())
        })?,
    ))
}

/// The matrix whose row `i` is the slice `i` of `mode`.
///
/// # Errors
/// If there is no such mode, or the device fails.
pub fn unfold<T: Real, D: Dimension>(
    device: &Device,
    tensor: ArrayView<T, D>,
    mode: usize,
) -> Result<Array2<T>> {
    let view = mode_view(tensor.shape(), mode)?;
    let values = run::<T, _>(device, 0.0, 2.0 * size(tensor.shape()), |engine| {
        unfold_on(engine, view, flat(&tensor))
    })?;
    Ok(shaped::<T, Ix2>(
        &[view.size, view.before * view.after],
        values,
    ))
}

/// The tensor of `shape` whose unfolding along `mode` is `matrix`.
///
/// # Errors
/// If the matrix is not such an unfolding, or the device fails.
pub fn fold<T: Real>(
    device: &Device,
    matrix: ArrayView2<T>,
    mode: usize,
    shape: &[usize],
) -> Result<ArrayD<T>> {
    if size(shape) != matrix.len() as f64 || mode_view(shape, mode)?.size != matrix.nrows() {
        return Err(Error::argument(
            "matrix",
            format!("of shape {}", spell(matrix.shape())),
            format!("a mode-{mode} unfolding of {}", spell(shape)),
        ));
    }
    let view = ModeView::of(shape, mode).swapped();
    Ok(shaped::<T, IxDyn>(
        shape,
        run::<T, _>(device, 0.0, 2.0 * size(shape), |engine| {
            unfold_on(engine, view, flat(&matrix))
        })?,
    ))
}

/// The tensor whose unfolding along `mode` is `matrix` times that of `tensor`.
///
/// # Errors
/// If the matrix does not have a column for each index of the mode, or the device fails.
pub fn mode_product<T: Real, D: Dimension>(
    device: &Device,
    tensor: ArrayView<T, D>,
    matrix: ArrayView2<T>,
    mode: usize,
) -> Result<Array<T, D>> {
    let view = mode_view(tensor.shape(), mode)?;
    if matrix.ncols() != view.size || matrix.is_empty() {
        return Err(Error::argument(
            "matrix",
            format!("of shape {}", spell(matrix.shape())),
            format!("of {} columns, the size of mode {mode}", view.size),
        ));
    }
    let mut shape = tensor.shape().to_vec();
    shape[mode] = matrix.nrows();
    let multiply = |engine: &Engine| {
        multiply_on(
            engine,
            (tensor.shape(), flat(&tensor)),
            (matrix.nrows(), flat(&matrix)),
            mode,
        )
    };
    Ok(shaped(
        &shape,
        run::<T, _>(
            device,
            size(&shape) * view.size as f64,
            2.0 * (size(&shape) + tensor.len() as f64),
            multiply,
        )?,
    ))
}

fn unfold_on(engine: &Engine, view: ModeView, values: Floats) -> Result<Floats> {
    on_engine!(engine, |backend| {
        backend.fetch(unfolded(&backend, view, &backend.send(values)))
    })
}

fn multiply_on(
    engine: &Engine,
    (shape, tensor): (&[usize], Floats),
    (rows, matrix): (usize, Floats),
    mode: usize,
) -> Result<Floats> {
    let factor = Matrices::one(rows, shape[mode]);
    on_engine!(engine, |backend| {
        let tensor = Dense {
            array: backend.send(tensor),
            shape: shape.to_vec(),
        };
        let product = tensor.multiply(&backend, mode, factor, &backend.send(matrix));
        backend.fetch(product.array)
    })
}
