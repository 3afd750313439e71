//! A column of dates as features: its place in time, its seasons, and the rows that share a date.

use std::collections::BTreeSet;

use jiff::civil::{DateTime, Time};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::text::dates::{self, DayOrder, EPOCH, Reading, as_date};
use crate::text::labels::Factor;

const DAY: f64 = 86_400.0;
const YEAR: f64 = 365.2425 * DAY;
/// A season can be told from the trend once the dates span this many of its cycles.
const FEWEST_CYCLES: f64 = 1.5;
/// Rows are grouped by date if there are this many dates, with two rows each on average.
const FEWEST_GROUPS: usize = 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Part {
    Month,
    Weekday,
    Hour,
    Day,
    Moment,
}

impl Part {
    fn format(self) -> &'static str {
        match self {
            Self::Month => "%b",
            Self::Weekday => "%a",
            Self::Hour => "%H",
            Self::Day => "%F",
            Self::Moment => "%F %T",
        }
    }
}

/// How one column of dates is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Calendar {
    pub name: String,
    /// It decides for new dates that could be read either way.
    order: Option<DayOrder>,
    seasons: Vec<Part>,
    grouping: Option<Part>,
}

/// What a column of dates becomes.
pub(super) struct Dated {
    /// Each row's year, with a fraction. A blank is NaN.
    pub years: Vec<f64>,
    pub seasons: Vec<Factor>,
    pub grouping: Option<Factor>,
    /// The dates in one spelling, whose levels are in the order of time.
    pub ordered: Factor,
}

/// The clock time of each level, where it is not blank.
fn read(
    column: &Factor,
    usual: Option<DayOrder>,
) -> Result<(Vec<Option<DateTime>>, Option<DayOrder>)> {
    let filled = Vec::from_iter(column.levels.iter().filter(|level| !level.is_empty()));
    let texts = Vec::from_iter(filled.iter().map(|level| as_date(level)));
    let place = |_| format!("column {:?}", column.name);
    let no_date = |at: usize| {
        Error::data(format!(
            "{}: {:?} is not a date; write it like 2024-01-31",
            place(at),
            filled[at]
        ))
    };
    let (moments, order) = match dates::read_in_order(&texts, usual, place)? {
        (Reading::Moments(moments), order) => (moments, order),
        (Reading::NotADate(at), _) => return Err(no_date(at)),
    };
    let mut moments = moments.into_iter().enumerate();
    let time = |level: &String| match (!level.is_empty()).then(|| moments.next()).flatten() {
        Some((at, moment)) => Ok(Some(
            moment
                .date
                .ok_or_else(|| no_date(at))?
                .to_datetime(moment.time.unwrap_or(Time::MIN)),
        )),
        None => Ok(None),
    };
    Ok((
        column.levels.iter().map(time).collect::<Result<_>>()?,
        order,
    ))
}

fn seconds(time: DateTime) -> f64 {
    time.duration_since(EPOCH).as_secs_f64()
}

impl Calendar {
    pub fn fit(column: &Factor) -> Result<Self> {
        let (times, order) = read(column, None)?;
        let times = Vec::from_iter(BTreeSet::from_iter(times.into_iter().flatten()));
        let steps = Vec::from_iter(
            times
                .windows(2)
                .map(|pair| seconds(pair[1]) - seconds(pair[0])),
        );
        let (span, step): (f64, _) = (steps.iter().sum(), super::quantile(steps, 0.5));
        let count = |part: Part| {
            BTreeSet::from_iter(
                times
                    .iter()
                    .map(|time| time.strftime(part.format()).to_string()),
            )
            .len()
        };
        let is_seen = |&(part, cycle): &(Part, f64)| {
            span >= FEWEST_CYCLES * cycle && step < 0.6 * cycle && count(part) > 1
        };
        let seasons = [
            (Part::Month, YEAR),
            (Part::Weekday, 7.0 * DAY),
            (Part::Hour, DAY),
        ];
        let repeats = |&part: &Part| (FEWEST_GROUPS..=column.rows() / 2).contains(&count(part));
        Ok(Self {
            name: column.name.clone(),
            order,
            seasons: seasons
                .into_iter()
                .filter(is_seen)
                .map(|season| season.0)
                .collect(),
            grouping: [Part::Moment, Part::Day].into_iter().find(repeats),
        })
    }

    fn name_of(&self, season: Part) -> String {
        format!("{} ({})", self.name, format!("{season:?}").to_lowercase())
    }

    /// Whether it makes a column of this name.
    pub fn makes(&self, name: &str) -> bool {
        name == self.name
            || self
                .seasons
                .iter()
                .any(|&season| self.name_of(season) == name)
    }

    pub(super) fn apply(&self, column: &Factor) -> Result<Dated> {
        let (times, _) = read(column, self.order)?;
        let codes = || (0..column.rows()).map(|row| column.code(row) as usize);
        let factor = |name: &str, part: Part| {
            let spell = |time: &Option<DateTime>| {
                time.map_or(String::new(), |time| {
                    time.strftime(part.format()).to_string()
                })
            };
            let labels = Vec::from_iter(times.iter().map(spell));
            Factor::new(name, codes().map(|code| &labels[code]))
        };
        let has_clock = times.iter().flatten().any(|time| time.time() != Time::MIN);
        let year = |code: usize| times[code].map_or(f64::NAN, |time| 1970.0 + seconds(time) / YEAR);
        Ok(Dated {
            years: codes().map(year).collect(),
            seasons: self
                .seasons
                .iter()
                .map(|&season| factor(&self.name_of(season), season))
                .collect(),
            grouping: self.grouping.map(|part| factor(&self.name, part)),
            ordered: factor(&self.name, if has_clock { Part::Moment } else { Part::Day }),
        })
    }
}
