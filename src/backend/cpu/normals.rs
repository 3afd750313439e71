//! Standard normal numbers from a counter, by Box and Muller's transform, as in `shaders/normals.wgsl`.

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::scramble;

pub(super) fn run<T: CpuReal>([first, second]: [u32; 2], size: f64, out: &mut [T]) {
    let uniform = |at: usize| {
        let bits = scramble(scramble(first.wrapping_add(at as u32)) ^ second);
        ((bits >> 9) as f32 + 0.5) / 8_388_608.0
    };
    let entries = out.par_iter_mut().with_min_len(GRAIN / 8).enumerate();
    entries.for_each(|(at, out)| {
        let radius = (-2.0 * uniform(2 * at).ln()).sqrt();
        let angle = std::f32::consts::TAU * (uniform(2 * at + 1) - 0.5);
        *out = T::of(size * f64::from(radius * angle.cos()));
    });
}
