//! `modefold adapt`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use modefold::{Model, MultiTask};

use crate::common::{Common, Solver, note};
use crate::examples::{Columns, Missing};
use crate::files::atomic::check_outputs;
use crate::summary;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file from fit
    model: PathBuf,
    /// The rows of the new tasks, with their targets
    table: PathBuf,
    /// The model with the old tasks and the new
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
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    check_outputs([&arguments.output], [&arguments.table])?;
    let model = Model::load(&arguments.model)
        .with_context(|| format!("cannot read {}", arguments.model.display()))?;
    let table = common.table(&arguments.table)?;
    let weight = arguments
        .weight
        .as_ref()
        .map(|name| table.column(name))
        .transpose()?;
    let columns = Columns {
        weight,
        ..Columns::of_model(&table, &model)?
    };
    let features = columns.features(&table, arguments.missing, Some(model.feature_means()))?;
    let examples = columns.examples(
        &table,
        &features,
        &features.rows,
        model.report().params.loss,
    )?;
    let grown = {
        let solver = Solver {
            tol: arguments.tol,
            max_iter: arguments.max_iter,
            ..Solver::default()
        };
        let (control, _progress) = common.control(&solver)?;
        MultiTask::new().control(control).adapt(&model, &examples)?
    };
    grown
        .save(&arguments.output)
        .with_context(|| format!("cannot write {}", arguments.output.display()))?;
    let with_rows = |model: &Model| model.tasks().iter().filter(|task| task.rows > 0).count();
    let mut report = serde_json::to_value(grown.report())?;
    report["new_tasks"] = (with_rows(&grown) - with_rows(&model)).into();
    report["warnings"] = grown
        .report()
        .warnings
        .iter()
        .cloned()
        .chain(columns.label_warnings(&table)?)
        .chain(features.warning(&table))
        .collect();
    note(
        &mut report,
        ["the model file holds the rows that it was adapted to".into()],
    );
    common.print(&report, &summary::text(&report))
}
