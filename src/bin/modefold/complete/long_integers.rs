//! Integers that f64 cannot hold, such as times in nanoseconds.
//!
//! The solver sees their distances from one of them, and the result is integers again.

use ndarray::{ArrayD, ArrayViewD, Zip};

use super::Arguments;
use super::output::Number;
use crate::files::table::Table;

/// Beyond this, f64 skips integers.
pub const EXACT: f64 = (1u64 << 53) as f64;

pub struct LongIntegers {
    origin: i128,
    /// In the cells that were observed.
    given: ArrayD<Option<i128>>,
}

/// Each row's digits, if some of `values` are so long and all are integers. A missing one has 0.
pub fn in_column(table: &Table, column: usize, values: &[f64]) -> Option<Vec<i128>> {
    let fits = |own: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(own);
    let digits = |(row, value): (usize, &f64)| match value.is_nan() {
        true => Some(0),
        false => table.cell(row, column).parse().ok().filter(fits),
    };
    values.iter().find(|value| value.abs() >= EXACT)?;
    values.iter().enumerate().map(digits).collect()
}

/// The median of the observations, or 0 if a flag has a meaning that depends on their size.
pub fn origin(arguments: &Arguments, observed: impl Iterator<Item = i128>) -> i128 {
    let mut observed: Vec<i128> = observed.collect();
    if arguments.depends_on_size() || observed.is_empty() {
        return 0;
    }
    let middle = observed.len() / 2;
    *observed.select_nth_unstable(middle).1
}

impl LongIntegers {
    pub fn new(origin: i128, given: ArrayD<Option<i128>>) -> Self {
        Self { origin, given }
    }

    /// An observation that the solver left as it was has all its digits again. NaN is `None`.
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
