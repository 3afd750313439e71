//! An array as a rounded HOSVD, with amendments where that alone will not do.

mod amendments;
mod average;
mod pointwise;
mod quantised;
mod source;

pub(crate) use amendments::{Amendments, LITERAL, MOST_KEPT};
pub(crate) use average::within_average;
pub(crate) use pointwise::within_everywhere;
pub(crate) use quantised::Quantised;
pub(crate) use source::Source;

use crate::data::Element;
use crate::error::Result;

pub(crate) struct Encoded {
    pub quantised: Quantised,
    pub amendments: Amendments,
}

impl Encoded {
    /// Measurements are clipped to the `range`, if there is one.
    pub fn decode(&self, element: Element, range: Option<[f64; 2]>) -> Result<Vec<f64>> {
        let mut values = self.quantised.expand()?;
        self.amendments.correct(&mut values);
        element.round(&mut values);
        if let Some([low, high]) = range {
            values
                .iter_mut()
                .for_each(|value| *value = value.max(low).min(high));
        }
        self.amendments.restore(&mut values);
        Ok(values)
    }
}
