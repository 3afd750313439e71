//! A filter in time, on stretches that stay in cache through all its lags.

use rayon::prelude::*;

use super::Cpu;
use super::pieces::GRAIN;
use super::simd::{CpuReal, vectorised};
use crate::backend::{Direction, Taps};

const STRETCH: usize = 2048;

pub(super) fn run<T: CpuReal>(
    taps: &Taps<Cpu<T>>,
    direction: Direction,
    source: &[T],
    out: &mut [T],
) {
    let Taps { reach, times, .. } = *taps;
    let stretch = |series: usize, first: usize, out: &mut [T]| {
        let (source, end) = (&source[series * times..][..times], first + out.len());
        out.copy_from_slice(&source[first..end]);
        for (&lag, &tap) in taps
            .lags
            .iter()
            .zip(taps.values[series..].iter().step_by(taps.series))
        {
            let lag = lag as usize;
            let (start, stop) = match direction {
                Direction::Forward => (first.max(reach), end),
                Direction::Adjoint => (first.max(reach - lag), end.min(times - lag)),
            };
            if start < stop {
                let from = match direction {
                    Direction::Forward => start - lag,
                    Direction::Adjoint => start + lag,
                };
                let pairs = out[start - first..stop - first]
                    .iter_mut()
                    .zip(&source[from..]);
                vectorised(
                    #[inline(always)]
                    || pairs.for_each(|(out, &value)| *out -= tap * value),
                );
            }
        }
    };
    let rows = out[..taps.series * times].par_chunks_mut(times).enumerate();
    rows.with_min_len(GRAIN.div_ceil(times))
        .for_each(|(series, out)| {
            let stretches = out.par_chunks_mut(STRETCH).enumerate();
            stretches
                .with_min_len(GRAIN / STRETCH)
                .for_each(|(at, out)| stretch(series, at * STRETCH, out));
        });
}
