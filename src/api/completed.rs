//! The result of a dense completion.

use ndarray::{ArrayD, ArrayViewD};

use super::{DeviceArray, Report};
use crate::backend::Engine;
use crate::data::{Indexer, Observations, Real, Standardiser};
use crate::error::Result;
use crate::model::completion::CompletionParams;

/// A completed tensor, and how it was found.
#[derive(Clone, Debug)]
pub struct Completed<T> {
    pub(super) array: ArrayD<T>,
    pub(super) outliers: Option<ArrayD<T>>,
    pub(super) bounds: Option<[ArrayD<T>; 2]>,
    pub(super) coded: Vec<usize>,
    pub(super) codes: Vec<f64>,
    pub(super) report: Report<CompletionParams>,
}

impl<T> Completed<T> {
    /// The tensor, in C order.
    pub fn array(&self) -> ArrayViewD<'_, T> {
        self.array.view()
    }

    /// The tensor, without a copy.
    pub fn into_array(self) -> ArrayD<T> {
        self.array
    }

    /// For a robust fit, what was taken out of each observation: mostly zeros.
    pub fn outliers(&self) -> Option<ArrayViewD<'_, T>> {
        self.outliers.as_ref().map(|outliers| outliers.view())
    }

    /// If an interval was asked for, each cell's lower bound. A cell that came back as given has its value.
    pub fn lower(&self) -> Option<ArrayViewD<'_, T>> {
        self.bounds.as_ref().map(|[lower, _]| lower.view())
    }

    /// As [`Completed::lower`], for the upper bound.
    pub fn upper(&self) -> Option<ArrayViewD<'_, T>> {
        self.bounds.as_ref().map(|[_, upper]| upper.view())
    }

    /// The cells that had a code for a missing value, and so were filled, by their place in C order.
    pub fn coded_cells(&self) -> &[usize] {
        &self.coded
    }

    /// The values that were taken as codes for a missing one.
    pub fn codes(&self) -> &[f64] {
        &self.codes
    }

    /// The status, the settings used and the validation behind them.
    pub fn report(&self) -> &Report<CompletionParams> {
        &self.report
    }
}

/// A [`Completed`] tensor on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceCompleted<T> {
    /// The tensor.
    pub array: DeviceArray<T>,
    /// As [`Completed::outliers`].
    pub outliers: Option<DeviceArray<T>>,
    /// As [`Completed::lower`].
    pub lower: Option<DeviceArray<T>>,
    /// As [`Completed::upper`].
    pub upper: Option<DeviceArray<T>>,
    /// As [`Completed::report`].
    pub report: Report<CompletionParams>,
}

impl<T: Real> Completed<T> {
    pub(super) fn send(self, engine: &Engine) -> Result<DeviceCompleted<T>> {
        let send = |array: ArrayViewD<T>| DeviceArray::send(engine, &array);
        Ok(DeviceCompleted {
            array: send(self.array())?,
            outliers: self.outliers().map(send).transpose()?,
            lower: self.lower().map(send).transpose()?,
            upper: self.upper().map(send).transpose()?,
            report: self.report,
        })
    }
}

/// The data's terms of the objective, in the solver's units.
#[derive(Default)]
pub(super) struct Misfit {
    /// `1/2 sum (y - W - S)^2`.
    pub squares: f64,
    /// `mu |S|_1`.
    pub sparse_penalty: f64,
    /// The cells where `S` is not zero, with its size in the data's units.
    pub outliers: Vec<(usize, f64)>,
}

impl Misfit {
    /// `mu` is given for a robust fit, where each cell's `S` is the soft threshold of its residual.
    pub fn of(
        seen: &Observations,
        standardiser: &Standardiser,
        fitted: impl Fn(usize) -> f64,
        lambda: f64,
        mu: Option<f64>,
    ) -> Self {
        let mut misfit = Self::default();
        if lambda == 0.0 && mu.is_none() {
            return misfit;
        }
        let indexer = Indexer::new(seen.shape());
        let mut close = |cell: usize, [count, sum, squares]: [f64; 3]| {
            let (mean, mu) = (sum / count, mu.unwrap_or(f64::MAX));
            let outlier = (mean.abs() - lambda * mu / count).max(0.0).copysign(mean);
            misfit.squares += (squares - 2.0 * outlier * sum + count * outlier * outlier) / 2.0;
            // Anything smaller is rounding.
            if outlier.abs() > 1e-6 {
                let restore = |residual| standardiser.restore(&indexer, cell, residual);
                misfit.sparse_penalty += mu * outlier.abs();
                misfit.outliers.push((
                    cell,
                    restore(fitted(cell) + outlier) - restore(fitted(cell)),
                ));
            }
        };
        seen.visit_cells(|cell, values| {
            let (mut sum, mut squares) = (0.0, 0.0);
            for &value in values {
                let residual = standardiser.forward(&indexer, cell, value) - fitted(cell);
                (sum, squares) = (sum + residual, squares + residual * residual);
            }
            close(cell, [values.len() as f64, sum, squares]);
        });
        misfit
    }
}
