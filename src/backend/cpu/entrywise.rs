//! Entrywise passes, written so that the compiler vectorises them.

use rayon::prelude::*;

use super::pieces::{GRAIN, add_pairs};
use super::simd::{CpuReal, vectorised};
use crate::backend::entrywise::LEAST_DIVISOR;
use crate::backend::{CellPull, Entrywise};

/// Entries of one run: a few of them fit the first-level cache, and sums stay short.
const RUN: usize = 2048;
/// Separate running sums, so that additions need not keep their order.
pub(super) const LANES: usize = 16;

pub(super) fn run<T: CpuReal>(op: Entrywise, array: &mut [T], inputs: &[&Vec<T>]) -> [f64; 2] {
    let piece = |(at, array): (usize, &mut [T])| {
        let mut views: [&[T]; 3] = [&[]; 3];
        for (view, input) in views.iter_mut().zip(inputs) {
            *view = &input[at * GRAIN..];
        }
        apply(op, array, &views[..inputs.len()])
    };
    if array.len() <= 2 * GRAIN {
        add_pairs(array.chunks_mut(GRAIN).enumerate().map(piece))
    } else {
        add_pairs(
            array
                .par_chunks_mut(GRAIN)
                .enumerate()
                .map(piece)
                .collect::<Vec<_>>(),
        )
    }
}

/// Runs the pass on one thread. Inputs may be longer than `array`.
pub(super) fn apply<T: CpuReal>(op: Entrywise, array: &mut [T], inputs: &[&[T]]) -> [f64; 2] {
    let (zero, one) = (T::of(0.0), T::of(1.0));
    let none = [zero; 2];
    macro_rules! each {
        (|$x:pat_param, $a:pat_param, $b:pat_param, $c:pat_param| $body:expr) => {
            map(
                array,
                inputs,
                #[inline(always)]
                move |$x: T, $a: T, $b: T, $c: T| $body,
            )
        };
    }
    match op {
        Entrywise::Fill(value) => {
            array.fill(T::of(value));
            [0.0; 2]
        }
        Entrywise::Combine(factors) => {
            let [keep, ka, kb, kc] = factors.map(T::of);
            each!(|x, a, b, c| {
                let x = if keep == zero { zero } else { keep * x } + ka * a + kb * b + kc * c;
                (x, [x * x, zero])
            })
        }
        Entrywise::Multiply => each!(|x, a, _, _| (x * a, none)),
        Entrywise::Divide { shift } => each!(|x, a, _, _| (x / (a + T::of(shift)), none)),
        Entrywise::PseudoInvert { cutoff } => {
            each!(|x, a, _, _| (if a > T::of(cutoff) * x { one / a } else { zero }, none))
        }
        Entrywise::SoftGain { threshold } => {
            each!(|x, _, _, _| ((one - T::of(threshold) / x).max(zero), none))
        }
        Entrywise::Dot => each!(|x, a, _, _| (x, [x * a, x * x])),
        Entrywise::Exp => each!(|x, _, _, _| (x.exp(), none)),
        Entrywise::Log => each!(|x, _, _, _| (x.ln(), none)),
        Entrywise::Root => each!(|x, _, _, _| (x.sqrt(), none)),
        Entrywise::Larger => each!(|x, a, _, _| (if a > x { a } else { x }, none)),
        Entrywise::Observed => each!(|_, a, _, _| (if a.is_nan() { zero } else { one }, none)),
        Entrywise::Power(degree) => each!(|x, _, _, _| (x.powi(degree as i32), none)),
        Entrywise::Quotient { cutoff } => each!(|x, a, b, _| {
            let is_sound = a > T::of(cutoff) * b && a > T::of(LEAST_DIVISOR);
            (if is_sound { x / a } else { zero }, none)
        }),
        Entrywise::Miss { grain, range } => each!(|x, a, _, _| {
            let (grain, [low, high]) = (T::of(grain), range.map(T::of));
            let held = if grain > zero {
                grain * (x / grain).round()
            } else {
                x
            };
            let miss = if a.is_nan() {
                zero
            } else {
                held.max(low).min(high) - a
            };
            (x, [miss * miss, zero])
        }),
        Entrywise::Relax { relax } => each!(|x, a, b, _| {
            let gap = b - a;
            (a + a - x + T::of(relax) * gap, [gap * gap, a * a])
        }),
        Entrywise::Reflect { rescale, step } => each!(|x, a, b, _| {
            let (moved, multiplier) = (a - b, x - a);
            (
                a - T::of(rescale) * multiplier,
                [moved * moved, multiplier * multiplier],
            )
        })
        .map(|sum| sum * step),
        Entrywise::FitCells(pull) if inputs.len() == 1 => {
            each!(|x, mean, _, _| (fit_cell(pull, x, mean, one), none))
        }
        Entrywise::FitCells(pull) => {
            each!(|x, mean, count, _| (fit_cell(pull, x, mean, count), none))
        }
        Entrywise::LossProx { loss, threshold } => {
            each!(|x, target, _, _| (T::of(loss.prox(target.wide(), x.wide(), threshold)), none))
        }
        Entrywise::LossCurvature(loss) => {
            each!(|x, _, weight, _| (weight * T::of(loss.curvature_at(x.wide())), [zero; 2]))
        }
        Entrywise::LossSlope(loss) => each!(|x, target, weight, _| {
            let (value, slope) = loss.value_and_slope(target.wide(), x.wide());
            (weight * T::of(slope), [weight * T::of(value), zero])
        }),
    }
}

#[inline(always)]
pub(super) fn fit_cell<T: CpuReal>(pull: CellPull, z: T, mean: T, count: T) -> T {
    let limit = T::of(pull.limit);
    let shift = count / (count + T::of(pull.step)) * (mean - z);
    let shift = if shift > limit { limit } else { shift };
    let shift = if shift < -limit { -limit } else { shift };
    if mean.is_nan() { z } else { z + shift }
}

fn map<T: CpuReal>(
    array: &mut [T],
    inputs: &[&[T]],
    entry: impl Fn(T, T, T, T) -> (T, [T; 2]) + Copy,
) -> [f64; 2] {
    static ABSENT: [f64; RUN] = [0.0; RUN];
    vectorised(
        #[inline(always)]
        || {
            let mut total = [0.0; 2];
            for (at, array) in array.chunks_mut(RUN).enumerate() {
                let len = array.len();
                let input = |which: usize| match inputs.get(which) {
                    Some(input) => input[at * RUN..][..len].as_chunks::<LANES>(),
                    None => bytemuck::cast_slice::<f64, T>(&ABSENT)[..len].as_chunks::<LANES>(),
                };
                let (x, a, b, c) = (array.as_chunks_mut::<LANES>(), input(0), input(1), input(2));
                let mut sums = [[T::of(0.0); LANES]; 2];
                for (((x, a), b), c) in x.0.iter_mut().zip(a.0).zip(b.0).zip(c.0) {
                    let (mut values, a, b, c) = (*x, *a, *b, *c);
                    for lane in 0..LANES {
                        let (value, terms) = entry(values[lane], a[lane], b[lane], c[lane]);
                        values[lane] = value;
                        sums[0][lane] += terms[0];
                        sums[1][lane] += terms[1];
                    }
                    *x = values;
                }
                // Without this fence the compiler interleaves the two sums, and the loop with them.
                let sums = std::hint::black_box(sums);
                for (((x, &a), &b), &c) in x.1.iter_mut().zip(a.1).zip(b.1).zip(c.1) {
                    let (value, terms) = entry(*x, a, b, c);
                    *x = value;
                    total = [total[0] + terms[0].wide(), total[1] + terms[1].wide()];
                }
                for (total, lanes) in total.iter_mut().zip(sums) {
                    *total += halve(lanes).wide();
                }
            }
            total
        },
    )
}

/// Adds the lanes in a tree.
#[inline(always)]
pub(super) fn halve<T: CpuReal, const N: usize>(mut lanes: [T; N]) -> T {
    let mut width = N / 2;
    while width > 0 {
        for lane in 0..width {
            lanes[lane] += lanes[lane + width];
        }
        width /= 2;
    }
    lanes[0]
}
