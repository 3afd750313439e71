//! `modefold show`.

mod effects;
mod estimates;
mod features;
mod likeness;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use modefold::{Loss, Model};
use serde_json::{Value, json};

use self::features::{list, strongest};
use self::likeness::Likeness;
use crate::common::Common;
use crate::files::atomic::check_outputs;
use crate::files::csv_writer;
use crate::page::BarChart;
use crate::saved::{Saved, load};
use crate::summary::{self, number};

/// The text and the page cut their lists to these lengths. JSON and CSV have everything.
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

fn explain(model: &Model) -> Result<String> {
    let (names, importances, tasks) = (model.features(), model.importances(), model.tasks());
    let list = |values: &[f64], count: usize| list(&names, values, count);
    let mut text = format!(
        "\n{} tasks, {} of them with rows; {} features",
        tasks.len(),
        tasks.iter().filter(|task| task.rows > 0).count(),
        names.len()
    );
    if importances.is_empty() {
        return Ok(text + "\n" + &estimates::text(model, &tasks));
    }
    let kept = importances
        .iter()
        .filter(|&&importance| importance > 0.0)
        .count();
    text += &format!(
        ", {kept} kept\n\nStrongest features, by root mean square of the scaled weight:\n  {}\n",
        list(&importances, FEATURES_SHOWN)
    );
    text += &estimates::text(model, &tasks);
    let directions = model.directions()?;
    if !directions.is_empty() {
        text += &format!(
            "\nThe tasks differ along {} shared directions:\n",
            directions.len()
        );
    }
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
            number(task.intercept)
                + &task
                    .errors
                    .iter()
                    .map(|errors| format!(" (error {})", number(errors[0])))
                    .collect::<String>(),
            list(&task.weights, 5)
        );
    }
    if let Some(likeness) = Likeness::of(model, &tasks)? {
        text += "\nThe tasks nearest to each:\n";
        text.extend(
            likeness
                .neighbours(TASKS_SHOWN)
                .iter()
                .map(|row| format!("  {}\n", row.join(": "))),
        );
    }
    Ok(text)
}

pub fn write_page(model: &Model, report: &Value, path: &Path) -> Result<()> {
    let mut page = summary::open_page(
        &format!("A model of {}", model.targets().join(", ")),
        report,
    );
    let (names, directions, tasks) = (model.features(), model.directions()?, model.tasks());
    effects::draw(&mut page, model, FEATURES_SHOWN)?;
    estimates::draw(&mut page, model, &tasks);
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
    if let Some(likeness) = Likeness::of(model, &tasks)? {
        likeness.draw(&mut page, FEATURES_SHOWN)?;
    }
    summary::close_page(page, report, &model.report().history, path)
}

fn write_weights(model: &Model, path: &Path) -> Result<()> {
    let (names, tasks, mut header) = (model.features(), model.tasks(), model.task_columns());
    ensure!(
        tasks[0].weights.len() == names.len(),
        "a network, or a model with a kernel, has no weights on its features"
    );
    let is_by_class = model.report().params.loss == Loss::Multinomial;
    header.extend(
        (tasks[0].labels.len() > header.len() + usize::from(is_by_class)).then_some("target"),
    );
    header.extend(
        is_by_class
            .then_some("class")
            .into_iter()
            .chain(["feature", "weight"]),
    );
    header.extend(tasks[0].errors.as_ref().map(|_| "error"));
    csv_writer::write(path, &header, |rows| {
        for task in &tasks {
            let intercept =
                (!model.report().params.raw).then_some((("(intercept)", task.intercept), 0));
            let weights = names
                .iter()
                .map(String::as_str)
                .zip(task.weights.iter().copied())
                .zip(1..);
            for ((name, weight), at) in weights.chain(intercept) {
                task.labels.iter().try_for_each(|label| rows.text(label))?;
                rows.text(name)?;
                rows.number(weight)?;
                task.errors
                    .iter()
                    .try_for_each(|errors| rows.number(errors[at]))?;
                rows.end_row()?;
            }
        }
        Ok(())
    })
}

/// Adds a mixed or clustered model's estimates. Several targets get a list of noises and clusters.
fn add_estimates(model: &Model, report: &mut Value) {
    let shared = model.shared();
    if shared.is_empty() {
        return;
    }
    (report["shared"], report["variances"]) = (json!(shared), json!(model.variances()));
    let targets = model.targets().len();
    let by_target = |of: &dyn Fn(usize) -> Value| {
        if targets == 1 {
            of(0)
        } else {
            (0..targets).map(of).collect()
        }
    };
    if model.noise(0).is_some() {
        report["noise"] = by_target(&|target| json!(model.noise(target)));
    }
    if !model.clusters(0).is_empty() {
        report["clusters"] = by_target(&|target| json!(model.clusters(target)));
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs(
        arguments.output.iter().chain(&arguments.report),
        [&arguments.model],
    )?;
    let describe = |report| {
        ensure!(
            arguments.output.is_none() && arguments.report.is_none(),
            "a completion has no weights to write"
        );
        let report = serde_json::to_value(report)?;
        common.print(&report, &summary::text(&report))
    };
    let model = match load(&arguments.model)? {
        Saved::Tasks(model) => model,
        Saved::Cells(model) => return describe(model.report().clone()),
        Saved::Table(model) => return describe(model.report().clone()),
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
        return common.print(
            &report,
            &(summary::text(&report) + &effects::text(&model, FEATURES_SHOWN) + &explain(&model)?),
        );
    }
    report["features"] = model.features().into();
    report["importances"] = model.importances().into();
    if !model.effects().is_empty() {
        report["effects"] = json!(model.effects());
    }
    report["directions"] = serde_json::to_value(model.directions()?)?;
    if let Some(atoms) = model.atoms() {
        report["atoms"] = atoms.rows().into_iter().map(|atom| atom.to_vec()).collect();
    }
    add_estimates(&model, &mut report);
    report["tasks"] = serde_json::to_value(model.tasks())?;
    common.print(&report, "")
}
