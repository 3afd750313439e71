//! Completing an array or an image that is in memory.

use anyhow::{Result, ensure};
use modefold::{Element, Observations, Precision, Scorer};
use ndarray::{Array2, ArrayD, Zip};
use serde_json::Value;

use super::cells::Input;
use super::output::{self, Number, Output};
use super::pictures::{self, Shown};
use super::{Arguments, cells, hints, mask, scored_report};
use crate::common::Common;
use crate::files::cells::Queries;
use crate::files::grid::{Grid, Repeats};
use crate::files::table::Table;

pub fn run<T: Number>(
    arguments: &Arguments,
    common: &Common,
    mut values: ArrayD<T>,
    element: Element,
) -> Result<Value> {
    mask::blank_named(&mut values, element, &common.missing_numbers());
    if let Some(holes) = mask::read(&arguments.holes, values.shape())? {
        mask::blank(&mut values, holes)?;
    }
    let shape = values.shape();
    let masked = arguments.mask.is_some() || arguments.keep.is_some();
    let kept = masked
        .then(|| {
            mask::spread(
                mask::read(&arguments.mask, shape)?,
                shape,
                arguments.keep,
                common.seed,
                0,
            )
        })
        .transpose()?;
    let mut seen = match &kept {
        Some(kept) => Observations::from_masked(values.view(), kept.view())?,
        None => Observations::from_array(values.view()),
    };
    if let Some(never) = mask::read(&arguments.never, shape)? {
        seen = seen.with_never(never.view())?;
    }
    let params = arguments.params(&[], element.integer_range())?;
    if let Some(path) = &arguments.at {
        let table = common.table(path)?;
        let queries = numbered_queries(&table, shape)?;
        return cells::predict(
            arguments,
            common,
            params,
            &seen,
            (&table, &queries),
            Input::default(),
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
    let mut scorer = Scorer::default();
    if let Some(kept) = &kept {
        scorer.add(values.view(), kept.view(), completed.array())?;
    }
    let mut report = scored_report(completed.report(), &scorer)?;

    let observed = || {
        let mut observed = values.mapv(|value| !value.into().is_nan());
        kept.iter().for_each(|kept| {
            Zip::from(&mut observed)
                .and(kept)
                .for_each(|observed, &kept| *observed &= kept)
        });
        observed
    };
    if let (Some(hint), Some(warnings)) = (
        hints::about(arguments, &values, kept.as_ref()),
        report["warnings"].as_array_mut(),
    ) {
        warnings.push(hint.into());
    }
    let is_narrow =
        |&value: &T| value.into().is_nan() || f64::from(value.into() as f32) == value.into();
    let wide = element == Element::F64
        || common.precision == Some(Precision::F64)
        || !values.iter().all(is_narrow);
    let output = Output {
        elements: [if wide { Element::F64 } else { Element::F32 }, element],
        rate: Default::default(),
        grid: Grid::Numbered,
    };
    output.write_result(arguments, &completed, observed, &Repeats::new())?;
    if arguments.solver.report.is_some() {
        let observed = observed();
        let shown = Shown::of(&completed, &values, &observed);
        pictures::write_page(arguments, &report, completed.report(), &shown, &[])?;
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
