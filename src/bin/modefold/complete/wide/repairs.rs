//! The list of the readings that `--repair` replaced.

use std::path::Path;

use anyhow::Result;

use super::sheet::Sheet;
use crate::files::csv_writer;

/// Each has its row's number from 1, and the index and time as they were typed.
pub fn write(sheet: &Sheet, path: &Path) -> Result<()> {
    let (table, schema) = (sheet.table, sheet.filled.schema());
    let names = Vec::from_iter(schema.index.iter().chain(&schema.time).map(String::as_str));
    let keys = names
        .iter()
        .map(|name| table.column(name))
        .collect::<Result<Vec<_>>>()?;
    let header = [
        &["row"],
        &names[..],
        &["column", "given", "replacement", "fault"],
    ]
    .concat();
    csv_writer::write(path, &header, |rows| {
        for repair in sheet.filled.repairs() {
            rows.integer(Some(repair.row as i128 + 1))?;
            keys.iter()
                .try_for_each(|&key| rows.text(table.cell(repair.row, key)))?;
            rows.text(table.name(repair.column))?;
            rows.number(repair.given)?;
            rows.number(repair.fill)?;
            rows.text(&repair.fault.to_string())?;
            rows.end_row()?;
        }
        Ok(())
    })
}
