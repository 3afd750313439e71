//! The passes that treat each entry alone. `x` is the array updated; `a`, `b`, `c` are inputs.

use super::Storage;
use crate::data::Loss;

pub(super) const LEAST_DIVISOR: f64 = 1e-30;

/// Where a pass leaves its two sums: entries `2 * index` and `2 * index + 1` of an array.
pub(crate) struct Slot<'a, B: Storage> {
    pub array: &'a mut B::Array,
    pub index: usize,
}

/// The data step on an observed cell. The estimate `z` becomes
/// `z + clamp(count / (count + step) * (mean - z), limit)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CellPull {
    /// It is zero for an exact fit.
    pub step: f64,
    /// It is finite for a robust fit.
    pub limit: f64,
}

impl CellPull {
    /// Sets the observed cells to their means.
    pub const IMPOSING: Self = Self {
        step: 0.0,
        limit: f64::INFINITY,
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Entrywise {
    Fill(f64),
    /// `x = k0 x + k1 a + k2 b + k3 c`, which does not read `x` if `k0` is 0. Sums `x^2`.
    Combine([f64; 4]),
    /// `x = x a`.
    Multiply,
    /// `x = x / (a + shift)`.
    Divide {
        shift: f64,
    },
    /// `x = 1 / a` where `a > cutoff x`, else 0.
    PseudoInvert {
        cutoff: f64,
    },
    /// From a norm `x`, the gain of a soft threshold: `x = max(0, 1 - threshold / x)`.
    SoftGain {
        threshold: f64,
    },
    /// Changes nothing. Sums `x a` and `x^2`.
    Dot,
    /// `x = exp(x)`.
    Exp,
    /// `x = ln(x)`.
    Log,
    /// `x = sqrt(x)`.
    Root,
    /// `x = max(x, a)`.
    Larger,
    /// `x = 1`, or 0 where `a` is NaN.
    Observed,
    /// `x = x^degree`.
    Power(u32),
    /// `x = x / a` where `a` is above `cutoff b` and [`LEAST_DIVISOR`], else 0.
    Quotient {
        cutoff: f64,
    },
    /// Changes nothing. Sums `(held - a)^2` where `a` is not NaN. `held` is `x` within `range`, at
    /// the nearest multiple of `grain` unless that is 0.
    Miss {
        grain: f64,
        range: [f64; 2],
    },
    /// From `x = 2 a - Z` and its prox `b`: `x = Z + relax (b - a)`. Sums `(b - a)^2` and `a^2`.
    Relax {
        relax: f64,
    },
    /// From `x = Z`: `x = a - rescale (Z - a)`. With `b` the previous `a`, sums `(a - b)^2` and
    /// `(Z - a)^2`, both times `step`.
    Reflect {
        rescale: f64,
        step: f64,
    },
    /// Pulls `x` towards the cell means `a`, which are NaN where missing. `b`, if given, has
    /// the counts.
    FitCells(CellPull),
    /// The prox of `threshold * loss(a, x)`.
    LossProx {
        loss: Loss,
        threshold: f64,
    },
    /// `x = b loss'(a, x)`. Sums `b loss(a, x)`.
    LossSlope(Loss),
    /// `x = b loss''(x)`, for a smooth loss.
    LossCurvature(Loss),
}
