//! Batches of positive definite systems.

use ndarray::{Array, ArrayView, Dimension};

use crate::api::device_array::Stream;
use crate::api::operands::{as_batch, check_finite, run, size};
use crate::api::{Device, DeviceArray};
use crate::backend::{Backend, Matrices, Outputs, Scaling, Storage, Systems, definite, on_engine};
use crate::data::{Real, format_shape};
use crate::error::{Error, Result};

/// The count and order of the matrices, and the columns of each right side.
fn plan(a: &[usize], b: &[usize]) -> Result<[usize; 3]> {
    let [count, order, cols] = as_batch("a", a)?;
    let shape = |shape: &[usize]| format!("of shape {}", format_shape(shape));
    if cols != order {
        return Err(Error::argument(
            "a",
            shape(a),
            "square in its last two axes",
        ));
    }
    let rows = &a[..a.len() - 1];
    let columns = match b.strip_prefix(rows) {
        Some([]) => 1,
        Some(&[columns]) if columns > 0 => columns,
        _ => {
            let allowed = format!("{}, with or without a last axis of columns", shape(rows));
            return Err(Error::argument("b", shape(b), allowed));
        }
    };
    Ok([count, order, columns])
}

/// Solves `a x = b` by Cholesky, for the symmetric positive definite matrices in the last two axes
/// of `a`. `b` has the shape of `a` without its last axis, or with any number of columns there.
///
/// ```
/// use modefold::ndarray::array;
/// use modefold::{Device, ops};
///
/// let x = ops::solve(&Device::cpu(), array![[4.0, 2.0], [2.0, 3.0f64]].view(), array![8.0, 8.0].view())?;
/// assert!((x[0] - 1.0).abs() < 1e-12 && (x[1] - 2.0).abs() < 1e-12);
/// # Ok::<(), modefold::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not fit, an entry is not finite, a matrix is not symmetric or not positive
/// definite, or the device fails.
pub fn solve<T: Real, D: Dimension, E: Dimension>(
    device: &Device,
    a: ArrayView<T, D>,
    b: ArrayView<T, E>,
) -> Result<Array<T, E>> {
    let [count, order, columns] = plan(a.shape(), b.shape())?;
    check_finite(&b)?;
    let matrices = a.as_standard_layout();
    let matrices = matrices.as_slice().expect("the layout is standard");
    let work = (count * order * order) as f64 * (order as f64 / 6.0 + columns as f64);
    let (solutions, flawed) = run::<T, _>(device, work, (a.len() + b.len()) as f64, |engine| {
        let mut solutions = b.as_standard_layout().into_owned();
        let sides = solutions.as_slice_mut().expect("the layout is standard");
        let flawed = definite::solve(engine, matrices, sides, [order, columns])?;
        Ok((solutions, flawed))
    })?;
    let Some(number) = flawed else {
        return Ok(solutions);
    };
    check_finite(&a)?;
    let fault =
        match definite::is_symmetric(&matrices[number * order * order..][..order * order], order) {
            true => "positive definite, in this precision",
            false => "symmetric",
        };
    Err(Error::data(format!("matrix {number} of a is not {fault}")))
}

impl<T: Real> DeviceArray<T> {
    /// As [`solve`], with this array as `a`. Only the lower triangles are read, and a matrix that is
    /// not positive definite has NaN for its solution.
    ///
    /// # Errors
    /// If the shapes do not fit, or the device fails, as a GPU does for an `a` above its binding limit.
    pub fn solve(&self, b: &Self) -> Result<Self> {
        let [count, order, columns] = plan(self.shape(), b.shape())?;
        let engine = self.engine_for(&[b], size(self.shape()) + 2.0 * size(b.shape()))?;
        let sides = Matrices::one(count, order * columns);
        on_engine!(engine, |backend| {
            let mut out = backend.duplicate(backend.borrow(b), sides.len());
            let mut logs = backend.zeros(count);
            let outputs = Outputs::solutions(&mut out, columns).with_log_determinants(&mut logs);
            backend.solve(
                &Systems::uniform(&backend, count, order),
                backend.borrow(self),
                outputs,
            );
            // A matrix that is not definite has a NaN log-determinant, which times 0 makes its solution NaN.
            backend.scale(
                &Scaling::by_row(sides, 0).adding(0.0),
                &logs,
                backend.borrow(b),
                &mut out,
            );
            backend.leave(engine, b.shape(), out)
        })
    }
}
