//! Finds the coarsest rounding of a HOSVD whose mean square error is within a bound.

use super::{Encoded, Quantised, Source};
use crate::backend::Engine;
use crate::error::{Error, Result};
use crate::model::tucker::Tucker;

/// The search ends within this share of the bound, which is under 0.01 dB.
const CLOSE_ENOUGH: f64 = 0.001;
const MOST_TRIES: usize = 40;

/// `allowed` is a root mean square.
pub(crate) fn within_average(engine: &Engine, source: &Source, allowed: f64) -> Result<Encoded> {
    let model = source.decompose(engine, allowed)?;
    #[cfg_attr(not(feature = "gpu"), expect(unused_mut))]
    let mut step = (3.0 * allowed).max(1e-13 * source.size.max(f64::MIN_POSITIVE));
    // A GPU's trials are in f32, so they only find the first step for the exact search.
    #[cfg(feature = "gpu")]
    if let Engine::Gpu(link) = engine {
        let gpu = crate::backend::gpu::Gpu::new(link.clone());
        match search(source, &model, [allowed, step], errors_on(&gpu, source)) {
            Ok(found) => step = found.quantised.step,
            Err(Error::Numerical(_)) => {}
            Err(other) => return Err(other),
        }
    }
    search(source, &model, [allowed, step], |encoded| {
        let decoded = encoded.decode(source.element, None)?;
        Ok(source.errors(|cell| decoded[cell]).0)
    })
}

/// Decodes a trial on the backend, and reads only its root mean square error.
#[cfg(feature = "gpu")]
fn errors_on<B: crate::backend::Backend>(
    backend: &B,
    source: &Source,
) -> impl Fn(&Encoded) -> Result<f64> {
    use crate::backend::{Entrywise, Slot};
    let (unit, mut values) = (source.unit(), vec![f64::NAN; source.cells()]);
    source
        .measured()
        .for_each(|(cell, value)| values[cell] = value / unit);
    let (values, count) = (
        backend.upload_wide(values),
        source.measured().count() as f64,
    );
    let integers = source.element.integer_range();
    let miss = Entrywise::Miss {
        grain: integers.map_or(0.0, |_| 1.0 / unit),
        range: integers
            .unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
            .map(|end| end / unit),
    };
    move |encoded| {
        let (mut model, mut sums) = (encoded.quantised.model(), backend.zeros(2));
        model.core /= unit;
        let slot = Slot {
            array: &mut sums,
            index: 0,
        };
        backend.entrywise(miss, &mut model.expand_on(backend), &[&values], Some(slot));
        Ok(unit * (backend.read_wide(&sums)?[0] / count).sqrt())
    }
}

fn search(
    source: &Source,
    model: &Tucker<f64>,
    [allowed, first]: [f64; 2],
    error_of: impl Fn(&Encoded) -> Result<f64>,
) -> Result<Encoded> {
    let size = source.size.max(f64::MIN_POSITIVE);
    // The error grows about in proportion to the step, which guides the next try within the bracket.
    let (mut best, mut too_coarse, mut step, mut least) =
        (None::<Encoded>, f64::INFINITY, first, f64::INFINITY);
    for _ in 0..MOST_TRIES {
        let encoded = Encoded {
            quantised: Quantised::new(model, step),
            amendments: source.set_aside.clone(),
        };
        let error = error_of(&encoded)?;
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
