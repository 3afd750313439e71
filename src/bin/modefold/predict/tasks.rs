//! The predictions of a multi-task model.

use anyhow::Result;
use modefold::Model;
use ndarray::ArrayView1;
use serde_json::{Value, json};

use super::Arguments;
use crate::common::Common;
use crate::examples::Columns;
use crate::files::csv_writer::{Added, write_with_columns};
use crate::files::table::Table;

pub fn run(arguments: &Arguments, common: &Common, model: &Model, table: &Table) -> Result<Value> {
    let columns = Columns::of_model(table, model)?;
    let features = columns.features(table, arguments.missing, Some(model.feature_means()))?;
    let device = match model.report().params.kernel {
        None | Some(modefold::Kernel::Linear) => modefold::Device::cpu(),
        Some(_) => common.device()?,
    };
    let predictions = model.predict_on(
        &device,
        &columns.examples(table, &features, &features.rows, model.report().params.loss)?,
    )?;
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
    let bounds = arguments
        .interval
        .map(|level| predictions.interval(level))
        .transpose()?;
    let (mut added, mut bound_columns) = (Vec::new(), 0..);
    for (target, target_name) in targets.iter().enumerate() {
        let name = |stem: &str| {
            if targets.len() == 1 {
                stem.to_owned()
            } else {
                format!("{stem}_{target_name}")
            }
        };
        let numbers = |name: String, values: ArrayView1<f64>| (name, on_all_rows(values), None);
        let mut next_bounds = |suffix: &str| {
            let column = bound_columns.next().unwrap_or_default();
            let ends = ["lower", "upper"].into_iter().zip(bounds.iter().flatten());
            ends.map(|(end, bounds)| numbers(name(end) + suffix, bounds.column(column)))
                .collect::<Vec<_>>()
        };
        let (scores, is_two_class) = (predictions.scores(), model.classes(target).is_some());
        let Some(labels) = model.labels(target) else {
            added.push(numbers(name("prediction"), scores.column(target)));
            added.extend(next_bounds(""));
            continue;
        };
        let label = |score: f64| match score {
            _ if score.is_nan() => "",
            _ if is_two_class && score > 0.0 => labels[1],
            _ if is_two_class => labels[0],
            class => labels[class as usize],
        };
        let predicted: Vec<&str> = on_all_rows(scores.column(target))
            .into_iter()
            .map(label)
            .collect();
        added.push((name("prediction"), Vec::new(), Some(predicted)));
        if is_two_class {
            added.push(numbers(name("score"), scores.column(target)));
            added.extend(
                probabilities
                    .iter()
                    .map(|matrix| numbers(name("probability"), matrix.column(target))),
            );
            added.extend(next_bounds(""));
        } else if let Some(by_class) = predictions.class_probabilities(target) {
            for (label, column) in labels.iter().zip(by_class.columns()) {
                added.push(numbers(format!("{}_{label}", name("probability")), column));
                added.extend(next_bounds(&format!("_{label}")));
            }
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
