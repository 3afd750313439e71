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

/// What the pairs with the shortest steps show.
pub(super) struct Contrast {
    pub is_ordered: bool,
    pub is_strongly_ordered: bool,
    /// The mean distance between neighbours, or NaN.
    pub roughness: f64,
}

impl Contrast {
    pub fn of(fibres: &SortedFibres) -> Self {
        let mut pairs = Vec::new();
        let is_long = |fibre: &&[_]| fibre.len() > 2 && fibres.size >= FEWEST_GAPS;
        for fibre in fibres.iter().filter(is_long) {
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
        let total = |term: fn(&Pair) -> f64| pairs.iter().map(term).sum::<f64>();
        let (near, far) = (total(|pair| pair.near), total(|pair| pair.far));
        let standard_error = total(|pair| (pair.far - pair.near).powi(2)).sqrt();
        let is_within =
            |ratio: f64| near < ratio * far && far - near > SIGNIFICANT_Z * standard_error;
        Self {
            is_ordered: is_within(STRONGLY_ALIKE)
                || (is_within(ALIKE) && holds_throughout(&pairs, fibres.size)),
            is_strongly_ordered: is_within(STRONGLY_ALIKE),
            roughness: near / pairs.len() as f64,
        }
    }
}

/// Whether the contrast holds across the indices, and is not the luck of a few slices. It is a t-test of
/// `(far - near) / (far + near)`, with one sample for each index.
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
