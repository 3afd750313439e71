//! The step of a time grid.

use std::fmt;
use std::str::FromStr;

use jiff::{Span, SpanRelativeTo, Unit};

use crate::error::{Error, Result};
use crate::text::strings::quoted;

pub(super) const DAY: f64 = 86_400.0;
pub(super) const YEAR: f64 = 365.2425 * DAY;

/// A step of time. It is parsed from a duration such as `15min` or `1mo`, or from a number.
#[derive(Clone, Copy, Debug)]
pub struct Every {
    /// The number, or the duration in seconds, with months of the mean length.
    pub(super) size: f64,
    pub(super) span: Option<Span>,
}

impl FromStr for Every {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse("every", text)
    }
}

impl fmt::Display for Every {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.span {
            Some(span) => write!(formatter, "{span:#}"),
            None => write!(formatter, "{}", self.size),
        }
    }
}

fn months(span: Span) -> f64 {
    12.0 * f64::from(span.get_years()) + f64::from(span.get_months())
}

impl Every {
    /// `name` is the setting that an error names.
    pub(super) fn parse(name: &'static str, text: &str) -> Result<Self> {
        let number = text.trim().parse::<f64>().ok();
        let span = text.trim().to_lowercase().parse::<Span>();
        let span = span.ok().filter(|_| number.is_none());
        let seconds = |span: Span| {
            let unit = (Unit::Second, SpanRelativeTo::days_are_24_hours());
            Some(months(span) * YEAR / 12.0 + span.years(0).months(0).total(unit).ok()?)
        };
        let size = span.map_or(number, seconds);
        let size = size.filter(|&size| size >= 0.0).ok_or_else(|| {
            let allowed = "a number, or a duration such as 15min, 6h, 1d or 1mo";
            Error::argument(name, quoted(text), allowed)
        })?;
        Ok(Self { size, span })
    }

    /// Whether it divides a day into slots of whole seconds, as
    /// [`Cells::in_time`](crate::table::Cells::in_time) needs.
    pub fn divides_day(self) -> bool {
        self.span.is_some() && self.size.fract() == 0.0 && DAY % self.size == 0.0
    }

    /// Whether it is a whole number of days. Such steps keep their local time when clocks change.
    pub(super) fn is_in_days(self) -> bool {
        self.span.is_some() && self.in_months().is_none() && self.size % DAY == 0.0
    }

    /// The duration, if it has months, whose lengths follow the calendar.
    pub(super) fn in_months(self) -> Option<Span> {
        self.span.filter(|&span| months(span) > 0.0)
    }
}
