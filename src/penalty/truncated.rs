//! The truncated trace norm, `sum of s_i after the first spared`. It is not convex.
//! Chen, Yang and Sun 2020.

use super::{SpectralPenalty, TraceNorm};

pub(crate) struct TruncatedNorm {
    pub spared: usize,
}

impl SpectralPenalty for TruncatedNorm {
    fn shrink(&self, values: &mut [f64], threshold: f64) -> f64 {
        let spared = self.spared.min(values.len());
        TraceNorm.shrink(&mut values[spared..], threshold)
    }

    fn value(&self, values: &[f64]) -> Option<f64> {
        Some(values.iter().skip(self.spared).sum())
    }
}
