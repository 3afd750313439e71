//! The time of each of a wide table's rows.

use super::calendar::{self, Unit};
use super::deduce;
use super::input::Field;
use super::values::Values;
use crate::error::{Error, Result};
use crate::table::every::DAY;
use crate::table::{Column, parse_number};
use crate::text::dates::{self, EPOCH, Moment, as_date};
use crate::text::strings::{folded, quoted};

/// A column of numbers may be time if its name has one of these words.
const TIME_WORDS: [&str; 12] = [
    "t",
    "ts",
    "time",
    "timestamp",
    "epoch",
    "date",
    "datetime",
    "year",
    "month",
    "week",
    "day",
    "hour",
];
/// Seconds since 1970 are in this range from 1980 to 2096.
const UNIX_SECONDS: std::ops::Range<f64> = 3.2e8..4e9;
/// This many of a column's texts are sampled to decide whether it has timestamps.
const SAMPLE_SIZE: usize = 50;

/// The time of each row.
#[derive(Clone)]
pub(super) struct Times {
    /// The columns that give it, the coarsest first. There are none if it is the order of the rows.
    pub fields: Vec<usize>,
    /// The calendar's unit in each of the last of those columns.
    pub units: Vec<Unit>,
    /// Seconds since 1970 if `are_moments`, and otherwise as they were given.
    pub values: Vec<f64>,
    pub are_moments: bool,
    /// For a column of Unix times, its units in a second.
    pub per_second: Option<f64>,
}

pub(super) fn is_a_word_for_time(name: &str) -> bool {
    TIME_WORDS.contains(&folded(name).as_str())
}

/// Whether any word of the name, or its singular, is one for time.
pub(super) fn suggests_time(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.any(|word| {
        is_a_word_for_time(word)
            || word
                .strip_suffix(['s', 'S'])
                .is_some_and(is_a_word_for_time)
    })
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
        // Six digits are too often a count or a code, unless the name speaks of time.
        let is_short = |text: &str| {
            text.len() == 6 && text.parse::<u32>().is_ok() && !suggests_time(field.name())
        };
        let is_moment = |text: &str| !is_short(text) && dates::may_be_moment(&as_date(text));
        match field {
            Field::Moments(..) => true,
            Field::Numbers(_, values) => {
                let mut known = values.iter().filter(|value| !value.is_nan()).peekable();
                known.peek().is_some()
                    && known
                        .all(|value| (1e5..1e14).contains(value) && is_moment(&value.to_string()))
            }
            Field::Text(column) => {
                let texts = column.spellings.texts.iter();
                let sample = texts.filter(|text| !text.is_empty()).take(SAMPLE_SIZE);
                2 * sample.clone().filter(|text| is_moment(text)).count() > sample.count()
            }
        }
    }

    pub fn of_numbers(fields: Vec<usize>, values: Vec<f64>) -> Self {
        Self {
            fields,
            units: Vec::new(),
            values,
            are_moments: false,
            per_second: None,
        }
    }

    /// Reads the column `at`. A blank takes the time that the rows around leave for it, if they leave one.
    pub fn of(fields: &[Field], at: usize) -> Result<Self> {
        let (field, are_moments) = (&fields[at], Self::are_in(&fields[at]));
        let mut times = Self {
            are_moments,
            ..Self::of_numbers(vec![at], Vec::new())
        };
        times.values = match field {
            Field::Moments(_, values) => values.clone(),
            Field::Numbers(_, values) if !are_moments => values.clone(),
            _ => field.with_labels(|column| {
                let number = |text: &String| match text.is_empty() {
                    true => Some(f64::NAN),
                    false => column.mark.parse(text).or(parse_number(text)),
                };
                let numbers = column.spellings.texts.iter().map(number);
                if let Some(numbers) = numbers.collect::<Option<Vec<_>>>().filter(|_| !are_moments)
                {
                    return Ok(by_row(column, numbers));
                }
                let moments = column.moments_or_blanks()?;
                times.are_moments = true;
                let each = moments
                    .iter()
                    .map(|moment| moment.as_ref().map_or(f64::NAN, seconds));
                let mut values = by_row(column, each.collect());
                if moments.iter().flatten().all(|moment| moment.date.is_none()) {
                    pass_midnights(&mut values);
                }
                Ok::<_, Error>(values)
            })?,
        };
        deduce::between_times(&mut times.values);
        Ok(times)
    }

    pub fn is_complete(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }

    pub fn complete(self, fields: &[Field]) -> Result<Self> {
        match self.values.iter().position(|value| !value.is_finite()) {
            None => Ok(self),
            Some(row) => Err(Error::data(format!(
                "{} has no time; fill it in or delete the row",
                fields[self.fields[0]].with_labels(|column| column.place_of_row(row))
            ))),
        }
    }

    /// Reads numbers as seconds or milliseconds since 1970, if all are in the range of those.
    pub fn or_unix(mut self) -> Self {
        let fits = |scale: &f64| {
            self.values
                .iter()
                .all(|value| UNIX_SECONDS.contains(&(value / scale)))
        };
        if let Some(scale) = [1.0, 1e3]
            .into_iter()
            .find(fits)
            .filter(|_| !self.are_moments)
        {
            self.values.iter_mut().for_each(|value| *value /= scale);
            (self.are_moments, self.per_second) = (true, Some(scale));
        }
        self
    }

    pub fn are_days(&self) -> bool {
        self.are_moments && self.values.iter().all(|value| value % DAY == 0.0)
    }

    /// These dates at the times of day in the column `at`, if it has such as text.
    pub fn with_clock(&self, fields: &[Field], at: usize) -> Option<Self> {
        let next @ Field::Text(clock) = fields.get(at).filter(|_| self.are_days())? else {
            return None;
        };
        let moments = Self::are_in(next).then(|| clock.moments().ok())??;
        moments.iter().all(|moment| moment.date.is_none()).then(|| {
            let times_of_day = by_row(clock, moments.iter().map(seconds).collect());
            let values = self
                .values
                .iter()
                .zip(times_of_day)
                .map(|(day, time)| day + time);
            Self {
                fields: [&self.fields[..], &[at]].concat(),
                values: values.collect(),
                ..self.clone()
            }
        })
    }

    /// The time that columns of these units give, after the `dates` if there are any.
    pub fn of_units(
        dates: Option<&Self>,
        parts: &[(usize, Unit)],
        columns: &[Values],
    ) -> Option<Self> {
        let read = |&(at, unit): &(usize, Unit)| Some((unit, unit.read(&columns[at])?));
        let read: Vec<_> = parts.iter().map(read).collect::<Option<_>>()?;
        let time = |row: usize| {
            let parts = read.iter().map(|(unit, values)| (*unit, values[row]));
            calendar::seconds(dates.map(|dates| dates.values[row]), parts)
        };
        let fields = dates.map(|dates| dates.fields[0]).into_iter();
        Some(Self {
            fields: fields.chain(parts.iter().map(|part| part.0)).collect(),
            units: parts.iter().map(|part| part.1).collect(),
            values: (0..columns[0].numbers.len())
                .map(time)
                .collect::<Option<_>>()?,
            are_moments: true,
            per_second: None,
        })
    }

    /// The time that these columns make together, in any order.
    pub fn of_several(fields: &[Field], named: &[usize], columns: &[Values]) -> Result<Self> {
        let dates = named.iter().filter(|&&at| Self::are_in(&fields[at]));
        let dates = dates.map(|&at| Self::of(fields, at)?.complete(fields));
        let dates = dates
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .find(Self::are_days);
        let is_dates = |at: &usize| dates.as_ref().is_some_and(|dates| dates.fields == [*at]);
        let mut rest = Vec::from_iter(named.iter().copied().filter(|at| !is_dates(at)));
        if let ([clock], Some(dates)) = (&rest[..], &dates)
            && let Some(times) = dates.with_clock(fields, *clock)
        {
            return Ok(times);
        }
        let mut units = if dates.is_some() {
            Unit::Day.finer()
        } else {
            &Unit::FIRST
        };
        let mut parts = Vec::new();
        loop {
            let pairs = rest
                .iter()
                .flat_map(|&at| units.iter().map(move |&unit| (at, unit)));
            let possible =
                Vec::from_iter(pairs.filter(|(at, unit)| unit.read(&columns[*at]).is_some()));
            let is_named = |(at, unit): &&(usize, Unit)| unit.is_named(fields[*at].name());
            let year = possible.iter().find(|part| part.1 == Unit::Year);
            let Some(&(at, unit)) = year.or(possible.iter().find(is_named)).or(possible.first())
            else {
                break;
            };
            rest.retain(|&other| other != at);
            parts.push((at, unit));
            units = unit.finer();
        }
        let times = Self::of_units(dates.as_ref(), &parts, columns).filter(|_| rest.is_empty());
        times.ok_or_else(|| {
            let names = Vec::from_iter(named.iter().map(|&at| quoted(fields[at].name())));
            Error::data(format!(
                "the columns {} do not make a time in every row; they must be a date and a time of day, or parts such as year, month, day and hour",
                names.join(", ")
            ))
        })
    }
}

fn by_row(column: &Column, of_texts: Vec<f64>) -> Vec<f64> {
    let rows = column.spellings.rows.iter();
    rows.map(|&at| of_texts[at as usize]).collect()
}
