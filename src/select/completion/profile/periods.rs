//! Finds the lags at which values recur, as dips in the mean absolute difference at each lag.

use super::fibres::SortedFibres;
use crate::data::{Axis, Role};
use crate::select::constants::{
    ALIKE, FEWEST_CYCLES, FEWEST_OBSERVATIONS, LONGEST_PERIOD, MOST_DIFFERENCES,
};

/// Up to two lags: the calendar's, and then those that the values show.
pub(super) fn find(fibres: &SortedFibres, axis: &Axis) -> Vec<usize> {
    let mut periods = match &axis.role {
        Role::Time { periods } => periods.clone(),
        _ => Vec::new(),
    };
    periods.retain(|period| FEWEST_CYCLES * period <= fibres.size);
    if periods.len() < 2 {
        let mut shown = shown_periods(fibres);
        shown.retain(|period| !periods.contains(period));
        periods.extend(shown);
    }
    periods.truncate(2);
    periods
}

/// The shortest lag at which values recur, and then a longer one at which they recur more closely.
fn shown_periods(fibres: &SortedFibres) -> Vec<usize> {
    let longest = (fibres.size / FEWEST_CYCLES).min(LONGEST_PERIOD);
    if longest < 2 {
        return Vec::new();
    }
    let distances = distances_by_lag(fibres, (fibres.size / 2).min(2 * LONGEST_PERIOD));
    let mean = |lags: &mut dyn Iterator<Item = usize>| {
        let known = lags.filter_map(|lag| distances.get(lag).filter(|known| known.is_finite()));
        let (count, sum) = known.fold((0.0, 0.0), |(count, sum), next| (count + 1.0, sum + next));
        sum / count
    };
    // A period that is slightly wrong is further off at its multiples.
    let over_cycles = |period: usize| mean(&mut (1..=4).map(|cycles| cycles * period));
    let depth = |period: usize| {
        1.0 - distances[period] / mean(&mut (1..period).chain(period + 1..=period + period / 2))
    };
    let is_dip = |&period: &usize| {
        let reach = 1 + period / 5;
        let mut near = ((period - reach).max(2)..=period + reach).filter(|&other| other != period);
        depth(period) > 1.0 - ALIKE && !near.any(|other| over_cycles(other) <= over_cycles(period))
    };
    let dips: Vec<usize> = (2..=longest).filter(is_dip).collect();
    let deepest = dips.iter().map(|&period| depth(period)).fold(0.0, f64::max);
    let Some(&first) = dips.iter().find(|&&period| depth(period) > 0.6 * deepest) else {
        return Vec::new();
    };
    let closest = (first + 1..=longest)
        .filter(|&period| distances[period] < ALIKE * distances[first])
        .filter(|period| period % first == 0 || dips.contains(period))
        .min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    [first].into_iter().chain(closest).collect()
}

/// The mean distance between values at each lag up to `longest`, or NaN where few pairs are observed.
fn distances_by_lag(fibres: &SortedFibres, longest: usize) -> Vec<f64> {
    let affordable = (MOST_DIFFERENCES / longest).max(2 * longest);
    let length = fibres.size.min(affordable);
    let every = (fibres.iter().count() * length * longest).div_ceil(MOST_DIFFERENCES);
    let (mut counts, mut sums) = (vec![0f32; longest + 1], vec![0f32; longest + 1]);
    for fibre in fibres.iter().step_by(every.max(1)) {
        let start = fibre[0].index.min(fibres.size - length);
        let mut line = vec![f32::NAN; length];
        for entry in &fibre[..fibre.partition_point(|entry| entry.index < start + length)] {
            line[entry.index - start] = entry.value as f32;
        }
        // Each lag has its own sum, so the inner loop is vectorised.
        for (at, value) in line.iter().enumerate().filter(|entry| !entry.1.is_nan()) {
            for ((count, sum), later) in counts.iter_mut().zip(&mut sums).zip(&line[at..]) {
                // NaN fails the comparison, and `max` turns it into 0.
                let distance = (value - later).abs();
                *count += f32::from(distance >= 0.0);
                *sum += distance.max(0.0);
            }
        }
    }
    // Every lag is a chance of a false dip, so each needs more pairs than a slice needs observations.
    let mean = |(&count, sum): (&f32, f32)| match f64::from(count) >= 3.0 * FEWEST_OBSERVATIONS {
        true => f64::from(sum / count),
        false => f64::NAN,
    };
    counts.iter().zip(sums).map(mean).collect()
}
