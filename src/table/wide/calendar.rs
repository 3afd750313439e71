//! A time that is spread over columns of numbers, such as year, month, day and hour.

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, ToSpan};

use super::values::Values;
use crate::table::every::DAY;
use crate::text::dates::EPOCH;
use crate::text::strings::folded;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Year,
    Quarter,
    Month,
    Week,
    DayOfYear,
    Day,
    Hour,
    /// Hours and minutes as one number, such as 1430.
    Clock,
    Minute,
    Second,
}

use Unit::*;

/// A table without years is taken to be of this one, which has every date.
const LEAP_YEAR: i16 = 2000;

impl Unit {
    pub const FIRST: [Self; 4] = [Year, Month, DayOfYear, Day];

    /// The units that may follow, the likeliest first.
    pub fn finer(self) -> &'static [Self] {
        match self {
            Year => &[Month, Quarter, Week, DayOfYear],
            Month => &[Day],
            DayOfYear | Day => &[Hour, Clock],
            Hour => &[Minute],
            Minute => &[Second],
            _ => &[],
        }
    }

    pub fn is_named(self, name: &str) -> bool {
        let names: &[&str] = match self {
            Year => &["year", "yr", "yyyy", "yy"],
            Quarter => &["quarter", "qtr", "q"],
            Month => &["month", "mon", "mo", "mm", "mnth"],
            Week => &["week", "wk"],
            DayOfYear => &["doy", "yday", "jday", "day", "julian"],
            Day => &["day", "dd", "dy", "mday"],
            Hour => &["hour", "hr", "hh", "time"],
            Clock => &["hhmm", "time", "hour"],
            Minute => &["minute", "min", "mm", "mi"],
            Second => &["second", "sec", "ss"],
        };
        let name = folded(name);
        name.split(|c: char| !c.is_alphabetic())
            .any(|word| names.contains(&word))
    }

    /// The column's values, if each is there and can be this unit's. Months may be spelled out.
    pub fn read(self, column: &Values) -> Option<Vec<f64>> {
        let month = |label: &String| {
            let parse = |format| jiff::fmt::strtime::parse(format, label).ok()?.month();
            ["%b", "%B"]
                .into_iter()
                .filter(|_| self == Month)
                .find_map(parse)
        };
        let number = |label: &String| label.parse().ok().or_else(|| month(label).map(f64::from));
        let values: Vec<f64> = match &column.labels {
            Some(labels) => labels.iter().map(number).collect::<Option<_>>()?,
            None => column.distinct.iter().map(|value| value.0).collect(),
        };
        let allowed = match self {
            Year => 1600.0..=2300.0,
            Quarter => 1.0..=4.0,
            Month => 1.0..=12.0,
            Week => 0.0..=53.0,
            DayOfYear => 1.0..=367.0,
            Day => 1.0..=31.0,
            Hour => 0.0..=24.0,
            Clock => 0.0..=2400.0,
            Minute | Second => 0.0..=60.0,
        };
        let fits = |value: &f64| {
            allowed.contains(value)
                && (value.fract() == 0.0 || matches!(self, Hour | Second))
                && (self != Clock || value % 100.0 < 60.0)
        };
        let value = |number: f64| {
            if column.labels.is_some() {
                values[number as usize]
            } else {
                number
            }
        };
        (column.is_complete() && values.iter().all(fits))
            .then(|| column.known().map(value).collect())
    }

    /// This part of a time in seconds since 1970. The last unit of a time keeps what is left over.
    pub fn of_time(self, seconds: f64, is_last: bool) -> f64 {
        let time: DateTime =
            EPOCH.saturating_add(SignedDuration::from_secs(seconds.round() as i64));
        let [hour, minute] = [time.hour(), time.minute()].map(f64::from);
        match self {
            Year => time.year().into(),
            Quarter => ((time.month() + 2) / 3).into(),
            Month => time.month().into(),
            Week => ((time.day_of_year() + 6) / 7).into(),
            DayOfYear => time.day_of_year().into(),
            Day => time.day().into(),
            Hour if is_last => hour + minute / 60.0,
            Hour => hour,
            Clock => 100.0 * hour + minute,
            Minute => minute,
            Second => time.second().into(),
        }
    }
}

/// One row's time in seconds since 1970, from its `date` if that has a column, and its other parts.
/// `None` if there is no such day.
pub(super) fn seconds(date: Option<f64>, parts: impl Iterator<Item = (Unit, f64)>) -> Option<f64> {
    let ([mut year, mut month, mut day], mut days, mut seconds) = ([LEAP_YEAR, 1, 1], 0, 0.0);
    for (unit, value) in parts {
        let whole = value as i16;
        match unit {
            Year => year = whole,
            Quarter => month = 3 * whole - 2,
            Month => month = whole,
            Week => days = 7 * (whole - 1),
            DayOfYear => days = whole - 1,
            Day => day = whole,
            Hour => seconds += (3600.0 * value).round(),
            Clock => seconds += 3600.0 * f64::from(whole / 100) + 60.0 * f64::from(whole % 100),
            Minute => seconds += 60.0 * value,
            Second => seconds += value,
        }
    }
    let start = Date::new(year, month as i8, day as i8)
        .ok()?
        .checked_add(days.days())
        .ok()?;
    let since_1970 = (start - EPOCH.date()).get_days();
    Some(date.unwrap_or(DAY * f64::from(since_1970)) + seconds)
}
