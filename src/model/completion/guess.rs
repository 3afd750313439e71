//! A first estimate for the penalties on unfoldings, from the observations' own spectra.
//!
//! With a share `p` of the cells observed, the zero-filled observations divided by `p` are the tensor
//! plus sampling noise. Damping each mode's singular directions by their share of that noise gives a
//! start that saves up to a third of the iterations.

use super::cells::ObservedCells;
use crate::backend::{Backend, Layout, Refinement, Spectra, roots};
use crate::error::Result;
use crate::penalty::into_gains;
use crate::solver::inner_product;

/// The power of a direction's share of signal that each mode applies.
const DAMPING: f64 = 0.25;

/// Replaces the zero-filled observations in `estimate` by the guess. `layouts` are the penalised
/// unfoldings, and `share` is `p`.
pub(super) fn fill<B: Backend>(
    backend: &B,
    layouts: Vec<Layout>,
    cells: &ObservedCells<B>,
    share: f64,
    estimate: &mut B::Array,
) -> Result<()> {
    let (len, count) = (layouts[0].len(), layouts.len());
    let mut spectra = Spectra::new(backend, layouts);
    spectra.measure(backend, &vec![&*estimate; count], Refinement::Track);
    let mut values = roots(backend.read_wide(&spectra.eigen.values)?)?;

    let mut ranks = Vec::new();
    for group in &spectra.eigen.groups {
        let damp = |values: &mut [f64]| {
            // The upper edge of the Marchenko-Pastur law, for as many columns as the observations fill.
            let mean = values.iter().map(|value| value * value).sum::<f64>() / group.n as f64;
            let aspect = group.n as f64 / (share * len as f64).sqrt();
            let noise = mean * (1.0 - share) * (1.0 + aspect).powi(2);
            for value in values {
                *value *= (1.0 - noise / value.powi(2)).max(0.0).powf(DAMPING);
            }
            0.0
        };
        ranks.push(into_gains(&mut values[group.value_range()], group.n, damp).1);
    }
    spectra.set_gains(backend, &values);

    let mut spare = backend.zeros(len);
    for (at, rank) in ranks.into_iter().enumerate() {
        let map = spectra.map(backend, at, rank);
        map.apply(
            backend,
            estimate,
            &mut backend.zeros(map.thin_len()),
            &mut spare,
        );
        std::mem::swap(estimate, &mut spare);
    }
    // Uneven sampling can inflate the guess, so its mean square is kept within the data's, which is 1.
    backend.copy(estimate, &mut spare);
    let mut square = backend.zeros(2);
    inner_product(backend, &mut spare, estimate, &mut square);
    let largest = (len as f64 / backend.read_wide(&square)?[0]).sqrt();
    backend.combine(estimate, largest.min(1.0 / share), &[]);
    cells.impose(backend, estimate);
    Ok(())
}
