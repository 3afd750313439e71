//! Finds a table in its text: the separator, and the header below any title.

use anyhow::{Result, ensure};
use csv::StringRecord;

use modefold::table::parse_number;

use super::header::{Header, count_comments, is_comment};

/// Earlier separators win ties: a comma may be a decimal mark, but a tab is seldom anything else.
const SEPARATORS: [u8; 4] = *b"\t;,|";
/// As a separator, it stands for a run of spaces.
pub const SPACES: u8 = b' ';
const SAMPLE_ROWS: usize = 400;
const SAMPLE_BYTES: usize = 1 << 22;

#[derive(Debug, PartialEq)]
pub struct Layout {
    pub separator: u8,
    /// The byte at which the names start, or the data if there are none.
    pub start: usize,
    pub has_names: bool,
    /// The rows of units, and the like, below the names.
    pub unit_rows: usize,
}

impl Layout {
    /// Commas, with the names on the first line.
    pub const PLAIN: Self = Self {
        separator: b',',
        start: 0,
        has_names: true,
        unit_rows: 0,
    };

    pub fn of(text: &str) -> Result<Self> {
        let (declared, skipped) = declared_separator(text).unzip();
        let skipped = skipped.unwrap_or(0);
        let body = &text[skipped..];
        let separator = declared.unwrap_or_else(|| likeliest_separator(body));
        let (rows, breaks) = sample(body, separator);
        ensure!(!rows.is_empty(), "it is empty");
        let Header { names, first_data } = Header::find(&rows, &breaks);
        let first = names.unwrap_or(first_data);
        Ok(Self {
            separator,
            start: skipped + start_of(&rows[first]),
            has_names: names.is_some(),
            unit_rows: first_data.saturating_sub(first + 1),
        })
    }
}

/// Drops the empty cells that a run of spaces makes, and joins a leading `#` to the first name.
pub fn close_up(record: &mut StringRecord, separator: u8) {
    if separator == SPACES {
        let mut cells = Vec::from_iter(
            record
                .iter()
                .filter(|cell| !cell.trim().is_empty())
                .map(String::from),
        );
        if cells.len() > 1 && cells[0] == "#" {
            cells.remove(0);
            cells[0].insert(0, '#');
        }
        let position = record.position().cloned();
        *record = cells.into();
        record.set_position(position);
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

/// The first rows that are not blank, and whether a blank line comes before each.
fn sample(text: &str, separator: u8) -> (Vec<StringRecord>, Vec<bool>) {
    let head = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let (mut rows, mut breaks, mut follows_blank, mut comments) =
        (Vec::new(), Vec::new(), false, 0);
    for mut row in reader(head, separator).into_records().map_while(Result::ok) {
        close_up(&mut row, separator);
        // The reader passes over empty lines, and may start within the last row's CRLF.
        let start = start_of(&row);
        let rest = head[start..]
            .strip_prefix('\n')
            .filter(|_| head[..start].ends_with('\r'));
        follows_blank |= rest.unwrap_or(&head[start..]).starts_with(['\r', '\n']) || is_blank(&row);
        if !is_blank(&row) {
            comments += usize::from(comments == rows.len() && is_comment(&row));
            breaks.push(std::mem::take(&mut follows_blank));
            rows.push(row);
        }
        if rows.len() == comments + SAMPLE_ROWS {
            break;
        }
    }
    (rows, breaks)
}

/// Returns the separator that gives the most rows the same number of cells.
fn likeliest_separator(text: &str) -> u8 {
    // The rows that agree, of those that are no comments; and which cells of the last are numbers.
    let agreement = |separator: u8| {
        let mut rows = sample(text, separator).0;
        rows.drain(..count_comments(&rows));
        let mut widths = Vec::from_iter(
            rows.iter()
                .map(StringRecord::len)
                .filter(|&width| width > 1),
        );
        widths.sort_unstable();
        let agreeing = widths.chunk_by(|a, b| a == b).map(<[_]>::len).max();
        let last = rows.last().into_iter().flatten();
        let are_numbers = Vec::from_iter(last.map(|cell| parse_number(cell).is_some()));
        (agreeing.unwrap_or(0), rows.len(), are_numbers)
    };
    let mut best = (0, b',');
    for separator in SEPARATORS {
        let agreeing = agreement(separator).0;
        if agreeing > best.0 {
            best = (agreeing, separator);
        }
    }
    // Text and timestamps have spaces too, so those separate only what nothing else does.
    let (agreeing, rows, are_numbers) = agreement(SPACES);
    let is_spaced = 10 * agreeing > 8 * rows
        && agreeing > best.0
        && are_numbers.contains(&true)
        && (2 * best.0 < rows || !are_numbers.contains(&false));
    if is_spaced { SPACES } else { best.1 }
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
            ("#,b\n1,2\n2,5\n", b',', "#,b"),
            ("#,b\n#1,2\n#2,5\n", b',', "#,b"),
            (
                "city\nNew York\nSan Jose\nLa Paz\nLe Mans\nEl Paso\n",
                b',',
                "city",
            ),
        ] {
            let layout = Layout::of(text).unwrap();
            let found = text[layout.start..].trim_start().lines().next().unwrap();
            assert_eq!((layout.separator, found), (separator, header), "{text}");
        }
    }

    #[test]
    fn headers_as_loggers_and_portals_write_them() {
        for (top, separator, names) in [
            ("# Made by a, b\n# on a day\nday,level\n", ",", "day level"),
            ("\"TOA5\",\"x\"\nday,level\nTS,cm\n,Avg\n", ",", "day level"),
            ("logger,model,7\nday,level\n-,cm\n", ",", "day level"),
            (
                "Site,Bern\r\nHeight,540\r\n\r\nday,level\r\n",
                ",",
                "day level",
            ),
            ("  day   level\n", "   ", "day level"),
            ("A longer title\n# day level\n", " ", "#day level"),
            ("#day level\n#dy cm\n", " ", "#day level"),
            ("day|level\n|-\n", "|", "day level"),
            ("", ",", "1 2"),
            ("A title\n", "\t", "1 2"),
        ] {
            let row = |day: usize| format!("2024-03-{day:02}{separator}{}.5\n", day * 7 % 5);
            let table = super::super::testing::table(
                &(top.to_owned() + &String::from_iter((1..21).map(row))),
            );
            assert_eq!(
                (table.names.join(" "), table.rows()),
                (names.into(), 20),
                "{top}"
            );
        }
    }
}
