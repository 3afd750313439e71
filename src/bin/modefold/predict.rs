//! `modefold predict`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use modefold::{Factored, Model};
use ndarray::{Array2, ArrayView1, aview1};
use serde_json::{Value, json};

use crate::common::Common;
use crate::examples::{Columns, Missing};
use crate::files::atomic::check_outputs;
use crate::files::csv_writer::{Added, write_with_columns};
use crate::files::table::Table;
use crate::summary;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from fit or adapt, or from complete --save
    model: PathBuf,
    /// A table with the model's columns, in any order
    table: PathBuf,
    /// The table again, with its predictions
    #[arg(short, long, value_name = "OUT.csv")]
    output: PathBuf,
    /// What to do with a blank feature: drop leaves the prediction blank [default: stop]
    #[arg(long)]
    missing: Option<Missing>,
}

/// Either kind of model file.
pub enum Saved {
    Tasks(Box<Model>),
    Cells(Box<Factored>),
}

pub fn load(path: &Path) -> Result<Saved> {
    let cells = |error| {
        Factored::load(path)
            .map(|model| Saved::Cells(Box::new(model)))
            .map_err(|_| error)
    };
    Model::load(path)
        .map(|model| Saved::Tasks(Box::new(model)))
        .or_else(cells)
        .with_context(|| format!("cannot read {}", path.display()))
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [&arguments.model, &arguments.table])?;
    let (saved, table) = (load(&arguments.model)?, common.table(&arguments.table)?);
    let mut report = match saved {
        Saved::Tasks(model) => predict_tasks(arguments, &model, &table)?,
        Saved::Cells(model) => predict_cells(arguments, &model, &table)?,
    };
    report["rows"] = table.rows().into();
    common.print(
        &report,
        &format!(
            "{}wrote {} rows to {}",
            summary::text(&report),
            table.rows(),
            arguments.output.display()
        ),
    )
}

fn predict_tasks(arguments: &Arguments, model: &Model, table: &Table) -> Result<Value> {
    let columns = Columns::of_model(table, model)?;
    let features = columns.features(table, arguments.missing, Some(model.feature_means()))?;
    let predictions = model.predict(&columns.examples(
        table,
        &features,
        &features.rows,
        model.report().params.loss,
    )?)?;
    let on_all_rows = |values: ArrayView1<f64>| {
        let mut all = vec![f64::NAN; table.rows()];
        features
            .rows
            .iter()
            .zip(values)
            .for_each(|(&row, &value)| all[row] = value);
        all
    };
    let (probabilities, targets) = (predictions.probabilities(), model.targets());
    let mut added = Vec::new();
    for (target, own_name) in targets.iter().enumerate() {
        let name = |stem: &str| {
            if targets.len() == 1 {
                stem.to_owned()
            } else {
                format!("{stem}_{own_name}")
            }
        };
        let scores = on_all_rows(predictions.scores().column(target));
        if let Some(classes) = model.classes(target) {
            let label = |score: &f64| {
                if score.is_nan() {
                    ""
                } else {
                    classes[usize::from(*score > 0.0)]
                }
            };
            added.push((
                name("prediction"),
                Vec::new(),
                Some(scores.iter().map(label).collect::<Vec<_>>()),
            ));
            added.push((name("score"), scores, None));
            added.extend(probabilities.iter().map(|probabilities| {
                (
                    name("probability"),
                    on_all_rows(probabilities.column(target)),
                    None,
                )
            }));
        } else {
            added.push((name("prediction"), scores, None));
        }
    }
    let added: Vec<_> = added
        .iter()
        .map(|(name, numbers, labels)| {
            (
                name.as_str(),
                labels
                    .as_deref()
                    .map_or(Added::Numbers(numbers), Added::Labels),
            )
        })
        .collect();
    write_with_columns(&arguments.output, table, &added)?;
    let mut report = json!({"warnings": predictions.warnings().iter().cloned().chain(features.warning(table)).collect::<Vec<_>>()});
    if let Some(score) = predictions.score() {
        report["score"] = serde_json::to_value(score)?;
    }
    Ok(report)
}

fn predict_cells(arguments: &Arguments, model: &Factored, table: &Table) -> Result<Value> {
    let order = model.tucker().factors().len();
    let mut indices = Array2::zeros((table.rows(), order));
    if model.labels().len() != order {
        indices = crate::complete::numbered_queries(
            table,
            &model
                .tucker()
                .factors()
                .iter()
                .map(|factor| factor.nrows())
                .collect::<Vec<_>>(),
        )?
        .indices;
    }
    for (mode, (name, labels)) in model.labels().iter().enumerate().take(order) {
        let column = table.label_column(table.column(name)?, None)?;
        indices
            .column_mut(mode)
            .assign(&aview1(&column.indices_in(labels)?));
    }
    write_with_columns(
        &arguments.output,
        table,
        &[(
            "prediction",
            Added::Numbers(&model.predict(indices.view())?.to_vec()),
        )],
    )?;
    Ok(json!({"warnings": []}))
}
