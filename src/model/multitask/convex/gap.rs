//! A lower bound on the optimum under a penalty that is a norm, from Fenchel duality.
//!
//! Any slopes `theta` whose gradient `X' C theta` has a dual norm of at most lambda, and that sum to
//! zero if there is a free intercept, give the bound `-sum C conjugate(theta)`.

use super::Form;
use crate::backend::cpu::Cpu;
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::{Design, Weights};

/// `slopes` are the derivatives of the loss. By default they are taken at the predictions.
pub(super) fn lower_bound(
    design: &Design,
    form: &Form,
    lambda: f64,
    weights: &Weights,
    slopes: Option<Vec<f64>>,
) -> Result<f64> {
    let mut slopes = slopes.unwrap_or_else(|| design.slopes(weights));
    if design.constant.is_some() {
        let side = |sign: f64| {
            slopes
                .iter()
                .zip(&design.weights)
                .map(|(slope, weight)| weight * (sign * slope).max(0.0))
                .sum::<f64>()
        };
        let (up, down) = (side(1.0), side(-1.0));
        // Shrinking the heavier side keeps every slope within its loss's range.
        slopes.iter_mut().for_each(|slope| {
            *slope *= up.min(down) / if *slope > 0.0 { up } else { down }.max(f64::MIN_POSITIVE)
        });
    }
    // A gap is a small difference, so it needs f64.
    let gradient = design.gradient(&slopes).iter().copied().collect();
    let norms = form.dual_norms(&Cpu::<f64>::new(), &gradient, &design.tensor_shape())?;
    let shrink = (lambda / norms.into_iter().fold(0.0, f64::max)).min(1.0);
    let minus_conjugate = |(slope, &y): (f64, &f64)| {
        let dual = (-y * shrink * slope).clamp(0.0, 1.0);
        let entropy = |p: f64| if p > 0.0 { -p * p.ln() } else { 0.0 };
        match design.loss {
            Loss::Squared => -shrink * slope * (y + shrink * slope / 4.0),
            Loss::Logistic => entropy(dual) + entropy(1.0 - dual),
            Loss::Poisson => {
                let mean = (y + shrink * slope / 2.0).max(0.0);
                2.0 * (mean - y + entropy(mean) - entropy(y))
            }
            _ => dual,
        }
    };
    let offsets = design
        .offsets
        .iter()
        .flatten()
        .zip(&slopes)
        .zip(&design.weights);
    let fixed: f64 = offsets
        .map(|((offset, slope), weight)| weight * shrink * slope * offset)
        .sum();
    Ok(fixed
        + slopes
            .into_iter()
            .zip(&design.targets)
            .map(minus_conjugate)
            .zip(&design.weights)
            .map(|(term, weight)| weight * term)
            .sum::<f64>())
}
