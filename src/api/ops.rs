//! The kernels, on ndarray's arrays in any layout.
//!
//! Each call sends its operands to the device and brings the result back. Modes count from 0, and
//! an unfolding's columns are in C order. The CPU computes in the arrays' own type. A GPU computes
//! in f32, so [`Device::auto`] keeps f64 on the CPU and a named GPU refuses it.
//!
//! ```
//! use modefold::ndarray::array;
//! use modefold::{Device, ops};
//!
//! let svd = ops::svd(&Device::cpu(), array![[3.0, 0.0], [0.0, -4.0f64]].view())?;
//! assert!((svd.s[[0]] - 4.0).abs() < 1e-12);
//! # Ok::<(), modefold::Error>(())
//! ```

use ndarray::{Array, Array2, ArrayD, ArrayView, ArrayView2, Dimension, Ix2, IxDyn};

use super::Device;
use crate::backend::{Engine, Matrices, ModeView, Placer, Precision, on_engine};
use crate::data::{Floats, Real, spell};
use crate::error::{Error, Result, require, require_non_negative, require_positive};
use crate::model::kernels;
use crate::model::tucker::{Tucker, check_ranks, hooi};
use crate::penalty::{Envelope, Trace, Truncated};

/// A single product is a few of a solver's iterations, and pays for its transfers alone.
const ONE_OFF: f64 = 1.0 / 50.0;

fn run<T: Real, R>(
    device: &Device,
    work: f64,
    elements: f64,
    job: impl Fn(&Engine) -> Result<R>,
) -> Result<R> {
    let precision = if size_of::<T>() == 4 {
        Precision::F32
    } else {
        Precision::F64
    };
    let admitted = |engine: &Engine| {
        engine
            .admit(
                || format!("an operation on {elements:.3e} numbers"),
                elements,
                elements,
            )
            .and_then(|()| job(engine))
    };
    Ok(Placer::new(&device.0, Some(precision), precision)?
        .run(work * ONE_OFF, admitted)?
        .0)
}

fn flat<T: Real, D: Dimension>(view: &ArrayView<T, D>) -> Floats {
    Floats::from_vec(
        view.as_standard_layout()
            .into_owned()
            .into_raw_vec_and_offset()
            .0,
    )
}

fn shaped<T: Real, D: Dimension>(shape: &[usize], values: Floats) -> Array<T, D> {
    let array = ArrayD::from_shape_vec(shape, values.into_vec()).expect("the shape is the array's");
    array
        .into_dimensionality()
        .expect("the number of axes is kept")
}

fn size(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

pub(crate) fn check_filled(name: &'static str, shape: &[usize], least_axes: usize) -> Result<()> {
    if shape.len() < least_axes || shape.contains(&0) {
        return Err(Error::argument(
            name,
            format!("of shape {shape:?}"),
            format!("not empty, with {least_axes} or more axes"),
        ));
    }
    Ok(())
}

/// Count, rows and columns of an array whose last two axes are matrices.
fn as_batch(name: &'static str, shape: &[usize]) -> Result<[usize; 3]> {
    check_filled(name, shape, 2)?;
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    Ok([batch.iter().product(), matrix[0], matrix[1]])
}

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
            kernels::matmul(engine, operands())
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
        kernels::unfold(engine, view, flat(&tensor))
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
            kernels::unfold(engine, view, flat(&matrix))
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
        kernels::mode_product(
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

pub(crate) fn check_finite<T: Real, D: Dimension>(array: &ArrayView<T, D>) -> Result<()> {
    if array.fold(true, |finite, value| finite & value.is_finite()) {
        return Ok(());
    }
    let found = array
        .view()
        .into_dyn()
        .indexed_iter()
        .find(|(_, value)| !value.is_finite())
        .map(|(index, value)| format!("the entry at {:?} is {value}", index.slice()));
    Err(Error::data(format!(
        "{}, and every entry must be finite",
        found.unwrap_or_default()
    )))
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

/// How large a Tucker decomposition is to be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TuckerSize {
    /// The core's shape.
    Ranks(Vec<usize>),
    /// Ranks that keep the error within this share of the tensor's norm.
    Tolerance(f64),
}

/// The Tucker decomposition of a full array, with orthonormal factors: HOSVD, refined by
/// higher-order orthogonal iteration.
///
/// # Errors
/// If an entry is not finite, a rank is above its mode's size, or the device fails.
pub fn tucker<T: Real, D: Dimension>(
    device: &Device,
    tensor: ArrayView<T, D>,
    size: TuckerSize,
) -> Result<Tucker<T>> {
    let shape = tensor.shape();
    check_filled("tensor", shape, 1)?;
    check_finite(&tensor)?;
    let target = match size {
        TuckerSize::Ranks(ranks) => check_ranks(&ranks, shape, |mode| format!("mode {mode}"))
            .map(|()| hooi::Size::Ranks(ranks))?,
        TuckerSize::Tolerance(error) => require("tolerance", Some(error), "from 0 to 1", |error| {
            (0.0..=1.0).contains(&error)
        })
        .map(|()| hooi::Size::Error(error))?,
    };
    let work = 5.0 * tensor.len() as f64 * shape.iter().sum::<usize>() as f64;
    let model = run::<T, _>(device, work, 4.0 * tensor.len() as f64, |engine| {
        kernels::tucker(engine, flat(&tensor), shape, &target, true)
    })?;
    Ok(Tucker {
        core: model.core.mapv(T::of),
        factors: model
            .factors
            .iter()
            .map(|factor| factor.mapv(T::of))
            .collect(),
    })
}

/// The tensor that a Tucker model stands for.
///
/// # Errors
/// If it is too large for memory, or the device fails.
pub fn expand<T: Real>(device: &Device, model: &Tucker<T>) -> Result<ArrayD<T>> {
    let shape = model.shape();
    let expand = |engine: &Engine| {
        on_engine!(engine, |backend| model
            .expand(&backend)
            .map(Floats::from_vec))
    };
    Ok(shaped::<T, IxDyn>(
        &shape,
        run::<T, _>(
            device,
            size(&shape) * model.core.shape()[0] as f64,
            3.0 * size(&shape),
            expand,
        )?,
    ))
}
