//! A sheet of an Excel workbook, as the CSV that it would be saved as.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use calamine::{
    Data, DataType, ExcelDateTime, ExcelDateTimeType, Reader, SheetType, SheetVisible, Xlsx,
};
use modefold::internal::{folded, quoted};
use quick_xml::events::Event;

use super::notices;
use super::table_file::MAX_CELLS;

/// Excel's days begin in 1900, so a column of smaller times counts hours, and has no dates.
const DAYS_IN_1900: f64 = 367.0;

type Workbook = Xlsx<BufReader<File>>;
/// A row and a column, from 0.
type Place = (u32, u32);

/// The place among all sheets of the one that was shown when the workbook was saved. calamine does not say.
fn active_sheet(path: &Path) -> Option<usize> {
    let mut archive = zip::ZipArchive::new(File::open(path).ok()?).ok()?;
    let part = BufReader::new(archive.by_name("xl/workbook.xml").ok()?);
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(part), Vec::new());
    loop {
        match xml.read_event_into(&mut buffer).ok()? {
            Event::Start(tag) | Event::Empty(tag)
                if tag.local_name().as_ref() == "workbookView" =>
            {
                return tag.try_get_attribute("activeTab").ok()??.value.parse().ok();
            }
            Event::Eof => return None,
            _ => buffer.clear(),
        }
    }
}

fn has_cells(workbook: &mut Workbook, name: &str) -> Result<bool> {
    let mut reader = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = reader.next_cell()? {
        if !cell.get_value().is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The sheet that is `wanted`; or else the active one, or the first that has cells.
fn choose_sheet(workbook: &mut Workbook, path: &Path, wanted: Option<&str>) -> Result<String> {
    let all = workbook.sheets_metadata().to_vec();
    let sheets = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(wanted) = wanted {
        let names = Vec::from_iter(sheets.clone().map(|sheet| quoted(&sheet.name))).join(", ");
        let found = sheets
            .clone()
            .find(|sheet| folded(&sheet.name) == folded(wanted));
        let found = found
            .with_context(|| format!("it has no sheet {}; its sheets are {names}", quoted(wanted)));
        return Ok(found?.name.clone());
    }
    let mut filled = Vec::new();
    for sheet in sheets.filter(|sheet| sheet.visible == SheetVisible::Visible) {
        if has_cells(workbook, &sheet.name)? {
            filled.push(&sheet.name);
        }
    }
    ensure!(!filled.is_empty(), "it has no visible sheet with cells");
    let active = active_sheet(path).and_then(|at| all.get(at));
    let place = filled
        .iter()
        .position(|&name| active.is_some_and(|sheet| sheet.name == *name));
    let chosen = filled.remove(place.unwrap_or(0));
    if !filled.is_empty() {
        notices::add(format!(
            "of {}, the sheet {} was read, and not {}; --sheet picks one",
            path.display(),
            quoted(chosen),
            Vec::from_iter(filled.iter().map(|name| quoted(name))).join(", ")
        ));
    }
    Ok(chosen.clone())
}

/// As in `B7`.
fn cell_name((row, column): Place) -> String {
    let shorter = |rest: &u32| (rest / 26).checked_sub(1);
    let letters = std::iter::successors(Some(column), shorter)
        .map(|rest| char::from(b'A' + (rest % 26) as u8));
    String::from_iter(Vec::from_iter(letters).into_iter().rev()) + &(u64::from(row) + 1).to_string()
}

/// The cells that are not empty, in order, and the height and width that they span.
fn read_cells(workbook: &mut Workbook, sheet: &str) -> Result<(Vec<(Place, Data)>, Place)> {
    let (mut reader, mut cells) = (workbook.worksheet_cells_reader(sheet)?, Vec::new());
    let (mut height, mut width) = (0u32, 0u32);
    while let Some(cell) = reader.next_cell_with_formula_metadata()? {
        let ((row, column), value) = (cell.pos, Data::from(cell.value));
        ensure!(
            cell.formula.is_none() || !value.is_empty(),
            "the formula in {} has no stored value; open the workbook in a spreadsheet, and save it",
            cell_name(cell.pos)
        );
        if !value.is_empty() {
            (height, width) = (
                height.max(row.saturating_add(1)),
                width.max(column.saturating_add(1)),
            );
            ensure!(
                u64::from(height) * u64::from(width) <= MAX_CELLS as u64,
                "its sheet spans {height} rows by {width} columns, and the limit is {MAX_CELLS} cells"
            );
            cells.push((cell.pos, value));
        }
    }
    cells.sort_by_key(|cell| cell.0);
    Ok((cells, (height, width)))
}

/// The digits of each cell that has a format such as `00000`, as postcodes do.
fn padded_cells(workbook: &mut Workbook, sheet: &str) -> Result<HashMap<Place, usize>> {
    let (mut reader, mut padded) = (workbook.worksheet_cells_reader(sheet)?, HashMap::new());
    let digits = Vec::from_iter(reader.styles().iter().map(|style| {
        let code = &style.number_format.as_ref()?.format_code;
        (code.len() > 1 && code.bytes().all(|byte| byte == b'0')).then_some(code.len())
    }));
    while digits.iter().any(Option::is_some)
        && let Some((cell, style)) = reader.next_cell_with_style_id()?
    {
        if let Some(&Some(digits)) = digits.get(style).filter(|_| !cell.get_value().is_empty()) {
            padded.insert(cell.get_position(), digits.min(64));
        }
    }
    Ok(padded)
}

/// What a column's dates and times have in common.
#[derive(Clone, Copy, Default)]
struct Moments {
    has_time: bool,
    has_date: bool,
}

/// Line `n` is the sheet's row `n`, unless a cell has line breaks.
pub fn as_csv(path: &Path, sheet: Option<&str>) -> Result<Vec<u8>> {
    let mut workbook: Workbook = calamine::open_workbook(path)?;
    let sheet = choose_sheet(&mut workbook, path, sheet)?;
    let (cells, (height, width)) = read_cells(&mut workbook, &sheet)?;
    let padded = padded_cells(&mut workbook, &sheet)?;
    let mut columns = HashMap::<u32, Moments>::new();
    for ((_, column), value) in &cells {
        if let Data::DateTime(moment) = value {
            let moments = columns.entry(*column).or_default();
            moments.has_time |= moment.as_f64().fract() != 0.0;
            moments.has_date |= moment.as_f64() >= DAYS_IN_1900;
        }
    }
    let shown = |(place, value): (Place, Data)| match (value, padded.get(&place)) {
        (Data::DateTime(moment), _) => format_datetime(moment, columns[&place.1]),
        (Data::Bool(value), _) => value.to_string().to_uppercase(),
        (Data::Float(value), Some(&digits)) if value.fract() == 0.0 => {
            format!("{value:0width$}", width = digits + usize::from(value < 0.0))
        }
        (value, _) => value.to_string(),
    };
    let (mut csv, mut cells) = (
        csv::Writer::from_writer(Vec::new()),
        cells.into_iter().peekable(),
    );
    for row in 0..height {
        let cell = |column| cells.next_if(|cell| cell.0 == (row, column)).map(shown);
        csv.write_record((0..width).map(cell).map(Option::unwrap_or_default))?;
    }
    Ok(csv.into_inner()?)
}

fn format_datetime(moment: ExcelDateTime, column: Moments) -> String {
    if moment.as_f64() < 0.0 {
        let length = ExcelDateTime::new(-moment.as_f64(), ExcelDateTimeType::TimeDelta, false);
        return format!("-{}", format_datetime(length, column));
    }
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
    if moment.is_duration() || days < 1.0 || (column.has_time && !column.has_date) {
        format!("{:02}{rest}", (days * 24.0 + 1e-7).floor())
    } else if column.has_time {
        format!("{date} {hour:02}{rest}")
    } else {
        date
    }
}
