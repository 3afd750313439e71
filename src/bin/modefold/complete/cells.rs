//! Completing a table of cells.

use anyhow::{Result, bail};
use modefold::internal::LongIntegers;
use modefold::{CompletionParams, Element, Observations, Precision, Report, Scorer};
use ndarray::{Array1, ArrayD, aview1};
use serde_json::Value;

use super::arguments::Arguments;
use super::output::{self, Output, float_element};
use super::pictures::{self, Shown};
use super::score::scored_report;
use super::{factors, mask};
use crate::common::{Common, draw, warn};
use crate::files::cells::{CellColumns, CellTable, Queries};
use crate::files::csv_writer::{Added, write_with_columns};
use crate::files::extras::Extras;
use crate::files::kind::Kind;
use crate::files::levels::Levels;
use crate::files::table::Table;
use crate::saved::SavedCells;
use crate::usage::Usage;
use crate::{sides, summary};

/// The scores and warnings about the input, which are added to the fit's report.
#[derive(Default)]
pub struct Input {
    scorer: Scorer,
    warnings: Vec<String>,
}

impl Input {
    fn report(&self, fitted: &Report<CompletionParams>) -> Result<Value> {
        let mut report = scored_report(fitted, &self.scorer)?;
        report["warnings"] = [&self.warnings[..], &fitted.warnings].concat().into();
        Ok(report)
    }
}

pub fn run(arguments: &Arguments, common: &Common, table: Table) -> Result<Value> {
    if arguments.max_gap.is_some() || !arguments.categorical.is_empty() {
        bail!(Usage(
            "--max-gap and --categorical need a wide table; leave out --value".into()
        ));
    }
    arguments.kinds.by_column(&table)?;
    let every = arguments.every.as_deref().map(str::parse).transpose()?;
    // A `--never` table is read like an `--at` table. The two flags exclude each other.
    let never_rows = arguments
        .never
        .as_ref()
        .filter(|path| matches!(Kind::of(path), Ok(Kind::Table)));
    let at = arguments
        .at
        .as_ref()
        .or(never_rows)
        .map(|path| common.table(path))
        .transpose()?;
    let columns = CellColumns {
        index: &arguments.index,
        value: arguments.value.as_deref().unwrap_or_default(),
        time: arguments.time.as_deref().zip(every),
    };
    let mut read = CellTable::read(&table, at.as_ref(), &columns)?;
    let folds = arguments.solver.fold_column(&table)?;
    let exact = exact_integers(&table, table.column(columns.value)?, &read.values);

    let mut given = read.values.clone();
    if let Some(fraction) = arguments.keep {
        let draws = draw(common.seed, 0, fraction, given.len());
        let present = given.iter_mut().filter(|value| !value.is_nan());
        present
            .zip(draws)
            .filter(|(_, kept)| !kept)
            .for_each(|(value, _)| *value = f64::NAN);
    }
    let modes = read.cells.modes();
    let names: Vec<&str> = modes.iter().map(|(name, _)| name.as_str()).collect();
    let params = arguments.params(&names, None)?;
    let mut long_integers = exact.map(|exact| {
        let rows = exact.iter().zip(&given);
        let observed = rows.map(|(&exact, given)| (!given.is_nan()).then_some(exact));
        let observed = Array1::from_iter(observed).into_dyn();
        let long = LongIntegers::new(observed, &params, arguments.wants_model());
        for values in [&mut given, &mut read.values] {
            let present = values.iter_mut().zip(&exact).filter(|row| !row.0.is_nan());
            present.for_each(|(value, &exact)| *value = long.offset(exact));
        }
        long
    });
    let origin = long_integers.as_ref().map_or(0, |long| long.origin);
    let mut input = Input {
        scorer: Scorer::default(),
        warnings: std::mem::take(&mut read.warnings),
    };
    let is_table = Kind::of(&arguments.output)? == Kind::Table;
    let (mut repeats, merged) = every
        .map(|_| read.by_instant(&given, is_table))
        .unwrap_or_default();
    repeats
        .values_mut()
        .for_each(|value| *value += origin as f64);
    if arguments.denoise {
        repeats.clear();
    }
    if merged > 0 {
        input.warnings.push(format!(
            "{merged} readings share a slot with a different one, and each slot has their mean"
        ));
    }
    given.iter().for_each(|&value| input.scorer.observe(value));
    let shape = read.cells.shape();
    let is_free = |&column: &usize| folds.as_ref().is_none_or(|folds| folds.0 != column);
    let others = Vec::from_iter(read.others(&table).filter(is_free));
    let seen = match folds {
        Some((_, folds)) => {
            Observations::from_cells_in_folds(&shape, read.indices(), aview1(&given), &folds)?
        }
        None => Observations::from_cells(&shape, read.indices(), aview1(&given))?,
    };
    let seen = seen
        .with_labels(modes.to_vec())
        .with_value_name(&read.value_name);
    let seen = sides::among(
        seen,
        (&table, at.as_ref().filter(|_| never_rows.is_none())),
        &arguments.index,
        &others,
    )?;
    let mut seen = arguments
        .sides
        .read(common, &names, seen, Observations::with_side)?;
    let never = match read.queries.take_if(|_| never_rows.is_some()) {
        Some(rows) => Some(mask::of_cells(&shape, rows.indices.view())?),
        None => mask::read(&arguments.never, &shape)?,
    };
    if let Some(never) = never {
        seen = seen.with_never(never.view())?;
    }
    if let Some((at, queries)) = at.zip(read.queries.take()) {
        drop((table, read, given));
        return predict(arguments, common, params, &seen, (&at, &queries), input);
    }
    arguments
        .tensor_paths()
        .try_for_each(|path| output::check(path, &shape))?;

    let completed = {
        let (completion, _progress) = arguments.completion(common, params)?;
        completion.fit_observations::<f64>(&seen)?
    };
    factors::write(arguments, completed.report())?;
    let (array, mut observed) = (completed.array(), ArrayD::from_elem(shape.clone(), false));
    let rows = || {
        let indices = read.indices().into_outer_iter().map(|index| index.to_vec());
        indices
            .zip(read.values.iter().zip(&given))
            .filter(|(_, (value, _))| !value.is_nan())
    };
    for (index, (&truth, given)) in rows() {
        match given.is_nan() {
            true => input.scorer.compare(truth, array[&index[..]]),
            false => observed[&index[..]] = true,
        }
    }
    let by_cell = observed.as_slice_mut().expect("it is in C order");
    completed
        .coded_cells()
        .iter()
        .for_each(|&cell| by_cell[cell] = false);
    let mut report = input.report(completed.report())?;
    if let Some(long) = &mut long_integers {
        // The exact values were by row, and the result is by cell.
        let by_row = std::mem::replace(&mut long.given, ArrayD::from_elem(shape.clone(), None));
        for (index, exact) in read.indices().outer_iter().zip(by_row) {
            let cell = &mut long.given[&index.to_vec()[..]];
            *cell = exact.or(*cell);
        }
    }
    let wants_f64 = is_table || common.precision == Some(Precision::F64);
    let is_drawn = arguments.tensor_paths().any(output::is_picture);
    let drawn = given.iter().copied().take_while(|_| is_drawn);
    let (levels, extras) = (Levels::of(Element::F64, drawn), Extras::default());
    let keeps_given = !arguments.denoise && !completed.report().params.robust;
    let uncoded = |value: &f64| {
        if completed.codes().contains(value) {
            f64::NAN
        } else {
            *value
        }
    };
    let kept = keeps_given.then(|| Vec::from_iter(given.iter().map(uncoded)));
    let source = read.source(&table, every.is_none(), kept.as_deref());
    warn(&mut report, source.warning().filter(|_| !arguments.denoise));
    let output = Output {
        grid: read.grid(),
        source: Some(&source),
        long_integers: long_integers.as_ref(),
        ..Output::new(
            float_element(wants_f64, given.iter().copied()),
            levels,
            &extras,
        )
    };
    output.write_result(arguments, &completed, || observed.clone(), &repeats)?;
    warn(
        &mut report,
        output.loss(&arguments.output, given.iter().copied()),
    );
    if arguments.solver.report.is_some() {
        let mut truth = ArrayD::from_elem(shape, f64::NAN);
        rows().for_each(|(index, (&value, _))| truth[&index[..]] = value);
        let shown = Shown::of(&completed, &truth, &observed);
        pictures::write_page(arguments, &report, completed.report(), &shown, &names)?;
    }
    Ok(report)
}

/// Parses a column exactly if it is all 64-bit integers, and one is long. A gap becomes 0.
fn exact_integers(table: &Table, column: usize, values: &[f64]) -> Option<Vec<i128>> {
    let fits = |integer: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(integer);
    let digits = |(row, value): (usize, &f64)| match value.is_nan() {
        true => Some(0),
        false => table.cell(row, column).parse().ok().filter(fits),
    };
    values.iter().find(|&&value| LongIntegers::is_long(value))?;
    values.iter().enumerate().map(digits).collect()
}

/// Writes the rows of `--at` with their predictions.
pub fn predict(
    arguments: &Arguments,
    common: &Common,
    params: CompletionParams,
    seen: &Observations,
    (at, queries): (&Table, &Queries),
    mut input: Input,
) -> Result<Value> {
    if Kind::of(&arguments.output)? != Kind::Table {
        bail!(Usage(
            "with --at, the output is a table: name a .csv file".into()
        ));
    }
    let penalty = params.penalty;
    let (completion, progress) = arguments.completion(common, params)?;
    let indices = queries.indices.view();
    let model = arguments
        .save
        .as_ref()
        .map(|_| SavedCells::fit(&completion, penalty, seen, indices))
        .transpose()?;
    if let Some((model, path)) = model.as_ref().zip(arguments.save.as_ref()) {
        model.save(path)?;
    }
    // Calibrated intervals need further fits, which reuse the saved model's settings.
    let predicted = match &model {
        Some(model) => arguments
            .interval
            .map(|_| completion.params(model.report().params.clone())),
        None => Some(completion),
    };
    let predicted = predicted
        .map(|completion| completion.predict(seen, indices))
        .transpose()?;
    drop(progress);
    let (predictions, fitted) = match (&model, &predicted) {
        (Some(model), _) => (model.predict(indices)?.to_vec(), model.report()),
        (None, Some(predicted)) => (predicted.values().to_vec(), predicted.report()),
        (None, None) => unreachable!("without a model, the cells are predicted"),
    };
    factors::write(arguments, fitted)?;
    let bounds = predicted
        .iter()
        .flat_map(|result| result.lower().into_iter().chain(result.upper()));
    let bounds: Vec<Vec<f64>> = bounds.map(|bound| bound.to_vec()).collect();
    queries
        .values
        .iter()
        .flatten()
        .zip(&predictions)
        .for_each(|(&truth, &prediction)| input.scorer.compare(truth, prediction));
    let columns = ["prediction", "lower", "upper"]
        .into_iter()
        .zip([&predictions].into_iter().chain(&bounds));
    let columns: Vec<_> = columns
        .map(|(name, values)| (name, Added::Numbers(values)))
        .collect();
    write_with_columns(&arguments.output, at, &columns)?;
    let report = input.report(fitted)?;
    if let Some(path) = &arguments.solver.report {
        let mut page = summary::open_page(&pictures::title(arguments), &report);
        factors::draw(&mut page, fitted)?;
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
