//! `modefold predict`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::civil::Time;
use modefold::Model;
use modefold::internal::may_be_moment;
use modefold::table::{Cells, Every};
use ndarray::{Array2, ArrayView1, aview1, s};
use serde_json::{Value, json};

use crate::common::{Common, parse_fraction};
use crate::complete::wide;
use crate::examples::{Columns, Missing};
use crate::files::atomic::check_outputs;
use crate::files::csv_writer::{Added, write_with_columns};
use crate::files::table::Table;
use crate::saved::{Saved, SavedCells, load};
use crate::summary;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from fit or adapt, or from complete --save
    model: PathBuf,
    /// A table with the model's columns, in any order
    table: PathBuf,
    /// The table again, with its predictions or fills
    #[arg(short, long, value_name = "OUT.csv")]
    output: PathBuf,
    /// What to do with a blank feature: drop leaves the prediction blank
    #[arg(long, value_enum, default_value_t)]
    missing: Missing,
    /// Add lower and upper, which hold a new observation, or a class's probability, with this chance
    #[arg(long, value_name = "LEVEL", value_parser = parse_fraction)]
    interval: Option<f64>,
    /// For a model saved with --time, the column of timestamps [default: the only one]
    #[arg(long, value_name = "COL")]
    time: Option<String>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [&arguments.model, &arguments.table])?;
    let saved = load(&arguments.model)?;
    let (table, bytes) = match saved {
        Saved::Table(_) => common.table_with_text(&arguments.table)?,
        _ => (common.table(&arguments.table)?, Vec::new()),
    };
    let mut report = match saved {
        Saved::Tasks(model) => predict_tasks(arguments, common, &model, &table)?,
        Saved::Cells(model) => predict_cells(arguments, &model, &table)?,
        Saved::Table(model) => wide::predict::run(
            &model,
            common,
            (&table, &bytes),
            [&arguments.table, &arguments.output],
            arguments.interval,
        )?,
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

fn predict_tasks(
    arguments: &Arguments,
    common: &Common,
    model: &Model,
    table: &Table,
) -> Result<Value> {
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

fn predict_cells(arguments: &Arguments, model: &SavedCells, table: &Table) -> Result<Value> {
    let (shape, order) = (model.shape(), model.shape().len());
    let mut indices = Array2::zeros((table.rows(), order));
    if model.labels().len() != order {
        indices = crate::complete::numbered_queries(table, &shape)?.indices;
    }
    let mut plain = &model.labels()[..order.min(model.labels().len())];
    if let [others @ .., (day, days), (slot, slots)] = plain
        && [day, slot] == ["day", "slot"]
        && (arguments.time.is_some() || table.find(day)?.is_none() || table.find(slot)?.is_none())
        && let Some(folded) = fold_timestamps(arguments, table, others, [days, slots])?
    {
        indices
            .slice_mut(s![.., others.len()..plain.len()])
            .assign(&folded);
        plain = others;
    }
    for (mode, (name, labels)) in plain.iter().enumerate() {
        let column = table.label_column(table.column(name)?, None)?;
        indices
            .column_mut(mode)
            .assign(&aview1(&column.indices_in(labels)?));
    }
    let mut outputs = vec![model.predict(indices.view())?.to_vec()];
    if let Some(level) = arguments.interval {
        outputs.extend(
            model
                .predict_interval(indices.view(), level)?
                .map(|bound| bound.to_vec()),
        );
    }
    let names = ["prediction", "lower", "upper"].into_iter();
    let columns: Vec<_> = names
        .zip(outputs.iter().map(|values| Added::Numbers(values)))
        .collect();
    write_with_columns(&arguments.output, table, &columns)?;
    Ok(json!({"warnings": []}))
}

/// Returns each row's day and slot indices, or `None` if the model was not fitted with `--time`.
fn fold_timestamps(
    arguments: &Arguments,
    table: &Table,
    others: &[(String, Vec<String>)],
    known: [&[String]; 2],
) -> Result<Option<Array2<usize>>> {
    let Ok(starts) = known[1]
        .iter()
        .map(|start| start.parse())
        .collect::<Result<Vec<Time>, _>>()
    else {
        return Ok(None);
    };
    let every: Every = match starts[..] {
        [first, second, ..] => format!("{}s", second.duration_since(first).as_secs()).parse()?,
        _ => "1d".parse()?,
    };
    let index = others
        .iter()
        .map(|(name, _)| table.label_column(table.column(name)?, None));
    let index = index.collect::<Result<Vec<_>>>()?;
    let fold = |column: usize| -> Result<_> {
        Ok((
            column,
            Cells::in_time(&index, &table.label_column(column, None)?, every)?,
        ))
    };
    let (column, cells) = match &arguments.time {
        Some(name) => fold(table.column(name)?)?,
        None => {
            let is_mode = |column| {
                others
                    .iter()
                    .any(|(name, _)| table.column(name).ok() == Some(column))
            };
            let free = table.columns().filter(|&column| !is_mode(column));
            // `2024-01` or `20240131` is likelier a label, so such a column must be named.
            let stamped = free.filter(|&column| may_be_moment(table.cell(0, column)));
            let mut timed: Vec<_> = stamped.flat_map(fold).collect();
            let only = timed.pop().filter(|_| timed.is_empty());
            only.context("the model needs one column of timestamps; name it with --time")?
        }
    };
    let places = [0, 1].map(|part| {
        let place = |label| {
            known[part]
                .binary_search(label)
                .ok()
                .or((part == 1 && starts.len() == 1).then_some(0))
        };
        cells.modes()[others.len() + part]
            .1
            .iter()
            .map(place)
            .collect::<Vec<_>>()
    });
    let mut folded = cells.indices().slice(s![.., others.len()..]).to_owned();
    for ((row, part), index) in folded.indexed_iter_mut() {
        *index = places[part][*index].with_context(|| {
            let [first, last] =
                [known[part].first(), known[part].last()].map(|end| end.map_or("", String::as_str));
            format!(
                "{}: the model knows only {first} to {last}",
                table.place(row, column)
            )
        })?;
    }
    Ok(Some(folded))
}
