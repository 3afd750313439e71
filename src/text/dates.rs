//! Dates and times in their usual spellings.

use std::borrow::Cow;

use jiff::civil::{Date, DateTime, Time, date};

use crate::error::{Error, Result};

pub const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// A parsed date, time or both. At least one of `date` and `time` is present.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub date: Option<Date>,
    pub time: Option<Time>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    /// Nanoseconds from an arbitrary start: equal for two spellings of one moment.
    pub fn rank(self) -> i128 {
        let clock = self
            .date
            .unwrap_or(Date::ZERO)
            .to_datetime(self.time.unwrap_or(Time::MIN));
        let elapsed = clock.duration_since(Date::ZERO.to_datetime(Time::MIN));
        elapsed.as_nanos() - i128::from(self.offset.unwrap_or(0)) * 1_000_000_000
    }
}

pub enum Reading {
    Moments(Vec<Moment>),
    /// The position of a label that is no date or time.
    NotADate(usize),
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DayOrder {
    DayFirst,
    MonthFirst,
}

/// Parses all labels with one order of day and month, and fails if they leave that order ambiguous.
/// `place` names a label's row for messages.
pub fn read_all(labels: &[impl AsRef<str>], place: impl Fn(usize) -> String) -> Result<Reading> {
    Ok(read_in_order(labels, None, place)?.0)
}

/// As [`read_all`], where the `usual` order settles an ambiguity. Also returns the order, if the labels show it.
pub fn read_in_order(
    labels: &[impl AsRef<str>],
    usual: Option<DayOrder>,
    place: impl Fn(usize) -> String,
) -> Result<(Reading, Option<DayOrder>)> {
    let mut readings = Vec::new();
    for (position, label) in labels.iter().enumerate() {
        match parse(label.as_ref()) {
            Some(both) if both != [None, None] => readings.push(both),
            _ => return Ok((Reading::NotADate(position), None)),
        }
    }
    let unclear = |at: usize, fault: &str| {
        let (place, label) = (place(at), labels[at].as_ref());
        let fix = "write the dates as year-month-day, such as 2024-01-31";
        Err(Error::data(format!("{place}: {label:?} {fault}; {fix}")))
    };
    let misfit = |order: usize| readings.iter().position(|both| both[order].is_none());
    let order = match (misfit(0), misfit(1)) {
        (Some(a), Some(b)) => {
            return unclear(
                a,
                &format!("has the month first, but {:?} the day", labels[b].as_ref()),
            );
        }
        (Some(_), None) => Some(DayOrder::MonthFirst),
        (None, Some(_)) => Some(DayOrder::DayFirst),
        (None, None) => match readings.iter().position(|both| both[0] != both[1]) {
            Some(at) if usual.is_none() => {
                return unclear(at, "may have the day or the month first");
            }
            _ => usual,
        },
    };
    let pick = |&[day_first, month_first]: &[Option<Moment>; 2]| match order {
        Some(DayOrder::MonthFirst) => month_first,
        _ => day_first,
    };
    Ok((
        Reading::Moments(readings.iter().filter_map(pick).collect()),
        order,
    ))
}

/// Rewrites `2024-03`, `2024Q1`, `2024-W05` and digits such as `202403011430` in full. Only a time column is read so.
pub fn as_date(text: &str) -> Cow<'_, str> {
    let Some((year, rest)) = text.split_at_checked(4) else {
        return text.into();
    };
    let is_year = year
        .parse()
        .is_ok_and(|year: u16| (1600..2300).contains(&year));
    // ISO 8601's basic form has a T before the hour.
    let digits = match rest.split_once('T') {
        Some((day, clock)) if day.len() == 4 => [day, clock].concat(),
        _ => rest.to_owned(),
    };
    match rest.trim_start_matches([' ', '-', '/']).as_bytes() {
        _ if !is_year => text.into(),
        [b'Q' | b'q', quarter @ b'1'..=b'4'] => {
            format!("{year}-{}-1", 3 * (quarter - b'1') + 1).into()
        }
        [b'0'..=b'9', ..] if rest.len() <= 3 && rest.starts_with(['-', '/']) => {
            format!("{text}-1").into()
        }
        [b'M', b'0' | b'1', b'0'..=b'9'] => format!("{year}-{}-1", &rest[rest.len() - 2..]).into(),
        [b'W', _, _] => {
            let monday =
                Date::strptime("%G %V %u", format!("{year} {} 1", &rest[rest.len() - 2..]));
            monday.map_or(text.into(), |date| date.to_string().into())
        }
        _ if matches!(digits.len(), 2 | 4 | 6 | 8 | 10)
            && digits.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            let pair = |at: usize, absent| digits.get(2 * at..2 * at + 2).unwrap_or(absent);
            let date = format!("{year}-{}-{}", pair(0, ""), pair(1, "1"));
            match digits.len() > 4 {
                true => {
                    format!("{date} {}:{}:{}", pair(2, ""), pair(3, "00"), pair(4, "00")).into()
                }
                false => date.into(),
            }
        }
        _ => text.into(),
    }
}

/// Parses one label, unless the order of its day and month is ambiguous.
pub fn read_one(label: &str) -> Option<Moment> {
    match parse(label)? {
        [Some(day_first), Some(month_first)] => (day_first == month_first).then_some(day_first),
        [day_first, month_first] => day_first.or(month_first),
    }
}

/// Whether the label is a date or a time in either order of day and month.
pub fn may_be_moment(label: &str) -> bool {
    parse(label).is_some_and(|both| both != [None, None])
}

/// The label read with the day first, and with the month first.
fn parse(label: &str) -> Option<[Option<Moment>; 2]> {
    let (date, time, offset, ends_day) = match label.split_once(':') {
        Some((before, _)) => {
            let date = before.trim_end_matches(|c: char| c.is_ascii_digit());
            // In ISO 8601, 24:00 is the midnight that ends a day.
            let (time, offset, ends_day) = match label[date.len()..].strip_prefix("24:") {
                Some(rest) if !date.is_empty() => parse_time(&format!("00:{rest}"))
                    .filter(|(time, _)| *time == Time::MIN)
                    .map(|(time, offset)| (time, offset, true))?,
                _ => {
                    parse_time(&label[date.len()..]).map(|(time, offset)| (time, offset, false))?
                }
            };
            (
                date.trim_end_matches(['T', ' ', ',']),
                Some(time),
                offset,
                ends_day,
            )
        }
        None => (label, None, None, false),
    };
    if date.is_empty() {
        return time.map(|_| {
            [Some(Moment {
                date: None,
                time,
                offset,
            }); 2]
        });
    }
    Some(parse_date(date).map(|date| {
        let date = Some(if ends_day {
            date?.tomorrow().ok()?
        } else {
            date?
        });
        Some(Moment { date, time, offset })
    }))
}

fn parse_time(text: &str) -> Option<(Time, Option<i32>)> {
    let text = text.replace(char::is_whitespace, "").to_uppercase();
    let (clock, zone) = text.split_at(text.find(['Z', 'U', '+', '-']).unwrap_or(text.len()));
    let offset = match zone {
        "" => None,
        "Z" | "UTC" => Some(0),
        _ => {
            let parse = |format| jiff::fmt::strtime::parse(format, zone).ok()?.offset();
            Some(
                ["%:z", "%z", "%:::z"]
                    .into_iter()
                    .find_map(parse)?
                    .seconds(),
            )
        }
    };
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
    let time = formats
        .into_iter()
        .find_map(|format| Time::strptime(format, clock).ok())?;
    Some((time, offset))
}

fn parse_date(text: &str) -> [Option<Date>; 2] {
    let mut parts: Vec<&str> = text
        .split(['-', '/', '.', ',', ' '])
        .filter(|part| !part.is_empty())
        .collect();
    let is_word = |part: &str| part.starts_with(char::is_alphabetic);
    if matches!(parts[..], [month, year] if is_word(month) && year.len() == 4) {
        parts.insert(0, "1");
    }
    let [first, second, third] = parts[..] else {
        return [None; 2];
    };
    let date = |year: &str, month: &str, day: &str| {
        let year_format = match year.len() {
            4 => "%Y",
            // Without slashes, a month's name or padding, `1.2.10` is likelier a code than a date.
            2 if text.contains('/') || text.len() >= 8 => "%y",
            _ => return None,
        };
        let spaced = format!("{year} {month} {day}");
        let parse =
            |month_format| Date::strptime(format!("{year_format} {month_format} %d"), &spaced).ok();
        ["%m", "%b", "%B"].into_iter().find_map(parse)
    };
    if is_word(first) {
        [date(third, first, second); 2]
    } else if first.len() == 4 {
        [date(first, second, third); 2]
    } else if is_word(second) || text.contains('.') {
        [date(third, second, first); 2]
    } else {
        [date(third, second, first), date(third, first, second)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::assert_fails;

    fn ranks(labels: &[&str]) -> Result<Vec<i128>> {
        match read_all(labels, |at| format!("label {at}"))? {
            Reading::Moments(moments) => Ok(moments.into_iter().map(Moment::rank).collect()),
            Reading::NotADate(at) => Err(Error::data(format!("no date: {}", labels[at]))),
        }
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        let expected = ranks(&["2024-01-31T14:05:00"]).unwrap();
        for label in [
            "2024/1/31 14:05",
            "31.01.2024 14:05:00.000",
            "31/01/24 14:05",
            "1/31/2024 2:05 pm",
            "31-Jan-2024 14:05",
            "January 31, 2024, 2:05:00 PM",
            "2024-01-31T14:05:00Z",
            "2024-01-31 15:05:00+01:00",
            "2024-01-31 09:05:00-05",
        ] {
            assert_eq!(ranks(&[label]).unwrap(), expected, "{label}");
        }
    }

    #[test]
    fn the_24th_hour_ends_its_day() {
        let midnight = ranks(&["2024-03-01 00:00"]).unwrap();
        for label in [
            "2024-02-29 24:00:00",
            "29.02.2024 24:00",
            "2024-02-29T24:00Z",
        ] {
            assert_eq!(ranks(&[label]).unwrap(), midnight, "{label}");
        }
        assert_fails(ranks(&["2024-02-29 24:01"]), "no date");
    }

    #[test]
    fn the_column_settles_day_and_month() {
        let first = |labels| ranks(labels).unwrap()[0];
        assert_eq!(first(&["01/02/2024", "13/02/2024"]), first(&["Feb 2024"]));
        assert_eq!(first(&["01/02/2024", "02/13/2024"]), first(&["2024-01-02"]));
        assert_fails(
            ranks(&["01/01/2024", "01/02/2024"]),
            "label 1: \"01/02/2024\" may have",
        );
        assert_fails(ranks(&["13/02/2024", "02/13/2024"]), "has the month first");
    }

    #[test]
    fn codes_are_not_dates() {
        for label in [
            "2023/24",
            "1.2.10",
            "D2",
            "2024-02-30",
            "25:00",
            "a:b",
            "é:",
        ] {
            assert_fails(ranks(&[label]), "no date");
        }
    }
}
