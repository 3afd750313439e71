//! The size of each row's largest entry.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::CpuReal;

pub(super) fn run<T: CpuReal>([count, len]: [usize; 2], source: &[T]) -> Vec<T> {
    let least = T::min_positive_value().wide();
    let magnitude = |row: &[T]| {
        // Absolute values sort as their bits do, with NaN above them all.
        let bits = row.iter().map(|entry| entry.wide().abs().to_bits()).max();
        T::of(match f64::from_bits(bits.unwrap_or(0)) {
            0.0 => 0.0,
            largest if largest.is_finite() => {
                f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits())
                    .clamp(least, 1.0 / least)
            }
            _ => f64::INFINITY,
        })
    };
    let rows = source[..count * len].par_chunks(len);
    rows.with_min_len(GRAIN.div_ceil(len))
        .map(magnitude)
        .collect()
}
