//! A tensor to fill in.

use crate::data::{Observations, Summary};

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub seen: &'a Observations<'a>,
    pub summary: &'a Summary,
    /// The cells asked for. By default they are the missing ones.
    pub wanted: Option<&'a [usize]>,
    /// Whether the observed cells take fitted values too.
    pub denoise: bool,
    /// Whether the result must fill each new slice of mode 0 from that slice's observations alone.
    pub by_slice: bool,
}

impl Target<'_> {
    /// The cells that take fitted values.
    pub(super) fn cells_to_fill(&self) -> f64 {
        match self.denoise || self.by_slice || self.seen.has_repeats() {
            true => self.seen.cell_count() as f64,
            false => (self.seen.cell_count() - self.summary.count) as f64,
        }
    }
}
