//! Completing a table with a column for each variable.

mod page;
mod sheet;

use anyhow::{Result, bail};
use modefold::Scorer;
use modefold::table::Wide;
use serde_json::{Value, json};

use self::sheet::Sheet;
use super::arguments::Arguments;
use super::factors;
use super::score::scored_report;
use crate::common::{Common, draw};
use crate::files::kind::Kind;
use crate::files::table::Table;
use crate::usage::Usage;

/// The page's intervals have this level unless `--interval` gives one.
const PAGE_LEVEL: f64 = 0.9;

fn check_flags(arguments: &Arguments) -> Result<()> {
    let by_column = arguments.solver.folds.is_some() && arguments.solver.fold_count().is_none();
    let flags = [
        ("--at", arguments.at.is_some()),
        ("--never", arguments.never.is_some()),
        ("--folds with a column", by_column),
    ];
    if let Some((flag, _)) = flags.iter().find(|flag| flag.1) {
        bail!(Usage(format!(
            "{flag} needs a table of cells, with --index COLS and one --value COL; any --every must divide a day"
        )));
    }
    for path in arguments.tensor_paths() {
        if ![Kind::Table, Kind::Npy].contains(&Kind::of(path)?) {
            bail!(Usage(format!(
                "{} cannot hold a table; name a .csv or .npy file",
                path.display()
            )));
        }
    }
    Ok(())
}

/// Parses each numeric column. Text, time and label columns give `None`.
fn numbers(arguments: &Arguments, table: &Table, wanted: &[&str]) -> Result<Vec<Option<Vec<f64>>>> {
    let labels = arguments
        .index
        .iter()
        .chain(&arguments.time)
        .chain(&arguments.categorical);
    let labels = labels
        .map(|name| table.column(name))
        .collect::<Result<Vec<_>>>()?;
    let wanted = wanted
        .iter()
        .map(|name| table.column(name))
        .collect::<Result<Vec<_>>>()?;
    let read = |column: usize| {
        let is_numeric = match wanted.is_empty() {
            _ if labels.contains(&column) || table.name(column).is_empty() => false,
            true => table.is_numeric(column)?,
            // A typo in a column that `--value` does not name is not an error.
            false => wanted.contains(&column) || table.is_numeric(column).unwrap_or(false),
        };
        is_numeric.then(|| table.numbers(column)).transpose()
    };
    (0..table.width()).map(read).collect()
}

/// Warns of gaps that will not be filled: those in unnamed columns, and empty lines.
fn gap_warnings(table: &Table) -> Vec<String> {
    let has_gaps = |&column: &usize| {
        let gaps = (0..table.rows())
            .filter(|&row| table.is_missing(row, column))
            .count();
        table.name(column).is_empty() && (1..table.rows()).contains(&gaps)
    };
    let unnamed = (0..table.width()).filter(has_gaps).map(|column| {
        format!(
            "column {} has no name, so its gaps are not filled",
            column + 1
        )
    });
    let skipped = (table.width() == 1 && table.has_empty_lines())
        .then(|| "empty lines were passed over; write NA for a missing value".to_owned());
    unnamed.chain(skipped).collect()
}

/// `bytes` are those that the table was parsed from.
pub fn run(arguments: &Arguments, common: &Common, table: &Table, bytes: &[u8]) -> Result<Value> {
    check_flags(arguments)?;
    let wanted: Vec<&str> = arguments.values(table)?;
    let truth = numbers(arguments, table, &wanted)?;
    let mut given = truth.clone();
    if let Some(fraction) = arguments.keep {
        for (column, values) in given.iter_mut().enumerate() {
            let is_wanted = wanted.is_empty()
                || wanted
                    .iter()
                    .any(|name| table.column(name).ok() == Some(column));
            let draws = values.iter_mut().flatten().zip(draw(
                common.seed,
                column as u64,
                fraction,
                table.rows(),
            ));
            draws
                .filter(|(_, kept)| is_wanted && !kept)
                .for_each(|(value, _)| *value = f64::NAN);
        }
    }

    let mut wide = Wide::new().index(&arguments.index);
    for (column, values) in given.iter().enumerate() {
        wide = match values {
            Some(values) => wide.numbers(table.name(column), values.iter().copied()),
            None => wide.text(table.label_column(column, None)?),
        };
    }
    if !wanted.is_empty() {
        wide = wide.only(wanted);
    }
    let settings = [
        (&arguments.time, Wide::time as fn(_, &str) -> _),
        (&arguments.every, Wide::every),
        (&arguments.max_gap, Wide::max_gap),
    ];
    for (text, set) in settings {
        if let Some(text) = text {
            wide = set(wide, text);
        }
    }
    let modes = wide.modes()?;
    let params = arguments.params(&modes.iter().map(String::as_str).collect::<Vec<_>>(), None)?;
    let filled = {
        let (completion, _progress) = arguments.completion(common, params)?;
        let for_page = arguments.solver.report.is_some() && arguments.interval.is_none();
        // A table that is too small for intervals can still be filled without them.
        let banded = for_page.then(|| completion.clone().interval(PAGE_LEVEL).fit_table(&wide));
        banded
            .and_then(Result::ok)
            .map_or_else(|| completion.fit_table(&wide), Ok)?
    };
    drop(wide);
    factors::write(arguments, filled.report())?;

    let (mut scorer, mut gaps_filled, mut gaps_left) = (Scorer::default(), 0_usize, 0_usize);
    for (&column, values) in filled.columns().iter().zip(filled.values().columns()) {
        let entry = |all: &[Option<Vec<f64>>], row: usize| {
            *all[column]
                .as_ref()
                .and_then(|values| values.get(row))
                .unwrap_or(&f64::NAN)
        };
        for (row, &value) in values.iter().enumerate() {
            scorer.observe(entry(&given, row));
            if entry(&given, row).is_nan() {
                if value.is_nan() {
                    gaps_left += 1;
                } else {
                    gaps_filled += 1;
                    scorer.compare(entry(&truth, row), value);
                }
            }
        }
    }
    let mut report = scored_report(filled.report(), &scorer)?;
    report["table"] = json!({"modes": modes, "filled": gaps_filled, "left": gaps_left, "added_rows": filled.added().len()});

    report["warnings"] = [gap_warnings(table), filled.report().warnings.clone()]
        .concat()
        .into();

    let sheet = Sheet {
        table,
        bytes,
        given: &given,
        filled: &filled,
    };
    let refits = arguments.denoise || filled.report().params.robust;
    sheet.write(&arguments.output, filled.values(), refits)?;
    for (path, bound) in arguments
        .interval_paths(true)
        .iter()
        .zip(filled.lower().into_iter().chain(filled.upper()))
    {
        sheet.write(path, bound, refits)?;
    }
    if let Some((path, outliers)) = arguments.outliers.as_ref().zip(filled.outliers()) {
        sheet.write(path, outliers, true)?;
    }
    if let Some(path) = &arguments.solver.report {
        page::write(
            arguments,
            &sheet,
            &report,
            arguments.interval.unwrap_or(PAGE_LEVEL),
            path,
        )?;
    }
    Ok(report)
}
