//! Ticks at round dates and times.

use jiff::civil::{DateTime, date};
use jiff::{SignedDuration, ToSpan};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const MONTH: f64 = 30.44 * DAY;

/// Returns up to about `wanted` labelled ticks in `low..=high`. Times are seconds since 1970.
pub fn ticks([low, high]: [f64; 2], wanted: usize) -> Vec<(f64, String)> {
    let at = |seconds: f64| EPOCH.saturating_add(SignedDuration::from_secs(seconds as i64));
    let least = (high - low) / wanted as f64;
    let lengths = [
        1.0,
        5.0,
        15.0,
        60.0,
        300.0,
        900.0,
        HOUR,
        3.0 * HOUR,
        6.0 * HOUR,
        12.0 * HOUR,
        DAY,
        2.0 * DAY,
        4.0 * DAY,
        7.0 * DAY,
        14.0 * DAY,
    ];
    let (times, format): (Vec<f64>, _) = match lengths.into_iter().find(|&length| length >= least) {
        Some(length) => {
            let format = match length {
                ..60.0 => "%H:%M:%S",
                _ if high < DAY => "%H:%M",
                ..DAY => "%-d %b %H:%M",
                _ => "%-d %b %Y",
            };
            (
                (0..=wanted)
                    .map(|step| ((low / length).ceil() + step as f64) * length)
                    .collect(),
                format,
            )
        }
        None => {
            let months = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000];
            let months = months
                .into_iter()
                .find(|&months| f64::from(months) * MONTH >= least)
                .unwrap_or(12_000);
            let first = 12 * i32::from(at(low).year()) + i32::from(at(low).month()) - 1;
            let tick = |step: i32| {
                let tick = EPOCH
                    .checked_add(((first / months + step) * months - 12 * 1970).months())
                    .ok()?;
                Some(tick.duration_since(EPOCH).as_secs_f64())
            };
            (
                (0..=wanted as i32 + 1).filter_map(tick).collect(),
                if months < 12 { "%b %Y" } else { "%Y" },
            )
        }
    };
    let within = times.into_iter().filter(|time| (low..=high).contains(time));
    within
        .map(|time| (time, at(time).strftime(format).to_string()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_at_every_scale() {
        let start = date(2024, 1, 30)
            .at(22, 10, 0, 0)
            .duration_since(EPOCH)
            .as_secs_f64();
        for (length, expected) in [
            (9.0 * HOUR, "31 Jan 00:00|31 Jan 03:00|31 Jan 06:00"),
            (3.0 * DAY, "31 Jan 2024|1 Feb 2024|2 Feb 2024"),
            (10.0 * MONTH, "Apr 2024|Jul 2024|Oct 2024"),
            (200.0 * MONTH, "2025|2030|2035|2040"),
        ] {
            let labels: Vec<String> = ticks([start, start + length], 4)
                .into_iter()
                .map(|tick| tick.1)
                .collect();
            assert_eq!(labels.join("|"), expected);
        }
    }
}
