//! Line and scatter charts, as inline SVG.

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Axis;

const SIZE: (u32, u32) = (520, 290);
/// The Okabe-Ito colours, which stay distinct under colour blindness.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];
const GRID: RGBColor = RGBColor(229, 232, 237);
const INK: RGBColor = RGBColor(92, 102, 117);

#[derive(Default)]
pub struct Chart<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub log_x: bool,
    pub log_y: bool,
    pub series: Vec<Series>,
}

/// A point that cannot be shown (NaN, or not positive on a log axis) leaves a gap.
pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
    pub mark: Mark,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Line,
    Points,
}

impl Chart<'_> {
    /// Only numbers go into the SVG. Names and labels are HTML around it.
    pub(super) fn render(&self) -> Result<Markup> {
        let svg = self.draw()?;
        Ok(html! {
            section {
                h2 { (self.title) }
                ul.legend {
                    @for (series, RGBColor(red, green, blue)) in self.series.iter().zip(PALETTE.iter().cycle()) {
                        li {
                            i.dot[series.mark == Mark::Points] style={ "background: rgb(" (red) "," (green) "," (blue) ")" } {}
                            (series.name)
                        }
                    }
                }
                div.plot {
                    span.y-label { (self.y_label) }
                    (PreEscaped(svg))
                    span.x-label { (self.x_label) }
                }
            }
        })
    }

    fn draw(&self) -> Result<String> {
        let points = self
            .series
            .iter()
            .flat_map(|series| series.points.iter().copied());
        let (xs, ys): (Vec<f64>, Vec<f64>) = points
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .unzip();
        let (x_axis, y_axis) = (
            Axis::covering(&xs, self.log_x),
            Axis::covering(&ys, self.log_y),
        );
        let (x_ticks, y_ticks) = (x_axis.ticks(), y_axis.ticks());
        let longest_label = y_ticks
            .iter()
            .map(|(_, label)| label.len())
            .max()
            .unwrap_or(0);

        let mut svg = String::new();
        {
            let canvas = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            let mut plot = ChartBuilder::on(&canvas)
                .margin_top(8)
                .margin_right(20)
                .margin_bottom(24)
                .margin_left(12 + 8 * longest_label as u32)
                .build_cartesian_2d(0.0..1.0, 0.0..1.0)?;
            let font = |across, down| {
                ("sans-serif", 15)
                    .into_font()
                    .color(&INK)
                    .pos(Pos::new(across, down))
            };
            for (x, label) in x_ticks {
                plot.draw_series(LineSeries::new([(x, 0.0), (x, 1.0)], GRID))?;
                let (left, top) = plot.backend_coord(&(x, 0.0));
                canvas.draw_text(&label, &font(HPos::Center, VPos::Top), (left, top + 8))?;
            }
            for (y, label) in y_ticks {
                plot.draw_series(LineSeries::new([(0.0, y), (1.0, y)], GRID))?;
                let (left, top) = plot.backend_coord(&(0.0, y));
                canvas.draw_text(&label, &font(HPos::Right, VPos::Center), (left - 7, top))?;
            }
            plot.draw_series(LineSeries::new(
                [(0.0, 1.0), (0.0, 0.0), (1.0, 0.0)],
                INK.mix(0.6),
            ))?;

            for (series, colour) in self.series.iter().zip(PALETTE.iter().cycle()) {
                let place = |&(x, y): &(f64, f64)| x_axis.position(x).zip(y_axis.position(y));
                let placed: Vec<_> = series.points.iter().map(place).collect();
                for run in placed.split(Option::is_none) {
                    let points = run.iter().flatten().copied();
                    if series.mark == Mark::Line && run.len() > 1 {
                        plot.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
                    } else {
                        plot.draw_series(
                            points.map(|at| Circle::new(at, 3, colour.mix(0.8).filled())),
                        )?;
                    }
                }
            }
            canvas.present()?;
        }
        Ok(svg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn svg(ys: &[f64], log_y: bool) -> String {
        let points = ys.iter().enumerate().map(|(x, &y)| (x as f64, y)).collect();
        let series = vec![Series {
            name: String::new(),
            points,
            mark: Mark::Line,
        }];
        Chart {
            log_y,
            series,
            ..Chart::default()
        }
        .draw()
        .unwrap()
    }

    #[test]
    fn gaps_break_a_line_and_a_lone_point_shows() {
        let svg = svg(&[1.0, 2.0, f64::NAN, 3.0, 0.0, 4.0, 5.0], true);
        assert_eq!(svg.matches("stroke-width=\"2\"").count(), 2);
        assert_eq!(svg.matches("<circle").count(), 1);
    }

    #[test]
    fn awkward_data_is_drawn() {
        let cases: [&[f64]; 6] = [
            &[],
            &[f64::NAN],
            &[-1.0, -1.0],
            &[f64::MIN, f64::MAX],
            &[5e-324, 0.0],
            &[1.0, 1.0 + 1e-15],
        ];
        for (ys, log) in cases.into_iter().flat_map(|ys| [(ys, false), (ys, true)]) {
            let svg = svg(ys, log);
            assert!(svg.contains("</svg>") && !svg.contains("NaN"), "{ys:?}");
        }
    }
}
