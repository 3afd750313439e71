//! Places times on a regular grid, whose step is given or inferred.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Span};

use super::every::{DAY, Every, YEAR};
use crate::data::quantile;
use crate::error::{Error, Result};
use crate::text::dates::EPOCH;

/// Times are regular if a share `MOSTLY` of the gaps are within `SLACK` of a whole count of steps.
const MOSTLY: f64 = 0.9;
const SLACK: f64 = 0.25;
/// Long gaps are shortened, so that an inferred grid has at most this many steps per distinct time.
const MAX_STEPS_PER_TIME: usize = 5;
/// A given step may make this many steps per distinct time, or `STEPS_ALWAYS_ALLOWED` if more.
const MAX_GIVEN_STEPS_PER_TIME: usize = 100;
const STEPS_ALWAYS_ALLOWED: usize = 100_000;

fn on_the_calendar(seconds: f64) -> Option<DateTime> {
    EPOCH
        .checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)
        .ok()
}

/// The times `origin + index * every`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub origin: f64,
    pub every: Every,
    /// Whether a time goes to the nearest index, and not to the latest one that is no later.
    pub to_nearest: bool,
}

impl Grid {
    pub fn index(self, time: f64) -> i64 {
        let lead = if self.to_nearest { 0.5 } else { 0.0 };
        ((time - self.origin) / self.every.size + lead).floor() as i64
    }

    /// The time of an index. Months follow the calendar.
    fn time(self, index: i64, at_month_ends: bool) -> f64 {
        let by_calendar = |span: Span| {
            let elapsed = span.checked_mul(index).ok()?;
            let mut time = on_the_calendar(self.origin)?.checked_add(elapsed).ok()?;
            if at_month_ends {
                time = time.last_of_month();
            }
            Some(time.duration_since(EPOCH).as_secs_f64())
        };
        let in_months = self.every.in_months().and_then(by_calendar);
        in_months.unwrap_or(self.origin + index as f64 * self.every.size)
    }
}

/// A mode with an index for each step from the first time to the last.
pub(super) struct TimeMode {
    /// The index of each time that was given.
    pub indices: Vec<usize>,
    /// The time of each index, absent ones included.
    pub times: Vec<f64>,
    pub step: f64,
    pub is_even: bool,
}

impl TimeMode {
    /// `times` are seconds since 1970 if `are_moments`.
    pub fn of(times: &[f64], are_moments: bool, every: Option<Every>) -> Result<Self> {
        let mut distinct = times.to_vec();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let mut mode = match every {
            Some(every) => Self::with_step(&distinct, every, are_moments)?,
            None => Self::inferred(&distinct),
        };
        let index = |time: &f64| mode.indices[distinct.partition_point(|other| other < time)];
        mode.indices = times.iter().map(index).collect();
        Ok(mode)
    }

    fn with_step(distinct: &[f64], every: Every, are_moments: bool) -> Result<Self> {
        if every.size == 0.0 || are_moments != every.span.is_some() {
            let allowed = if are_moments {
                "a duration such as 15min"
            } else {
                "a number above 0, as the times are numbers"
            };
            return Err(Error::argument("every", every, allowed));
        }
        let grid = Grid {
            origin: distinct[0],
            every,
            to_nearest: true,
        };
        let index = |&time: &f64| grid.index(time) as usize;
        let indices: Vec<usize> = distinct.iter().map(index).collect();
        let (count, last) = (indices.len(), indices[indices.len() - 1]);
        if last > (MAX_GIVEN_STEPS_PER_TIME * count).max(STEPS_ALWAYS_ALLOWED) {
            return Err(Error::data(format!(
                "a step of {every} makes {last} times of the table's {count}; give a longer one (a month is 1mo), or check the first and last time"
            )));
        }
        let merged = indices.windows(2).filter(|pair| pair[0] == pair[1]).count();
        if merged as f64 > (1.0 - MOSTLY) * count as f64 {
            return Err(Error::data(format!(
                "a step of {every} would merge {merged} of the table's {count} times; give a shorter one, or none"
            )));
        }
        let at_month_ends = distinct
            .iter()
            .all(|&time| on_the_calendar(time).is_some_and(|day| day == day.last_of_month()));
        let times = (0..=last as i64).map(|index| grid.time(index, at_month_ends));
        Ok(Self {
            indices,
            times: times.collect(),
            step: every.size,
            is_even: true,
        })
    }

    /// Infers the step. Gaps are rounded, not times, to allow for months and clock drift.
    fn inferred(distinct: &[f64]) -> Self {
        let distances: Vec<f64> = distinct.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let is_even = |step: &f64| {
            let is_whole = |distance: &&f64| {
                (**distance / step - (**distance / step).round().max(1.0)).abs() <= SLACK
            };
            distances.iter().filter(is_whole).count() as f64 >= MOSTLY * distances.len() as f64
        };
        let [usual, short] = [0.5, 1.0 - MOSTLY].map(|share| quantile(distances.clone(), share));
        let even_step = [usual, short]
            .into_iter()
            .find(|step| step.is_finite() && is_even(step));
        let step = even_step.unwrap_or(if usual.is_finite() { usual } else { 1.0 });

        let mut longest = if even_step.is_some() {
            MAX_STEPS_PER_TIME * distinct.len()
        } else {
            1
        };
        let steps =
            |distance: f64, longest: usize| ((distance / step).round() as usize).clamp(1, longest);
        let total = |longest| distances.iter().map(move |&gap| steps(gap, longest));
        while total(longest).sum::<usize>() > MAX_STEPS_PER_TIME * distinct.len() {
            longest /= 2;
        }
        let (mut indices, mut times) = (vec![0], vec![distinct[0]]);
        for (&distance, &time) in distances.iter().zip(&distinct[1..]) {
            let steps = steps(distance, longest);
            let before = |back: usize| time - distance * back as f64 / steps as f64;
            times.extend((0..steps).rev().map(before));
            indices.push(times.len() - 1);
        }
        Self {
            indices,
            times,
            step,
            is_even: even_step.is_some(),
        }
    }

    /// The lengths of a day, a week and a year in steps, for those that are whole numbers.
    pub fn calendar_periods(&self) -> Vec<usize> {
        let whole = |(length, slack): (f64, f64)| {
            let steps = (length / self.step).round();
            (self.is_even && steps > 1.0 && (length / self.step - steps).abs() <= slack * steps)
                .then_some(steps as usize)
        };
        [(DAY, 1e-3), (7.0 * DAY, 1e-3), (YEAR, 0.03)]
            .into_iter()
            .filter_map(whole)
            .collect()
    }
}
