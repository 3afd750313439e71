//! Integers that f64 cannot hold, such as times in nanoseconds.
//!
//! The solver sees their offsets from an origin, and its results are converted back to integers.

use ndarray::{ArrayD, ArrayViewD, Zip};

use super::Arguments;
use super::number::Number;
use crate::files::table::Table;

/// f64 represents every integer only up to this magnitude.
pub const EXACT: f64 = (1u64 << 53) as f64;

pub struct LongIntegers {
    origin: i128,
    /// The exact value of each observed cell.
    given: ArrayD<Option<i128>>,
}

/// Parses a column exactly if it is all integers and one reaches [`EXACT`]. A gap becomes 0.
pub fn in_column(table: &Table, column: usize, values: &[f64]) -> Option<Vec<i128>> {
    let fits = |integer: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(integer);
    let digits = |(row, value): (usize, &f64)| match value.is_nan() {
        true => Some(0),
        false => table.cell(row, column).parse().ok().filter(fits),
    };
    values.iter().find(|value| value.abs() >= EXACT)?;
    values.iter().enumerate().map(digits).collect()
}

/// The median of the observations, or 0 if shifting the data would change what a flag means.
pub fn origin(arguments: &Arguments, observed: impl Iterator<Item = i128>) -> i128 {
    let mut observed: Vec<i128> = observed.collect();
    if arguments.depends_on_origin() || observed.is_empty() {
        return 0;
    }
    let middle = observed.len() / 2;
    *observed.select_nth_unstable(middle).1
}

impl LongIntegers {
    pub fn new(origin: i128, given: ArrayD<Option<i128>>) -> Self {
        Self { origin, given }
    }

    /// Adds the origin back. An unchanged observation gets its exact value, and NaN becomes `None`.
    pub fn restore<T: Number>(&self, distances: ArrayViewD<T>) -> ArrayD<Option<i128>> {
        Zip::from(&distances)
            .and(&self.given)
            .map_collect(|&distance, given| {
                let distance: f64 = distance.into();
                let unchanged = given.filter(|given| (given - self.origin) as f64 == distance);
                unchanged.or((!distance.is_nan())
                    .then(|| self.origin.saturating_add(distance.round() as i128)))
            })
    }
}
