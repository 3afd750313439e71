//! The passes of a network between its products. Each runs on one thread, since the members train side by side.

use super::Cpu;
use super::simd::{CpuReal, vectorised};
use crate::backend::network::{
    ADAM_EPSILON, ADAM_SHARES, Activation, AdamState, AdamStep, ColumnScoring, InputGroups,
    LEAST_GRADIENT, Scoring, deviance,
};
use crate::backend::scramble;

#[inline(always)]
fn add_multiple<T: CpuReal>(out: &mut [T], factor: T, row: &[T]) {
    out.iter_mut()
        .zip(row)
        .for_each(|(out, &value)| *out += factor * value);
}

pub(super) fn map_groups<T: CpuReal>(
    groups: &InputGroups<Cpu<T>>,
    [members, width]: [usize; 2],
    weights: Option<&Vec<T>>,
    table: &mut [T],
) {
    let (len, one) = (groups.inputs * width, T::of(1.0));
    if let Some(weights) = weights {
        table[..members * len].copy_from_slice(&weights[..members * len]);
    }
    let mut total = vec![T::of(0.0); width];
    vectorised(
        #[inline(always)]
        || {
            for table in table.chunks_mut(len).take(members) {
                for (group, ends) in groups.starts.windows(2).enumerate() {
                    let inputs = ends[0] as usize..ends[1] as usize;
                    let (means, rows) = (
                        &groups.means[inputs.clone()],
                        &mut table[inputs.start * width..inputs.end * width],
                    );
                    if *means == [T::of(0.0)] {
                        continue;
                    }
                    let sums = if group < groups.summed {
                        1..means.len()
                    } else {
                        0..0
                    };
                    total.fill(T::of(0.0));
                    if weights.is_some() {
                        for at in sums {
                            let (before, rest) = rows.split_at_mut(at * width);
                            add_multiple(&mut rest[..width], one, &before[(at - 1) * width..]);
                        }
                        for (row, &mean) in rows.chunks_exact(width).zip(means) {
                            add_multiple(&mut total, mean, row);
                        }
                        for row in rows.chunks_exact_mut(width) {
                            add_multiple(row, -one, &total);
                        }
                    } else {
                        for row in rows.chunks_exact(width) {
                            add_multiple(&mut total, one, row);
                        }
                        for (row, &mean) in rows.chunks_exact_mut(width).zip(means) {
                            add_multiple(row, -mean, &total);
                        }
                        for at in sums.rev() {
                            let (before, rest) = rows.split_at_mut(at * width);
                            add_multiple(&mut before[(at - 1) * width..], one, rest);
                        }
                    }
                }
            }
        },
    );
}

pub(super) fn activate<T: CpuReal>(
    Activation {
        shape: [members, rows, width],
        dropout,
    }: Activation,
    units: &mut [T],
) {
    let (zero, threshold, gain) = (T::of(0.0), dropout.threshold(), T::of(dropout.gain()));
    for (member, units) in units.chunks_mut(rows * width).take(members).enumerate() {
        let first = scramble(dropout.key.wrapping_add(member as u32));
        vectorised(
            #[inline(always)]
            || {
                for (at, unit) in units.iter_mut().enumerate() {
                    let is_on =
                        (*unit > zero) & (scramble(first.wrapping_add(at as u32)) >= threshold);
                    *unit = if is_on { *unit * gain } else { zero };
                }
            },
        );
        units[width - 1..]
            .iter_mut()
            .step_by(width)
            .for_each(|unit| *unit = T::of(1.0));
    }
}

pub(super) fn deactivate<T: CpuReal>(
    Activation { shape, dropout }: Activation,
    units: &[T],
    slopes: &mut [T],
) {
    let (zero, gain, slopes) = (
        T::of(0.0),
        T::of(dropout.gain()),
        &mut slopes[..shape.iter().product()],
    );
    vectorised(
        #[inline(always)]
        || {
            for (slope, &unit) in slopes.iter_mut().zip(units) {
                *slope = if unit > zero { *slope * gain } else { zero };
            }
        },
    );
    slopes[shape[2] - 1..]
        .iter_mut()
        .step_by(shape[2])
        .for_each(|slope| *slope = zero);
}

pub(super) fn score<T: CpuReal>(
    scoring: &Scoring<Cpu<T>>,
    scores: &mut [T],
    mut records: Option<&mut [Vec<T>; 2]>,
) {
    let Scoring {
        batch,
        targets,
        classes,
        ..
    } = *scoring;
    let (mut sums, mut values, mut lines) = (
        vec![0.0; classes],
        vec![0.0; classes],
        scores.chunks_exact_mut(classes),
    );
    for member in 0..batch.members {
        for &row in &batch.order[member * batch.stride + batch.first..][..batch.len] {
            for (target, scores) in (0..targets).zip(&mut lines) {
                let (output, place) = (
                    row as usize * targets + target,
                    ((row as usize * batch.members + member) * targets + target) * classes,
                );
                for at in 0..classes {
                    sums[at] = (scores[at] + scoring.offsets[place + at]).wide();
                    values[at] = scoring.values[output * classes + at].wide();
                }
                let weight = scoring.weights[output].wide();
                scores.fill(T::of(0.0));
                let Some([slopes, curvatures]) = &mut records else {
                    scores[0] =
                        T::of(weight * deviance(scoring.loss, &sums, &values, |_, _, _| {}));
                    continue;
                };
                deviance(scoring.loss, &sums, &values, |at, slope, curvature| {
                    scores[at] = T::of(weight * slope);
                    (slopes[place + at], curvatures[place + at]) =
                        (scores[at], T::of(weight * curvature));
                });
            }
        }
    }
}

pub(super) fn score_columns<T: CpuReal>(
    scoring: &ColumnScoring<Cpu<T>>,
    scores: &mut [T],
    slopes: bool,
) {
    let ColumnScoring {
        batch,
        starts,
        variables,
        ..
    } = *scoring;
    let (zero, two, limit) = (T::of(0.0), T::of(2.0), T::of(scoring.limit));
    let rows = (0..batch.members)
        .flat_map(|member| &batch.order[member * batch.stride + batch.first..][..batch.len]);
    for (&row, scores) in rows.zip(scores.chunks_exact_mut(variables)) {
        let [values, weights] = [scoring.values, scoring.weights]
            .map(|all| &all[row as usize * variables..][..variables]);
        for ((score, &value), &weight) in scores[..starts[0] as usize]
            .iter_mut()
            .zip(values)
            .zip(weights)
        {
            let slope = num_traits::clamp(*score - value, -limit, limit);
            *score = weight
                * if slopes {
                    slope
                } else {
                    slope * (two * (*score - value) - slope)
                };
        }
        for label in starts
            .windows(2)
            .map(|ends| ends[0] as usize..ends[1] as usize)
        {
            let (weight, values, scores) = (
                weights[label.start],
                &values[label.clone()],
                &mut scores[label],
            );
            if weight == zero {
                scores.fill(zero);
                continue;
            }
            let top = scores.iter().fold(zero, |top, &score| top.max(score));
            let log_total = top
                + scores
                    .iter()
                    .fold((-top).exp(), |total, &score| total + (score - top).exp())
                    .ln();
            let mut deviance = two * log_total;
            for (score, &value) in scores.iter_mut().zip(values) {
                deviance += -two * value * *score;
                *score = if slopes {
                    weight * ((*score - log_total).exp() - value)
                } else {
                    zero
                };
            }
            if !slopes {
                scores[0] = weight * deviance;
            }
        }
    }
}

pub(super) fn adam<T: CpuReal>(step: AdamStep, gradient: &[T], state: &mut AdamState<Vec<T>>) {
    let [rate, keep, follow, least, epsilon] = [
        step.rate,
        step.keep,
        step.follow,
        LEAST_GRADIENT,
        ADAM_EPSILON,
    ]
    .map(T::of);
    let [to_mean, to_square] = ADAM_SHARES.map(T::of);
    let moments = state.means.iter_mut().zip(&mut state.squares).zip(gradient);
    let entries = state
        .weights
        .iter_mut()
        .zip(&mut state.average)
        .zip(moments);
    vectorised(
        #[inline(always)]
        || {
            for ((weight, average), ((mean, square), &slope)) in entries {
                let slope = slope + least;
                *mean += to_mean * (slope - *mean);
                *square += to_square * (slope * slope - *square);
                *weight = keep * *weight - rate * *mean / (square.sqrt() + epsilon);
                *average += follow * (*weight - *average);
            }
        },
    );
}
