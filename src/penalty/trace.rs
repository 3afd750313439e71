//! The trace norm, `sum of s_i`. Its prox is the soft threshold.

use super::SpectralPenalty;

pub(crate) struct TraceNorm;

impl SpectralPenalty for TraceNorm {
    fn shrink(&self, values: &mut [f64], threshold: f64) -> f64 {
        values
            .iter_mut()
            .for_each(|value| *value = (*value - threshold).max(0.0));
        values.iter().sum()
    }

    fn value(&self, values: &[f64]) -> Option<f64> {
        Some(values.iter().sum())
    }
}
