//! The first sheet of an Excel workbook, as the CSV that it would be saved as.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use calamine::{Data, DataType, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

/// A stray cell in a far corner would otherwise make gigabytes of commas.
const MAX_CELLS: usize = 200_000_000;

/// Line `n` is the sheet's row `n`, unless a cell has line breaks.
pub fn as_csv(path: &Path) -> Result<Vec<u8>> {
    let mut workbook: Xlsx<_> = calamine::open_workbook(path)?;
    let mut sheets = workbook.sheets_metadata().iter();
    let first = sheets
        .find(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let name = first.context("it has no sheet of cells")?.name.clone();
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(&name)?, Vec::new());
    let (mut height, mut width) = (0, 0);
    while let Some(cell) = reader.next_cell()? {
        let ((row, column), value) = (cell.get_position(), Data::from(cell.get_value().clone()));
        if !value.is_empty() {
            (height, width) = (height.max(row as usize + 1), width.max(column as usize + 1));
            ensure!(
                height.saturating_mul(width) <= MAX_CELLS,
                "its sheet spans {height} rows by {width} columns, and the limit is {MAX_CELLS} cells"
            );
            cells.push(([row as usize, column as usize], value));
        }
    }
    cells.sort_by_key(|cell| cell.0);
    let has_time =
        |value: &Data| matches!(value, Data::DateTime(moment) if moment.as_f64().fract() != 0.0);
    let timed: BTreeSet<usize> = cells
        .iter()
        .filter(|cell| has_time(&cell.1))
        .map(|cell| cell.0[1])
        .collect();

    let (mut csv, mut cells) = (
        csv::Writer::from_writer(Vec::new()),
        cells.into_iter().peekable(),
    );
    for row in 0..height {
        csv.write_record((0..width).map(
            |column| match cells.next_if(|cell| cell.0 == [row, column]) {
                Some((_, Data::DateTime(moment))) => {
                    format_datetime(moment, timed.contains(&column))
                }
                Some((_, value)) => value.to_string(),
                None => String::new(),
            },
        ))?;
    }
    Ok(csv.into_inner()?)
}

fn format_datetime(moment: ExcelDateTime, with_time: bool) -> String {
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let (days, fraction) = (
        moment.as_f64(),
        if milli > 0 {
            format!(".{milli:03}")
        } else {
            String::new()
        },
    );
    let (date, rest) = (
        format!("{year:04}-{month:02}-{day:02}"),
        format!(":{minute:02}:{second:02}{fraction}"),
    );
    if moment.is_duration() || days < 1.0 {
        format!("{:02}{rest}", (days * 24.0 + 1e-7).floor())
    } else if with_time {
        format!("{date} {hour:02}{rest}")
    } else {
        date
    }
}
