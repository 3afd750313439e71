//! The report page of a wide table.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use modefold::Kind;
use modefold::internal::trusted;
use serde_json::Value;

use super::sheet::Sheet;
use crate::complete::arguments::Arguments;
use crate::complete::pictures;
use crate::page::{Clock, GapMap, Point, Timeline};
use crate::summary::{self, number};

/// More timelines make a page too heavy to open, so those with the most gaps are drawn.
const MAX_TIMELINES: usize = 48;
const MAX_TIMELINES_PER_COLUMN: usize = 3;
const MAX_COLUMNS_LISTED: usize = 200;

/// One column in the rows of one series.
struct Trace {
    at: usize,
    first_row: usize,
    points: Vec<Point>,
    gaps: usize,
}

fn traces(sheet: &Sheet) -> Vec<Trace> {
    let (filled, mut series) = (sheet.filled, BTreeMap::<usize, Vec<usize>>::new());
    let time = |row: usize| filled.times().map_or(row as f64 + 1.0, |times| times[row]);
    filled
        .series()
        .iter()
        .enumerate()
        .for_each(|(row, &id)| series.entry(id).or_default().push(row));
    series
        .values_mut()
        .for_each(|rows| rows.sort_by(|&a, &b| time(a).total_cmp(&time(b))));
    let mut traces = Vec::new();
    let is_drawn = |&at: &usize| {
        !matches!(
            filled.schema().columns[filled.columns()[at]].kind,
            Kind::Key | Kind::Time | Kind::Identifier
        )
    };
    for at in (0..filled.columns().len())
        .filter(is_drawn)
        .take(MAX_COLUMNS_LISTED)
    {
        let (is_gap, given) = (
            |row: usize| filled.gaps()[[row, at]],
            trusted(&filled.given().column(at).to_vec()),
        );
        let mut ranked: Vec<_> = series
            .values()
            .map(|rows| (rows.iter().filter(|&&row| is_gap(row)).count(), rows))
            .collect();
        // The key favours series with both gaps and observations, which show the most.
        ranked.sort_by_key(|&(gaps, rows)| std::cmp::Reverse(gaps * (rows.len() - gaps).pow(2)));
        let point = |&row: &usize| Point {
            time: time(row),
            value: if is_gap(row) {
                filled.values()[[row, at]]
            } else {
                given[row]
            },
            is_gap: is_gap(row),
            replaced: Some(filled.given()[[row, at]])
                .filter(|given| is_gap(row) && !given.is_nan()),
            band: filled
                .lower()
                .zip(filled.upper())
                .map(|(lower, upper)| [lower[[row, at]], upper[[row, at]]]),
        };
        let trace = |&(gaps, rows): &(usize, &Vec<usize>)| Trace {
            at,
            first_row: rows.iter().copied().min().unwrap_or(0),
            points: rows.iter().map(point).collect(),
            gaps,
        };
        traces.extend(ranked.iter().take(MAX_TIMELINES_PER_COLUMN).map(trace));
    }
    traces
}

/// Tabulates each column's gaps, and its expected error beside those of the baselines.
fn errors(sheet: &Sheet, report: &Value) -> (Vec<String>, Vec<Vec<String>>) {
    let (filled, errors) = (sheet.filled, &report["expected_errors"]);
    let baselines: Vec<&String> = report["baselines"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys())
        .collect();
    let row = |(at, &column): (usize, &usize)| {
        let (name, rows) = (sheet.table.name(column), filled.values().nrows());
        let gaps = (0..rows).filter(|&row| filled.gaps()[[row, at]]).count();
        // With one column, the table's overall error is that column's error.
        let error = |by_column: &Value, whole: &Value| {
            let error = if filled.columns().len() == 1 && by_column[name].is_null() {
                whole
            } else {
                &by_column[name]
            };
            error.as_f64().map(number).unwrap_or_default()
        };
        let simple = baselines.iter().map(|&baseline| {
            error(
                &errors["baselines"][baseline],
                &report["baselines"][baseline],
            )
        });
        let share = format!("{gaps} ({:.1}%)", 100.0 * gaps as f64 / rows as f64);
        [
            name.to_owned(),
            share,
            error(&errors["columns"], &report["expected_error"]),
        ]
        .into_iter()
        .chain(simple)
        .collect()
    };
    let header = ["Column", "Gaps", "This fill"]
        .into_iter()
        .chain(baselines.iter().map(|name| name.as_str()));
    (
        header.map(String::from).collect(),
        filled
            .columns()
            .iter()
            .enumerate()
            .take(MAX_COLUMNS_LISTED)
            .map(row)
            .collect(),
    )
}

/// Writes the page. `level` is the coverage of the intervals that are drawn.
pub fn write(
    arguments: &Arguments,
    sheet: &Sheet,
    report: &Value,
    level: f64,
    path: &Path,
) -> Result<()> {
    // The table below gives these for each column.
    let mut brief = report.clone();
    for key in ["expected_errors", "baselines", "iterations", "objective"] {
        brief[key].take();
    }
    let (filled, mut page) = (
        sheet.filled,
        summary::open_page(&pictures::title(arguments), &brief),
    );
    let (header, rows) = errors(sheet, report);
    let header: Vec<&str> = header.iter().map(String::as_str).collect();
    page.wide_table(
        "Expected error, beside the simple fills' (RMSE on held-out gaps)",
        &header,
        &rows,
    );

    let wrong = filled
        .report()
        .expected_errors
        .iter()
        .flat_map(|errors| &errors.wrong);
    let wrong = Vec::from_iter(
        wrong.map(|(name, share)| vec![name.clone(), format!("{:.0}%", 100.0 * share)]),
    );
    if !wrong.is_empty() {
        page.wide_table(
            "Labels to expect wrong",
            &["Column", "Share of its fills"],
            &wrong,
        );
    }

    let clock = match filled.times() {
        Some(_) if filled.has_timestamps() => Clock::Dates,
        Some(_) => Clock::Numbers,
        None => Clock::Rows,
    };
    // Without a column of time, the series run along one of the index.
    let varies = |column: usize| {
        let mut rows =
            (0..sheet.table.rows()).filter(|&row| filled.series()[row] == filled.series()[0]);
        rows.any(|row| sheet.table.cell(row, column) != sheet.table.cell(0, column))
    };
    let labelled = filled.schema().index.iter();
    let labelled: Vec<usize> = labelled
        .filter_map(|name| sheet.table.find(name).ok()?)
        .filter(|&column| !filled.schema().time.is_empty() || !varies(column))
        .collect();
    let name = |trace: &Trace| {
        let labels = labelled
            .iter()
            .map(|&column| sheet.table.cell(trace.first_row, column));
        [sheet.table.name(filled.columns()[trace.at])]
            .into_iter()
            .chain(labels)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut traces = traces(sheet);
    let count = traces.len();
    traces.sort_by_key(|trace| std::cmp::Reverse(trace.gaps));
    traces.truncate(MAX_TIMELINES);
    traces.sort_by_key(|trace| (trace.at, trace.first_row));
    let named: Vec<(String, &[Point])> = traces
        .iter()
        .map(|trace| (name(trace), &trace.points[..]))
        .collect();
    page.gaps(&GapMap {
        traces: &named,
        clock,
    });
    if named.len() < count {
        page.warnings(&[format!(
            "only the {} series with the most gaps are drawn",
            named.len()
        )]);
    }
    for (title, points) in &named {
        page.timeline(&Timeline {
            title,
            points,
            clock,
            level,
        });
    }
    crate::complete::factors::draw(&mut page, filled.report())?;
    let mut rest = report.clone();
    rest["expected_errors"].take();
    summary::close_page(page, &rest, &filled.report().history, path)
}
