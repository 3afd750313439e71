//! `modefold show`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use modefold::Model;
use serde_json::Value;

use crate::common::Common;
use crate::files::atomic::check_outputs;
use crate::files::csv_writer;
use crate::page::BarChart;
use crate::predict::{Saved, load};
use crate::summary::{self, number};

/// How much of each list the text and the page give. JSON and CSV have everything.
const FEATURES_SHOWN: usize = 15;
const DIRECTIONS_SHOWN: usize = 3;
const TASKS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from fit or adapt, or from complete --save
    model: PathBuf,
    /// Write one row for each task and feature
    #[arg(short, long, value_name = "WEIGHTS.csv")]
    output: Option<PathBuf>,
    /// Write a self-contained page of pictures
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

/// The `count` largest in size, with their names. Zeros are left out.
fn strongest(names: &[String], values: &[f64], count: usize) -> Vec<(String, f64)> {
    let mut pairs: Vec<(String, f64)> = names
        .iter()
        .cloned()
        .zip(values.iter().copied())
        .filter(|pair| pair.1 != 0.0)
        .collect();
    pairs.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    pairs.truncate(count);
    pairs
}

fn explain(model: &Model) -> Result<String> {
    let (names, importances, tasks) = (model.features(), model.importances(), model.tasks());
    let list = |values: &[f64], count: usize| {
        strongest(&names, values, count)
            .iter()
            .map(|(name, value)| format!("{name} {}", number(*value)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut text = format!(
        "\n{} tasks, {} of them with rows; {} features",
        tasks.len(),
        tasks.iter().filter(|task| task.rows > 0).count(),
        names.len()
    );
    if importances.is_empty() {
        return Ok(text);
    }
    let kept = importances
        .iter()
        .filter(|&&importance| importance > 0.0)
        .count();
    text += &format!(
        ", {kept} kept\n\nStrongest features, by root mean square of the scaled weight:\n  {}\n",
        list(&importances, FEATURES_SHOWN)
    );
    let directions = model.directions()?;
    text += &format!(
        "\nThe tasks differ along {} shared directions:\n",
        directions.len()
    );
    for direction in directions.iter().take(DIRECTIONS_SHOWN) {
        text += &format!(
            "  strength {}: {}\n",
            number(direction.strength),
            list(&direction.loadings, 5)
        );
    }
    text += "\nThe first tasks (-o writes all):\n";
    for task in tasks.iter().take(TASKS_SHOWN) {
        text += &format!(
            "  {} ({} rows): intercept {}, {}\n",
            task.labels.join("/"),
            task.rows,
            number(task.intercept),
            list(&task.weights, 5)
        );
    }
    Ok(text)
}

pub fn write_page(model: &Model, report: &Value, path: &Path) -> Result<()> {
    let mut page = summary::open_page(
        &format!("A model of {}", model.targets().join(", ")),
        report,
    );
    let (names, directions) = (model.features(), model.directions()?);
    if !model.importances().is_empty() {
        page.bars(&BarChart {
            title: "Strongest features",
            bars: strongest(&names, &model.importances(), FEATURES_SHOWN),
        });
    }
    for (rank, direction) in directions.iter().take(DIRECTIONS_SHOWN).enumerate() {
        let title = format!(
            "Learned feature {}, of strength {}",
            rank + 1,
            number(direction.strength)
        );
        page.bars(&BarChart {
            title: &title,
            bars: strongest(&names, &direction.loadings, FEATURES_SHOWN),
        });
    }
    if !directions.is_empty() {
        summary::spectra_chart(
            &mut page,
            "Spectrum of the tasks' own weights",
            vec![(
                "features".into(),
                directions
                    .iter()
                    .map(|direction| direction.strength)
                    .collect(),
            )],
        )?;
    }
    summary::close_page(page, report, &model.report().history, path)
}

fn write_weights(model: &Model, path: &Path) -> Result<()> {
    let (names, tasks, mut header) = (model.features(), model.tasks(), model.task_columns());
    ensure!(
        tasks[0].weights.len() == names.len(),
        "a model with a kernel has no weights on its features"
    );
    header.extend(
        (tasks[0].labels.len() > header.len())
            .then_some("target")
            .into_iter()
            .chain(["feature", "weight"]),
    );
    csv_writer::write(path, &header, |rows| {
        for task in &tasks {
            let intercept = (!model.report().params.raw).then_some(("(intercept)", task.intercept));
            for (name, weight) in names
                .iter()
                .map(String::as_str)
                .zip(task.weights.iter().copied())
                .chain(intercept)
            {
                task.labels.iter().try_for_each(|label| rows.text(label))?;
                rows.text(name)?;
                rows.number(weight)?;
                rows.end_row()?;
            }
        }
        Ok(())
    })
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs(
        arguments.output.iter().chain(&arguments.report),
        [&arguments.model],
    )?;
    let model = match load(&arguments.model)? {
        Saved::Tasks(model) => model,
        Saved::Cells(model) => {
            ensure!(
                arguments.output.is_none() && arguments.report.is_none(),
                "a completion has no weights to write"
            );
            let report = serde_json::to_value(model.report())?;
            return common.print(&report, &summary::text(&report));
        }
    };
    let mut report = serde_json::to_value(model.report())?;
    arguments
        .output
        .iter()
        .try_for_each(|path| write_weights(&model, path))?;
    arguments
        .report
        .iter()
        .try_for_each(|path| write_page(&model, &report, path))?;
    if !common.json {
        return common.print(&report, &(summary::text(&report) + &explain(&model)?));
    }
    report["features"] = model.features().into();
    report["importances"] = model.importances().into();
    report["directions"] = serde_json::to_value(model.directions()?)?;
    if let Some(atoms) = model.atoms() {
        report["atoms"] = atoms.rows().into_iter().map(|atom| atom.to_vec()).collect();
    }
    report["tasks"] = serde_json::to_value(model.tasks())?;
    common.print(&report, "")
}
