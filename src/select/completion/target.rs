//! A tensor to fill in.

use crate::data::{Center, Observations, Role, Summary};
use crate::model::completion::CompletionParams;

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
    /// The mode of time, if the result must fill later times with nothing but what it has learned.
    pub later: Option<usize>,
}

impl Target<'_> {
    /// The cells that take fitted values.
    pub(super) fn cells_to_fill(&self) -> f64 {
        match self.denoise || self.by_slice || self.later.is_some() || self.seen.has_repeats() {
            true => self.seen.cell_count() as f64,
            false => (self.seen.cell_count() - self.summary.count) as f64,
        }
    }

    /// Whether a fit under these settings can serve later times, if it must. Its offset may follow the calendar,
    /// but not the times themselves.
    pub fn carries_over(&self, params: &CompletionParams) -> bool {
        let Some(time) = self.later else { return true };
        let is_calendar = |period| matches!(&self.seen.axes[time].role, Role::Time { periods } if periods.contains(&period));
        params
            .penalty
            .method()
            .is_none_or(|method| method.fills_later_times(self.seen.shape().len()))
            && params.center != Some(Center::Effects)
            && params.time_mode.is_none_or(|mode| mode == time)
            && ![params.scale_by, params.bounds_by].contains(&Some(time))
            && params.period.is_none_or(|[mode, period]| {
                mode == time
                    && params.subject_mode.is_none()
                    && (period == 1 || is_calendar(period))
            })
    }
}
