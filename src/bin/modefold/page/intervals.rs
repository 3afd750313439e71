//! Estimates with their intervals, one to a line, in HTML so that long labels wrap.

use maud::{Markup, html};

use super::axis::short;

pub struct IntervalChart<'a> {
    pub title: &'a str,
    /// Each one's label, its estimate, and half the width of its interval.
    pub lines: Vec<(String, f64, f64)>,
}

impl IntervalChart<'_> {
    pub(super) fn render(&self) -> Markup {
        let ends = || {
            self.lines
                .iter()
                .flat_map(|(_, value, reach)| [value - reach, value + reach])
        };
        let low = ends().fold(f64::INFINITY, f64::min);
        let span = (ends().fold(low, f64::max) - low).max(f64::MIN_POSITIVE);
        let style = |value: f64, reach: f64| {
            format!(
                "margin-left: {:.1}%; width: {:.1}%",
                100.0 * (value - reach - low) / span,
                200.0 * reach / span
            )
        };
        html! {
            section {
                h2 { (self.title) }
                div.bars.intervals {
                    @for (label, value, reach) in &self.lines {
                        span { (label) }
                        div { i style=(style(*value, *reach)) {} }
                        span.value { (short(*value, 4)) " ± " (short(*reach, 2)) }
                    }
                }
            }
        }
    }
}
