//! Finds the numbers that are no measurements: codes for a missing value, and wild values.
//!
//! Both are judged by their distance from the median, over that of the furthest other value. The
//! heavier the tail of the others, the larger that ratio must be, so incomes and rainfall keep their extremes.

use serde::{Deserialize, Serialize};

use super::summary::Moments;

/// The least such ratio for a code, and for any other value.
const CODE_RATIO: f64 = 3.0;
const WILD_RATIO: f64 = 50.0;
/// In a tail of index `gamma`, the log of the ratio is exponential with the mean `gamma`. It must pass
/// these multiples. A code needs less, since it is unlikely to be hit exactly by chance.
const CODE_SURPRISE: f64 = 3.0;
const WILD_SURPRISE: f64 = 14.0;
/// Fewer values do not show how far a column reaches.
const FEWEST: usize = 10;
/// More than one value in this many, or than two, is a second population.
const RARE: usize = 1000;
/// The most values from which a tail's index is estimated.
const TAIL: usize = 20;

/// Whether loggers and file formats write this number for a missing value.
fn is_usual_code(value: f64) -> bool {
    let is = |code: f64| value == code || value == f64::from(code as f32);
    let power = 10f64.powf(value.abs().log10().ceil());
    // 99 is too often a real age, score or count.
    let has_nines = (-1e9..=-99.0).contains(&value) || (999.0..=1e9).contains(&value);
    let is_nines = |last: &f64| is(((1e3 * (power - last)).round() / 1e3).copysign(value));
    (has_nines && value.abs() != power && [1.0, 0.1, 0.01, 0.001].iter().any(is_nines))
        || [-32767.0, -32768.0, 1e20].into_iter().any(is)
        // The fill value of netCDF, and the largest f32, to three digits.
        || (9.96e36..9.98e36).contains(&value.abs())
        || (3.39e38..3.41e38).contains(&value.abs())
}

/// Hill's estimate from the first of these falling `distances`, of which there are `count` in all.
fn tail_index(distances: &[f64], count: usize) -> f64 {
    let used = (count / 5).clamp(4, TAIL);
    let Some(base) = distances.get(used) else {
        return 0.0;
    };
    let logs = distances[..used].iter().map(|far| (far / base).ln());
    logs.sum::<f64>() / used as f64
}

/// The `most` largest distances that are above 0, falling, and the number of all those.
fn largest(distances: impl Iterator<Item = f64>, most: usize) -> (Vec<f64>, usize) {
    let mut distances: Vec<f64> = distances.filter(|&distance| distance > 0.0).collect();
    let count = distances.len();
    if count > most {
        distances.select_nth_unstable_by(most, |a, b| b.total_cmp(a));
        distances.truncate(most);
    }
    distances.sort_by(|a, b| b.total_cmp(a));
    (distances, count)
}

/// The codes of one column, and the least and greatest of the values that are trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Screen {
    pub codes: Vec<f64>,
    pub range: [f64; 2],
}

impl Screen {
    /// Entries that are not finite are passed over.
    pub fn of_column(values: impl Iterator<Item = f64> + Clone) -> Self {
        let finite = values.filter(|value| value.is_finite());
        Self::of(&finite.clone().collect(), || finite.collect())
    }

    /// The `values` are asked for only if their `moments` give cause.
    pub fn of(moments: &Moments, values: impl FnOnce() -> Vec<f64>) -> Self {
        let range = [moments.least(), moments.greatest()];
        let furthest = f64::max(range[1] - moments.mean(), moments.mean() - range[0]);
        // A wild value makes up most of the variance, so its z-score nears the root of the count.
        let most_z = (moments.count() / 3.0).sqrt().min(10.0);
        if furthest <= most_z * moments.deviation() && !range.into_iter().any(is_usual_code) {
            let codes = Vec::new();
            return Self { codes, range };
        }
        let mut values = values();
        let codes = find_codes(&values);
        values.retain(|value| !codes.contains(value));
        remove_wild(&mut values);
        let trusted: Moments = values.into_iter().collect();
        let range = [trusted.least(), trusted.greatest()];
        Self { codes, range }
    }

    fn is_beyond(&self, value: f64, widths: f64) -> bool {
        let [low, high] = self.range;
        let margin = widths * (high - low);
        value.is_finite() && (value < low - margin || value > high + margin)
    }

    /// It also knows a code that only new rows have.
    #[inline]
    pub fn is_code(&self, value: f64) -> bool {
        self.codes.contains(&value) || (self.is_beyond(value, 1.0) && is_usual_code(value))
    }

    /// A value at `WILD_RATIO` is further than this from the range, wherever the median lies in it.
    #[inline]
    pub fn is_wild(&self, value: f64) -> bool {
        self.is_beyond(value, 0.4 * WILD_RATIO) && !self.is_code(value)
    }

    /// What a user must know of the codes and wild ones among these `values` of `subject`.
    pub fn warnings(&self, subject: &str, values: impl Iterator<Item = f64>) -> Vec<String> {
        let (codes, wild): (Vec<f64>, Vec<f64>) = values
            .filter(|&value| self.is_code(value) || self.is_wild(value))
            .partition(|&value| self.is_code(value));
        let shown = |value: f64| match value.abs() < 1e9 {
            true => (value as f32).to_string(),
            false => format!("{value:.2e}"),
        };
        let codes = codes.first().map(|&code| {
            format!(
                "{subject} has {} in {} cells, which is taken as a code for a missing value; if it is data, give the kind real",
                shown(code),
                codes.len()
            )
        });
        let wild = wild.first().map(|&value| {
            format!(
                "{subject} has {} wild values, such as {}, which are left out of the fit; the rest lie from {} to {}",
                wild.len(),
                shown(value),
                shown(self.range[0]),
                shown(self.range[1])
            )
        });
        codes.into_iter().chain(wild).collect()
    }
}

/// The values, with NaN for each code and each wild one.
#[cfg(feature = "cli")]
pub fn trusted(values: &[f64]) -> Vec<f64> {
    let screen = Screen::of_column(values.iter().copied());
    let is_out = |value| screen.is_code(value) || screen.is_wild(value);
    values
        .iter()
        .map(|&value| if is_out(value) { f64::NAN } else { value })
        .collect()
}

fn find_codes(values: &[f64]) -> Vec<f64> {
    let (mut codes, mut others): (Vec<f64>, Vec<f64>) =
        values.iter().partition(|&&value| is_usual_code(value));
    codes.sort_by(f64::total_cmp);
    codes.dedup();
    if codes.is_empty() {
        return codes;
    }
    remove_wild(&mut others);
    let median = super::quantile(others.clone(), 0.5);
    let distances = others.iter().map(|value| (value - median).abs());
    let usual_distance = super::quantile(distances.filter(|&far| far > 0.0).collect(), 0.5);
    let has_no_negative = others.len() >= FEWEST && others.iter().all(|&value| value >= 0.0);
    codes.retain(|&code| {
        let side = (code - median).signum();
        let (tail, count) = largest(others.iter().map(|value| side * (value - median)), TAIL + 1);
        let reach = tail
            .first()
            .map_or(usual_distance, |far| far.max(usual_distance));
        let least_ratio = CODE_RATIO.max((CODE_SURPRISE * tail_index(&tail, count)).exp());
        // With no spread to judge by, only a code that is seldom data counts.
        let is_seldom_data = !(0.0..=1e9).contains(&code);
        (code - median).abs() > least_ratio * reach
            || (reach.is_nan() && is_seldom_data)
            || (code < 0.0 && has_no_negative)
    });
    codes
}

fn remove_wild(values: &mut Vec<f64>) {
    let (median, most) = (
        super::quantile(values.clone(), 0.5),
        (values.len() / RARE).max(2),
    );
    let distance = |value: &f64| (value - median).abs();
    let (far, count) = largest(values.iter().map(distance), most + TAIL + 1);
    let stands_apart = |&wild: &usize| {
        let surprise = WILD_SURPRISE * tail_index(&far[wild..], count - wild);
        far[wild - 1] / far[wild] > WILD_RATIO.max(surprise.exp())
    };
    if let Some(wild) = (1..=most.min(count.saturating_sub(FEWEST))).rfind(stands_apart) {
        values.retain(|value| distance(value) <= far[wild]);
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::{Cauchy, Distribution, LogNormal, Normal, Pareto};

    use super::*;
    use crate::data::generator;

    fn drawn(from: impl Distribution<f64>, count: usize, seed: u64) -> Vec<f64> {
        from.sample_iter(generator(seed, 0)).take(count).collect()
    }

    fn screen(values: &[f64], more: &[f64]) -> Screen {
        Screen::of_column(values.iter().chain(more).copied())
    }

    #[test]
    fn a_code_counts_only_far_from_the_other_values() {
        let [narrow, wide] = [5.0, 800.0].map(|sd| drawn(Normal::new(0.0, sd).unwrap(), 200, 0));
        for code in [-9999.0, -999.0, 9999.0, -99.99, 3.4e38, 9.96921e36] {
            for code in [code, f64::from(code as f32)] {
                assert_eq!(screen(&narrow, &[code; 300]).codes, [code]);
            }
        }
        assert!(!screen(&wide, &[-999.0, 999.0]).is_code(-999.0));
        let incomes = drawn(LogNormal::new(10.0, 1.0).unwrap(), 200, 0);
        assert_eq!(screen(&incomes, &[-999.0, 9999.0]).codes, [-999.0]);
    }

    #[test]
    fn a_glitch_is_wild_beside_a_code() {
        let values = drawn(Normal::new(15.0, 4.0).unwrap(), 500, 0);
        let found = screen(&values, &[6553.5, -9999.0, 1e30]);
        assert!(found.is_wild(6553.5) && found.is_wild(1e30) && found.is_code(-9999.0));
        assert!(!values.iter().any(|&value| found.is_wild(value)));
    }

    #[test]
    fn heavy_tails_keep_their_extremes() {
        for seed in 0..100 {
            let count = [30, 300, 3000][seed as usize % 3];
            let rain = drawn(LogNormal::new(0.0, 2.0).unwrap(), count, seed);
            let dry = |(day, rain): (usize, &f64)| if day % 9 == 0 { *rain } else { 0.0 };
            for values in [
                rain.iter().enumerate().map(dry).collect(),
                drawn(Pareto::new(1.0, 1.0).unwrap(), count, seed),
                drawn(Cauchy::new(0.0, 1.0).unwrap(), count, seed),
            ] {
                let found = screen(&values, &[]);
                assert!(!values.iter().any(|&value| found.is_wild(value)), "{seed}");
            }
        }
    }
}
