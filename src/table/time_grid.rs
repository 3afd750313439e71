//! Folds a column of timestamps into two modes: days, and slots within a day.

use std::str::FromStr;

use jiff::civil::Time;
use jiff::{SignedDuration, ToSpan};

use super::Column;
use super::dates::{self, Moment, Reading};
use super::labels::Levels;
use super::text::quoted;
use crate::error::{Error, Result};

const DAY_SECONDS: i64 = 86_400;
/// A century. A longer span is a mistyped year.
const MAX_DAYS: i64 = 36_600;

/// The length of a slot, which divides a day. It is parsed from text such as `15min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Every {
    seconds: i64,
}

impl FromStr for Every {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let span: Option<jiff::Span> = text.trim().to_lowercase().parse().ok();
        let length = span.and_then(|span| {
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
                .ok()
        });
        let wrong = |fault: &str| Err(Error::data(format!("{text:?} {fault}")));
        let Some(length) = length else {
            return wrong("is not an interval such as 30s, 15min, 1h or 1d");
        };
        let seconds = length.as_secs();
        if seconds <= 0 || length.subsec_nanos() != 0 || DAY_SECONDS % seconds != 0 {
            return wrong("does not divide a day into equal slots of whole seconds");
        }
        Ok(Self { seconds })
    }
}

pub(super) struct TimeGrid {
    /// Every day from the first to the last, as `2024-01-31`.
    pub days: Levels,
    /// Every slot from the earliest time of day to the latest, as `09:15:00`.
    pub slots: Levels,
    /// The UTC offset that all timestamps share, as `+01:00`, or nothing.
    pub zone: String,
}

/// A timestamp goes to the slot in which it falls, by the clock as written: daily patterns follow
/// local time.
pub(super) fn fold(column: &Column, every: Every) -> Result<TimeGrid> {
    let texts = &column.spellings.texts;
    let wrong = |at: usize, fault: &str| Error::data(format!("{} {fault}", column.describe(at)));
    let not_a_timestamp = |at| wrong(at, "is not a timestamp; write it like 2024-01-31 09:15");
    let moments = match dates::read_all(texts, |at| column.place(at))? {
        Reading::Moments(moments) => moments,
        Reading::NotADate(at) => return Err(not_a_timestamp(at)),
    };
    let dates = (moments.iter().enumerate())
        .map(|(at, moment)| moment.date.ok_or_else(|| not_a_timestamp(at)))
        .collect::<Result<Vec<_>>>()?;

    let (first, last) = extremes(&dates);
    let day_of = |at: usize| dates[at].duration_since(dates[first]).as_secs() / DAY_SECONDS;
    if day_of(last) >= MAX_DAYS {
        let (span, first) = (day_of(last), quoted(&texts[first]));
        let fault =
            format!("is {span} days after {first}, and the limit is {MAX_DAYS}; check the year");
        return Err(wrong(last, &fault));
    }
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
    if offsets[east] - offsets[west] > 3600 {
        let other = quoted(&texts[west]);
        let fault =
            format!("is in another time zone than {other}; convert the timestamps to one zone");
        return Err(wrong(east, &fault));
    }
    let shared_offset = moments[west]
        .offset
        .filter(|_| offsets[east] == offsets[west]);

    Ok(TimeGrid {
        days: full_range(&days, |day| {
            dates[first].saturating_add(day.days()).to_string()
        }),
        slots: full_range(&slots, |slot| {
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
fn full_range(steps: &[i64], label: impl Fn(i64) -> String) -> Levels {
    let (least, greatest) = extremes(steps);
    Levels {
        labels: (steps[least]..=steps[greatest]).map(label).collect(),
        of_texts: steps
            .iter()
            .map(|step| (step - steps[least]) as u32)
            .collect(),
    }
}

fn iso_offset(seconds: i32) -> String {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::assert_fails;

    fn folded(stamps: &str) -> Result<TimeGrid> {
        fold(&Column::new("time", stamps.lines()), "15min".parse()?)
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
            (grid.days.of_texts, grid.slots.of_texts),
            (vec![2, 0], vec![2, 0])
        );
        assert_eq!(grid.zone, "+08:00");
    }

    #[test]
    fn doubtful_timestamps_are_named() {
        assert_fails(
            folded("2024-03-01 06:40\n45354.5"),
            "row 1 of \"time\": \"45354.5\" is not",
        );
        assert_fails(folded("2024-03-01\n2204-03-01"), "check the year");
        assert_fails(
            folded("2024-03-01 06:00Z\n2024-03-01 06:00+08:00"),
            "another time zone",
        );
    }
}
