//! A running total, as the increment in each usual step of time, and back.

use super::groups::Groups;
use super::values::Values;
use crate::data::quantile;

/// A total must rise this often. Chance then hardly explains that it never falls.
const FEWEST_RISES: usize = 20;
/// A reset falls below this share of the way from the least value, and comes once in so many steps at most.
const RESET: f64 = 0.25;
const STEPS_PER_RESET: usize = 10;

pub(super) fn is_total(column: &Values, series: &Groups) -> bool {
    let ([least, _], values) = (column.range(), &column.numbers);
    let (mut rises, mut steps, mut resets) = (Vec::new(), 0, 0_usize);
    for rows in &series.members {
        let known = (0..rows.len()).filter(|&at| !values[rows[at]].is_nan());
        for &[first, last] in Vec::from_iter(known).array_windows() {
            let [before, after] = [first, last].map(|at| values[rows[at]] - least);
            steps += 1;
            match after < before {
                true if after > RESET * before => return false,
                true => resets += 1,
                false if after > before && last == first + 1 => rises.push(after - before),
                false => {}
            }
        }
    }
    // A count of rows or of years mostly rises by one step, and is a time.
    let usual = quantile(rises.clone(), 0.5);
    let others = rises
        .iter()
        .filter(|&rise| (rise - usual).abs() > 1e-3 * usual);
    let varies = 4 * others.count() > rises.len();
    rises.len() >= FEWEST_RISES * (1 + resets).isqrt()
        && STEPS_PER_RESET * resets <= steps
        && varies
}

/// The time since each row's predecessor, in usual steps. It is NaN for the first of a series.
fn durations(series: &Groups) -> Vec<f64> {
    let elapsed = |[a, b]: [usize; 2]| series.places[b] - series.places[a];
    let steps = series.neighbours().map(elapsed);
    let usual = quantile(steps.filter(|&step| step > 0.0).collect(), 0.5);
    let mut durations = vec![f64::NAN; series.places.len()];
    series
        .neighbours()
        .for_each(|pair| durations[pair[1]] = elapsed(pair) / usual);
    durations
}

/// It is unknown at a reset.
pub(super) fn rates(totals: &[f64], series: &Groups) -> Vec<f64> {
    let (durations, mut rates) = (durations(series), vec![f64::NAN; totals.len()]);
    for [before, row] in series.neighbours() {
        let rate = (totals[row] - totals[before]) / durations[row];
        if rate >= 0.0 && rate.is_finite() {
            rates[row] = rate;
        }
    }
    rates
}

/// Changes the increments so that they add up to `sum`, and none is negative.
fn reconcile(increments: &mut [f64], durations: &[f64], sum: f64) {
    let shortfall = (sum - increments.iter().sum::<f64>()) / durations.iter().sum::<f64>();
    for (increment, duration) in increments.iter_mut().zip(durations) {
        *increment = (*increment + shortfall * duration).max(0.0);
    }
    let scale = sum / increments.iter().sum::<f64>();
    if scale.is_finite() {
        increments
            .iter_mut()
            .for_each(|increment| *increment *= scale);
    }
}

/// The time of a reset and the time between resets, if all are whole multiples of that apart, as a daily total's are.
fn schedule(totals: &[f64], series: &Groups) -> Option<[f64; 2]> {
    let falls = series
        .neighbours()
        .filter(|&[before, row]| totals[row] < totals[before]);
    let times = Vec::from_iter(falls.map(|[_, row]| series.places[row]));
    let spacings = times.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    let period = spacings
        .clone()
        .reduce(f64::min)
        .filter(|&period| period > 0.0)?;
    (times.len() > 2 && spacings.into_iter().all(|spacing| spacing % period == 0.0))
        .then_some([times[0], period])
}

/// The totals, and their lower and upper bounds, from those three layers of the `rates`.
pub(super) fn totals(column: &Values, series: &Groups, rates: [&[f64]; 3]) -> [Vec<f64>; 3] {
    let (known, durations) = (&column.numbers, durations(series));
    let floor = if column.range()[0] < 0.0 {
        f64::MIN
    } else {
        0.0
    };
    let cycle_of = schedule(known, series)
        .map(|[first, period]| move |row: usize| ((series.places[row] - first) / period).floor());
    let mut layers = [(); 3].map(|()| known.clone());
    for rows in &series.members {
        let mut start = 0;
        for run in rows.chunk_by(|&a, &b| known[a].is_nan() == known[b].is_nan()) {
            let (first, end) = (start, start + run.len());
            start = end;
            if !known[run[0]].is_nan() {
                continue;
            }
            let total_at = |at: Option<&usize>| at.map_or(f64::NAN, |&row| known[row]);
            let (before, after) = (total_at(rows[..first].last()), total_at(rows.get(end)));
            // `max` turns an unknown into 0.
            let steps = &rows[first..rows.len().min(end + 1)];
            let lengths = Vec::from_iter(steps.iter().map(|&row| durations[row].max(0.0)));
            let mut increments = rates.map(|rates| {
                let increment = |(&row, length): (&usize, &f64)| rates[row].max(0.0) * length;
                Vec::from_iter(steps.iter().zip(&lengths).map(increment))
            });
            if before <= after {
                reconcile(&mut increments[0], &lengths, after - before);
            }
            let sums = increments.each_ref().map(|layer| layer.iter().sum::<f64>());
            let mut so_far = [0.0; 3];
            for (at, &row) in run.iter().enumerate() {
                (0..3).for_each(|layer| so_far[layer] += increments[layer][at]);
                let forward = so_far.map(|sum| before + sum);
                let backward = [0, 2, 1].map(|layer| after - (sums[layer] - so_far[layer]));
                let is_past_reset = match cycle_of {
                    _ if before.is_nan() || after.is_nan() => before.is_nan(),
                    Some(cycle_of) => cycle_of(row) == cycle_of(rows[end]),
                    None => backward[0] >= floor,
                };
                let [fill, low, high] = if before <= after {
                    let (low, high) = (forward[1].max(backward[1]), forward[2].min(backward[2]));
                    [forward[0], low, high].map(|total| total.clamp(before, after))
                } else if is_past_reset {
                    backward.map(|total| num_traits::clamp_min(total, floor))
                } else {
                    forward
                };
                (layers[0][row], layers[1][row], layers[2][row]) =
                    (fill, low.min(fill), high.max(fill));
            }
        }
    }
    layers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn increments_add_up_across_a_gap_and_run_on_past_the_ends() {
        let gap = f64::NAN;
        let mut column = Values {
            numbers: vec![gap, 1.0, gap, gap, 10.0, gap, 1.0, gap],
            ..Values::default()
        };
        column.count();
        let series = Groups::new(&[], &Vec::from_iter((0..8).map(f64::from)));
        let rates = [gap, 2.0, 0.0, 3.0, 3.0, 2.0, 2.0, 2.0];
        let [filled, ..] = totals(&column, &series, [&rates; 3]);
        assert_eq!(filled, [0.0, 1.0, 2.0, 6.0, 10.0, 12.0, 1.0, 3.0]);
    }
}
