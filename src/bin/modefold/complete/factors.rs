//! The components of a completion, as a folder of tables and on the page.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use modefold::{CompletionParams, Factors, Report};
use ndarray::Dimension;

use super::arguments::Arguments;
use crate::files::atomic::check_outputs;
use crate::files::csv_writer::{self, unused_name};
use crate::page::{Chart, Mark, Page, Series};

/// The chart palette has this many colours.
const MAX_COMPONENTS_DRAWN: usize = 7;
const MAX_POINTS: usize = 1000;
/// A mode with at most this many labels also gets a table of its loadings.
const MAX_LABELS_LISTED: usize = 30;

/// Fails now, rather than after a long solve, if the folder cannot be made.
pub fn check_folder(folder: &Path) -> Result<()> {
    ensure!(
        folder.is_dir() || !folder.exists(),
        "cannot write factors to {}: it is not a folder",
        folder.display()
    );
    match folder.is_dir() {
        true => Ok(()),
        false => check_outputs([&folder.to_owned()], []),
    }
}

fn component(at: usize) -> String {
    format!("component{}", at + 1)
}

/// The paths for the weights, the core and each mode. Names are sanitised to stay in the folder.
fn paths(folder: &Path, factors: &Factors) -> Vec<PathBuf> {
    let mut stems = vec!["weights".to_owned(), "core".to_owned()];
    for (name, _) in factors.modes() {
        let safe = |letter: char| {
            if letter.is_alphanumeric() || " -_".contains(letter) {
                letter
            } else {
                '_'
            }
        };
        let stem: String = name.chars().take(60).map(safe).collect();
        stems.push(unused_name(&stem, &stems));
    }
    stems
        .iter()
        .map(|stem| folder.join(format!("{stem}.csv")))
        .collect()
}

/// Writes the folder of `--factors`, if there is one.
pub fn write(arguments: &Arguments, report: &Report<CompletionParams>) -> Result<()> {
    let Some((folder, factors)) = arguments.factors.as_ref().zip(report.factors.as_ref()) else {
        return Ok(());
    };
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let (paths, core) = (paths(folder, factors), factors.core());
    let written = paths
        .iter()
        .enumerate()
        .filter(|&(at, _)| at != 1 || core.is_some());
    check_outputs(
        arguments.outputs().chain(written.map(|(_, path)| path)),
        arguments.inputs(),
    )?;

    let names: Vec<&str> = factors.modes().iter().map(|mode| mode.0.as_str()).collect();
    // A CP model has the same weights in every mode, so its file has no mode column.
    let (first_column, modes_listed) = if core.is_some() {
        (0, names.len().max(1))
    } else {
        (1, 1)
    };
    csv_writer::write(
        &paths[0],
        &["mode", "component", "weight"][first_column..],
        |rows| {
            for (name, weights) in names.iter().zip(factors.weights()).take(modes_listed) {
                for (at, &weight) in weights.iter().enumerate() {
                    [*name, &component(at)][first_column..]
                        .iter()
                        .try_for_each(|text| rows.text(text))?;
                    rows.number(weight)?;
                    rows.end_row()?;
                }
            }
            Ok(())
        },
    )?;
    if let Some(core) = core {
        let value = unused_name("value", &names);
        csv_writer::write(&paths[1], &[&names[..], &[&value]].concat(), |rows| {
            core.indexed_iter().try_for_each(|(index, &entry)| {
                index
                    .slice()
                    .iter()
                    .try_for_each(|&at| rows.text(&component(at)))?;
                rows.number(entry)?;
                rows.end_row()
            })
        })?;
    }
    for (((name, labels), loadings), path) in factors
        .modes()
        .iter()
        .zip(factors.loadings())
        .zip(&paths[2..])
    {
        let components: Vec<String> = (0..loadings.ncols()).map(component).collect();
        let header: Vec<&str> = [name]
            .into_iter()
            .chain(&components)
            .map(String::as_str)
            .collect();
        csv_writer::write(path, &header, |rows| {
            labels
                .iter()
                .zip(loadings.rows())
                .try_for_each(|(label, row)| {
                    rows.text(label)?;
                    row.iter().try_for_each(|&loading| rows.number(loading))?;
                    rows.end_row()
                })
        })?;
    }
    Ok(())
}

/// Draws the strongest components along each mode, against its labels if they are numbers.
pub fn draw(page: &mut Page, report: &Report<CompletionParams>) -> Result<()> {
    let modes = report
        .factors
        .iter()
        .flat_map(|factors| factors.modes().iter().zip(factors.loadings()));
    for ((name, labels), loadings) in modes {
        let (title, drawn) = (
            format!("Loadings of {name}"),
            loadings.ncols().min(MAX_COMPONENTS_DRAWN),
        );
        let numbers: Option<Vec<f64>> = labels.iter().map(|label| label.parse().ok()).collect();
        let is_numbered = numbers.is_some();
        let places = numbers.unwrap_or_else(|| (0..labels.len()).map(|at| at as f64).collect());
        let series = |at: usize| {
            let points = places.iter().copied().zip(loadings.column(at).to_vec());
            Series {
                name: component(at),
                points: points.step_by(labels.len().div_ceil(MAX_POINTS)).collect(),
                mark: if is_numbered && places.is_sorted() {
                    Mark::Line
                } else {
                    Mark::Points
                },
            }
        };
        page.chart(&Chart {
            title: &title,
            x_label: name,
            y_label: "loading",
            series: (0..drawn).map(series).collect(),
            ..Chart::default()
        })?;
        if !is_numbered && labels.len() <= MAX_LABELS_LISTED {
            let numbers: Vec<String> = (1..=drawn).map(|at| at.to_string()).collect();
            let header: Vec<&str> = [name]
                .into_iter()
                .chain(&numbers)
                .map(String::as_str)
                .collect();
            let row = |(label, row): (&String, ndarray::ArrayView1<f64>)| {
                let loadings = row
                    .iter()
                    .take(drawn)
                    .map(|loading| format!("{loading:.3}"));
                [label.clone()].into_iter().chain(loadings).collect()
            };
            page.table(
                &title,
                &header,
                &labels
                    .iter()
                    .zip(loadings.rows())
                    .map(row)
                    .collect::<Vec<_>>(),
                None,
            );
        }
    }
    Ok(())
}
