//! A filter in time, with taps of its own for each series.

use super::Storage;

/// It takes `x[i, t]` to `x[i, t] - sum over l of taps[l, i] x[i, t - lags[l]]`, and leaves the times
/// before the longest lag as they are. Arrays are `[series, times]`.
pub(crate) struct Taps<B: Storage> {
    /// The lags, in ascending order.
    pub lags: B::Indices,
    /// The longest lag.
    pub reach: usize,
    pub series: usize,
    pub times: usize,
    /// `[lags, series]`.
    pub values: B::Array,
}

impl<B: Storage> Taps<B> {
    /// The taps start at zero.
    pub fn new(backend: &B, lags: &[usize], [series, times]: [usize; 2]) -> Self {
        Self {
            lags: backend.upload_indices(lags.iter().map(|&lag| lag as u32).collect()),
            reach: lags.last().copied().unwrap_or(0),
            series,
            times,
            values: backend.zeros(lags.len() * series),
        }
    }
}

/// A linear map itself, or its transpose.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Adjoint,
}
