//! `modefold adapt`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use modefold::{Completion, Model, MultiTask};
use ndarray::aview1;
use serde_json::Value;

use crate::common::{Common, Solver, note, warn};
use crate::examples::{Columns, Missing};
use crate::files::atomic::check_outputs;
use crate::files::table::Table;
use crate::located::Locating;
use crate::saved::{Saved, SavedCells, load};
use crate::summary;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from fit, or a CP model from complete --save
    model: PathBuf,
    /// The rows of the new tasks or labels, with their targets
    table: PathBuf,
    /// The model with the old and the new
    #[arg(short, long, value_name = "MODEL2")]
    output: PathBuf,
    /// A column of row weights
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// What to do with a blank feature
    #[arg(long, value_enum, default_value_t)]
    missing: Missing,
    /// The bound on both relative residuals
    #[arg(long)]
    tol: Option<f64>,
    /// The cap on iterations
    #[arg(long)]
    max_iter: Option<usize>,
    #[command(flatten)]
    locating: Locating,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let sides = &arguments.locating.sides;
    check_outputs(
        [&arguments.output],
        [&arguments.table].into_iter().chain(sides.paths()),
    )?;
    let (saved, table) = (load(&arguments.model)?, common.table(&arguments.table)?);
    arguments.locating.check(&saved)?;
    let report = match saved {
        Saved::Tasks(model) => adapt_tasks(arguments, common, &model, &table)?,
        Saved::Cells(_) if arguments.weight.is_some() => {
            bail!(Usage("--weight needs a model from fit".into()))
        }
        Saved::Cells(model) => adapt_cells(arguments, common, model, &table)?,
        Saved::Table(_) => {
            bail!("a table's model has nothing to adapt; predict fills new rows with it")
        }
    };
    common.print(&report, &summary::text(&report))
}

fn adapt_cells(
    arguments: &Arguments,
    common: &Common,
    mut saved: SavedCells,
    table: &Table,
) -> Result<Value> {
    saved.cp("adapt")?;
    let mut warnings = arguments.locating.add_sides(common, &mut saved)?;
    let cells = arguments.locating.cells(&mut saved, table, &mut warnings)?;
    let values = cells
        .values
        .context("the table lacks the model's column of values; name it with --value")?;
    let SavedCells::Cp(model) = saved else {
        unreachable!("that was checked");
    };
    let grown = {
        let (control, _progress) = common.control(&Solver::default())?;
        Completion::new()
            .control(control)
            .adapt(*model, cells.indices.view(), aview1(&values))?
    };
    grown
        .save(&arguments.output)
        .with_context(|| format!("cannot write {}", arguments.output.display()))?;
    let mut report = serde_json::to_value(grown.report())?;
    // New labels are the point here, so they bring no warning.
    warn(&mut report, warnings.about_columns);
    Ok(report)
}

fn adapt_tasks(
    arguments: &Arguments,
    common: &Common,
    model: &Model,
    table: &Table,
) -> Result<Value> {
    model
        .trials_column()
        .map(|name| table.column(name))
        .transpose()?;
    let weight = arguments
        .weight
        .as_ref()
        .map(|name| table.column(name))
        .transpose()?;
    let columns = Columns {
        weight,
        ..Columns::of_model(table, model)?
    };
    let features = columns.features(table, arguments.missing, Some(model.feature_means()))?;
    let examples =
        columns.examples(table, &features, &features.rows, model.report().params.loss)?;
    let grown = {
        let solver = Solver {
            tol: arguments.tol,
            max_iter: arguments.max_iter,
            ..Solver::default()
        };
        let (control, _progress) = common.control(&solver)?;
        MultiTask::new().control(control).adapt(model, &examples)?
    };
    grown
        .save(&arguments.output)
        .with_context(|| format!("cannot write {}", arguments.output.display()))?;
    let with_rows = |model: &Model| model.tasks().iter().filter(|task| task.rows > 0).count();
    let mut report = serde_json::to_value(grown.report())?;
    report["new_tasks"] = (with_rows(&grown) - with_rows(model)).into();
    report["warnings"] = grown
        .report()
        .warnings
        .iter()
        .cloned()
        .chain(columns.label_warnings(table)?)
        .chain(features.warning(table))
        .collect();
    note(
        &mut report,
        ["the model file holds the rows that it was adapted to".into()],
    );
    Ok(report)
}
