//! The time of each of a wide table's rows.

use super::input::Field;
use crate::error::{Error, Result};
use crate::table::every::DAY;
use crate::table::{Column, parse_number};
use crate::text::dates::{self, EPOCH, Moment, as_date};
use crate::text::strings::quoted;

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
        let is_moment = |text: &str| dates::may_be_moment(&as_date(text));
        match field {
            Field::Moments(..) => true,
            Field::Numbers(_, values) => values
                .iter()
                .all(|value| (1e7..1e8).contains(value) && is_moment(&value.to_string())),
            Field::Text(column) => {
                let texts = column.spellings.texts.iter();
                let sample = texts.filter(|text| !text.is_empty()).take(SAMPLE_SIZE);
                2 * sample.clone().filter(|text| is_moment(text)).count() > sample.count()
            }
        }
    }

    /// Reads the column `at`. If it has dates, the next column may add the times of day.
    pub fn of(fields: &[Field], at: usize) -> Result<Self> {
        let (field, are_moments) = (&fields[at], Self::are_in(&fields[at]));
        let by_row = |column: &Column, of_texts: Vec<f64>| -> Vec<f64> {
            let rows = column.spellings.rows.iter();
            rows.map(|&at| of_texts[at as usize]).collect()
        };
        let mut times = Self {
            fields: vec![at],
            values: Vec::new(),
            are_moments,
        };
        times.values = match field {
            Field::Moments(_, values) => values.clone(),
            _ => field.with_labels(|column| {
                let texts = column.spellings.texts.iter();
                let numbers = texts.map(|text| column.mark.parse(text).or(parse_number(text)));
                if let Some(numbers) = numbers.collect::<Option<Vec<_>>>().filter(|_| !are_moments)
                {
                    return Ok(by_row(column, numbers));
                }
                let moments = column.moments()?;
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
            && let Ok(moments) = clock.moments()
            && moments.iter().all(|moment| moment.date.is_none())
        {
            let times_of_day = by_row(clock, moments.iter().map(seconds).collect());
            for (day, time) in times.values.iter_mut().zip(times_of_day) {
                *day += time;
            }
            times.fields.push(at + 1);
        }
        Ok(times)
    }
}
