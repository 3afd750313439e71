//! Formats the time of an added row in the same way as the table's other times.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::calendar::Unit;
use super::input::Field;
use super::times::Times;
use crate::table::{Column, DecimalMark};
use crate::text::dates::{EPOCH, Moment};
use crate::text::labels::spell_number;

const DATES: [&str; 32] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y/%-m/%-d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%Y%m%d%H",
    "%Y%m%d%H%M",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%S",
    "%Y%m",
    "%YM%m",
    "%G-W%V",
    "%Y-%m",
    "%Y/%m",
    "%d.%m.%Y",
    "%-d.%-m.%Y",
    "%d.%m.%y",
    "%d/%m/%Y",
    "%-d/%-m/%Y",
    "%d/%m/%y",
    "%m/%d/%Y",
    "%-m/%-d/%Y",
    "%m/%d/%y",
    "%-m/%-d/%y",
    "%d-%m-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%-d %b %Y",
    "%b %-d, %Y",
    "%B %-d, %Y",
    "%b %Y",
    "",
];
const CLOCKS: [&str; 9] = [
    "%H:%M:%S%.f",
    "%H:%M:%S%.3f",
    "%H:%M",
    "%-H:%M:%S",
    "%-H:%M",
    "%I:%M %p",
    "%-I:%M %p",
    "%-I:%M:%S %p",
    "",
];
const ISO_DATE: &str = "%Y-%m-%d";
const ISO_TIME: &str = "%H:%M:%S%.f";
const ISO_DATE_TIME: &str = "%Y-%m-%d %H:%M:%S%.f";
/// A format must reproduce a sample of up to this many of the column's texts.
const TRIED: usize = 100;

fn on_the_clock(moment: &Moment) -> DateTime {
    moment
        .date
        .unwrap_or(EPOCH.date())
        .to_datetime(moment.time.unwrap_or(EPOCH.time()))
}

fn in_digits(value: f64, mark: DecimalMark) -> String {
    // Steps such as 0.1 accumulate rounding error, so only 14 digits are kept.
    let digits = spell_number(format!("{value:.13e}").parse().unwrap_or(value));
    digits.replace('.', if mark == DecimalMark::Comma { "," } else { "." })
}

pub(super) enum Spelling<'a> {
    /// With their units in one of the time's.
    Numbers(DecimalMark, f64),
    /// A part of the calendar, and whether it is the finest.
    Part(DecimalMark, Unit, bool),
    /// The first format is the column's, and the second is for a time that it cannot hold.
    Moments {
        formats: [String; 2],
        moments: Vec<Option<Moment>>,
        column: Option<&'a Column<'a>>,
    },
}

impl<'a> Spelling<'a> {
    /// For the column `at` of those that give the `times`.
    pub fn of(fields: &'a [Field<'a>], times: &Times, at: usize) -> Self {
        let (field, count) = (&fields[times.fields[at]], times.fields.len());
        let column = match field {
            Field::Text(column) => Some(column),
            _ => None,
        };
        let mark = column.map_or(DecimalMark::Point, |column| column.mark);
        if let Some(part) = (at + times.units.len()).checked_sub(count) {
            return Self::Part(mark, times.units[part], at + 1 == count);
        }
        if !times.are_moments || times.per_second.is_some() {
            return Self::Numbers(mark, times.per_second.unwrap_or(1.0));
        }
        field.with_labels(|labels| {
            let moments = labels.moments_or_blanks().unwrap_or_default();
            let plain = match moments.iter().flatten().next() {
                Some(first) if first.date.is_none() => ISO_TIME,
                _ if count > 1 => ISO_DATE,
                _ => ISO_DATE_TIME,
            };
            let gives_back = |format: &String| {
                let mut some = labels
                    .spellings
                    .texts
                    .iter()
                    .zip(&moments)
                    .filter_map(|(text, moment)| Some((text, moment.as_ref()?)))
                    .step_by(moments.len() / TRIED + 1);
                some.all(|(text, moment)| {
                    let zone =
                        text.strip_prefix(&on_the_clock(moment).strftime(format).to_string());
                    zone.is_some_and(|zone| {
                        zone.is_empty()
                            || (moment.offset.is_some()
                                && zone.trim().starts_with(['Z', 'U', '+', '-']))
                    })
                })
            };
            let joined = |date: &'static str| {
                [" ", "T", ", ", ""]
                    .into_iter()
                    .flat_map(move |joint| CLOCKS.map(|clock| [date, joint, clock].concat()))
            };
            let format = DATES
                .into_iter()
                .flat_map(joined)
                .find(gives_back)
                .filter(|_| !moments.is_empty());
            Self::Moments {
                formats: [format.unwrap_or(plain.into()), plain.into()],
                moments,
                column,
            }
        })
    }

    /// Formats `time` in the time zone of the table's row `near`.
    pub fn spell(&self, time: f64, near: usize) -> String {
        let (formats, near) = match self {
            Self::Numbers(mark, scale) => return in_digits(time * scale, *mark),
            Self::Part(mark, unit, is_last) => {
                return in_digits(unit.of_time(time, *is_last), *mark);
            }
            Self::Moments {
                formats,
                moments,
                column,
            } => {
                let text = |column: &Column| column.spellings.rows[near] as usize;
                (
                    formats,
                    column.map(|column| {
                        (&column.spellings.texts[text(column)], moments[text(column)])
                    }),
                )
            }
        };
        let offset = near.and_then(|(_, moment)| moment?.offset);
        let micros = ((time + f64::from(offset.unwrap_or(0))) * 1e6).round() as i64;
        let clock = EPOCH.saturating_add(SignedDuration::from_micros(micros));
        if let Some((text, _)) = near.filter(|_| clock.day() == 1 && clock.month() % 3 == 1)
            && let Some(at) = text.find(['Q', 'q'])
        {
            return format!("{}{}{}", clock.year(), &text[4..=at], clock.month() / 3 + 1);
        }
        let [usual, fallback] = formats;
        let has = |part: &str| usual.contains(part);
        let is_too_coarse = (clock.hour() != 0 && !has("%H") && !has("%M"))
            || (clock.minute() != 0 && !has("%M"))
            || (clock.second() != 0 && !has("%S"));
        let format = if is_too_coarse && fallback.contains("%H") {
            fallback
        } else {
            usual
        };
        let zone = near.filter(|_| offset.is_some()).map_or("", |(text, _)| {
            let clock = text.find(':').unwrap_or(0);
            text[clock..]
                .find(['Z', 'U', '+', '-'])
                .map_or("", |start| &text[text[..clock + start].trim_end().len()..])
        });
        format!("{}{zone}", clock.strftime(format))
    }
}
