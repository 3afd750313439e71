//! Folds a column of timestamps into two modes: days, and slots within a day.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::Time;
use jiff::{SignedDuration, ToSpan};

use super::dates::{self, Moment, Reading};
use super::labels::{Distinct, Labelled};
use super::table::{Table, quoted};

const DAY_SECONDS: i64 = 86_400;
/// A century. A longer span is a mistyped year.
const MAX_DAYS: i64 = 36_600;

/// The length of a slot, which divides a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Every {
    seconds: i64,
}

impl FromStr for Every {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let span: Option<jiff::Span> = text.trim().to_lowercase().parse().ok();
        let length = span.and_then(|span| {
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
                .ok()
        });
        let length = length
            .with_context(|| format!("{text:?} is not an interval such as 30s, 15min, 1h or 1d"))?;
        let seconds = length.as_secs();
        ensure!(
            seconds > 0 && length.subsec_nanos() == 0 && DAY_SECONDS % seconds == 0,
            "{text:?} does not divide a day into equal slots of whole seconds"
        );
        Ok(Self { seconds })
    }
}

pub(super) struct Folded {
    /// Every day from the first to the last, as `2024-01-31`.
    pub days: Labelled,
    /// Every slot from the earliest time of day to the latest, as `09:15:00`.
    pub slots: Labelled,
    /// The UTC offset that all timestamps share, as `+01:00`, or nothing.
    pub zone: String,
}

/// A timestamp goes to the slot in which it falls, by the clock as written: daily patterns follow
/// local time.
pub(super) fn fold(columns: &[(&Table, usize)], every: Every) -> Result<Folded> {
    let distinct = Distinct::of(columns)?;
    let describe = |at: usize| format!("{}: {}", distinct.place(at), quoted(distinct.texts[at]));
    let not_a_timestamp = |at| {
        format!(
            "{} is not a timestamp; write it like 2024-01-31 09:15",
            describe(at)
        )
    };
    let moments = match dates::read_all(&distinct.texts, |at| distinct.place(at))? {
        Reading::Moments(moments) => moments,
        Reading::NotADate(at) => bail!(not_a_timestamp(at)),
    };
    let dates = (moments.iter().enumerate())
        .map(|(at, moment)| moment.date.with_context(|| not_a_timestamp(at)))
        .collect::<Result<Vec<_>>>()?;

    let (first, last) = extremes(&dates);
    let day_of = |at: usize| dates[at].duration_since(dates[first]).as_secs() / DAY_SECONDS;
    ensure!(
        day_of(last) < MAX_DAYS,
        "{} is {} days after {}, and the limit is {MAX_DAYS}; check the year",
        describe(last),
        day_of(last),
        quoted(distinct.texts[first])
    );
    let days: Vec<i64> = (0..dates.len()).map(day_of).collect();

    let slot_of = |moment: &Moment| {
        moment
            .time
            .unwrap_or(Time::MIN)
            .duration_since(Time::MIN)
            .as_secs()
            / every.seconds
    };
    let slots: Vec<i64> = moments.iter().map(slot_of).collect();

    let offsets: Vec<i32> = moments
        .iter()
        .map(|moment| moment.offset.unwrap_or(0))
        .collect();
    let (west, east) = extremes(&offsets);
    // Daylight saving moves the offset by an hour.
    ensure!(
        offsets[east] - offsets[west] <= 3600,
        "{} is in another time zone than {}; convert the timestamps to one zone",
        describe(east),
        quoted(distinct.texts[west])
    );
    let shared_offset = moments[west]
        .offset
        .filter(|_| offsets[east] == offsets[west]);

    Ok(Folded {
        days: full_range(&distinct, &days, |day| {
            dates[first].saturating_add(day.days()).to_string()
        }),
        slots: full_range(&distinct, &slots, |slot| {
            Time::MIN
                .wrapping_add(SignedDuration::from_secs(slot * every.seconds))
                .to_string()
        }),
        zone: shared_offset.map(iso_offset).unwrap_or_default(),
    })
}

/// The positions of the least and the greatest value. A table has at least one row.
fn extremes<T: Ord>(values: &[T]) -> (usize, usize) {
    let least = (0..values.len()).min_by_key(|&at| &values[at]);
    let greatest = (0..values.len()).max_by_key(|&at| &values[at]);
    (least.unwrap_or(0), greatest.unwrap_or(0))
}

/// A mode with every step from the least of `steps` to the greatest.
fn full_range(distinct: &Distinct, steps: &[i64], label: impl Fn(i64) -> String) -> Labelled {
    let (least, greatest) = extremes(steps);
    Labelled {
        labels: (steps[least]..=steps[greatest]).map(label).collect(),
        positions: distinct
            .rows
            .iter()
            .map(|&at| (steps[at as usize] - steps[least]) as u32)
            .collect(),
    }
}

fn iso_offset(seconds: i32) -> String {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, table};
    use super::*;

    fn folded(stamps: &str) -> Result<Folded> {
        fold(&[(&table(&format!("time\n{stamps}")), 0)], "15min".parse()?)
    }

    #[test]
    fn intervals() {
        let seconds = ["30s", "15min", "15 Minutes", "1H", "1d"]
            .map(|text| text.parse::<Every>().unwrap().seconds);
        assert_eq!(seconds, [30, 900, 900, 3600, 86_400]);
        assert_fails("7min".parse::<Every>(), "does not divide a day");
        assert_fails("0s".parse::<Every>(), "does not divide a day");
        assert_fails("15".parse::<Every>(), "such as");
    }

    #[test]
    fn gaps_are_filled_but_the_night_is_not() {
        let grid = folded("2024-03-01 06:40+08:00\n2024-02-28 06:00+08:00").unwrap();
        assert_eq!(grid.days.labels, ["2024-02-28", "2024-02-29", "2024-03-01"]);
        assert_eq!(grid.slots.labels, ["06:00:00", "06:15:00", "06:30:00"]);
        assert_eq!(
            (grid.days.positions, grid.slots.positions),
            (vec![2, 0], vec![2, 0])
        );
        assert_eq!(grid.zone, "+08:00");
    }

    #[test]
    fn doubtful_timestamps_are_named() {
        assert_fails(
            folded("2024-03-01 06:40\n45354.5"),
            "line 3, column \"time\": \"45354.5\" is not",
        );
        assert_fails(folded("2024-03-01\n2204-03-01"), "check the year");
        assert_fails(
            folded("2024-03-01 06:00Z\n2024-03-01 06:00+08:00"),
            "another time zone",
        );
    }
}
