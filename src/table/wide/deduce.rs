//! Fills the gaps for which the other rows leave one answer.
//!
//! A rule is used only if no known cell breaks it, and chance cannot explain the cells that keep it.

use rayon::prelude::*;

use super::values::Values;
use crate::data::quantile;

/// The cells that keep a rule must be this unlikely by chance, as minus the log of that chance.
const LEAST_EVIDENCE: f64 = 20.0;
/// An even step is borne out by this many rows, and by this share of those that could show it.
const FEWEST_STEPS: usize = 3;
const STEPPED_SHARE: f64 = 0.3;
/// No more columns are tried as the one that determines another.
const MOST_GROUPINGS: usize = 32;

/// Minus the log of the chance that a random cell has this value.
fn surprise(column: &Values) -> impl Fn(f64) -> f64 {
    let known = column.known_count() as f64;
    move |value| (known / column.distinct[column.rank(value)].1 as f64).ln()
}

fn is_near(difference: f64, steps: usize, step: f64) -> bool {
    (difference - steps as f64 * step).abs() <= 1e-6 * step.abs()
}

/// The usual step from row to row, and the values in the middle of two such steps. `None` if a row
/// whose neighbours are two steps apart ever lies off the middle.
fn even_step(values: &[f64]) -> Option<(f64, Vec<f64>)> {
    let steps = values.windows(2).map(|pair| pair[1] - pair[0]);
    let step = quantile(steps.filter(|step| !step.is_nan()).collect(), 0.5);
    let (mut triples, mut middles) = (0.0, Vec::new());
    for &[before, middle, after] in values.array_windows() {
        if (before + middle + after).is_nan() {
            continue;
        }
        triples += 1.0;
        if is_near(after - before, 2, step) {
            middles.push(is_near(middle - before, 1, step).then_some(middle)?);
        }
    }
    let least = FEWEST_STEPS.max((STEPPED_SHARE * triples) as usize);
    (middles.len() >= least).then_some((step, middles))
}

/// Fills each run of up to `longest` unknown rows whose ends are the right number of steps apart.
fn fill_steps(values: &mut [f64], step: f64, longest: usize) {
    let known = Vec::from_iter((0..values.len()).filter(|&row| !values[row].is_nan()));
    for &[first, last] in known.array_windows() {
        if last - first - 1 <= longest && is_near(values[last] - values[first], last - first, step)
        {
            (first + 1..last)
                .for_each(|row| values[row] = values[first] + (row - first) as f64 * step);
        }
    }
}

/// Fills the blanks in evenly spaced times.
pub(super) fn between_times(times: &mut [f64]) {
    if times.iter().any(|time| time.is_nan())
        && let Some((step, _)) = even_step(times)
    {
        fill_steps(times, step, if step == 0.0 { 1 } else { usize::MAX });
    }
}

/// Fills the gaps within runs of one value, and within runs of even steps.
fn along_rows(column: &mut Values) {
    let Some((step, middles)) = even_step(&column.numbers) else {
        return;
    };
    let evidence: f64 = middles.into_iter().map(surprise(column)).sum();
    if evidence < LEAST_EVIDENCE || (step != 0.0 && column.labels.is_some()) {
        return;
    }
    let known: Vec<f64> = column.known().collect();
    let runs = Vec::from_iter(known.chunk_by(|a, b| a == b).map(<[_]>::len));
    // Where values come back, a gap may hide a whole run of another.
    let longest = match step != 0.0 || runs.len() == column.distinct.len() {
        true => usize::MAX,
        false => runs.into_iter().min().map_or(0, |shortest| shortest - 1),
    };
    column.is_in_runs = step == 0.0;
    fill_steps(&mut column.numbers, step, longest);
    column.count();
}

/// The column's value in each group of `by`, if it is constant within them.
fn constants(column: &Values, by: &Values) -> Option<Vec<f64>> {
    let (mut constants, mut evidence) = (vec![f64::NAN; by.distinct.len()], 0.0);
    let surprise = surprise(column);
    for (&value, &group) in column.numbers.iter().zip(&by.numbers) {
        if value.is_nan() || group.is_nan() {
            continue;
        }
        match std::mem::replace(&mut constants[by.rank(group)], value) {
            earlier if earlier == value => evidence += surprise(value),
            earlier if earlier.is_nan() => {}
            _ => return None,
        }
    }
    (evidence >= LEAST_EVIDENCE).then_some(constants)
}

/// Whether a positive code fills some groups of `by` wholly and is in no other, as one item's price of 999 does.
pub(super) fn code_is_data(column: &Values, given: &[f64], by: &Values) -> bool {
    let codes = column.screen.iter().flat_map(|screen| &screen.codes);
    let is_whole_groups = |&code: &f64| {
        let is_code = |value: &f64| {
            if value.is_nan() {
                *value
            } else {
                f64::from(*value == code)
            }
        };
        let mut marks = Values {
            numbers: given.iter().map(is_code).collect(),
            ..Values::default()
        };
        marks.count();
        (0.0..1e9).contains(&code) && constants(&marks, by).is_some()
    };
    by.labels.is_some() && codes.clone().next().is_some() && codes.into_iter().all(is_whole_groups)
}

/// Fills what can be deduced. The order of the rows counts if it `is_ordered`.
pub(super) fn fill(columns: &mut [Values], is_ordered: bool) {
    if is_ordered {
        columns.par_iter_mut().for_each(along_rows);
    }
    let repeats = |&at: &usize| 4 * columns[at].distinct.len() <= 3 * columns[at].known_count();
    let mut groupings = Vec::from_iter((0..columns.len()).filter(repeats));
    groupings.sort_by_key(|&at| columns[at].labels.is_none());
    groupings.truncate(MOST_GROUPINGS);
    within_groups(columns, &groupings);
}

/// Fills each column that is constant within the groups of one of the `groupings`.
pub(super) fn within_groups(columns: &mut [Values], groupings: &[usize]) {
    for at in 0..columns.len() {
        for &by in groupings.iter().filter(|&&by| by != at) {
            let Some(constants) = constants(&columns[at], &columns[by]) else {
                continue;
            };
            let [column, by] = columns.get_disjoint_mut([at, by]).expect("they differ");
            for (value, &group) in column.numbers.iter_mut().zip(&by.numbers) {
                if value.is_nan() && !group.is_nan() {
                    *value = constants[by.rank(group)];
                }
            }
            column.is_determined = true;
            column.count();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(columns: &[Vec<f64>]) -> Vec<Values> {
        let read = |numbers: &Vec<f64>| {
            let mut values = Values {
                numbers: numbers.clone(),
                ..Values::default()
            };
            values.count();
            values
        };
        let mut columns = Vec::from_iter(columns.iter().map(read));
        fill(&mut columns, true);
        columns
    }

    fn column(value: impl Fn(usize) -> usize, gaps: &[usize]) -> Vec<f64> {
        let cell = |row| {
            if gaps.contains(&row) {
                f64::NAN
            } else {
                value(row) as f64
            }
        };
        (0..100).map(cell).collect()
    }

    #[test]
    fn a_gap_at_the_edge_of_a_run_needs_another_column() {
        let (key, year) = (
            column(|row| row / 10, &[13, 20]),
            column(|row| row % 10, &[15, 30]),
        );
        let alone = filled(&[key.clone(), year]);
        assert_eq!([alone[0].numbers[13], alone[1].numbers[15]], [1.0, 5.0]);
        assert!(alone[0].numbers[20].is_nan() && alone[1].numbers[30].is_nan());
        assert_eq!(
            filled(&[key, column(|row| row / 10 * 7, &[])])[0].numbers[20],
            2.0
        );
    }

    #[test]
    fn a_long_gap_may_hide_a_shower() {
        let rain = column(|row| usize::from(row % 10 > 6), &[11, 12, 13, 14]);
        assert!(filled(&[rain])[0].numbers[12].is_nan());
    }
}
