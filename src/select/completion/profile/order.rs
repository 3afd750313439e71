//! Whether neighbours along a mode are more alike than distant entries of the same fibre.

use ndarray::Array1;

use super::fibres::SortedFibres;
use crate::select::constants::{ALIKE, ENOUGH_ERRORS, FEWEST_GAPS, SIGNIFICANT_Z, STRONGLY_ALIKE};

/// An entry, with its distances from the next value in its fibre and from a random other.
struct Pair {
    index: usize,
    /// The indices from it to the next.
    step: usize,
    near: f64,
    far: f64,
}

/// Sums over the pairs with the shortest steps.
#[derive(Default)]
pub(super) struct Contrast {
    count: usize,
    near: f64,
    far: f64,
    squared_differences: f64,
    /// Whether the contrast holds across the indices, and is not the luck of a few slices.
    holds_throughout: bool,
}

impl Contrast {
    pub fn of(fibres: &SortedFibres) -> Self {
        let mut pairs = Vec::new();
        for fibre in fibres
            .iter()
            .filter(|fibre| fibre.len() > 2 && fibres.size >= FEWEST_GAPS)
        {
            for (at, [entry, next]) in fibre.array_windows().enumerate() {
                // A hash varies the distance, so that no period can match it.
                let distance = 2 + (pairs.len().wrapping_mul(0x9e37_79b9) >> 8) % (fibre.len() - 2);
                pairs.push(Pair {
                    index: entry.index,
                    step: next.index - entry.index,
                    near: (next.value - entry.value).abs(),
                    far: (fibre[(at + distance) % fibre.len()].value - entry.value).abs(),
                });
            }
        }
        pairs.sort_by_key(|pair| pair.step);
        let adjacent = pairs.partition_point(|pair| pair.step == 1);
        pairs.truncate(adjacent.max(pairs.len().min(ENOUGH_ERRORS as usize) / 2));
        let total = |term: fn(&Pair) -> f64| pairs.iter().map(term).sum();
        Self {
            count: pairs.len(),
            near: total(|pair| pair.near),
            far: total(|pair| pair.far),
            squared_differences: total(|pair| (pair.far - pair.near).powi(2)),
            holds_throughout: holds_throughout(&pairs, fibres.size),
        }
    }

    pub fn is_ordered(&self) -> bool {
        let ratio = if self.holds_throughout {
            ALIKE
        } else {
            STRONGLY_ALIKE
        };
        self.near < ratio * self.far
            && self.far - self.near > SIGNIFICANT_Z * self.squared_differences.sqrt()
    }

    pub fn is_strongly_ordered(&self) -> bool {
        self.is_ordered() && self.near < STRONGLY_ALIKE * self.far
    }

    /// The mean distance between neighbours, or NaN.
    pub fn roughness(&self) -> f64 {
        self.near / self.count as f64
    }
}

/// A t-test of `(far - near) / (far + near)`, with one sample for each index.
fn holds_throughout(pairs: &[Pair], size: usize) -> bool {
    let mut sums = vec![(0.0, 0.0); size];
    for pair in pairs {
        sums[pair.index].0 += pair.near;
        sums[pair.index].1 += pair.far;
    }
    let contrasts = sums.iter().map(|(near, far)| (far - near) / (far + near));
    let contrasts: Array1<f64> = contrasts.filter(|contrast| contrast.is_finite()).collect();
    let count = contrasts.len() as f64;
    count > 2.0 && contrasts.sum() > SIGNIFICANT_Z * contrasts.std(1.0) * count.sqrt()
}
