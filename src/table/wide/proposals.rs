//! The columns that may be a table's time or its keys. Names and values propose, and `layout` decides.

use super::calendar::Unit;
use super::input::{Field, Wide};
use super::times::{Times, suggests_time};
use super::values::Values;
use crate::data::quantile;
use crate::table::grid::TimeMode;
use crate::text::dates::{self, as_date};
use crate::text::labels::coordinates;

/// No more times or keys are proposed, since every pair of them is tried.
const MOST_PROPOSALS: usize = 10;
/// Fewer times make no series.
const FEWEST_TIMES: usize = 3;

pub(super) struct Proposal {
    pub times: Times,
    /// Whether its spelling or its name says that it is a time.
    pub is_hinted: bool,
}

/// Whether the values are evenly spaced, with few steps left out, as a clock's are and a measure's are not.
fn is_like_a_clock(column: &Values) -> bool {
    let distinct = Vec::from_iter(column.distinct.iter().map(|value| value.0));
    let steps = Vec::from_iter(distinct.windows(2).map(|pair| pair[1] - pair[0]));
    let usual = quantile(steps.clone(), 0.5);
    let is_usual = |step: &&f64| (*step / usual - 1.0).abs() < 0.05;
    10 * steps.iter().filter(is_usual).count() >= 9 * steps.len()
}

impl Wide<'_> {
    /// Each way to carry on from `parts` with the column that is named for the next unit, or else the
    /// next one to the right. The longest comes first.
    fn finer_times(
        &self,
        dates: Option<&Times>,
        mut parts: Vec<(usize, Unit)>,
        free: &[usize],
        columns: &[Values],
    ) -> Vec<Proposal> {
        let mut found = Vec::new();
        loop {
            let first = dates.map(|dates| (dates.fields[0], Unit::Day));
            let Some((last, unit)) = parts.last().copied().or(first) else {
                return found;
            };
            let unused = free
                .iter()
                .filter(|&&at| parts.iter().all(|part| part.0 != at));
            let pairs = unused.flat_map(|&at| unit.finer().iter().map(move |&unit| (at, unit)));
            let fits = |(at, unit): &(usize, Unit)| unit.read(&columns[*at]).is_some();
            let is_named = |(at, unit): &(usize, Unit)| unit.is_named(self.name(*at));
            let named = pairs.clone().filter(is_named).find(fits);
            let Some(next) = named.or_else(|| pairs.filter(|part| part.0 == last + 1).find(fits))
            else {
                return found;
            };
            parts.push(next);
            let is_hinted = parts.iter().all(is_named);
            let times = Times::of_units(dates, &parts, columns);
            found.splice(0..0, times.map(|times| Proposal { times, is_hinted }));
        }
    }

    /// The times that the `free` columns may give, the likeliest first.
    pub(super) fn proposed_times(&self, free: &[usize], columns: &[Values]) -> Vec<Proposal> {
        let mut found = Vec::new();
        for times in self.stamped_times(free).take(MOST_PROPOSALS) {
            if times.are_days() {
                found.extend(self.finer_times(Some(&times), Vec::new(), free, columns));
                found.extend(
                    free.iter()
                        .filter_map(|&at| times.with_clock(&self.fields, at))
                        .take(1)
                        .map(|times| Proposal {
                            times,
                            is_hinted: true,
                        }),
                );
            }
            found.push(Proposal {
                times,
                is_hinted: true,
            });
        }
        for unit in Unit::FIRST {
            let may_start = |at: &&usize| {
                (unit == Unit::Year || unit.is_named(self.name(**at)))
                    && unit.read(&columns[**at]).is_some()
            };
            for &at in free.iter().filter(may_start).take(2) {
                found.extend(self.finer_times(None, vec![(at, unit)], free, columns));
            }
        }
        for &at in free {
            let (column, is_hinted) = (&columns[at], suggests_time(self.name(at)));
            if matches!(self.fields[at], Field::Numbers(..))
                && column.is_complete()
                && column.distinct.len() >= FEWEST_TIMES
                && !Times::are_in(&self.fields[at])
                && (is_hinted || is_like_a_clock(column))
            {
                let times =
                    self.on_the_calendar(Times::of_numbers(vec![at], column.numbers.clone()));
                found.push(Proposal { times, is_hinted });
            }
        }
        found.sort_by_key(|proposal| !proposal.is_hinted);
        found.truncate(MOST_PROPOSALS);
        found
    }

    /// The `free` columns of text or whole numbers that repeat and have no gap, text first.
    pub(super) fn proposed_keys(&self, free: &[usize], columns: &[Values]) -> Vec<usize> {
        let may_be_key = |&at: &usize| {
            let column = &columns[at];
            (column.labels.is_some() || column.is_whole())
                && column.is_complete()
                && (2..=column.numbers.len() / 2).contains(&column.distinct.len())
                && !self.name(at).is_empty()
                && !Times::are_in(&self.fields[at])
        };
        let mut keys = Vec::from_iter(free.iter().copied().filter(may_be_key));
        keys.sort_by_key(|&at| columns[at].labels.is_none());
        keys.truncate(MOST_PROPOSALS);
        keys
    }

    /// The times that these columns' names stand for, if all are times in order. Falling ones are negated. They may share a prefix.
    pub(super) fn times_in_header(&self, fields: &[usize]) -> Option<Vec<f64>> {
        let prefix = self
            .name(*fields.first()?)
            .split(|c: char| c.is_ascii_digit())
            .next()?;
        let names = fields.iter().map(|&at| self.name(at));
        let as_time = |name: &str| match name.strip_prefix(prefix) {
            _ if dates::may_be_moment(&as_date(name)) => Some(as_date(name).into_owned()),
            rest => Some(rest?.to_owned()),
        };
        let times = coordinates(&names.map(as_time).collect::<Option<Vec<_>>>()?)?;
        let way = (times[times.len() - 1] - times[0]).signum();
        let times = Vec::from_iter(times.iter().map(|time| way * time));
        (times.len() > FEWEST_TIMES && times.is_sorted_by(|a, b| a < b)).then_some(times)
    }
}

/// Whether the times lie on a grid.
pub(super) fn are_even(times: &Times) -> bool {
    TimeMode::of(&times.values, times.are_moments, None).is_ok_and(|grid| grid.is_even)
}
