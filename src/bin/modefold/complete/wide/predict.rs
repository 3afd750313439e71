//! Filling a table with a saved model.

use std::path::Path;

use anyhow::Result;
use modefold::internal::Draft;
use modefold::{Control, TableModel};
use serde_json::{Value, json};

use super::columns::{self, Columns, Request};
use super::sheet::Sheet;
use crate::common::Common;
use crate::complete::arguments::beside;
use crate::files::atomic::check_outputs;
use crate::files::table::Table;

/// `paths` are those of the table and of the output, and `bytes` those that the table was parsed from.
pub fn run(
    model: &TableModel,
    common: &Common,
    (table, bytes): (&Table, &[u8]),
    [input, output]: [&Path; 2],
    interval: Option<f64>,
) -> Result<Value> {
    let bound_paths = Vec::from_iter(
        interval
            .iter()
            .flat_map(|_| ["lower", "upper"].map(|end| beside(output, end))),
    );
    check_outputs(&bound_paths, [&input.to_owned()])?;
    let Columns { wide, warnings, .. } =
        columns::read(&Request::like(model.schema(), table)?, table)?;
    let mut control = Control::default();
    (control.device, control.precision, control.seed) =
        (common.device()?, common.precision, common.seed);
    let filled = model.fill(&control, &wide, interval)?;
    let sheet = Sheet {
        table,
        bytes,
        filled: &filled,
    };
    sheet.write(output, filled.values(), false)?;
    for (path, bound) in bound_paths
        .iter()
        .zip(filled.lower().into_iter().chain(filled.upper()))
    {
        sheet.write(path, bound, false)?;
    }
    Draft::publish_held(&bound_paths)?;
    Ok(
        json!({"table": filled.summary(), "warnings": ([&warnings[..], &filled.report().warnings].concat())}),
    )
}
