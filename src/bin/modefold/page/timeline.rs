//! A series with its fills and their band, and a map of the gaps in several, as inline SVG.

use std::fmt::Write;

use maud::{Markup, html};

use super::axis::Axis;
use super::dates;

const HEIGHT: f64 = 170.0;
const OVERVIEW_WIDTH: f64 = 740.0;
const CLOSE_UP_WIDTH: f64 = 360.0;
const FULL_WIDTH: f64 = 1100.0;
const LEFT_MARGIN: f64 = 58.0;
const BOTTOM_MARGIN: f64 = 22.0;
/// The close-up shows the longest gap, and its length or at least this many points on each side.
const CONTEXT: usize = 30;
const STRIP_HEIGHT: f64 = 14.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    /// Times are seconds since 1970.
    Dates,
    Numbers,
    /// Times are row numbers, whose order means nothing, so no line joins the points.
    Rows,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub time: f64,
    /// The value is NaN in a gap that was not filled.
    pub value: f64,
    pub is_gap: bool,
    pub band: Option<[f64; 2]>,
    /// The faulty reading that the value took the place of.
    pub replaced: Option<f64>,
}

/// Points are in the order of time.
pub struct Timeline<'a> {
    pub title: &'a str,
    pub points: &'a [Point],
    pub clock: Clock,
    pub level: f64,
}

pub struct GapMap<'a> {
    pub traces: &'a [(String, &'a [Point])],
    pub clock: Clock,
}

/// A linear map from times to x coordinates.
struct TimeAxis {
    times: [f64; 2],
    places: [f64; 2],
    clock: Clock,
}

impl TimeAxis {
    fn new(times: impl Iterator<Item = f64>, places: [f64; 2], clock: Clock) -> Self {
        let [low, high] = times.fold([f64::MAX, f64::MIN], |[low, high], time| {
            [low.min(time), high.max(time)]
        });
        Self {
            times: if low < high {
                [low, high]
            } else {
                [low - 1.0, low + 1.0]
            },
            places,
            clock,
        }
    }

    fn place(&self, time: f64) -> f64 {
        let ([low, high], [left, right]) = (self.times, self.places);
        ((left + (right - left) * (time - low) / (high - low)) * 10.0).round() / 10.0
    }

    fn render(&self, bottom: f64) -> Markup {
        let ticks = match self.clock {
            Clock::Dates => dates::ticks(
                self.times,
                ((self.places[1] - self.places[0]) / 78.0).round() as usize,
            ),
            _ => Axis::covering(&self.times, false).labelled_values(),
        };
        html! {
            @for (time, label) in ticks.iter().filter(|tick| (self.times[0]..=self.times[1]).contains(&tick.0)) {
                path.grid d={ "M" (self.place(*time)) " 0V" (bottom) } {}
                text x=(self.place(*time)) y=(bottom + 15.0) text-anchor="middle" { (label) }
            }
        }
    }
}

/// Appends an SVG line, keeping only the extremes in each unit of x. A lone point is a dot.
fn polyline(path: &mut String, points: &[[f64; 2]]) {
    let mut command = 'M';
    for alike in points.chunk_by(|a, b| a[0].floor() == b[0].floor()) {
        let by_height = |a: &&[f64; 2], b: &&[f64; 2]| a[1].total_cmp(&b[1]);
        let mut extremes: Vec<_> = alike
            .iter()
            .min_by(by_height)
            .into_iter()
            .chain(alike.iter().max_by(by_height))
            .collect();
        extremes.sort_by(|a, b| a[0].total_cmp(&b[0]));
        extremes.dedup();
        for [x, y] in extremes {
            let _ = write!(path, "{}{x} {y}", std::mem::replace(&mut command, 'L'));
        }
    }
    path.push_str(if points.len() == 1 { "h0" } else { "" });
}

/// Splits points into runs of observations, fills and unfilled gaps, each with its start index.
fn runs(points: &[Point]) -> impl Iterator<Item = (usize, &[Point])> {
    let runs = points.chunk_by(|a, b| (a.is_gap, a.value.is_nan()) == (b.is_gap, b.value.is_nan()));
    runs.scan(0, |start, run| {
        Some((std::mem::replace(start, *start + run.len()), run))
    })
}

impl Timeline<'_> {
    fn chart(&self, points: &[Point], width: f64) -> Markup {
        let bottom = HEIGHT - BOTTOM_MARGIN;
        let time_axis = TimeAxis::new(
            points.iter().map(|point| point.time),
            [LEFT_MARGIN, width - 24.0],
            self.clock,
        );
        let values = points
            .iter()
            .flat_map(|point| point.band.into_iter().flatten().chain([point.value]));
        let axis = Axis::covering(
            &values.filter(|value| value.is_finite()).collect::<Vec<_>>(),
            false,
        );
        let height = |position: f64| ((bottom - (bottom - 6.0) * position) * 10.0).round() / 10.0;
        let place =
            |time: f64, value: f64| Some([time_axis.place(time), height(axis.position(value)?)]);
        // Marks that would fall on each other are drawn once.
        let (mut drawn, [mut observed, mut fills, mut dots, mut band]) = (
            std::collections::HashSet::new(),
            [const { String::new() }; 4],
        );
        let is_joined = self.clock != Clock::Rows;
        for (start, run) in runs(points).filter(|run| !run.1[0].value.is_nan()) {
            let line = |run: &[Point]| {
                run.iter()
                    .filter_map(|point| place(point.time, point.value))
                    .collect::<Vec<_>>()
            };
            let mut is_new =
                |kind: u8, [x, y]: [f64; 2]| drawn.insert((kind, x as i32, y as i32 / 2));
            if !is_joined || (run[0].is_gap && run.len() == 1) {
                let path = if run[0].is_gap {
                    &mut dots
                } else {
                    &mut observed
                };
                line(run)
                    .into_iter()
                    .filter(|&xy| is_new(run[0].is_gap.into(), xy))
                    .for_each(|xy| polyline(path, &[xy]));
            }
            let joined = &points[start.saturating_sub(1)..points.len().min(start + run.len() + 1)];
            let edge = |side: usize, run: &[Point]| {
                run.iter()
                    .filter_map(|point| place(point.time, point.band?[side]))
                    .collect::<Vec<_>>()
            };
            match (run[0].is_gap, is_joined) {
                (false, false) => {}
                (false, true) => polyline(&mut observed, &line(run)),
                (true, false) => {
                    let ends = edge(0, run).into_iter().zip(edge(1, run));
                    ends.filter(|ends| is_new(2, ends.0))
                        .for_each(|([x, low], [_, high])| _ = write!(band, "M{x} {low}V{high}"));
                }
                (true, true) => {
                    polyline(&mut fills, &line(joined));
                    polyline(
                        &mut band,
                        &edge(0, joined)
                            .into_iter()
                            .chain(edge(1, joined).into_iter().rev())
                            .collect::<Vec<_>>(),
                    );
                }
            }
        }
        // A reading beyond the axis is marked at its edge.
        let mut crosses = String::new();
        for (time, given) in points
            .iter()
            .filter_map(|point| Some((point.time, point.replaced?)))
        {
            let [x, y] = [
                time_axis.place(time),
                height(axis.position(given).unwrap_or(0.0).clamp(0.0, 1.0)),
            ];
            if drawn.insert((3, x as i32, y as i32 / 2)) {
                let _ = write!(crosses, "M{x} {y}m-3-3l6 6m0-6l-6 6");
            }
        }
        html! {
            svg viewBox={ "0 0 " (width) " " (HEIGHT) } style={ "flex: " (width) } .dense[points.len() as f64 > width] .apart[!is_joined] {
                (time_axis.render(bottom))
                @for (position, label) in axis.ticks() {
                    path.grid d={ "M" (LEFT_MARGIN) " " (height(position)) "H" (width - 24.0) } {}
                    text x=(LEFT_MARGIN - 6.0) y=(height(position) + 4.0) text-anchor="end" { (label) }
                }
                path.band d=(band) {}
                path.observed d=(observed) {}
                path.fill d=(fills) {}
                path.fill.dots d=(dots) {}
                @if !crosses.is_empty() { path.replaced d=(crosses) {} }
            }
        }
    }

    pub(super) fn render(&self) -> Markup {
        let points = self.points;
        let longest = runs(points)
            .filter(|run| run.1[0].is_gap && !run.1[0].value.is_nan())
            .max_by_key(|run| run.1.len());
        let close = longest.map(|(start, run)| {
            let context = CONTEXT.max(run.len());
            &points[start.saturating_sub(context)..points.len().min(start + run.len() + context)]
        });
        let close =
            close.filter(|close| self.clock != Clock::Rows && 2 * close.len() < points.len());
        html! {
            section.timeline.wide[close.is_some() || points.len() > 4 * CONTEXT] {
                h2 { (self.title) }
                ul.legend {
                    li { i.observed {} "observed" }
                    li { i.fill {} "filled" }
                    @if points.iter().any(|point| point.replaced.is_some()) { li { i.replaced {} "replaced" } }
                    @if points.iter().any(|point| point.band.is_some()) { li { i.band {} ((1e4 * self.level).round() / 100.0) "% interval" } }
                    @if close.is_some() { li { "On the right: the longest gap" } }
                }
                div {
                    @match close {
                        Some(close) => { (self.chart(points, OVERVIEW_WIDTH)) (self.chart(close, CLOSE_UP_WIDTH)) }
                        None if points.len() > 4 * CONTEXT => { (self.chart(points, FULL_WIDTH)) }
                        None => { (self.chart(points, FULL_WIDTH / 2.0)) }
                    }
                }
            }
        }
    }
}

impl GapMap<'_> {
    pub(super) fn render(&self) -> Markup {
        let (left, bottom) = (170.0, STRIP_HEIGHT * self.traces.len() as f64);
        let times = self
            .traces
            .iter()
            .flat_map(|trace| trace.1)
            .map(|point| point.time);
        let time_axis = TimeAxis::new(times, [left, FULL_WIDTH - 30.0], self.clock);
        // A gap's width is proportional to its length, so that many small gaps add up correctly.
        let strip = |points: &[Point], top: f64| {
            let half_step = (time_axis.places[1] - left) / points.len().max(20) as f64 / 2.0;
            let mut path = String::new();
            for (_, run) in runs(points).filter(|run| run.1[0].is_gap) {
                let [from, to] =
                    [&run[0], &run[run.len() - 1]].map(|point| time_axis.place(point.time));
                let _ = write!(
                    path,
                    "M{:.2} {}H{:.2}",
                    from - half_step,
                    top + STRIP_HEIGHT / 2.0,
                    to + half_step
                );
            }
            path
        };
        html! {
            section.timeline.wide {
                h2 { "Gaps" }
                div {
                    svg viewBox={ "0 0 " (FULL_WIDTH) " " (bottom + BOTTOM_MARGIN) } {
                        (time_axis.render(bottom))
                        @for ((name, points), at) in self.traces.iter().zip(0..) {
                            @let top = STRIP_HEIGHT * f64::from(at);
                            text x=(left - 28.0) y=(top + 11.0) text-anchor="end" { (name.chars().take(24).collect::<String>()) }
                            path.gaps d=(strip(points, top)) {}
                        }
                    }
                }
            }
        }
    }
}
