//! Bounds the error of every entry: a rounded HOSVD, and a correction wherever that misses.

use super::{Amendments, Encoded, LITERAL, Quantised, Source};
use crate::backend::Engine;
use crate::data::Element;
use crate::error::Result;

/// The core's first step, over the corrections'. A finer core needs fewer corrections.
const FIRST_STEP: f64 = 0.75;
/// The factor by which the search moves the step, for as long as the file shrinks.
const STRIDE: f64 = 1.35;
const MOST_STRIDES: usize = 12;
const LEAST_GAIN: f64 = 0.005;
/// Another processor may sum the model in another order. The bound holds for sums that differ by
/// this share of the largest value.
const DRIFT: f64 = 1e-13;

/// Returns the smallest encoding found, as measured by `bytes`.
pub(crate) fn within_everywhere(
    engine: &Engine,
    source: &Source,
    bound: f64,
    bytes: impl Fn(&Encoded) -> Result<usize>,
) -> Result<Encoded> {
    let spacing = spacing(source, bound);
    let first = (FIRST_STEP * spacing).max(DRIFT * source.largest());
    let model = source.decompose(engine, first / 3.0)?;
    let attempt = |step: f64| -> Result<(usize, Encoded)> {
        let quantised = Quantised::new(&model, step);
        let encoded = Encoded {
            amendments: amend(source, &quantised.expand()?, bound, spacing),
            quantised,
        };
        Ok((bytes(&encoded)?, encoded))
    };
    let mut best = attempt(first)?;
    for stride in [STRIDE, STRIDE.recip()] {
        let start = best.0;
        for _ in 0..MOST_STRIDES {
            let next = attempt(best.1.quantised.step * stride)?;
            if next.0 as f64 > (1.0 - LEAST_GAIN) * best.0 as f64 {
                break;
            }
            best = next;
        }
        if best.0 < start {
            break;
        }
    }
    Ok(best.1)
}

/// The widest step of corrections that meets the bound after rounding to the element.
fn spacing(source: &Source, bound: f64) -> f64 {
    // No error exceeds this under a model of zeros, and twice a huge bound would overflow.
    let bound = bound.min(source.largest()).min(f64::MAX / 4.0);
    let epsilon = match source.element {
        element if element.integer_range().is_some() => return 2.0 * bound.floor() + 1.0,
        Element::F16 => half::f16::EPSILON.into(),
        Element::F32 => f32::EPSILON.into(),
        _ => 2.0 * DRIFT,
    };
    // Rounding at most doubles an error, since the element holds the true value.
    (2.0 * bound - epsilon * source.largest()).max(bound)
}

/// A value that no correction brings within the bound is stored as it is.
fn amend(source: &Source, model: &[f64], bound: f64, spacing: f64) -> Amendments {
    let mut amendments = Amendments {
        step: spacing,
        ..source.set_aside.clone()
    };
    let drift = DRIFT * source.largest();
    for (cell, value) in source.measured() {
        let holds = |correction: i64| {
            let corrected = model[cell] + correction as f64 * spacing;
            let mut ends = [corrected - drift, corrected + drift];
            source.element.round(&mut ends);
            corrected.is_finite() && ends.iter().all(|end| (end - value).abs() <= bound)
        };
        let nearest = ((value - model[cell]) / spacing).round() as i64;
        match [0, nearest]
            .into_iter()
            .find(|&correction| holds(correction))
        {
            Some(0) => {}
            Some(correction) => {
                amendments.corrections.resize(model.len(), 0);
                amendments.corrections[cell] = correction;
            }
            None => {
                amendments.marks.resize(model.len(), 0);
                amendments.marks[cell] = LITERAL;
                amendments.literals.push(value);
            }
        }
    }
    source.element.round(&mut amendments.literals);
    amendments
}
