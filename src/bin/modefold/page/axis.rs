//! A chart's axis: where values fall along it, and its ticks.
//!
//! Charts are drawn in the unit square with these ticks, since plotters' own do not cope with
//! ranges that are empty, or tiny beside their offset.

/// Values up to this can be subtracted and padded without overflow.
const MAX_MAGNITUDE: f64 = 1e300;
const TICKS_WANTED: f64 = 6.0;

pub struct Axis {
    log: bool,
    /// On a log axis, `low` and `high` are base-10 logarithms.
    low: f64,
    high: f64,
    /// Counts, such as iterations, get no ticks between whole numbers.
    whole: bool,
}

impl Axis {
    /// An axis with no positive value is linear, whatever was asked.
    pub fn covering(values: &[f64], log: bool) -> Self {
        let log = log && values.iter().any(|&value| value > 0.0);
        let scaled = || values.iter().filter_map(|&value| scale(value, log));
        let low = scaled().reduce(f64::min).unwrap_or(0.0);
        let high = scaled().reduce(f64::max).unwrap_or(1.0);
        let is_constant = high - low <= (1e-9 * high.abs()).max(1.0 / MAX_MAGNITUDE);
        let margin = match is_constant {
            false => 0.04 * (high - low),
            true if log || high.abs() < 1.0 / MAX_MAGNITUDE => 1.0,
            true => 0.5 * high.abs(),
        };
        let whole = values.iter().all(|value| value.fract() == 0.0);
        Self {
            log,
            low: low - margin,
            high: high + margin,
            whole,
        }
    }

    /// Maps a value to a position from 0 to 1, or to `None` if this axis cannot show it.
    pub fn position(&self, value: f64) -> Option<f64> {
        scale(value, self.log).map(|scaled| (scaled - self.low) / (self.high - self.low))
    }

    /// Returns each tick's position and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let tick = |(value, label)| {
            Some((
                self.position(value).filter(|at| (0.0..=1.0).contains(at))?,
                label,
            ))
        };
        self.labelled_values()
            .into_iter()
            .filter_map(tick)
            .collect()
    }

    /// The values of the ticks, and of some just outside.
    pub fn labelled_values(&self) -> Vec<(f64, String)> {
        let values = match (self.log, self.high - self.low) {
            (false, _) => round_steps(self.low, self.high, self.whole),
            (true, ..0.8) => round_steps(10f64.powf(self.low), 10f64.powf(self.high), self.whole),
            (true, ..2.5) => (self.low.floor() as i32..=self.high.ceil() as i32)
                .flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)))
                .collect(),
            (true, _) => round_steps(self.low, self.high, true)
                .iter()
                .map(|&power| 10f64.powf(power))
                .collect(),
        };
        values
            .into_iter()
            .map(|value| (value, short(value, 11)))
            .collect()
    }
}

fn scale(value: f64, log: bool) -> Option<f64> {
    Some(if log { value.log10() } else { value }).filter(|scaled| scaled.abs() <= MAX_MAGNITUDE)
}

/// The multiples, between the bounds, of 1, 2 or 5 times a power of ten.
fn round_steps(low: f64, high: f64, whole: bool) -> Vec<f64> {
    let least = ((high - low) / TICKS_WANTED).max(if whole { 1.0 } else { 0.0 });
    let power = 10f64.powf(least.log10().floor());
    let step = power
        * [1.0, 2.0, 5.0]
            .into_iter()
            .find(|digit| digit * power >= least)
            .unwrap_or(10.0);
    let multiples = (low / step).ceil() as i64..=(high / step).floor() as i64;
    multiples
        .take(2 * TICKS_WANTED as usize)
        .map(|multiple| multiple as f64 * step)
        .collect()
}

/// Formats `value` to at most `digits` significant digits, with an exponent if it is far from 1.
pub fn short(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64], log: bool) -> String {
        let ticks = Axis::covering(values, log).ticks();
        ticks
            .into_iter()
            .map(|(_, label)| label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(&[0.1, 0.5], false), "0.1 0.2 0.3 0.4 0.5");
        assert_eq!(labels(&[1.0, 3.0], false), "1 2 3");
        assert_eq!(labels(&[1e-6, 0.0, 1.0], true), "1e-6 1e-4 0.01 1");
        assert_eq!(labels(&[1.0, 20.0], true), "1 2 5 10 20");
    }

    #[test]
    fn degenerate_data_still_has_an_axis() {
        assert_eq!(labels(&[], true), "0 1");
        assert_eq!(labels(&[0.0, 0.0], true), "-1 0 1");
        assert_eq!(
            Axis::covering(&[4.0, f64::NAN], false).position(4.0),
            Some(0.5)
        );
        assert_eq!(Axis::covering(&[1.0], true).position(-1.0), None);
    }
}
