//! Integers that f64 cannot hold.

use ndarray::{ArrayD, ArrayViewD, Zip};

use crate::data::{Center, Real};
use crate::model::completion::CompletionParams;

/// Observations that f64 cannot hold, such as times in nanoseconds. The fit sees their offsets from
/// an origin, and its results are converted back to integers.
#[derive(Clone, Debug)]
pub struct LongIntegers {
    /// The integer whose offset is 0.
    pub origin: i128,
    /// The exact value of each observed cell.
    pub given: ArrayD<Option<i128>>,
}

impl LongIntegers {
    /// Whether an integer may have been rounded to this value, as any from 2^53 on may.
    pub fn is_long(value: f64) -> bool {
        value.abs() >= (1u64 << 53) as f64
    }

    /// The origin is the median. It is 0 if a shift would change what `params` mean, or if factors or
    /// a model are wanted, which must be in the data's units.
    pub fn new(given: ArrayD<Option<i128>>, params: &CompletionParams, wants_model: bool) -> Self {
        // With natural bounds, `auto` chose not to centre data that was shifted, so a replay shifts too.
        let depends_on_origin = wants_model
            || (params.center == Some(Center::None) && !params.natural_bounds)
            || params.nonnegative == Some(true)
            || params.draws == Some(0)
            || params.transform.is_some()
            || params.range().iter().any(|end| end.is_finite())
            || !params.column_bounds.is_empty();
        let mut observed: Vec<i128> = given.iter().flatten().copied().collect();
        let (middle, mut origin) = (observed.len() / 2, 0);
        if !depends_on_origin && !observed.is_empty() {
            origin = *observed.select_nth_unstable(middle).1;
        }
        Self { origin, given }
    }

    /// The value that the fit sees in place of `integer`.
    pub fn offset(&self, integer: i128) -> f64 {
        integer.saturating_sub(self.origin) as f64
    }

    /// Adds the origin back. An unchanged observation gets its exact value, and NaN becomes `None`.
    pub fn restore<T: Real>(&self, offsets: ArrayViewD<T>) -> ArrayD<Option<i128>> {
        let restore = |offset: &T, given: &Option<i128>| {
            let offset = offset.wide();
            let rounded = self.origin.saturating_add(offset.round() as i128);
            let unchanged = given.filter(|&given| self.offset(given) == offset);
            unchanged.or((!offset.is_nan()).then_some(rounded))
        };
        Zip::from(&offsets).and(&self.given).map_collect(restore)
    }
}
