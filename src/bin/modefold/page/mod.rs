//! A report as one self-contained HTML file. All text passes through maud, which escapes it.

mod axis;
mod bars;
mod chart;
mod dates;
mod intervals;
mod picture;
mod timeline;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use bars::BarChart;
pub use chart::{Chart, Mark, Series};
pub use intervals::IntervalChart;
pub use picture::Picture;
pub use timeline::{Clock, GapMap, Point, Timeline};

/// The page loads nothing and runs nothing.
const CONTENT_POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

/// Parts appear in the order in which they are added. Charts in a row stand side by side.
pub struct Page {
    title: String,
    parts: Vec<Markup>,
}

impl Page {
    pub fn new(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            parts: Vec::new(),
        }
    }

    pub fn facts(&mut self, facts: &[(impl AsRef<str>, String)]) {
        self.parts.push(html! {
            dl.facts {
                @for (name, value) in facts {
                    div { dt { (name.as_ref()) } dd { (value) } }
                }
            }
        });
    }

    pub fn warnings(&mut self, warnings: &[String]) {
        self.parts
            .extend(warnings.iter().map(|text| html! { p.warning { (text) } }));
    }

    pub fn table(
        &mut self,
        title: &str,
        header: &[&str],
        rows: &[Vec<String>],
        highlighted: Option<usize>,
    ) {
        self.push_table(title, header, rows, highlighted, false);
    }

    /// A table across the whole page.
    pub fn wide_table(&mut self, title: &str, header: &[&str], rows: &[Vec<String>]) {
        self.push_table(title, header, rows, None, true);
    }

    fn push_table(
        &mut self,
        title: &str,
        header: &[&str],
        rows: &[Vec<String>],
        highlighted: Option<usize>,
        is_wide: bool,
    ) {
        self.parts.push(html! {
            section.wide[is_wide] {
                h2 { (title) }
                table {
                    thead { tr { @for name in header { th { (name) } } } }
                    tbody {
                        @for (index, row) in rows.iter().enumerate() {
                            tr.chosen[highlighted == Some(index)] { @for cell in row { td { (cell) } } }
                        }
                    }
                }
            }
        });
    }

    pub fn pictures(&mut self, title: &str, pictures: &[Picture]) -> Result<()> {
        let figures = pictures
            .iter()
            .map(Picture::render)
            .collect::<Result<Vec<_>>>()?;
        self.parts.push(html! {
            section.wide { h2 { (title) } div.pictures { @for figure in figures { (figure) } } }
        });
        Ok(())
    }

    pub fn chart(&mut self, chart: &Chart) -> Result<()> {
        self.parts.push(chart.render()?);
        Ok(())
    }

    pub fn bars(&mut self, chart: &BarChart) {
        self.parts.push(chart.render());
    }

    pub fn intervals(&mut self, chart: &IntervalChart) {
        self.parts.push(chart.render());
    }

    pub fn timeline(&mut self, timeline: &Timeline) {
        self.parts.push(timeline.render());
    }

    pub fn gaps(&mut self, map: &GapMap) {
        self.parts.push(map.render());
    }

    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                    title { (self.title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body { main { h1 { (self.title) } @for part in &self.parts { (part) } } }
            }
        };
        page.into_string()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn labels_stay_text_everywhere() {
        let text = "<script>\"&";
        let mut page = Page::new(text);
        page.facts(&[(text, text.into())]);
        page.warnings(&[text.into()]);
        page.table(
            text,
            &[text],
            &[vec!["a".into()], vec![text.into()]],
            Some(1),
        );
        let values = array![[0.0]].into_dyn();
        page.pictures(
            text,
            &[Picture {
                caption: text,
                values: values.view(),
                range: (0.0, 1.0),
            }],
        )
        .unwrap();
        let series = vec![Series {
            name: text.into(),
            points: vec![(1.0, 2.0)],
            mark: Mark::Line,
        }];
        page.chart(&Chart {
            title: text,
            x_label: text,
            y_label: text,
            series,
            ..Chart::default()
        })
        .unwrap();
        page.bars(&BarChart {
            title: text,
            bars: vec![(text.into(), 1.0)],
        });

        page.intervals(&IntervalChart {
            title: text,
            lines: vec![(text.into(), 1.0, 0.5)],
        });

        let html = page.html();
        assert!(!html.contains("<script"));
        assert_eq!(html.matches("&lt;script&gt;&quot;&amp;").count(), 19);
        assert!(html.contains("<tr class=\"chosen\"><td>&lt;script"));
    }
}
