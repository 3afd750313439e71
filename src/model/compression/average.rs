//! Finds the coarsest rounding of a HOSVD whose mean square error is within a bound.

use super::{Encoded, Quantised, Source};
use crate::backend::Engine;
use crate::error::{Error, Result};

/// The search ends within this share of the bound, which is under 0.01 dB.
const CLOSE_ENOUGH: f64 = 0.001;
const MOST_TRIES: usize = 40;

/// `allowed` is a root mean square.
pub(crate) fn within_average(engine: &Engine, source: &Source, allowed: f64) -> Result<Encoded> {
    let (model, size) = (
        source.decompose(engine, allowed)?,
        source.size.max(f64::MIN_POSITIVE),
    );
    // The error grows about in proportion to the step, which guides the next try within the bracket.
    let (mut best, mut too_coarse, mut step, mut least) = (
        None::<Encoded>,
        f64::INFINITY,
        (3.0 * allowed).max(1e-13 * size),
        f64::INFINITY,
    );
    for _ in 0..MOST_TRIES {
        let encoded = Encoded {
            quantised: Quantised::new(&model, step),
            amendments: source.set_aside.clone(),
        };
        let decoded = encoded.decode(source.element)?;
        let (error, _) = source.errors(|cell| decoded[cell]);
        least = least.min(error);
        if error <= allowed {
            best = Some(encoded);
        } else {
            too_coarse = step;
        }
        let fine = best.as_ref().map_or(0.0, |best| best.quantised.step);
        let settled = error <= allowed
            && (error >= (1.0 - CLOSE_ENOUGH) * allowed || step > size * source.cells() as f64);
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
            fine.sqrt() * too_coarse.sqrt()
        };
    }
    best.ok_or_else(|| {
        Error::Numerical(format!(
            "the least error within reach is {:.1e} of the norm; ask for less, or use f64",
            least / size
        ))
    })
}
