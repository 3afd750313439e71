//! Completing a table with a column for each variable.

mod columns;
mod page;
pub mod predict;
mod repairs;
mod sheet;

use anyhow::{Result, bail};
use modefold::Scorer;
use serde_json::Value;

use self::columns::{Columns, Request};
use self::sheet::Sheet;
use super::arguments::Arguments;
use super::factors;
use super::score::scored_report;
use crate::common::Common;
use crate::files::kind::Kind;
use crate::files::table::Table;
use crate::usage::Usage;

/// The page's intervals have this level unless `--interval` gives one.
const PAGE_LEVEL: f64 = 0.9;

fn check_flags(arguments: &Arguments) -> Result<()> {
    let by_column = arguments.solver.folds.is_some() && arguments.solver.fold_count().is_none();
    let flags = [
        ("--at", arguments.at.is_some()),
        ("--side", !arguments.sides.is_empty()),
        ("--never", arguments.never.is_some()),
        ("--folds with a column", by_column),
    ];
    if let Some((flag, _)) = flags.iter().find(|flag| flag.1) {
        bail!(Usage(format!(
            "{flag} needs a table of cells, with --index COLS and one --value COL; any --every must divide a day"
        )));
    }
    if let Some(path) = arguments.outliers.as_ref().filter(|_| arguments.repair)
        && Kind::of(path)? != Kind::Table
    {
        bail!(Usage(format!(
            "{} cannot hold a list of repairs; name a .csv file",
            path.display()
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

/// `bytes` are those that the table was parsed from.
pub fn run(arguments: &Arguments, common: &Common, table: &Table, bytes: &[u8]) -> Result<Value> {
    check_flags(arguments)?;
    let Columns {
        wide,
        hidden,
        warnings,
    } = columns::read(&Request::of(arguments, table, common.seed)?, table)?;
    let modes = wide.modes()?;
    let params = arguments.params(&modes.iter().map(String::as_str).collect::<Vec<_>>(), None)?;
    let (completion, progress) = arguments.completion(common, params)?;
    let for_page = arguments.solver.report.is_some() && arguments.interval.is_none();
    // A table that is too small for intervals can still be filled without them.
    let banded = for_page.then(|| completion.clone().interval(PAGE_LEVEL).fit_table(&wide));
    let filled = banded
        .and_then(Result::ok)
        .map_or_else(|| completion.fit_table(&wide), Ok)?;
    if let Some(path) = &arguments.save {
        completion.fit_table_model(&wide)?.save(path)?;
    }
    drop(progress);
    drop(wide);
    factors::write(arguments, filled.report())?;

    let mut scorer = Scorer::default();
    filled.given().for_each(|&value| scorer.observe(value));
    for (row, column, truth) in hidden {
        if let Ok(at) = filled.columns().binary_search(&column) {
            scorer.compare(truth, filled.values()[[row, at]]);
        }
    }
    let mut report = scored_report(filled.report(), &scorer)?;
    report["table"] = filled.summary();
    report["warnings"] = [&warnings[..], &filled.report().warnings].concat().into();

    let sheet = Sheet {
        table,
        bytes,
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
    if let Some(path) = arguments.outliers.as_ref().filter(|_| arguments.repair) {
        repairs::write(&sheet, path)?;
    }
    for (path, filled) in arguments
        .imputation_paths()
        .iter()
        .zip(filled.imputations())
    {
        Sheet { filled, ..sheet }.write(path, filled.values(), false)?;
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
