//! Estimates with their intervals, one to a line, in HTML so that long labels wrap.

use maud::{Markup, html};

use super::axis::short;

pub struct IntervalChart<'a> {
    pub title: &'a str,
    /// Each line has a label, an estimate, and half the width of its interval.
    pub lines: Vec<(String, f64, f64)>,
}

impl IntervalChart<'_> {
    pub(super) fn render(&self) -> Markup {
        let ends = || {
            self.lines
                .iter()
                .flat_map(|(_, value, half_width)| [value - half_width, value + half_width])
        };
        let low = ends().fold(f64::INFINITY, f64::min);
        let span = (ends().fold(low, f64::max) - low).max(f64::MIN_POSITIVE);
        let style = |value: f64, half_width: f64| {
            format!(
                "margin-left: {:.1}%; width: {:.1}%",
                100.0 * (value - half_width - low) / span,
                200.0 * half_width / span
            )
        };
        html! {
            section {
                h2 { (self.title) }
                div.bars.intervals {
                    @for (label, value, half_width) in &self.lines {
                        span { (label) }
                        div { i style=(style(*value, *half_width)) {} }
                        span.value { (short(*value, 4)) " ± " (short(*half_width, 2)) }
                    }
                }
            }
        }
    }
}
