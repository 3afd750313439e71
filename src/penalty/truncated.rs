//! The truncated trace norm, `sum of s_i after the first spared`. It is not convex.
//! Chen, Yang and Sun 2020.

use super::{SpectralPenalty, Trace};

pub(crate) struct Truncated {
    pub spared: usize,
}

impl SpectralPenalty for Truncated {
    fn shrink(&self, values: &mut [f64], threshold: f64) -> f64 {
        let spared = self.spared.min(values.len());
        Trace.shrink(&mut values[spared..], threshold)
    }

    fn value(&self, values: &[f64]) -> Option<f64> {
        Some(values.iter().skip(self.spared).sum())
    }
}
