//! The text of a table, whether its file is plain, gzipped or a workbook.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::kind::{is_gzipped, is_workbook};
use super::{atomic, workbook};

/// This limit keeps every offset within 32 bits, even where UTF-16 grows as it is decoded.
const MAX_TABLE_BYTES: u64 = 2_000_000_000;

pub fn read(path: &Path) -> Result<Vec<u8>> {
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
        bytes = workbook::as_csv(path)?;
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

pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    atomic::write(path, |out| {
        if !is_gzipped(path) {
            return fill(out);
        }
        let mut text = BufWriter::new(GzEncoder::new(out, Default::default()));
        fill(&mut text)?;
        text.into_inner()
            .map_err(|error| error.into_error())?
            .finish()?;
        Ok(())
    })
}
