//! Reshapes a grid whose step divides a day into two modes: days, and slots within a day.

use std::collections::HashMap;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use super::column::Column;
use super::every::{DAY, Every};
use super::grid::Grid;
use super::offsets::{LARGEST_SHIFT, Offsets, Stamp, onto_one_clock};
use crate::error::{Error, Result};
use crate::text::dates::as_date;
use crate::text::labels::Levels;
use crate::text::strings::quoted;

const DAY_SECONDS: i64 = DAY as i64;
/// A century. A longer span is a mistyped year.
const MAX_DAYS: i64 = 36_600;
/// Timestamps count as jitter if at most this share are far from a boundary or share a slot.
const STRAY: f64 = 0.1;

pub(super) struct Folded {
    /// Every day from the first to the last, as `2024-01-31`.
    pub days: Levels,
    /// Every slot from the earliest time of day to the latest, as `09:15:00`.
    pub slots: Levels,
    pub clock: Clock,
}

/// The instants that a day and a slot stand for.
#[derive(Clone, Debug)]
pub(super) struct Clock {
    midnight: DateTime,
    /// The start of the first slot of the first day, in seconds from that midnight.
    start: i64,
    every: i64,
    /// This is present if every timestamp has a UTC offset.
    offsets: Option<Offsets>,
    /// The offset of each of the column's distinct texts.
    given: Vec<i64>,
    /// The original offset of each timestamp that was converted to the commonest zone.
    foreign: HashMap<Stamp, i64>,
}

impl Clock {
    /// The offset of each instant at which the slot begins, or one `None` if there are no offsets.
    pub fn offsets(
        &self,
        series: u64,
        day: usize,
        slot: usize,
    ) -> impl Iterator<Item = Option<i64>> {
        let clock = self.at(day, slot);
        let (only, each) = match &self.offsets {
            None => (Some(None), None),
            // A slot that does not divide the daylight saving shift is never skipped or repeated.
            Some(offsets) if LARGEST_SHIFT % self.every != 0 => {
                let first = |clock| offsets.at_local_time(series, clock).next();
                let offset = first(clock).or_else(|| first(clock + LARGEST_SHIFT));
                (Some(offset.or(Some(offsets.usual()))), None)
            }
            Some(offsets) => (None, Some(offsets.at_local_time(series, clock))),
        };
        only.into_iter().chain(each.into_iter().flatten().map(Some))
    }

    fn at(&self, day: usize, slot: usize) -> i64 {
        self.start + day as i64 * DAY_SECONDS + slot as i64 * self.every
    }

    /// Formats the slot's start at one of its offsets, in the zone that its row was written in.
    pub fn spell(&self, series: u64, day: usize, slot: usize, offset: Option<i64>) -> String {
        let (clock, local) = (self.at(day, slot), offset.unwrap_or(0));
        let written = *self.foreign.get(&(series, clock, local)).unwrap_or(&local);
        let shown = self
            .midnight
            .saturating_add(SignedDuration::from_secs(clock + written - local));
        format!(
            "{shown}{}",
            offset.map(|_| iso_offset(written)).unwrap_or_default()
        )
    }

    pub fn has_offsets(&self) -> bool {
        self.offsets.is_some()
    }

    pub fn given_offset(&self, spelling: usize) -> i64 {
        self.given[spelling]
    }
}

/// Assigns each timestamp to its slot in local time, since daily patterns follow local time.
/// `series` gives each row's series, such as its sensor.
pub(super) fn fold(column: &Column, step: Every, series: impl Fn(usize) -> u64) -> Result<Folded> {
    if !step.divides_day() {
        let allowed = "a duration that divides a day into slots of whole seconds";
        return Err(Error::argument("every", step, allowed));
    }
    let (texts, moments) = (&column.spellings.texts, column.moments()?);
    // Among full timestamps, `2024-03` was cut short.
    let is_short = |text: &String| as_date(text) != *text;
    if let Some(at) = texts.iter().position(is_short)
        && !texts.iter().all(is_short)
    {
        return Err(column.not_a_timestamp(at));
    }
    let wrong = |at: usize, fault: &str| Error::data(format!("{} {fault}", column.describe(at)));
    let on_the_clock = |at: usize| {
        let date = moments[at].date.ok_or_else(|| column.not_a_timestamp(at))?;
        Ok(date.to_datetime(moments[at].time.unwrap_or(Time::MIN)))
    };
    let clocks = (0..texts.len())
        .map(on_the_clock)
        .collect::<Result<Vec<DateTime>>>()?;

    let (first, last) = extremes(&clocks);
    let midnight = clocks[first].start_of_day();
    let mut seconds: Vec<i64> = clocks
        .iter()
        .map(|clock| clock.duration_since(midnight).as_secs())
        .collect();
    if seconds[last] / DAY_SECONDS >= MAX_DAYS {
        let (span, first) = (seconds[last] / DAY_SECONDS, quoted(&texts[first]));
        let fault =
            format!("is {span} days after {first}, and the limit is {MAX_DAYS}; check the year");
        return Err(wrong(last, &fault));
    }
    let mut given: Vec<i64> = moments
        .iter()
        .map(|moment| moment.offset.unwrap_or(0).into())
        .collect();

    let rows = column.spellings.rows.iter().enumerate();
    let mut readings: Vec<(u64, usize)> =
        rows.map(|(row, &at)| (series(row), at as usize)).collect();
    readings.sort_unstable();
    readings.dedup();
    let written = given.clone();
    let is_mixed = |readings: &[(u64, usize)]| {
        let offsets: Vec<i64> = readings.iter().map(|&(_, at)| given[at]).collect();
        let (west, east) = extremes(&offsets);
        offsets[east] - offsets[west] > LARGEST_SHIFT
    };
    if let Some(mixed) = readings
        .chunk_by(|a, b| a.0 == b.0)
        .find(|readings| is_mixed(readings))
    {
        if let Some(bare) = moments.iter().position(|moment| moment.offset.is_none()) {
            let other = mixed
                .iter()
                .find(|reading| given[reading.1] != 0)
                .map_or(bare, |reading| reading.1);
            let fault = format!(
                "has no time zone, unlike {}; write every timestamp with its offset",
                quoted(&texts[other])
            );
            return Err(wrong(bare, &fault));
        }
        onto_one_clock(&mut seconds, &mut given);
    }

    let every = step.size as i64;
    let start_of = |at: usize, to_nearest: bool| {
        let grid = Grid {
            origin: 0.0,
            every: step,
            to_nearest,
        };
        grid.index(seconds[at] as f64) * every
    };
    let stamps_at = |to_nearest: bool| {
        let stamp = |&(series, at): &(u64, usize)| (series, start_of(at, to_nearest), given[at]);
        let mut stamps: Vec<Stamp> = readings.iter().map(stamp).collect();
        stamps.sort_unstable();
        stamps.dedup();
        stamps
    };
    // Timestamps that jitter around the boundaries, one per slot, go to the nearest boundary.
    let (mut is_jitter, mut stamps) = (false, stamps_at(false));
    let few = (STRAY * readings.len() as f64) as usize;
    let is_far =
        |reading: &&(u64, usize)| (seconds[reading.1] + every / 4).rem_euclid(every) > every / 2;
    if stamps.len() < readings.len() && readings.iter().filter(is_far).count() <= few {
        let nearest = stamps_at(true);
        if nearest.len() > stamps.len() && nearest.len() + few >= readings.len() {
            (is_jitter, stamps) = (true, nearest);
        }
    }

    let (days, slots): (Vec<i64>, Vec<i64>) = (0..texts.len())
        .map(|at| start_of(at, is_jitter))
        .map(|at| (at.div_euclid(DAY_SECONDS), at.rem_euclid(DAY_SECONDS)))
        .map(|(day, second)| (day, second / every))
        .unzip();
    let after = |seconds: i64| midnight.saturating_add(SignedDuration::from_secs(seconds));
    let have_offsets = moments.iter().all(|moment| moment.offset.is_some());
    let foreign = readings
        .iter()
        .filter(|reading| written[reading.1] != given[reading.1]);
    let foreign = foreign
        .map(|&(series, at)| ((series, start_of(at, is_jitter), given[at]), written[at]))
        .collect();
    Ok(Folded {
        clock: Clock {
            midnight,
            foreign,
            start: days[extremes(&days).0] * DAY_SECONDS + slots[extremes(&slots).0] * every,
            every,
            offsets: have_offsets.then(|| Offsets::of(&stamps)),
            given,
        },
        days: full_range(&days, |day| {
            Date::from(after(day * DAY_SECONDS)).to_string()
        }),
        slots: full_range(&slots, |slot| after(slot * every).time().to_string()),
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

fn iso_offset(seconds: i64) -> String {
    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::assert_fails;

    fn folded(stamps: &str) -> Result<Folded> {
        fold(
            &Column::new("time", stamps.lines()),
            "15min".parse()?,
            |_| 0,
        )
    }

    #[test]
    fn intervals() {
        let seconds = ["30s", "15min", "15 Minutes", "1H", "1d"]
            .map(|text| text.parse::<Every>().unwrap().size as i64);
        assert_eq!(seconds, [30, 900, 900, 3600, 86_400]);
        assert_fails("soon".parse::<Every>(), "such as");
        let column = Column::new("time", ["2024-03-01"]);
        for step in ["7min", "0s", "0.5s", "15", "1mo"] {
            assert_fails(fold(&column, step.parse().unwrap(), |_| 0), "divides a day");
        }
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
        assert!(grid.clock.offsets(0, 1, 1).eq([Some(8 * 3600)]));
    }

    #[test]
    fn only_jitter_moves_a_stamp_to_the_next_slot() {
        let slots = |times: &[&str]| {
            let stamps: Vec<String> = times
                .iter()
                .map(|time| format!("2024-03-01 {time}"))
                .collect();
            folded(&stamps.join("\n")).unwrap().slots.of_texts
        };
        assert_eq!(
            slots(&["06:00:02", "06:14:57", "06:30:01", "06:44:59"]),
            [0, 1, 2, 3]
        );
        assert_eq!(slots(&["06:00", "06:05", "06:10", "06:15"]), [0, 0, 0, 1]);
    }

    #[test]
    fn bad_timestamps_are_named() {
        assert_fails(
            folded("2024-03-01 06:40\n45354.5"),
            "row 1 of \"time\": \"45354.5\" is not",
        );
        assert_fails(folded("2024-03-01\n2204-03-01"), "check the year");
        assert_fails(
            folded("2024-03-01 06:00\n2024-03-01 06:00+08:00"),
            "has no time zone",
        );
    }
}
