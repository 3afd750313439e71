//! The settings that say how observations are transformed, scaled and centred before a fit.

use std::collections::BTreeMap;

use super::summary::first_where;
use super::{Observations, choice};
use crate::error::{Error, Result};

choice! {
    /// A change of scale that is made before fitting and undone after.
    Transform as "transform" {
        /// The natural logarithm, for positive data.
        Log = "log",
        /// `log(1 + y)`, for data above -1.
        Log1p = "log1p",
        /// The square root, for data that is not negative.
        Sqrt = "sqrt",
    }
}

#[inline]
pub(super) fn transformed(transform: Option<Transform>, value: f64) -> f64 {
    match transform {
        None => value,
        Some(Transform::Log) => value.ln(),
        Some(Transform::Log1p) => value.ln_1p(),
        Some(Transform::Sqrt) => value.sqrt(),
    }
}

#[inline]
pub(super) fn untransformed(transform: Option<Transform>, value: f64) -> f64 {
    match transform {
        None => value,
        Some(Transform::Log) => value.exp(),
        Some(Transform::Log1p) => value.exp_m1(),
        Some(Transform::Sqrt) => value.max(0.0).powi(2),
    }
}

choice! {
    /// The offset that is subtracted before fitting.
    Center as "center" {
        /// Zero.
        None = "none",
        /// The observed mean.
        Mean = "mean",
        /// The mean, plus a shrunken effect for each index of each mode.
        Effects = "effects",
    }
}

/// What a `Standardiser` is to do.
#[derive(Clone, PartialEq)]
pub(crate) struct Preparation {
    pub transform: Option<Transform>,
    pub scale_by: Option<usize>,
    pub transforms: Vec<Option<Transform>>,
    pub slice_weights: Vec<f64>,
    pub natural_bounds: bool,
    pub bounds_by: Option<usize>,
    pub column_bounds: BTreeMap<String, [Option<f64>; 2]>,
    pub period: Option<[usize; 2]>,
    pub center: Center,
    pub shrinkage: f64,
}

impl Preparation {
    /// The cost, in multiplications, of standardising this many observations by their mean.
    pub fn least_cost(observations: usize) -> f64 {
        500.0 * observations as f64
    }

    /// Effects take several passes over the observations.
    pub fn cost(&self, observations: usize) -> f64 {
        Self::least_cost(observations)
            * if self.center == Center::Effects {
                4.0
            } else {
                1.0
            }
    }

    /// The mode whose slices are scaled or bounded separately.
    pub fn apart(&self, seen: &Observations) -> Option<usize> {
        let bounded = seen
            .column_mode()
            .filter(|_| !self.column_bounds.is_empty());
        self.scale_by.or(self.bounds_by).or(bounded)
    }

    pub fn check(&self, seen: &Observations) -> Result<()> {
        for (name, ends) in &self.column_bounds {
            let is_there = self.apart(seen).is_some_and(|mode| {
                let mut variables =
                    (0..seen.shape()[mode]).filter_map(|at| seen.axes[mode].variable(at));
                variables.any(|variable| variable.name == *name)
            });
            let [low, high] = [ends[0].unwrap_or(f64::MIN), ends[1].unwrap_or(f64::MAX)];
            if !is_there {
                return Err(Error::data(format!(
                    "the bounds of {name:?} need a table with such a column of numbers, scaled by its columns"
                )));
            }
            if !(low <= high && low.is_finite() && high.is_finite()) {
                return Err(Error::argument(
                    "bounds",
                    format!("{name}={low},{high}"),
                    "two numbers, the lower first",
                ));
            }
        }
        let Some(transform) = self.transform else {
            return Ok(());
        };
        first_where(
            seen,
            |value| !transformed(self.transform, value).is_finite(),
            &format!("the {transform} transform is undefined there"),
        )
    }
}
