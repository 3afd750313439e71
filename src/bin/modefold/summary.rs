//! Renders a JSON report as text for the terminal, and as an HTML page.

use anyhow::Result;
use modefold::{Iteration, Schema};
use serde_json::Value;

use crate::page::{Chart, Mark, Page, Series};

/// Formats a number to about four significant digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if !(1e-3..1e9).contains(&size) => format!("{value:.3e}"),
        size => format!(
            "{value:.*}",
            (3.0 - size.log10().floor()).clamp(1.0, 6.0) as usize
        ),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(float) if float.is_f64() => number(float.as_f64().unwrap_or_default()),
        Value::Object(fields) if fields.contains_key("blend") => {
            let part = |part: &Value| {
                format!(
                    "{:.2} of ({})",
                    part["weight"].as_f64().unwrap_or_default(),
                    describe(&part["params"])
                )
            };
            fields["blend"]
                .as_array()
                .into_iter()
                .flatten()
                .map(part)
                .collect::<Vec<_>>()
                .join(" + ")
        }
        Value::Array(items)
            if items.len() > 3
                && items
                    .iter()
                    .all(|item| item.is_string() && *item == items[0]) =>
        {
            format!("all {}", describe(&items[0]))
        }
        Value::Array(items) => items.iter().map(describe).collect::<Vec<_>>().join(","),
        Value::Object(fields) => fields
            .iter()
            .filter(|field| field.0 != "schema")
            .map(
                |(key, value)| match value.as_array().is_some_and(Vec::is_empty) {
                    true => format!("{key} none"),
                    false => format!("{key} {}", describe(value)),
                },
            )
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}

/// Summarises a blend by each penalty's total weight, since its full settings would fill a screen.
fn shares(blend: &Value) -> String {
    let mut shares: Vec<(String, f64)> = Vec::new();
    for part in blend.as_array().into_iter().flatten() {
        let (penalty, weight) = (
            describe(
                part["params"]
                    .get("penalty")
                    .unwrap_or(&part["params"]["model"]),
            ),
            part["weight"].as_f64().unwrap_or_default(),
        );
        match shares.iter_mut().find(|share| share.0 == penalty) {
            Some(share) => share.1 += weight,
            None => shares.push((penalty, weight)),
        }
    }
    let shares: Vec<String> = shares
        .iter()
        .map(|(penalty, weight)| format!("{:.0}% {penalty}", 100.0 * weight))
        .collect();
    format!(
        "a blend of {} fits: {}",
        blend.as_array().map_or(0, Vec::len),
        shares.join(", ")
    )
}

/// Returns the main entries of a report as (label, text), skipping those that it lacks.
pub fn facts(report: &Value) -> Vec<(&'static str, String)> {
    let entries = [
        ("status", "/status"),
        ("cells filled", "/table/filled"),
        ("cells left", "/table/left"),
        ("spikes replaced", "/table/repaired/spike"),
        ("stuck readings", "/table/repaired/stuck"),
        ("settings", "/params"),
        ("iterations", "/iterations"),
        ("objective", "/objective"),
        ("duality gap", "/duality_gap"),
        ("log likelihood", "/log_likelihood"),
        ("new tasks", "/new_tasks"),
        ("bytes", "/bytes"),
        ("ratio", "/ratio"),
        ("PSNR", "/psnr"),
        ("relative error", "/error"),
        ("greatest error", "/max_error"),
        ("ranks", "/ranks"),
        ("components", "/soundness"),
        ("validated error", "/expected_error"),
        ("latest rows", "/latest_error"),
        ("by kind of gap", "/expected_errors/gaps"),
        ("share wrong", "/expected_errors/wrong"),
        ("baselines", "/baselines"),
        ("score", "/score"),
        ("notes", "/notes"),
        ("device", "/device/name"),
        ("seconds", "/seconds"),
        ("of which", "/timings"),
    ];
    let fact = |(name, pointer): (&'static str, &str)| {
        let value = report.pointer(pointer)?;
        let each = |between: &str| {
            value
                .as_array()
                .into_iter()
                .flatten()
                .map(describe)
                .collect::<Vec<_>>()
                .join(between)
        };
        let text = match pointer {
            "/table/left" if value == 0 => String::new(),
            "/timings" => {
                let parts = value.as_object().into_iter().flatten();
                let parts =
                    parts.filter(|part| part.1.as_f64().is_some_and(|seconds| seconds >= 5e-4));
                let parts: Vec<_> = parts
                    .map(|(name, seconds)| format!("{name} {}", describe(seconds)))
                    .collect();
                parts.join(", ")
            }
            // Models are compared by differences, so these keep their decimals at any size.
            "/log_likelihood" => {
                let [value, aic, bic] = [value, &report["aic"], &report["bic"]]
                    .map(|it| it.as_f64().unwrap_or_default());
                let is_restricted =
                    report["params"]["loss"] == "squared" && report["params"]["likelihood"] != "ml";
                let kind = if is_restricted { " (REML)" } else { "" };
                format!(
                    "{value:.2}{kind}, with {} parameters; AIC {aic:.1}, BIC {bic:.1}",
                    report["parameters"]
                )
            }
            "/notes" => each(". "),
            "/latest_error" => format!(
                "{} {}, on the {} from {}",
                describe(&value["error"]),
                describe(&report["metric"]),
                value["rows"],
                describe(&value["since"])
            ),
            "/expected_error" => format!(
                "{} {}",
                describe(value),
                report["metric"].as_str().unwrap_or("rmse")
            ),
            _ => value.get("blend").map_or_else(|| describe(value), shares),
        };
        Some((name, text)).filter(|fact| !fact.1.is_empty())
    };
    let schema = serde_json::from_value(report["params"]["schema"].clone()).ok();
    let reading = schema.iter().flat_map(|schema: &Schema| {
        [
            (
                "read as",
                format!(
                    "{} ({})",
                    schema.describe_layout(),
                    schema.modes.join(" x ")
                ),
            ),
            ("columns", schema.describe_kinds()),
            ("first guesses", schema.describe_guesses()),
        ]
    });
    reading
        .filter(|fact| !fact.1.is_empty())
        .chain(entries.into_iter().filter_map(fact))
        .collect()
}

pub fn text(report: &Value) -> String {
    facts(report)
        .iter()
        .map(|(name, value)| format!("{name:<16}{value}\n"))
        .collect()
}

/// Formats rows of text in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("{cell:<width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

/// A page that opens with the report's facts and warnings.
pub fn open_page(title: &str, report: &Value) -> Page {
    let mut page = Page::new(title);
    page.facts(&facts(report));
    page.warnings(
        &report["warnings"]
            .as_array()
            .into_iter()
            .flatten()
            .map(describe)
            .collect::<Vec<_>>(),
    );
    page
}

/// Adds convergence and validation, and writes the page.
pub fn close_page(
    mut page: Page,
    report: &Value,
    history: &[Iteration],
    path: &std::path::Path,
) -> Result<()> {
    if let Some(candidates) = report["validation"].as_array() {
        let row = |candidate: &Value| {
            let mut row = ["round", "params", "error"].map(|key| describe(&candidate[key]));
            if let Some(soundness) = candidate.get("soundness") {
                row[1] += &format!("; {}", describe(soundness));
            }
            row.to_vec()
        };
        let winner = candidates
            .iter()
            .rposition(|candidate| candidate["error"] == report["expected_error"]);
        page.table(
            "Validation",
            &[
                "Round",
                "Settings",
                &format!("Held-out {}", report["metric"].as_str().unwrap_or("error")),
            ],
            &candidates.iter().map(row).collect::<Vec<_>>(),
            winner,
        );
    }
    if let Some(columns) = report["expected_errors"]["columns"]
        .as_object()
        .filter(|columns| !columns.is_empty())
    {
        let mut rows: Vec<_> = columns
            .iter()
            .map(|(name, error)| vec![name.clone(), describe(error)])
            .collect();
        rows.sort_by(|a, b| natord::compare(&a[0], &b[0]));
        page.table(
            "Expected error by column",
            &["Column", "Error"],
            &rows,
            None,
        );
    }
    if !history.is_empty() {
        let line = |name: &str, residual: fn(&Iteration) -> f64| Series {
            name: name.into(),
            points: history
                .iter()
                .map(|iteration| (iteration.number as f64, residual(iteration)))
                .collect(),
            mark: Mark::Line,
        };
        let series = vec![
            line("primal", |iteration| iteration.primal),
            line("dual", |iteration| iteration.dual),
        ];
        page.chart(&Chart {
            title: "Convergence",
            x_label: "iteration",
            y_label: "relative residual",
            log_y: true,
            series,
            ..Chart::default()
        })?;
    }
    crate::files::atomic::write(path, |file| {
        Ok(std::io::Write::write_all(file, page.html().as_bytes())?)
    })
}

/// Plots singular values, with one line for each named matrix.
pub fn spectra_chart(page: &mut Page, title: &str, spectra: Vec<(String, Vec<f64>)>) -> Result<()> {
    let line = |(name, values): (String, Vec<f64>)| Series {
        name,
        points: (1..).map(f64::from).zip(values).collect(),
        mark: Mark::Line,
    };
    let series = spectra.into_iter().map(line).collect();
    page.chart(&Chart {
        title,
        x_label: "index",
        y_label: "singular value",
        log_y: true,
        series,
        ..Chart::default()
    })
}

/// Plots predictions against true values, subsampled to at most 1,500 points.
pub fn scatter_chart(
    page: &mut Page,
    title: &str,
    truth: &[f64],
    predictions: &[f64],
) -> Result<()> {
    let points = truth
        .iter()
        .copied()
        .zip(predictions.iter().copied())
        .step_by(truth.len() / 1500 + 1)
        .collect();
    let series = vec![Series {
        name: "rows".into(),
        points,
        mark: Mark::Points,
    }];
    page.chart(&Chart {
        title,
        x_label: "actual",
        y_label: "predicted",
        series,
        ..Chart::default()
    })
}
