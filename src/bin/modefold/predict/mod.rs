//! `modefold predict`.

mod cells;
mod tasks;

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::common::{Common, parse_fraction};
use crate::complete::wide;
use crate::examples::Missing;
use crate::files::atomic::check_outputs;
use crate::located::Locating;
use crate::saved::{Saved, load};
use crate::summary;
use crate::usage::Usage;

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
    /// For a CP model: write the K best cells that the table does not list, for each of its labels of --per
    #[arg(long, value_name = "K", requires = "per", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// The index column whose labels get lists
    #[arg(long, value_name = "COL", requires = "top")]
    per: Option<String>,
    #[command(flatten)]
    locating: Locating,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let sides = &arguments.locating.sides;
    check_outputs(
        [&arguments.output],
        [&arguments.model, &arguments.table]
            .into_iter()
            .chain(sides.paths()),
    )?;
    let saved = load(&arguments.model)?;
    arguments.locating.check(&saved)?;
    if arguments.top.is_some() && !matches!(saved, Saved::Cells(_)) {
        bail!(Usage(
            "--top needs a CP model, from complete --at --save".into()
        ));
    }
    let (table, bytes) = match saved {
        Saved::Table(_) => common.table_with_text(&arguments.table)?,
        _ => (common.table(&arguments.table)?, Vec::new()),
    };
    let mut report = match saved {
        Saved::Tasks(model) => tasks::run(arguments, common, &model, &table)?,
        Saved::Cells(model) => cells::run(arguments, common, model, &table)?,
        Saved::Table(model) => wide::predict::run(
            &model,
            common,
            (&table, &bytes),
            [&arguments.table, &arguments.output],
            arguments.interval,
        )?,
    };
    let rows = report["rows"].as_u64().unwrap_or(table.rows() as u64);
    report["rows"] = rows.into();
    common.print(
        &report,
        &format!(
            "{}wrote {} rows to {}",
            summary::text(&report),
            rows,
            arguments.output.display()
        ),
    )
}
