//! Completing an array or an image that is in memory.

use anyhow::{Result, ensure};
use modefold::internal::LongIntegers;
use modefold::{Element, Observations, Precision, Scorer};
use ndarray::{Array2, ArrayD, IxDyn, Zip};
use serde_json::Value;

use super::arguments::Arguments;
use super::cells::Input;
use super::number::Number;
use super::output::{self, Output, float_element};
use super::pictures::{self, Shown};
use super::score::scored_report;
use super::{cells, factors, hints, mask};
use crate::common::{Common, warn};
use crate::files::cells::Queries;
use crate::files::extras::Extras;
use crate::files::grid::Repeats;
use crate::files::levels::Levels;
use crate::files::npy;
use crate::files::table::Table;

pub fn run<T: Number>(
    arguments: &Arguments,
    common: &Common,
    mut values: ArrayD<T>,
    element: Element,
    extras: &Extras,
) -> Result<Value> {
    mask::blank_named(&mut values, element, &common.missing_numbers());
    if let Some(holes) = mask::read(&arguments.holes, values.shape())? {
        mask::blank(&mut values, holes)?;
    }
    let shape = &values.shape().to_vec()[..];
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
    let is_observed =
        |at: &IxDyn, value: T| !value.into().is_nan() && kept.as_ref().is_none_or(|kept| kept[at]);
    let is_long = matches!(element, Element::I64 | Element::U64)
        && values
            .indexed_iter()
            .any(|(at, &value)| LongIntegers::is_long(value.into()) && is_observed(&at, value));
    let params = arguments.params(&[], element.integer_range().filter(|_| !is_long))?;
    let mut long_integers = None;
    if is_long {
        let exact = npy::read_integers(&arguments.input)?;
        let given = ArrayD::from_shape_fn(exact.raw_dim(), |at| {
            is_observed(&at, values[&at]).then(|| exact[&at])
        });
        let long = long_integers.insert(LongIntegers::new(given, &params, arguments.wants_model()));
        values.zip_mut_with(&exact, |value, &exact| {
            if !(*value).into().is_nan() {
                *value = T::nearest(long.offset(exact));
            }
        });
    }
    let mut seen = match &kept {
        Some(kept) => Observations::from_masked(values.view(), kept.view())?,
        None => Observations::from_array(values.view()),
    };
    if let Some(never) = mask::read(&arguments.never, shape)? {
        seen = seen.with_never(never.view())?;
    }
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
    arguments
        .tensor_paths()
        .try_for_each(|path| output::check(path, shape))?;

    let completed = {
        let (completion, _progress) = arguments.completion(common, params)?;
        completion.fit_observations::<T>(&seen)?
    };
    factors::write(arguments, completed.report())?;
    for &cell in completed.coded_cells() {
        let places = shape.iter().rev().scan(cell, |rest, size| {
            Some(std::mem::replace(rest, *rest / size) % size)
        });
        let mut index = Vec::from_iter(places);
        index.reverse();
        values[&index[..]] = T::MISSING;
    }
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
    let floats = match size_of::<T>() {
        4 => Element::F32,
        _ => float_element(
            element == Element::F64 || common.precision == Some(Precision::F64),
            values.iter().map(|&value| value.into()),
        ),
    };
    let mut shown = Vec::new();
    if arguments.tensor_paths().any(output::is_picture) {
        Zip::from(&values)
            .and(&observed())
            .for_each(|&value, &seen| shown.extend(seen.then_some(value.into())));
    }
    let output = Output {
        long_integers: long_integers.as_ref(),
        ..Output::new(floats, Levels::of(element, shown.iter().copied()), extras)
    };
    let warnings = [
        hints::about(arguments, &values, kept.as_ref()),
        output.loss(&arguments.output, shown),
        output.write_result(arguments, &completed, observed, &Repeats::new())?,
    ];
    warn(&mut report, warnings.into_iter().flatten());
    if arguments.solver.report.is_some() {
        let observed = observed();
        let shown = Shown::of(&completed, &values, &observed);
        pictures::write_page(arguments, &report, completed.report(), &shown, &[])?;
    }
    Ok(report)
}

/// Reads the cells that `--at` lists: a column of indices for each mode, then optional values.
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
