//! A number as inputs: a softly clipped score, and ramps that each rise from 0 to 1 between two of its
//! quantiles (Gorishniy et al. 2022).
//!
//! A ramp is a sum of hat functions, of which a value has only two. So a row holds hats, and the first
//! layer sums its weights along them.

use crate::data::{Csr, Real};

/// A score stays within this many spreads of the centre.
const SCORE_LIMIT: f64 = 4.0;

pub(in crate::model) fn softly_clipped(score: f64) -> f64 {
    let score = score.clamp(-1e9, 1e9);
    score / (1.0 + (score / SCORE_LIMIT).powi(2)).sqrt()
}

/// Up to `ramps + 1` quantiles of the `sorted` values, where no one value counts for more than a ramp's share.
pub(in crate::model) fn knots(sorted: &[f64], ramps: usize) -> Vec<f64> {
    let ties = sorted.chunk_by(|a, b| a == b);
    let most = if ties.clone().count() <= ramps + 1 {
        1
    } else {
        sorted.len().div_ceil(ramps)
    };
    let thinned = Vec::from_iter(ties.flat_map(|tie| tie.iter().take(most).copied()));
    let mut knots = Vec::from_iter((0..=ramps).map(|at| thinned[at * (thinned.len() - 1) / ramps]));
    knots.dedup();
    if knots.len() < 3 { Vec::new() } else { knots }
}

/// Adds the value's hats, whose inputs begin at `first`. Their height gives the ramps a total variance near 1.
pub(in crate::model) fn push_hats<T: Real>(
    knots: &[f64],
    value: f64,
    first: usize,
    out: &mut Csr<T>,
) {
    if !knots.is_empty() {
        let below = knots
            .partition_point(|&knot| knot < value)
            .clamp(1, knots.len() - 1)
            - 1;
        let share = ((value - knots[below]) / (knots[below + 1] - knots[below])).clamp(0.0, 1.0);
        let height = 2.0 / (knots.len() as f64).sqrt();
        out.push(first + below, height * (1.0 - share));
        out.push(first + below + 1, height * share);
    }
}
