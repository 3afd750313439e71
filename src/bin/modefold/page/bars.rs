//! A horizontal bar chart, in HTML so that long labels wrap.

use maud::{Markup, html};

use super::axis::short;

/// Bars run left or right from zero. One that is not finite has its value but no length.
pub struct BarChart<'a> {
    pub title: &'a str,
    pub bars: Vec<(String, f64)>,
}

impl BarChart<'_> {
    pub(super) fn render(&self) -> Markup {
        let lengths = || {
            self.bars
                .iter()
                .map(|&(_, value)| if value.is_finite() { value } else { 0.0 })
        };
        let low = lengths().fold(0.0, f64::min);
        let span = (lengths().fold(0.0, f64::max) - low).max(f64::MIN_POSITIVE);
        let style = |length: f64| {
            let (start, width) = ((length.min(0.0) - low) / span, length.abs() / span);
            format!(
                "margin-left: {:.1}%; width: {:.1}%",
                100.0 * start,
                100.0 * width
            )
        };
        html! {
            section {
                h2 { (self.title) }
                div.bars {
                    @for ((label, value), length) in self.bars.iter().zip(lengths()) {
                        span { (label) }
                        div { i.negative[length < 0.0] style=(style(length)) {} }
                        span.value { (short(*value, 4)) }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_share_a_zero() {
        let bars = [3.0, -1.0, f64::NAN]
            .map(|value| (String::new(), value))
            .into();
        let html = BarChart { title: "", bars }.render().into_string();
        for style in [
            "25.0%; width: 75.0%",
            "0.0%; width: 25.0%",
            "25.0%; width: 0.0%",
        ] {
            assert!(html.contains(&format!("margin-left: {style}")), "{html}");
        }
    }
}
