//! The time of each of a wide table's rows.

use std::borrow::Cow;

use jiff::civil::{DateTime, date};

use super::input::Field;
use crate::error::{Error, Result};
use crate::table::{Column, parse_number};
use crate::text::dates::{self, Moment, Reading};
use crate::text::strings::quoted;

pub(super) const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
pub(super) const DAY: f64 = 86_400.0;
/// This many of a column's texts are sampled to decide whether it has timestamps.
const SAMPLE_SIZE: usize = 50;

/// The time of each row.
pub(super) struct Times {
    /// One column, or a column of dates and one of times of day.
    pub fields: Vec<usize>,
    /// Seconds since 1970 if `are_moments`, and otherwise as they were given.
    pub values: Vec<f64>,
    pub are_moments: bool,
}

/// Rewrites `2024-03`, `2024Q1` and `20240301` as full dates. Only a time column is read so.
fn as_date(text: &str) -> Cow<'_, str> {
    let Some((year, rest)) = text.split_at_checked(4) else {
        return text.into();
    };
    let is_year = year
        .parse()
        .is_ok_and(|year: u16| (1600..2300).contains(&year));
    match rest.trim_start_matches([' ', '-', '/']).as_bytes() {
        _ if !is_year => text.into(),
        [b'Q' | b'q', quarter @ b'1'..=b'4'] => {
            format!("{year}-{}-1", 3 * (quarter - b'1') + 1).into()
        }
        [b'0'..=b'9', ..] if rest.len() <= 3 && rest.starts_with(['-', '/']) => {
            format!("{text}-1").into()
        }
        digits if rest.len() == 4 && digits.iter().all(u8::is_ascii_digit) => {
            format!("{year}-{}-{}", &rest[..2], &rest[2..]).into()
        }
        _ => text.into(),
    }
}

/// The moment of each of a column's texts.
pub(super) fn moments(column: &Column) -> Result<Vec<Moment>> {
    column.check_filled()?;
    let texts: Vec<_> = column
        .spellings
        .texts
        .iter()
        .map(|text| as_date(text))
        .collect();
    match dates::read_all(&texts, |at| column.place(at))? {
        Reading::Moments(moments) => Ok(moments),
        Reading::NotADate(at) => Err(Error::data(format!(
            "{} is not a timestamp; write it like 2024-01-31 09:15",
            column.describe(at)
        ))),
    }
}

fn seconds(moment: &Moment) -> f64 {
    let start = Moment {
        date: moment.date.map(|_| EPOCH.date()),
        time: None,
        offset: None,
    };
    (moment.rank() - start.rank()) as f64 / 1e9
}

/// Adds a day whenever a time of day is more than 12 hours before the previous one.
fn pass_midnights(times: &mut [f64]) {
    let mut days = 0.0;
    for at in 1..times.len() {
        days += f64::from(times[at] + days * DAY < times[at - 1] - DAY / 2.0);
        times[at] += days * DAY;
    }
}

impl Times {
    /// Whether the column holds timestamps. A column of text may have a minority of bad ones.
    pub fn are_in(field: &Field) -> bool {
        let is_moment = |text: &str| dates::may_be_one(&as_date(text));
        match field {
            Field::Moments(..) => true,
            Field::Numbers(_, values) => values
                .iter()
                .all(|value| (1e7..1e8).contains(value) && is_moment(&value.to_string())),
            Field::Text(column) => {
                let some = || {
                    column
                        .spellings
                        .texts
                        .iter()
                        .filter(|text| !text.is_empty())
                        .take(SAMPLE_SIZE)
                };
                2 * some().filter(|text| is_moment(text)).count() > some().count()
            }
        }
    }

    /// Reads the column `at`. If it has dates, the next column may add the times of day.
    pub fn of(fields: &[Field], at: usize) -> Result<Self> {
        let (field, are_moments) = (&fields[at], Self::are_in(&fields[at]));
        let by_row = |column: &Column, of_texts: Vec<f64>| -> Vec<f64> {
            column
                .spellings
                .rows
                .iter()
                .map(|&at| of_texts[at as usize])
                .collect()
        };
        let mut times = Self {
            fields: vec![at],
            values: Vec::new(),
            are_moments,
        };
        times.values = match field {
            Field::Moments(_, values) => values.clone(),
            _ => field.with_labels(|column| {
                let numbers = column
                    .spellings
                    .texts
                    .iter()
                    .map(|text| column.mark.parse(text).or(parse_number(text)));
                if let Some(numbers) = numbers.collect::<Option<Vec<_>>>().filter(|_| !are_moments)
                {
                    return Ok(by_row(column, numbers));
                }
                let moments = moments(column)?;
                times.are_moments = true;
                let mut values = by_row(column, moments.iter().map(seconds).collect());
                if moments.iter().all(|moment| moment.date.is_none()) {
                    pass_midnights(&mut values);
                }
                Ok::<_, Error>(values)
            })?,
        };
        if let Some(row) = times.values.iter().position(|value| !value.is_finite()) {
            return Err(Error::data(format!(
                "row {row} of {} has no time; fill it in or delete the row",
                quoted(field.name())
            )));
        }
        let are_days = times.are_moments && times.values.iter().all(|value| value % DAY == 0.0);
        if let Some(next @ Field::Text(clock)) = fields.get(at + 1).filter(|_| are_days)
            && Self::are_in(next)
            && let Ok(moments) = moments(clock)
            && moments.iter().all(|moment| moment.date.is_none())
        {
            let times_of_day = by_row(clock, moments.iter().map(seconds).collect());
            times
                .values
                .iter_mut()
                .zip(times_of_day)
                .for_each(|(day, time)| *day += time);
            times.fields.push(at + 1);
        }
        Ok(times)
    }
}
