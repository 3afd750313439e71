//! Completing an array or an image that is in memory.

use anyhow::{Result, ensure};
use modefold::{Observations, Precision};
use ndarray::{Array2, ArrayD, Zip};
use serde_json::Value;

use super::output::{self, Number, Output};
use super::{Arguments, Score, cells, mask, pictures};
use crate::common::Common;
use crate::files::cells::Queries;
use crate::files::element::Element;
use crate::files::table::Table;

pub fn run<T: Number>(
    arguments: &Arguments,
    common: &Common,
    values: ArrayD<T>,
    element: Element,
) -> Result<Value> {
    let shape = values.shape();
    let masked = arguments.mask.is_some() || arguments.keep.is_some();
    let kept = masked
        .then(|| {
            mask::spread(
                mask::read(arguments, shape)?,
                shape,
                arguments.keep,
                common.seed,
                0,
            )
        })
        .transpose()?;
    let seen = match &kept {
        Some(kept) => Observations::from_masked(values.view(), kept.view())?,
        None => Observations::from_array(values.view()),
    };
    let params = arguments.params(&[], element.integer_range())?;
    if let Some(path) = &arguments.at {
        let table = common.table(path)?;
        return cells::predict(
            arguments,
            common,
            params,
            &seen,
            &table,
            &numbered_queries(&table, shape)?,
            Score::default(),
        );
    }
    [&arguments.output]
        .into_iter()
        .chain(&arguments.outliers)
        .try_for_each(|path| output::check(path, shape))?;

    let completed = {
        let (completion, _progress) = arguments.completion(common, params)?;
        completion.fit_observations::<T>(&seen)?
    };
    let mut score = Score::default();
    if let Some(kept) = &kept {
        score.add(values.view(), kept.view(), completed.array());
    }
    let report = score.attach(completed.report())?;

    let observed = || {
        let mut observed = values.mapv(|value| !value.into().is_nan());
        kept.iter().for_each(|kept| {
            Zip::from(&mut observed)
                .and(kept)
                .for_each(|observed, &kept| *observed &= kept)
        });
        observed
    };
    let wide = matches!(element, Element::F64 | Element::LongDouble)
        || common.precision == Some(Precision::F64);
    let output = Output {
        elements: [if wide { Element::F64 } else { Element::F32 }, element],
        rate: Default::default(),
        grid: None,
    };
    output.write(&arguments.output, completed.array(), observed)?;
    if let Some((path, outliers)) = arguments.outliers.as_ref().zip(completed.outliers()) {
        output.write_outliers(path, outliers, observed)?;
    }
    if arguments.solver.report.is_some() {
        pictures::write_page(
            arguments,
            &report,
            &completed,
            values.view(),
            observed().view(),
            &[],
        )?;
    }
    Ok(report)
}

/// The cells of an array that `--at` lists: a column of indices for each mode, then perhaps values.
pub fn numbered_queries(table: &Table, shape: &[usize]) -> Result<Queries> {
    let columns: Vec<usize> = table.columns().collect();
    ensure!(
        columns.len() >= shape.len(),
        "--at needs a column of indices for each of the array's {} modes",
        shape.len()
    );
    let mut indices = Array2::zeros((table.rows(), shape.len()));
    for (mode, &size) in shape.iter().enumerate() {
        for (row, index) in table.numbers(columns[mode])?.into_iter().enumerate() {
            ensure!(
                index.fract() == 0.0 && (0.0..size as f64).contains(&index),
                "{}: expected an index from 0 to {}",
                table.place(row, columns[mode]),
                size - 1
            );
            indices[[row, mode]] = index as usize;
        }
    }
    Ok(Queries {
        indices,
        values: columns
            .get(shape.len())
            .map(|&column| table.numbers(column))
            .transpose()?,
    })
}
