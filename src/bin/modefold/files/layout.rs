//! Finds a table in its text: the separator, and the header below any title.

use anyhow::{Context, Result};
use csv::StringRecord;

use modefold::table::parse_number;

/// Earlier separators win ties: a comma may be a decimal mark, but a tab is seldom anything else.
const SEPARATORS: [u8; 3] = *b"\t;,";
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 22;

#[derive(Debug, PartialEq)]
pub struct Layout {
    pub separator: u8,
    /// The byte at which the header starts.
    pub start: usize,
}

impl Layout {
    pub fn of(text: &str) -> Result<Self> {
        let (declared, skipped) = declared_separator(text).unzip();
        let skipped = skipped.unwrap_or(0);
        let body = &text[skipped..];
        let separator = declared.unwrap_or_else(|| likeliest_separator(body));
        let rows = sample(body, separator);
        let header = rows.get(header_row(&rows)).context("it is empty")?;
        Ok(Self {
            separator,
            start: skipped + start_of(header),
        })
    }
}

pub fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// The byte at which the reader began to look for `record`, which is before any empty lines.
pub fn start_of(record: &StringRecord) -> usize {
    record
        .position()
        .map_or(0, |position| position.byte() as usize)
}

pub fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

/// Returns the separator that Excel's `sep=;` line declares, and the length of that line.
fn declared_separator(text: &str) -> Option<(u8, usize)> {
    let line = text.split(['\r', '\n']).next()?;
    match line.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if separator.is_ascii() => {
            Some((*separator, line.len()))
        }
        _ => None,
    }
}

fn sample(text: &str, separator: u8) -> Vec<StringRecord> {
    let head = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let rows = reader(head, separator).into_records().map_while(Result::ok);
    rows.filter(|row| !is_blank(row))
        .take(SAMPLE_ROWS)
        .collect()
}

/// Returns the separator that gives the most rows the same number of cells.
fn likeliest_separator(text: &str) -> u8 {
    let mut best = (0, b',');
    for separator in SEPARATORS {
        let mut widths: Vec<usize> = sample(text, separator)
            .iter()
            .map(StringRecord::len)
            .collect();
        widths.retain(|&width| width > 1);
        widths.sort_unstable();
        let agreeing = widths
            .chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .max()
            .unwrap_or(0);
        if agreeing > best.0 {
            best = (agreeing, separator);
        }
    }
    best.1
}

/// Returns the first row that has a name for every column that the data usually fills.
fn header_row(rows: &[StringRecord]) -> usize {
    let is_filled =
        |row: &StringRecord, column| row.get(column).is_some_and(|cell| !cell.trim().is_empty());
    let filled_count = |row: &StringRecord| {
        (0..row.len())
            .filter(|&column| is_filled(row, column))
            .count()
    };
    let has_number =
        |row: &StringRecord| row.iter().any(|cell| parse_number(cell.trim()).is_some());

    let data = &rows[rows.len() / 2..];
    let width = data.iter().map(StringRecord::len).max().unwrap_or(0);
    let widest = data.iter().map(filled_count).max().unwrap_or(0);
    // The first column needs no name: pandas and R give none to their row labels.
    let usual: Vec<usize> = (1..width)
        .filter(|&column| 2 * data.iter().filter(|row| is_filled(row, column)).count() > data.len())
        .collect();
    let names_all = |row: &StringRecord| {
        filled_count(row) >= widest.min(2) && usual.iter().all(|&column| is_filled(row, column))
    };
    match rows.iter().position(names_all) {
        // Numbers right below a row of words are data with too many cells, not a header.
        Some(found @ 1..)
            if has_number(&rows[found])
                && !has_number(&rows[found - 1])
                && filled_count(&rows[found - 1]) > 1 =>
        {
            found - 1
        }
        found => found.unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separator_and_header() {
        for (text, separator, header) in [
            ("a,b\n1,2\n", b',', "a,b"),
            ("a;b, kg\n1;2,5\n3;4,5\n", b';', "a;b, kg"),
            ("a,b\nx;y,2\nx;z,3\n", b',', "a,b"),
            ("Report, final\n\na\tb\n1\t2,5\n", b'\t', "a\tb"),
            ("sep=|\r\na|b\r\n1|2\r\n", b'|', "a|b"),
            (
                "Report,,\nMade,today,\n,,\na,b,c\n1,2,3\n4,5,6\n",
                b',',
                "a,b,c",
            ),
            (",a,b\n0,1,2\n1,3,4\n", b',', ",a,b"),
            (
                "Title\nsite,2020,2021\nx,1,2\ny,3,4\n",
                b',',
                "site,2020,2021",
            ),
            ("a,b\nx,1,5\ny,2,5\n", b',', "a,b"),
        ] {
            let layout = Layout::of(text).unwrap();
            let found = text[layout.start..].trim_start().lines().next().unwrap();
            assert_eq!((layout.separator, found), (separator, header), "{text}");
        }
    }
}
