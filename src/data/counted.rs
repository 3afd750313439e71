//! Tables whose rows each stand for several: successes out of trials, or an outcome with its count as a weight.

use std::collections::{HashMap, HashSet};

use statrs::function::gamma::ln_gamma;

use super::Features;
use super::tasks::{Target, Tasks};
use crate::error::{Error, Result};
use crate::text::labels::Factor;

/// A table of counts has several outcomes in at least this share of its cells. One that is weighted for another
/// reason has that only by chance.
const LEAST_SHARED: f64 = 0.1;

/// A value that one target takes in one row, and how many times.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub row: usize,
    pub target: usize,
    pub value: f64,
    pub count: f64,
}

/// What a likelihood of trials has beyond that of their outcomes one by one.
pub(crate) struct TrialTotals {
    pub name: String,
    /// The logarithm of the number of orders in which the successes could have come.
    pub log_orders: f64,
    /// The values that count, over all rows and targets.
    pub rows: usize,
}

impl Tasks {
    /// A copy of some rows, which may repeat.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let labels = |column: &Factor| column.select(rows.iter().copied());
        let all = |columns: &[Factor]| columns.iter().map(labels).collect();
        let numbers = |values: &Vec<f64>| rows.iter().map(|&row| values[row]).collect();
        let named = |(name, values): &(String, Vec<f64>)| (name.clone(), numbers(values));
        let target = |target: &Target| match target {
            Target::Numbers(name, values) => Target::Numbers(name.clone(), numbers(values)),
            Target::Classes(column) => Target::Classes(labels(column)),
        };
        let shape = [rows.len(), self.features.ncols()];
        let features = Features::from_rows(self.features.is_sparse(), shape, |at, put| {
            self.features.visit_row(rows[at], put)
        });
        Self {
            categories: all(&self.categories),
            dates: all(&self.dates),
            groupings: all(&self.groupings),
            tasks: all(&self.tasks),
            targets: self.targets.iter().map(target).collect(),
            weights: self.weights.as_ref().map(numbers),
            exposure: self.exposure.as_ref().map(named),
            trials: self.trials.as_ref().map(named),
            cells: (self.cells.as_ref()).map(|cells| rows.iter().map(|&row| cells[row]).collect()),
            folds: (self.folds.as_ref()).map(|folds| rows.iter().map(|&row| folds[row]).collect()),
            group: self.group.as_ref().map(labels),
            ..self.with_features(features)
        }
    }

    /// For each row and each target that is not blank: its failures as -1, and then its successes as 1.
    /// `None` without trials.
    pub(crate) fn trial_outcomes(&self) -> Result<Option<Vec<Outcome>>> {
        let Some((trials_name, trials)) = &self.trials else {
            return Ok(None);
        };
        let mut outcomes = Vec::new();
        for (row, &trials) in trials.iter().enumerate() {
            for (target, column) in self.targets.iter().enumerate() {
                let Target::Numbers(name, successes) = column else {
                    let name = column.name();
                    return Err(Error::data(format!(
                        "with trials, the target {name:?} must count successes"
                    )));
                };
                let successes = successes[row];
                let counts = [(-1.0, trials - successes), (1.0, successes)];
                if successes.is_nan() {
                    continue;
                } else if !counts
                    .iter()
                    .all(|&(_, count)| count >= 0.0 && count.fract() == 0.0)
                {
                    return Err(Error::data(format!(
                        "row {row} has {successes} of {name:?} out of {trials} of {trials_name:?}; both must be whole numbers, with the first from 0 to the second"
                    )));
                }
                outcomes.extend(counts.map(|(value, count)| Outcome {
                    row,
                    target,
                    value,
                    count,
                }));
            }
        }
        Ok(Some(outcomes))
    }

    /// A table of trials as one of the classes 0 and 1, weighted by their counts.
    pub(crate) fn by_outcome(&self) -> Result<Option<(Self, TrialTotals)>> {
        let Some((outcomes, (name, _))) = self.trial_outcomes()?.zip(self.trials.as_ref()) else {
            return Ok(None);
        };
        let mut totals = TrialTotals {
            name: name.clone(),
            log_orders: 0.0,
            rows: 0,
        };
        for [failures, successes] in outcomes.as_chunks().0 {
            let (trials, weight) = (failures.count + successes.count, self.weight(failures.row));
            let [all, first, second] =
                [trials, failures.count, successes.count].map(|count| ln_gamma(count + 1.0));
            totals.log_orders += weight * (all - first - second);
            totals.rows += usize::from(weight * trials > 0.0);
        }
        let class = |(at, target): (usize, &Target)| {
            let value = |outcome: &Outcome| {
                if outcome.target == at {
                    outcome.value.max(0.0)
                } else {
                    f64::NAN
                }
            };
            Target::Numbers(target.name().into(), outcomes.iter().map(value).collect())
        };
        let rows = Vec::from_iter(outcomes.iter().map(|outcome| outcome.row));
        let table = Self {
            targets: self.targets.iter().enumerate().map(class).collect(),
            weights: Some(
                outcomes
                    .iter()
                    .map(|outcome| outcome.count * self.weight(outcome.row))
                    .collect(),
            ),
            trials: None,
            cells: Some(rows.iter().map(|&row| row as u32).collect()),
            ..self.select(&rows)
        };
        Ok(Some((table, totals)))
    }

    /// Each row's cell, if the table is one of counts: its weights are whole, it lists no outcome twice for the
    /// same features and tasks, and those often have several outcomes.
    pub(crate) fn find_cells(&self) -> Option<Vec<u32>> {
        let weights = self.weights.as_ref()?;
        if weights.iter().any(|weight| weight.fract() != 0.0)
            || weights.iter().all(|&weight| weight <= 1.0)
        {
            return None;
        }
        let outcomes = Vec::from_iter(self.targets.iter().map(Target::classes));
        let (mut known, mut listed, mut cells) = (HashMap::new(), HashSet::new(), Vec::new());
        for row in 0..self.rows() {
            let labels = self.tasks.iter().chain(&self.categories);
            let mut key = Vec::from_iter(labels.map(|column| u64::from(column.code(row))));
            key.push(self.offset(row).to_bits());
            self.features.visit_row(row, |column, value| {
                key.extend([column as u64, value.to_bits()])
            });
            let next = known.len() as u32;
            let cell = *known.entry(key).or_insert(next);
            listed
                .insert((
                    cell,
                    Vec::from_iter(outcomes.iter().map(|column| column.code(row))),
                ))
                .then_some(())?;
            cells.push(cell);
        }
        (cells.len() as f64 >= (1.0 + LEAST_SHARED) * known.len() as f64).then_some(cells)
    }
}
