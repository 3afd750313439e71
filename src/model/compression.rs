//! Finds the coarsest rounding of a HOSVD whose decoded array is within an error bound.

use super::quantised::Quantised;
use super::tucker::hooi;
use crate::backend::Engine;
use crate::backend::cpu::Cpu;
use crate::data::{Element, Floats};
use crate::error::{Error, Result};

/// The share of the allowed error that truncation may use. Rounding drops the rest more cheaply.
const TRUNCATION: f64 = 0.2;
/// The search ends within this share of the bound, which is under 0.01 dB.
const CLOSE_ENOUGH: f64 = 0.001;
const MOST_TRIES: usize = 40;

/// Always on the CPU in f64, so that the array that was verified is the array that is read back.
pub(crate) fn decode(quantised: &Quantised, element: Element) -> Result<Vec<f64>> {
    let mut values = quantised.model().expand(&Cpu::<f64>::new())?;
    element.round(&mut values);
    Ok(values)
}

/// Returns the rounding and its error, which like `allowed` is a root mean square.
pub(crate) fn encode(
    engine: &Engine,
    values: &[f64],
    shape: &[usize],
    element: Element,
    allowed: f64,
) -> Result<(Quantised, f64)> {
    let largest = values
        .iter()
        .fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let root_mean_square = |terms: &mut dyn Iterator<Item = f64>| {
        largest
            * (terms.map(|term| (term / largest).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
    };
    let size = root_mean_square(&mut values.iter().copied()).max(f64::MIN_POSITIVE);
    // Singular values below the root of the rounding error are noise, so fine requests keep them all.
    let tolerance = Some(TRUNCATION * allowed / size)
        .filter(|&tolerance| tolerance > engine.resolution())
        .unwrap_or(-1.0);
    let model = hooi::decompose_on(
        engine,
        Floats::F64(values.to_vec()),
        shape,
        &hooi::Size::Error(tolerance),
        false,
    )?;

    // The error grows about in proportion to the step, which guides the next try within the bracket.
    let (mut best, mut too_coarse, mut step, mut least) = (
        None::<(Quantised, f64)>,
        f64::INFINITY,
        (3.0 * allowed).max(1e-13 * size),
        f64::INFINITY,
    );
    for _ in 0..MOST_TRIES {
        let quantised = Quantised::new(&model, step);
        let error = root_mean_square(
            &mut decode(&quantised, element)?
                .iter()
                .zip(values)
                .map(|(decoded, value)| decoded - value),
        );
        least = least.min(error);
        if error <= allowed {
            best = Some((quantised, error));
        } else {
            too_coarse = step;
        }
        let fine = best.as_ref().map_or(0.0, |best| best.0.step);
        let settled = error <= allowed
            && (error >= (1.0 - CLOSE_ENOUGH) * allowed || step > size * values.len() as f64);
        if settled || too_coarse < fine * (1.0 + CLOSE_ENOUGH) || step < 1e-14 * size {
            break;
        }
        let guess = step
            * ((1.0 - CLOSE_ENOUGH / 2.0) * allowed / error)
                .powf(1.5)
                .clamp(0.1, 10.0);
        step = if guess > fine && guess < too_coarse {
            guess
        } else {
            (fine * too_coarse).sqrt()
        };
    }
    best.ok_or_else(|| {
        Error::Numerical(format!(
            "the least error within reach is {:.1e} of the norm; ask for less, or use f64",
            least / size
        ))
    })
}
