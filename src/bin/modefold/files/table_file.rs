//! The text of a table, whether its file is plain, gzipped, a workbook or Parquet.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::guard::Guard;
use super::kind::{is_gzipped, is_parquet, is_workbook};
#[cfg(feature = "parquet")]
use super::parquet;
use super::table::Table;
use super::{atomic, notices, workbook};

/// This limit keeps every offset within 32 bits, even where UTF-16 grows as it is decoded.
pub(super) const MAX_TABLE_BYTES: u64 = 2_000_000_000;
/// Workbooks and Parquet files can describe far more cells than they have bytes.
pub(super) const MAX_CELLS: usize = 200_000_000;

/// For each row that is written, the row of the source that it repeats. The list may end early.
pub type Origins = Vec<Option<usize>>;

/// Of a workbook it reads the `sheet`, or else the active one.
pub fn read(path: &Path, sheet: Option<&str>) -> Result<Vec<u8>> {
    let check = |size: u64| {
        ensure!(
            size <= MAX_TABLE_BYTES,
            "it is over the limit of {MAX_TABLE_BYTES} bytes for a table; use .npy"
        );
        Ok(())
    };
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    check(size)?;
    let mut bytes = Vec::new();
    if is_workbook(path) {
        bytes = workbook::as_csv(path, sheet)?;
    } else if is_parquet(path) {
        bytes = parquet::as_csv(path)?;
    } else if is_gzipped(path) {
        MultiGzDecoder::new(file)
            .take(MAX_TABLE_BYTES + 1)
            .read_to_end(&mut bytes)?;
    } else {
        bytes.try_reserve_exact(size as usize)?;
        // A pipe reports no size.
        file.take(MAX_TABLE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    check(bytes.len() as u64)?;
    Ok(bytes)
}

/// Writes the CSV text that `fill` gives. A Parquet file takes its types, and the cells that did not
/// change, from the `source`.
pub fn write(
    path: &Path,
    source: Option<&Table>,
    fill: impl FnOnce(&mut dyn Write, &mut Guard) -> Result<Origins>,
) -> Result<()> {
    let mut guard = Guard::default();
    let parquet_source = source.filter(|source| is_parquet(&source.path));
    atomic::write(path, |out| {
        if is_parquet(path) {
            let mut text = Vec::new();
            let origins = fill(&mut text, &mut guard)?;
            let table = Table::parse(source.map_or(path, |source| &source.path), &text, &[])?;
            drop(text);
            return parquet::write(out, &table, parquet_source, &origins);
        }
        if let Some(source) = parquet_source {
            parquet::refuse_nested(&source.path)?;
        }
        if is_gzipped(path) {
            let mut text = BufWriter::new(GzEncoder::new(out, Default::default()));
            fill(&mut text, &mut guard)?;
            text.into_inner()
                .map_err(|error| error.into_error())?
                .finish()?;
        } else {
            fill(out, &mut guard)?;
        }
        guard.warning().into_iter().for_each(notices::add);
        Ok(())
    })
}

#[cfg(not(feature = "parquet"))]
mod parquet {
    use super::*;

    pub fn as_csv(_: &Path) -> Result<Vec<u8>> {
        anyhow::bail!("this build lacks the feature parquet")
    }

    pub fn refuse_nested(path: &Path) -> Result<()> {
        as_csv(path).map(drop)
    }

    pub fn write(_: impl Write, table: &Table, _: Option<&Table>, _: &Origins) -> Result<()> {
        refuse_nested(&table.path)
    }
}
