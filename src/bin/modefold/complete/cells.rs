//! Completing a table of cells.

use anyhow::{Result, bail};
use modefold::{CompletionParams, Observations, Precision};
use ndarray::{ArrayD, aview1};
use serde_json::Value;

use super::output::{self, Output};
use super::{Arguments, Score, pictures};
use crate::common::{Common, Usage, draw};
use crate::files::cells::{CellColumns, Cells, Queries};
use crate::files::csv_writer::{Added, write_with_columns};
use crate::files::element::Element;
use crate::files::kind::Kind;
use crate::files::table::Table;
use crate::summary;

pub fn run(arguments: &Arguments, common: &Common) -> Result<Value> {
    let (Some(value), true) = (
        &arguments.value,
        !arguments.index.is_empty() || arguments.time.is_some(),
    ) else {
        bail!(Usage(
            "a table of cells needs --index COLS and --value COL".into()
        ));
    };
    let (table, at) = (
        common.table(&arguments.input)?,
        arguments
            .at
            .as_ref()
            .map(|path| common.table(path))
            .transpose()?,
    );
    let columns = CellColumns {
        index: &arguments.index,
        value,
        time: arguments.time.as_deref().zip(arguments.every),
    };
    let Cells {
        grid,
        indices,
        values,
        queries,
    } = Cells::from_tables(&table, at.as_ref(), &columns)?;
    let mut folds = arguments
        .solver
        .fold_column(&table)?
        .map(|(_, folds)| folds);
    if let Some(folds) = &mut folds {
        let mut valued = table
            .numbers(table.column(value)?)?
            .into_iter()
            .map(|value| !value.is_nan());
        folds.retain(|_| valued.next() == Some(true));
    }
    let mut score = Score::default();
    for name in &arguments.index {
        score
            .doubts
            .extend(table.doubtful_label(table.column(name)?));
    }
    drop(table);

    let mut given = values.clone();
    if let Some(fraction) = arguments.keep {
        given
            .iter_mut()
            .zip(draw(common.seed, 0, fraction, values.len()))
            .filter(|(_, kept)| !kept)
            .for_each(|(value, _)| *value = f64::NAN);
    }
    given.iter().for_each(|&value| score.observe(value));
    let shape = grid.shape();
    let seen = match &folds {
        Some(folds) => {
            Observations::from_cells_in_folds(&shape, indices.view(), aview1(&given), folds)?
        }
        None => Observations::from_cells(&shape, indices.view(), aview1(&given))?,
    };
    let seen = seen.with_labels(
        grid.modes
            .iter()
            .map(|mode| (mode.name.clone(), mode.labels.clone()))
            .collect(),
    );
    let names: Vec<&str> = grid.modes.iter().map(|mode| mode.name.as_str()).collect();
    let params = arguments.params(&names, None)?;
    if let Some((at, queries)) = at.zip(queries) {
        drop((indices, values, given));
        return predict(arguments, common, params, &seen, &at, &queries, score);
    }
    [&arguments.output]
        .into_iter()
        .chain(&arguments.outliers)
        .try_for_each(|path| output::check(path, &shape))?;

    let completed = {
        let (completion, _progress) = arguments.completion(common, params)?;
        completion.fit_observations::<f64>(&seen)?
    };
    let (array, mut observed) = (completed.array(), ArrayD::from_elem(shape.clone(), false));
    let rows = || {
        indices
            .rows()
            .into_iter()
            .map(|index| index.to_vec())
            .zip(values.iter().zip(&given))
    };
    for (index, (&truth, given)) in rows() {
        match given.is_nan() {
            true => score.compare(truth, array[&index[..]]),
            false => observed[&index[..]] = true,
        }
    }
    let report = score.attach(completed.report())?;
    let element = if common.precision == Some(Precision::F64) {
        Element::F64
    } else {
        Element::F32
    };
    let output = Output {
        elements: [element, Element::U8],
        rate: Default::default(),
        grid: Some(&grid),
    };
    output.write(&arguments.output, array, || observed.clone())?;
    if let Some((path, outliers)) = arguments.outliers.as_ref().zip(completed.outliers()) {
        output.write_outliers(path, outliers, || observed.clone())?;
    }
    if arguments.solver.report.is_some() {
        let mut truth = ArrayD::from_elem(shape, f64::NAN);
        rows().for_each(|(index, (&value, _))| truth[&index[..]] = value);
        pictures::write_page(
            arguments,
            &report,
            &completed,
            truth.view(),
            observed.view(),
            &names,
        )?;
    }
    Ok(report)
}

/// Writes the rows of `--at` with their predictions.
pub fn predict(
    arguments: &Arguments,
    common: &Common,
    params: CompletionParams,
    seen: &Observations,
    at: &Table,
    queries: &Queries,
    mut score: Score,
) -> Result<Value> {
    if Kind::of(&arguments.output)? != Kind::Table {
        bail!(Usage(
            "with --at, the output is a table: name a .csv file".into()
        ));
    }
    let (predictions, fitted) = {
        let (completion, _progress) = arguments.completion(common, params)?;
        if let Some(path) = &arguments.save {
            let model = completion.fit_factored(seen)?;
            model.save(path)?;
            (
                model.predict(queries.indices.view())?.to_vec(),
                model.report().clone(),
            )
        } else {
            let predicted = completion.predict(seen, queries.indices.view())?;
            (predicted.values().to_vec(), predicted.report().clone())
        }
    };
    queries
        .values
        .iter()
        .flatten()
        .zip(&predictions)
        .for_each(|(&truth, &prediction)| score.compare(truth, prediction));
    write_with_columns(
        &arguments.output,
        at,
        &[("prediction", Added::Numbers(&predictions))],
    )?;
    let report = score.attach(&fitted)?;
    if let Some(path) = &arguments.solver.report {
        let mut page = summary::open_page(&pictures::title(arguments), &report);
        if let Some(truth) = &queries.values {
            summary::scatter_chart(
                &mut page,
                "Predictions at the cells asked for",
                truth,
                &predictions,
            )?;
        }
        summary::close_page(page, &report, &fitted.history, path)?;
    }
    Ok(report)
}
