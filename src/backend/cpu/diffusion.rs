//! A step of [`Diffusion`], on those stretches of each row that have gaps.

use std::ops::Range;

use rayon::prelude::*;

use super::pieces::GRAIN;
use super::simd::CpuReal;
use crate::backend::patches::{Diffusion, is_set};

/// The places in a stretch.
const STRETCH: usize = 32;

struct Step<'a, T> {
    diffusion: &'a Diffusion,
    observed: &'a [u32],
    last: &'a [T],
    /// The factor on the sum of a place's details, indexed by the number of its observed channels.
    gains: Vec<T>,
}

pub(super) fn run<T: CpuReal>(
    diffusion: &Diffusion,
    observed: &[u32],
    last: &[T],
    earlier: &mut [T],
) {
    let Diffusion {
        shape: [.., columns],
        channels,
        correlation,
        ..
    } = *diffusion;
    let gain = |seen: usize| T::of(correlation / (1.0 + (seen as f64 - 1.0) * correlation));
    let (step, width) = (
        Step {
            diffusion,
            observed,
            last,
            gains: (0..=channels).map(gain).collect(),
        },
        columns * channels,
    );
    let lines = earlier
        .par_chunks_mut(width)
        .enumerate()
        .with_min_len(GRAIN.div_ceil(width));
    lines.for_each_init(Vec::new, |sums, (line, earlier)| {
        for (earlier, first) in earlier
            .chunks_mut(STRETCH * channels)
            .zip((0..).step_by(STRETCH))
        {
            let start = line * width + first * channels;
            if observed[start / 32..(start + earlier.len()).div_ceil(32)]
                .iter()
                .any(|&word| word != u32::MAX)
            {
                step.relax(line, first..columns.min(first + STRETCH), sums, earlier);
            }
        }
    });
}

impl<T: CpuReal> Step<'_, T> {
    fn relax(&self, line: usize, stretch: Range<usize>, sums: &mut Vec<T>, earlier: &mut [T]) {
        let Diffusion {
            shape: [frames, rows, columns],
            channels,
            weights,
            relaxation,
            ..
        } = *self.diffusion;
        let (width, last, len) = (columns * channels, self.last, earlier.len());
        let (first, end) = (line * width + stretch.start * channels, (line + 1) * width);
        sums.clear();
        sums.resize(len, T::of(0.0));
        let mut total = 0.0;
        for (index, size, stride, weight) in [
            (line / rows, frames, rows * width, weights[0]),
            (line % rows, rows, width, weights[1]),
        ] {
            let sides = [
                (index > 0).then(|| first - stride),
                (index + 1 < size).then_some(first + stride),
            ];
            for side in sides.into_iter().flatten() {
                add(sums, weight, &last[side..]);
                total += weight;
            }
        }
        let edge = if stretch.start == 0 { channels } else { 0 };
        add(
            &mut sums[edge..],
            weights[2],
            &last[first + edge - channels..],
        );
        add(sums, weights[2], &last[first + channels..end]);

        let shares = [0.0, 1.0, 2.0].map(|sides| T::of(1.0 / (total + sides * weights[2])));
        for (column, start) in stretch.zip((0..).step_by(channels)) {
            let share = shares[usize::from(column > 0) + usize::from(column + 1 < columns)];
            let (mut seen, mut detail) = (0, T::of(0.0));
            for cell in
                (start..start + channels).filter(|&cell| is_set(self.observed, first + cell))
            {
                (seen, detail) = (seen + 1, detail + last[first + cell] - share * sums[cell]);
            }
            for cell in (start..start + channels)
                .filter(|&cell| seen == 0 || !is_set(self.observed, first + cell))
            {
                let step = share * sums[cell] + self.gains[seen] * detail - earlier[cell];
                earlier[cell] += T::of(relaxation) * step;
            }
        }
    }
}

fn add<T: CpuReal>(sums: &mut [T], weight: f64, values: &[T]) {
    sums.iter_mut()
        .zip(values)
        .for_each(|(sum, &value)| *sum += T::of(weight) * value);
}
