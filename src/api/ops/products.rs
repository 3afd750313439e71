//! Matrix products, unfoldings and mode products.

use ndarray::{Array, Array2, ArrayD, ArrayView, ArrayView2, Dimension};

use crate::api::device_array::Stream;
use crate::api::operands::{as_batch, check_filled, run, size};
use crate::api::{Device, DeviceArray};
use crate::backend::{
    Backend, Matrices, ModeView, Product, Storage, mode_product_of, on_engine, unfolded,
};
use crate::data::{Real, format_shape};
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

fn misshapen(name: &'static str, shape: &[usize], allowed: String) -> Error {
    Error::argument(name, format!("of shape {}", format_shape(shape)), allowed)
}

/// Plans the product of arrays of these shapes, and returns the result's shape too.
fn plan_matmul(a: &[usize], b: &[usize]) -> Result<(Product, Vec<usize>)> {
    let ([count, rows, depth], [b_count, b_rows, cols]) = (as_batch("a", a)?, as_batch("b", b)?);
    let batch = &a[..a.len() - 2];
    if b_rows != depth || (b_count > 1 && batch != &b[..b.len() - 2]) {
        return Err(misshapen(
            "b",
            b,
            format!("one that can multiply {}", format_shape(a)),
        ));
    }
    let left = if b_count == 1 {
        Matrices::one(count * rows, depth)
    } else {
        Matrices::batch(count, rows, depth)
    };
    let product = Product::packed(left, Matrices::batch(b_count, depth, cols));
    Ok((product, [batch, &[rows, cols]].concat()))
}

/// The view whose unfolding folds `matrix`.
fn plan_fold(matrix: &[usize], mode: usize, shape: &[usize]) -> Result<ModeView> {
    if matrix.len() != 2 || size(shape) != size(matrix) || mode_view(shape, mode)?.size != matrix[0]
    {
        return Err(misshapen(
            "matrix",
            matrix,
            format!("a mode-{mode} unfolding of {}", format_shape(shape)),
        ));
    }
    Ok(ModeView::of(shape, mode).swapped())
}

/// The shape of the result.
fn plan_mode_product(tensor: &[usize], matrix: &[usize], mode: usize) -> Result<Vec<usize>> {
    let (view, mut shape) = (mode_view(tensor, mode)?, tensor.to_vec());
    match *matrix {
        [rows, cols] if rows > 0 && cols == view.size => shape[mode] = rows,
        _ => {
            return Err(misshapen(
                "matrix",
                matrix,
                format!("of {} columns, the size of mode {mode}", view.size),
            ));
        }
    }
    Ok(shape)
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
    let (product, shape) = plan_matmul(a.shape(), b.shape())?;
    let work = size(&shape) * product.a.shape[2] as f64;
    let elements = size(&shape) + (a.len() + b.len()) as f64;
    run::<T, _>(device, work, elements, |engine| {
        DeviceArray::send(engine, &a)?
            .matmul(&DeviceArray::send(engine, &b)?)?
            .into_host()
    })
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
    mode_view(tensor.shape(), mode)?;
    run::<T, _>(device, 0.0, 2.0 * size(tensor.shape()), |engine| {
        DeviceArray::send(engine, &tensor)?
            .unfold(mode)?
            .into_host()
    })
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
    plan_fold(matrix.shape(), mode, shape)?;
    run::<T, _>(device, 0.0, 2.0 * size(shape), |engine| {
        DeviceArray::send(engine, &matrix)?
            .fold(mode, shape)?
            .into_host()
    })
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
    let len = size(&plan_mode_product(tensor.shape(), matrix.shape(), mode)?);
    run::<T, _>(
        device,
        len * matrix.ncols() as f64,
        2.0 * (len + tensor.len() as f64),
        |engine| {
            DeviceArray::send(engine, &tensor)?
                .mode_product(&DeviceArray::send(engine, &matrix)?, mode)?
                .into_host()
        },
    )
}

impl<T: Real> DeviceArray<T> {
    /// As [`matmul`], whose errors it has.
    pub fn matmul(&self, b: &Self) -> Result<Self> {
        let (product, shape) = plan_matmul(self.shape(), b.shape())?;
        let engine = self.engine_for(&[b], size(&shape))?;
        on_engine!(engine, |backend| {
            let mut out = backend.zeros(product.out.len());
            backend.product(&product, backend.borrow(self), backend.borrow(b), &mut out);
            backend.leave(engine, &shape, out)
        })
    }

    /// As [`unfold`], whose errors it has. Mode 1 of a matrix is its transpose.
    pub fn unfold(&self, mode: usize) -> Result<Self> {
        let view = mode_view(self.shape(), mode)?;
        self.rearranged(view, &[view.size, view.before * view.after])
    }

    /// As [`fold`], whose errors it has.
    pub fn fold(&self, mode: usize, shape: &[usize]) -> Result<Self> {
        self.rearranged(plan_fold(self.shape(), mode, shape)?, shape)
    }

    fn rearranged(&self, view: ModeView, shape: &[usize]) -> Result<Self> {
        let engine = self.engine_for(&[], size(shape))?;
        on_engine!(engine, |backend| backend.leave(
            engine,
            shape,
            unfolded(&backend, view, backend.borrow(self))
        ))
    }

    /// As [`mode_product`], whose errors it has.
    pub fn mode_product(&self, matrix: &Self, mode: usize) -> Result<Self> {
        let shape = plan_mode_product(self.shape(), matrix.shape(), mode)?;
        let engine = self.engine_for(&[matrix], 2.0 * size(&shape) + size(self.shape()))?;
        let factor = Matrices::one(shape[mode], self.shape()[mode]);
        on_engine!(engine, |backend| {
            let tensor = (backend.borrow(self), self.shape());
            let product = mode_product_of(&backend, tensor, mode, factor, backend.borrow(matrix));
            backend.leave(engine, &shape, product.array)
        })
    }
}
