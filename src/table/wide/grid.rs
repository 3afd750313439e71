//! The regular time grid of a wide table.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Span, SpanRelativeTo, Unit};

use super::times::{DAY, EPOCH, Times};
use crate::data::quantile;
use crate::error::{Error, Result};
use crate::text::strings::quoted;

const YEAR: f64 = 365.2425 * DAY;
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

/// A length of time as the user gave it: a number or a duration.
#[derive(Clone, Copy)]
pub(super) enum Length {
    Plain(f64),
    Span(Span),
}

impl std::fmt::Display for Length {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Plain(size) => write!(formatter, "{size}"),
            Self::Span(span) => write!(formatter, "{span:#}"),
        }
    }
}

impl Length {
    /// Whether it is a whole number of days. Such steps keep their local time when clocks change.
    pub fn is_in_days(self) -> bool {
        matches!(self, Self::Span(span) if Self::months(span) == 0.0 && self.size() % DAY == 0.0)
    }

    pub fn parse(name: &'static str, text: &str) -> Result<Self> {
        let span = || text.trim().to_lowercase().parse().ok().map(Self::Span);
        let length = text.trim().parse().ok().map(Self::Plain).or_else(span);
        length.filter(|length| length.size() >= 0.0).ok_or_else(|| {
            Error::argument(
                name,
                quoted(text),
                "a number, or a duration such as 15min, 6h, 1d or 1mo",
            )
        })
    }

    fn months(span: Span) -> f64 {
        12.0 * f64::from(span.get_years()) + f64::from(span.get_months())
    }

    /// The number, or the duration in seconds, with months of the mean length.
    pub fn size(self) -> f64 {
        match self {
            Self::Plain(size) => size,
            Self::Span(span) => {
                let rest = span
                    .years(0)
                    .months(0)
                    .total((Unit::Second, SpanRelativeTo::days_are_24_hours()));
                Self::months(span) * YEAR / 12.0 + rest.unwrap_or(f64::NAN)
            }
        }
    }

    /// The time `steps` steps after `start`. Months follow the calendar.
    fn after(self, start: f64, steps: usize, at_month_ends: bool) -> f64 {
        let by_calendar = |span: Span| {
            let to = on_the_calendar(start)?
                .checked_add(span.checked_mul(steps as i64).ok()?)
                .ok()?;
            let to = if at_month_ends {
                to.last_of_month()
            } else {
                to
            };
            Some(to.duration_since(EPOCH).as_secs_f64())
        };
        match self {
            Self::Span(span) if Self::months(span) > 0.0 => by_calendar(span),
            _ => None,
        }
        .unwrap_or(start + steps as f64 * self.size())
    }
}

/// The mode of time.
pub(super) struct Grid {
    pub of_rows: Vec<usize>,
    /// The time of each index, absent ones included.
    pub times: Vec<f64>,
    pub step: f64,
    pub is_even: bool,
}

impl Grid {
    pub fn of(times: &Times, every: Option<Length>) -> Result<Self> {
        let mut distinct = times.values.clone();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let (places, mut grid) = match every {
            Some(every) => Self::with_step(&distinct, every, times.are_moments)?,
            None => Self::inferred(&distinct),
        };
        let place = |time: &f64| places[distinct.partition_point(|other| other < time)];
        grid.of_rows = times.values.iter().map(place).collect();
        Ok(grid)
    }

    /// Rounds each time to the nearest step. Returns each time's index, and the grid.
    fn with_step(distinct: &[f64], every: Length, are_moments: bool) -> Result<(Vec<usize>, Self)> {
        let (first, step) = (distinct[0], every.size());
        if step == 0.0 || are_moments != matches!(every, Length::Span(_)) {
            let allowed = if are_moments {
                "a duration such as 15min"
            } else {
                "a number above 0, as the times are numbers"
            };
            return Err(Error::argument("every", every, allowed));
        }
        let places: Vec<usize> = distinct
            .iter()
            .map(|time| ((time - first) / step).round() as usize)
            .collect();
        let last = places[places.len() - 1];
        if last > (MAX_GIVEN_STEPS_PER_TIME * distinct.len()).max(STEPS_ALWAYS_ALLOWED) {
            return Err(Error::data(format!(
                "a step of {every} makes {last} times of the table's {}; give a longer one (a month is 1mo), or check the first and last time",
                distinct.len()
            )));
        }
        let merged = places.windows(2).filter(|pair| pair[0] == pair[1]).count();
        if merged as f64 > (1.0 - MOSTLY) * distinct.len() as f64 {
            return Err(Error::data(format!(
                "a step of {every} would merge {merged} of the table's {} times; give a shorter one, or none",
                distinct.len()
            )));
        }
        let at_month_ends = distinct
            .iter()
            .all(|&time| on_the_calendar(time).is_some_and(|day| day == day.last_of_month()));
        let times = (0..=last)
            .map(|steps| every.after(first, steps, at_month_ends))
            .collect();
        Ok((
            places,
            Self {
                of_rows: Vec::new(),
                times,
                step,
                is_even: true,
            },
        ))
    }

    /// Infers the step. Gaps are rounded, not times, to allow for months and clock drift.
    fn inferred(distinct: &[f64]) -> (Vec<usize>, Self) {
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
        while distances
            .iter()
            .map(|&distance| steps(distance, longest))
            .sum::<usize>()
            > MAX_STEPS_PER_TIME * distinct.len()
        {
            longest /= 2;
        }
        let (mut places, mut times) = (vec![0], vec![distinct[0]]);
        for (&distance, &time) in distances.iter().zip(&distinct[1..]) {
            let steps = steps(distance, longest);
            times.extend(
                (0..steps)
                    .rev()
                    .map(|back| time - distance * back as f64 / steps as f64),
            );
            places.push(times.len() - 1);
        }
        (
            places,
            Self {
                of_rows: Vec::new(),
                times,
                step,
                is_even: even_step.is_some(),
            },
        )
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
