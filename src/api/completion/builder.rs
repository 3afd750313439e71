//! The settings of a completion.

use std::sync::Arc;

use ndarray::ArrayD;

use super::LearnedPart;
use crate::api::Completed;
use crate::api::control::{Control, control_setters, setters};
use crate::data::Real;
use crate::model::completion::CompletionParams;
use crate::select::Effort;

/// Fills in a tensor from some of its entries, by
///
/// `minimise 1/2 sum over observations (y - c - W[cell])^2 + lambda Omega(W)`
///
/// where `Omega` is a [`Penalty`](crate::Penalty) and `c` a [`Center`](crate::Center). The result is `c + W`. With `lambda` 0 it
/// minimises `Omega` and matches the observations.
///
/// Every setting left out is chosen by validation on held-out observations. If the penalty is left
/// out, so are the scaling and the bounds, and the result may blend several penalties.
/// Arithmetic is in f32 by default. Builder methods never fail: the fit checks them.
///
/// ```
/// use modefold::ndarray::Array3;
/// use modefold::{Center, Completion, Penalty};
///
/// let mut tensor = Array3::from_shape_fn((3, 3, 3), |(i, j, k)| ((i + 1) * (j + 1) * (k + 1)) as f32);
/// tensor[[0, 1, 2]] = f32::NAN;
/// let exact = Completion::new().penalty(Penalty::Trace).lambda(0.0).center(Center::None);
/// let filled = exact.fit(tensor.view())?;
/// assert!((filled.array()[[0, 1, 2]] - 6.0).abs() < 0.05);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Completion {
    pub(in crate::api) params: CompletionParams,
    pub(super) control: Control,
    pub(super) denoise: bool,
    pub(super) factors: bool,
    pub(super) is_real: bool,
    pub(super) effort: Effort,
    pub(super) interval: Option<f64>,
    pub(super) start: Option<Arc<ArrayD<f64>>>,
    pub(super) repairs: bool,
    pub(super) imputations: Option<usize>,
    /// For each part of `params`, what it has learned already. If there are any, nothing is fitted.
    pub(in crate::api) learned: Arc<[LearnedPart]>,
}

impl Completion {
    /// Every setting left to validation.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Returns fitted values in observed cells too. By default they come back as given.
        denoise(denoise: bool) => denoise = denoise;
        /// Asks for a fit that has [factors](Report::factors): one least-squares `cp`, unless the penalty
        /// is `tucker` or its ranks are given.
        factors(factors: bool) => factors = factors;
        /// Takes every number as a real measurement. By default a code such as -9999 is missing, a wild
        /// value is left out of the fit, and a table's columns have [kinds](crate::Kind).
        real(real: bool) => is_real = real;
        /// The budget of the penalty `auto`.
        effort(effort: Effort) => effort = effort;
        /// Adds bounds that hold a new observation with this chance. They take a further fit or more.
        interval(level: f64) => interval = Some(level);
        /// For [`Completion::fit_table`]: replaces spikes and stuck runs too, and lists them as
        /// [`repairs`](crate::FilledTable::repairs).
        repair(repair: bool) => repairs = repair;
        /// For [`Completion::fit_table`]: adds so many [random completions](crate::FilledTable::imputations).
        imputations(count: usize) => imputations = Some(count);
    }

    control_setters!();

    /// Starts from an earlier result of the same shape. Only the penalties solved by ADMM use it.
    pub fn warm_start<T: Real>(mut self, earlier: &Completed<T>) -> Self {
        self.start = Some(Arc::new(earlier.array().mapv(T::wide)));
        self
    }

    /// Adapts settings that were chosen on one tensor to another with `growth` times as many slices.
    /// The radius `alpha` is a norm of the whole tensor, so it is multiplied by `sqrt(growth)`.
    pub fn grown(mut self, growth: f64) -> Self {
        let scale = |alpha: &mut Option<f64>| *alpha = alpha.map(|alpha| alpha * growth.sqrt());
        scale(&mut self.params.alpha);
        for part in &mut self.params.blend {
            scale(&mut part.params.alpha);
        }
        self
    }
}
