//! The predictions of a saved completion: at a table's cells, or at the best that it does not list.

use anyhow::{Result, bail};
use modefold::Scorer;
use modefold::internal::folded;
use ndarray::{Array1, Array2, ArrayView2};
use serde_json::{Value, json};

use super::Arguments;
use crate::common::{Common, Solver};
use crate::files::csv_writer::{self, Added, unused_name, write_with_columns};
use crate::files::table::Table;
use crate::located::enrol;
use crate::saved::SavedCells;
use crate::usage::Usage;

/// The named columns of the `predictions` at some cells, and of any bounds.
fn columns(
    arguments: &Arguments,
    model: &SavedCells,
    indices: ArrayView2<usize>,
    predictions: Array1<f64>,
) -> Result<Vec<(&'static str, Vec<f64>)>> {
    let bounds = arguments
        .interval
        .map(|level| model.predict_interval(indices, level))
        .transpose()?;
    let values = [predictions]
        .into_iter()
        .chain(bounds.into_iter().flatten());
    Ok(["prediction", "lower", "upper"]
        .into_iter()
        .zip(values.map(|values| values.to_vec()))
        .collect())
}

pub fn run(
    arguments: &Arguments,
    common: &Common,
    mut model: SavedCells,
    table: &Table,
) -> Result<Value> {
    if let Some((count, per)) = arguments.top.zip(arguments.per.as_deref()) {
        return top(arguments, common, model, table, (count as usize, per));
    }
    let mut warnings = arguments.locating.add_sides(common, &mut model)?;
    let cells = arguments.locating.cells(&mut model, table, &mut warnings)?;
    let columns = columns(
        arguments,
        &model,
        cells.indices.view(),
        model.predict(cells.indices.view())?,
    )?;
    let added = Vec::from_iter(
        columns
            .iter()
            .map(|(name, values)| (*name, Added::Numbers(values))),
    );
    write_with_columns(&arguments.output, table, &added)?;
    let mut scorer = Scorer::default();
    for (&truth, &prediction) in cells.values.iter().flatten().zip(&columns[0].1) {
        scorer.compare(truth, prediction);
    }
    let mut report = json!({ "warnings": warnings.all() });
    if let Some(score) = scorer.score(model.report().params.bounds) {
        report["score"] = serde_json::to_value(score)?;
    }
    Ok(report)
}

fn top(
    arguments: &Arguments,
    common: &Common,
    mut model: SavedCells,
    table: &Table,
    (count, per): (usize, &str),
) -> Result<Value> {
    let mut names = Vec::from_iter(model.labels().iter().map(|mode| mode.0.clone()));
    let Some(mode) = names.iter().position(|name| folded(name) == folded(per)) else {
        bail!(Usage(format!(
            "--per names {per:?}, which is not among the model's index columns: {}",
            names.join(", ")
        )));
    };
    let mut warnings = arguments.locating.add_sides(common, &mut model)?;
    // A table of those labels alone lists no cell.
    let (wanted, listed) = if table.columns().count() == 1 {
        (
            enrol(&mut model, table, mode, &mut warnings)?,
            Array2::zeros((0, names.len())),
        )
    } else {
        let listed = arguments
            .locating
            .cells(&mut model, table, &mut warnings)?
            .indices;
        (listed.column(mode).to_vec(), listed)
    };
    let top = {
        let (control, _progress) = common.control(&Solver::default())?;
        model
            .cp("--top")?
            .top(&control, (mode, &wanted), listed.view(), count)?
    };
    let columns = columns(arguments, &model, top.indices.view(), top.values)?;
    for name in ["rank"]
        .into_iter()
        .chain(columns.iter().map(|column| column.0))
    {
        names.push(unused_name(name, &names));
    }
    let header = Vec::from_iter(names.iter().map(String::as_str));
    csv_writer::write(&arguments.output, &header, |rows| {
        for (row, (cell, &rank)) in top.indices.rows().into_iter().zip(&top.ranks).enumerate() {
            for (&index, (_, labels)) in cell.iter().zip(model.labels()) {
                rows.text(&labels[index])?;
            }
            rows.integer(Some(rank as i128))?;
            columns
                .iter()
                .try_for_each(|column| rows.number(column.1[row]))?;
            rows.end_row()?;
        }
        Ok(())
    })?;
    Ok(json!({"warnings": warnings.all(), "rows": top.ranks.len()}))
}
