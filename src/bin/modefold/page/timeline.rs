//! A series with its fills and their band, and a map of the gaps in several, as inline SVG.

use std::fmt::Write;

use maud::{Markup, html};

use super::axis::Axis;
use super::dates;

const HEIGHT: f64 = 170.0;
/// Of the whole series, of the close view, and of the map.
const WIDTHS: [f64; 3] = [740.0, 360.0, 1100.0];
/// Left, and below.
const MARGINS: [f64; 2] = [58.0, 22.0];
/// The close view has the longest gap, with as much again or this many points on each side.
const CONTEXT: usize = 30;
const STRIP: f64 = 14.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    /// Seconds since 1970.
    Dates,
    Numbers,
    /// Their order means nothing, so no line joins them.
    Rows,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub time: f64,
    /// NaN in a gap that was left.
    pub value: f64,
    pub is_gap: bool,
    pub band: Option<[f64; 2]>,
}

/// Points are in the order of time.
pub struct Timeline<'a> {
    pub title: &'a str,
    pub points: &'a [Point],
    pub clock: Clock,
    pub level: f64,
}

pub struct GapMap<'a> {
    pub strands: &'a [(String, &'a [Point])],
    pub clock: Clock,
}

/// From times to places across a chart.
struct Across {
    times: [f64; 2],
    places: [f64; 2],
    clock: Clock,
}

impl Across {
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

/// A line through points, of which each unit across keeps only its extremes. A lone one is a dot.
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

/// The runs of gaps and of observations, each with where it starts.
fn runs(points: &[Point]) -> impl Iterator<Item = (usize, &[Point])> {
    let runs = points.chunk_by(|a, b| (a.is_gap, a.value.is_nan()) == (b.is_gap, b.value.is_nan()));
    runs.scan(0, |start, run| {
        Some((std::mem::replace(start, *start + run.len()), run))
    })
}

impl Timeline<'_> {
    fn chart(&self, points: &[Point], width: f64) -> Markup {
        let bottom = HEIGHT - MARGINS[1];
        let across = Across::new(
            points.iter().map(|own| own.time),
            [MARGINS[0], width - 24.0],
            self.clock,
        );
        let values = points
            .iter()
            .flat_map(|own| own.band.into_iter().flatten().chain([own.value]));
        let axis = Axis::covering(
            &values.filter(|value| value.is_finite()).collect::<Vec<_>>(),
            false,
        );
        let height = |position: f64| ((bottom - (bottom - 6.0) * position) * 10.0).round() / 10.0;
        let place =
            |time: f64, value: f64| Some([across.place(time), height(axis.position(value)?)]);
        // Marks that would fall on each other are drawn once.
        let (mut drawn, [mut observed, mut fills, mut dots, mut band]) = (
            std::collections::HashSet::new(),
            [const { String::new() }; 4],
        );
        let is_joined = self.clock != Clock::Rows;
        for (start, run) in runs(points).filter(|run| !run.1[0].value.is_nan()) {
            let line = |run: &[Point]| {
                run.iter()
                    .filter_map(|own| place(own.time, own.value))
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
                    .filter(|&own| is_new(run[0].is_gap.into(), own))
                    .for_each(|own| polyline(path, &[own]));
            }
            let joined = &points[start.saturating_sub(1)..points.len().min(start + run.len() + 1)];
            let edge = |side: usize, run: &[Point]| {
                run.iter()
                    .filter_map(|own| place(own.time, own.band?[side]))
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
        html! {
            svg viewBox={ "0 0 " (width) " " (HEIGHT) } style={ "flex: " (width) } .dense[points.len() as f64 > width] .apart[!is_joined] {
                (across.render(bottom))
                @for (position, label) in axis.ticks() {
                    path.grid d={ "M" (MARGINS[0]) " " (height(position)) "H" (width - 24.0) } {}
                    text x=(MARGINS[0] - 6.0) y=(height(position) + 4.0) text-anchor="end" { (label) }
                }
                path.band d=(band) {}
                path.observed d=(observed) {}
                path.fill d=(fills) {}
                path.fill.dots d=(dots) {}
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
                    @if points.iter().any(|own| own.band.is_some()) { li { i.band {} ((1e4 * self.level).round() / 100.0) "% interval" } }
                    @if close.is_some() { li { "On the right: the longest gap" } }
                }
                div {
                    @match close {
                        Some(close) => { (self.chart(points, WIDTHS[0])) (self.chart(close, WIDTHS[1])) }
                        None if points.len() > 4 * CONTEXT => { (self.chart(points, WIDTHS[2])) }
                        None => { (self.chart(points, WIDTHS[2] / 2.0)) }
                    }
                }
            }
        }
    }
}

impl GapMap<'_> {
    pub(super) fn render(&self) -> Markup {
        let (left, bottom) = (170.0, STRIP * self.strands.len() as f64);
        let times = self
            .strands
            .iter()
            .flat_map(|strand| strand.1)
            .map(|own| own.time);
        let across = Across::new(times, [left, WIDTHS[2] - 30.0], self.clock);
        // Each gap is as wide as its steps, so that many small ones add up to their share.
        let strip = |points: &[Point], top: f64| {
            let half_step = (across.places[1] - left) / points.len().max(20) as f64 / 2.0;
            let mut path = String::new();
            for (_, run) in runs(points).filter(|run| run.1[0].is_gap) {
                let [from, to] = [&run[0], &run[run.len() - 1]].map(|own| across.place(own.time));
                let _ = write!(
                    path,
                    "M{:.2} {}H{:.2}",
                    from - half_step,
                    top + STRIP / 2.0,
                    to + half_step
                );
            }
            path
        };
        html! {
            section.timeline.wide {
                h2 { "Gaps" }
                div {
                    svg viewBox={ "0 0 " (WIDTHS[2]) " " (bottom + MARGINS[1]) } {
                        (across.render(bottom))
                        @for ((name, points), at) in self.strands.iter().zip(0..) {
                            @let top = STRIP * f64::from(at);
                            text x=(left - 28.0) y=(top + 11.0) text-anchor="end" { (name.chars().take(24).collect::<String>()) }
                            path.gaps d=(strip(points, top)) {}
                        }
                    }
                }
            }
        }
    }
}
