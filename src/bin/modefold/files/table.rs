//! A table of text cells, read from CSV as spreadsheets and people save it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use modefold::internal::{as_date, composed, folded, may_be_moment, quoted};
use modefold::table::{Column, parse_number};

use super::guard::unguard;
use super::kind::is_parquet;
use super::layout::{self, Layout};
use super::table_file;

const MAX_COLUMNS: usize = 100_000;
const MAX_COLUMNS_LISTED: usize = 40;

/// Rows and columns count from 0, and rows leave out the header and empty lines.
pub struct Table {
    pub(super) path: PathBuf,
    /// The name is empty for an unnamed column, which is copied to the output but cannot be chosen.
    pub(super) names: Vec<String>,
    /// All cells, trimmed, row after row. Cell `i` is `text[bounds[i]..bounds[i + 1]]`.
    text: String,
    bounds: Vec<u32>,
    /// The header's line, then (row, line) wherever a row does not follow on the next line.
    header_line: usize,
    line_jumps: Vec<(usize, usize)>,
    /// The byte of the decoded source at which each row starts.
    pub(super) row_starts: Vec<u32>,
    /// For each empty row that was passed over, the number of rows above it.
    pub(super) empty_rows: Vec<usize>,
    pub(super) separator: u8,
    pub(super) has_byte_order_mark: bool,
    pub(super) sentinels: Vec<String>,
}

impl Table {
    /// Also returns the text that it was parsed from. `sentinels` are further spellings of a missing value.
    pub fn read(path: &Path, sheet: Option<&str>, sentinels: &[String]) -> Result<(Self, Vec<u8>)> {
        let attempt = || -> Result<_> {
            let bytes = table_file::read(path, sheet)?;
            Ok((Self::parse(path, &bytes, sentinels)?, bytes))
        };
        attempt().with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn parse(path: &Path, bytes: &[u8], sentinels: &[String]) -> Result<Self> {
        let (source, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if let Some(at) = source.find(if malformed { '\u{fffd}' } else { '\0' }) {
            let line = 1 + count_line_ends(&source.as_bytes()[..at]);
            let fault = if malformed {
                "is not UTF-8 text"
            } else {
                "has a NUL byte"
            };
            bail!("line {line} {fault}; save the file as \"CSV UTF-8\"");
        }
        let layout = match is_parquet(path) {
            true => Layout::PLAIN,
            false => Layout::of(&source)?,
        };
        let mut table = Self {
            path: path.to_owned(),
            names: Vec::new(),
            text: String::with_capacity(source.len()),
            bounds: vec![0],
            header_line: 0,
            line_jumps: Vec::new(),
            row_starts: Vec::new(),
            empty_rows: Vec::new(),
            separator: layout.separator,
            has_byte_order_mark: encoding_rs::Encoding::for_bom(bytes).is_some(),
            sentinels: sentinels
                .iter()
                .map(|text| text.trim().to_owned())
                .collect(),
        };
        table.read_records(&source, &layout)?;
        ensure!(
            table.rows() > 0,
            "it has a header on line {} but no rows",
            table.header_line
        );
        if !is_parquet(path) {
            table.refuse_totals_row()?;
            table.drop_footer();
        }
        Ok(table)
    }

    fn read_records(&mut self, source: &str, layout: &Layout) -> Result<()> {
        let (start, mut unit_rows) = (layout.start, layout.unit_rows);
        let mut reader = layout::reader(&source[start..], self.separator);
        let mut record = StringRecord::new();
        let bytes = source.as_bytes();
        // The csv crate's own line numbers are off after CRLF, CR and empty lines.
        let (mut line, mut counted) = (1, 0);
        while reader.read_record(&mut record)? {
            let mut begin = start + layout::start_of(&record);
            begin += bytes[begin..]
                .iter()
                .take_while(|byte| b"\r\n".contains(byte))
                .count();
            line += count_line_ends(&bytes[counted..begin]);
            counted = begin;

            let end = start + reader.position().byte() as usize;
            if end == bytes.len() && record.as_slice().contains(['\r', '\n']) {
                let quotes = bytes[begin..].iter().filter(|&&byte| byte == b'"').count();
                ensure!(
                    quotes % 2 == 0,
                    "line {line} opens a quote (\") that is never closed"
                );
            }
            layout::close_up(&mut record, self.separator);
            if layout::is_blank(&record) {
                self.empty_rows.push(self.row_starts.len());
                continue;
            }
            let is_first = self.names.is_empty();
            if is_first {
                ensure!(
                    record.len() <= MAX_COLUMNS,
                    "it has {} columns, and the limit is {MAX_COLUMNS}",
                    record.len()
                );
                self.names = record.iter().map(|name| clean(name).to_owned()).collect();
                if !layout.has_names {
                    self.names = (1..=record.len())
                        .map(|number| number.to_string())
                        .collect();
                }
                // A separator at the end of each line makes no column.
                let named = self.names.iter().rposition(|name| !name.is_empty());
                self.names.truncate(named.map_or(1, |last| last + 1));
                self.header_line = line;
            }
            if !is_first && unit_rows > 0 {
                unit_rows -= 1;
            } else if !is_first || !layout.has_names {
                // Between spaces, a column of row labels has not even an empty name.
                if self.separator == layout::SPACES
                    && self.row_starts.is_empty()
                    && record.len() == self.names.len() + 1
                {
                    self.names.insert(0, String::new());
                }
                self.push_row(&record, line)?;
                self.row_starts.push(begin as u32);
            }
        }
        ensure!(!self.names.is_empty(), "it is empty");
        Ok(())
    }

    fn push_row(&mut self, record: &StringRecord, line: usize) -> Result<()> {
        let width = self.names.len();
        if record.len() < width
            || record
                .iter()
                .skip(width)
                .any(|cell| !cell.trim().is_empty())
        {
            let separator = char::from(self.separator).to_string();
            bail!(
                "line {line} has {} cells, but the header on line {} names {width}: {}. Give each \
                 column a name and each row a cell for it, quote text that contains {separator:?}, \
                 and delete notes",
                record.len(),
                self.header_line,
                quoted(&record.iter().collect::<Vec<_>>().join(&separator)),
            );
        }
        let row = self.rows();
        if self.line(row) != line {
            self.line_jumps.push((row, line));
        }
        for cell in record.iter().take(width) {
            self.text.push_str(&composed(clean(cell)));
            self.bounds.push(self.text.len() as u32);
        }
        Ok(())
    }

    /// Passes over last rows that have only a note, below a first column of numbers or dates.
    fn drop_footer(&mut self) {
        let is_value = |cell: &str| parse_number(cell).is_some() || may_be_moment(&as_date(cell));
        let is_note = |&row: &usize| {
            !self.is_missing(row, 0)
                && !is_value(self.cell(row, 0))
                && (1..self.width()).all(|column| self.cell(row, column).is_empty())
        };
        let rows = self.rows() - (0..self.rows()).rev().take_while(is_note).count();
        if self.width() > 1 && rows > 0 && is_value(self.cell(rows - 1, 0)) {
            self.bounds.truncate(rows * self.width() + 1);
            self.row_starts.truncate(rows);
            self.line_jumps.retain(|jump| jump.0 < rows);
        }
    }

    /// A spreadsheet's totals would otherwise pass for one more task or slice.
    fn refuse_totals_row(&self) -> Result<()> {
        let last = self.rows() - 1;
        for column in 0..self.names.len() {
            let cell = self.cell(last, column);
            let word = cell.trim_end_matches(':').to_lowercase();
            let is_total = ["total", "totals", "grand total", "sum"].contains(&word.as_str());
            ensure!(
                !is_total || self.cells(column).take(last).any(|above| above == cell),
                "line {} looks like a row of totals ({cell:?}); delete it, or move it up if it is data",
                self.line(last)
            );
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        (self.bounds.len() - 1) / self.names.len()
    }

    /// The number of columns, with a name or without.
    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// Whether lines were skipped between the data rows.
    pub fn has_empty_lines(&self) -> bool {
        self.line_jumps.iter().any(|jump| jump.0 > 0)
    }

    /// The columns that have a name.
    pub fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.names.len()).filter(|&column| !self.names[column].is_empty())
    }

    pub fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    /// The column of this name. Case and spacing count only where they tell two columns apart.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let wanted = folded(name);
        let mut found: Vec<usize> = self
            .columns()
            .filter(|&column| self.name(column) == name.trim())
            .collect();
        if found.is_empty() {
            found.extend(
                self.columns()
                    .filter(|&column| folded(self.name(column)) == wanted),
            );
        }
        if let [first, second, ..] = found[..] {
            let path = self.path.display();
            bail!(
                "{path}: columns {} and {} are both named {name:?}; rename one",
                first + 1,
                second + 1
            );
        }
        Ok(found.pop())
    }

    /// As [`Self::find`], for a column that must be there.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.find(name)?.with_context(|| {
            let mut names: Vec<String> = self
                .columns()
                .map(|column| quoted(self.name(column)))
                .collect();
            if names.len() > MAX_COLUMNS_LISTED {
                let rest = format!("and {} more", names.len() - MAX_COLUMNS_LISTED);
                names.splice(MAX_COLUMNS_LISTED.., [rest]);
            }
            let (path, line) = (self.path.display(), self.header_line);
            format!(
                "{path} has no column {name:?}; its header, on line {line}, has {}",
                names.join(", ")
            )
        })
    }

    /// The cell as typed, trimmed.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let index = row * self.names.len() + column;
        &self.text[self.bounds[index] as usize..self.bounds[index + 1] as usize]
    }

    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        (0..self.rows()).map(move |row| self.cell(row, column))
    }

    /// Each row's label as typed. `NA` is a label like any other, and a blank is an error.
    pub fn labels(&self, column: usize) -> Result<impl Iterator<Item = &str>> {
        if let Some(row) = self.cells(column).position(str::is_empty) {
            bail!(
                "{}: the label is blank; fill it in or delete the row",
                self.place(row, column)
            );
        }
        Ok(self.cells(column))
    }

    /// Returns a column's labels, followed by those of the same column in a `second` table.
    pub fn label_column<'a>(
        &'a self,
        column: usize,
        second: Option<&'a Self>,
    ) -> Result<Column<'a>> {
        let second = second
            .map(|table| Ok::<_, anyhow::Error>((table, table.column(self.name(column))?)))
            .transpose()?;
        let more = second
            .into_iter()
            .flat_map(|(table, column)| table.cells(column));
        let place = move |row: usize| match second {
            Some((table, column)) if row >= self.rows() => table.place(row - self.rows(), column),
            _ => self.place(row, column),
        };
        let labels = Column::new(self.name(column), self.cells(column).chain(more));
        Ok(labels.decimal_mark(self.decimal_mark()).places(place))
    }

    /// Formats a cell's file, line and column, to begin a message.
    pub fn place(&self, row: usize, column: usize) -> String {
        format!(
            "{}, line {}, column {}",
            self.path.display(),
            self.line(row),
            quoted(self.name(column))
        )
    }

    fn line(&self, row: usize) -> usize {
        let jumps = &self.line_jumps[..self.line_jumps.partition_point(|jump| jump.0 <= row)];
        let (first_row, line) = jumps.last().copied().unwrap_or((0, self.header_line + 1));
        line + row - first_row
    }
}

fn clean(cell: &str) -> &str {
    let trimmed = cell.trim();
    // The csv crate takes a quote after `, ` for text.
    let unquoted = trimmed
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    unguard(
        unquoted
            .filter(|_| cell.starts_with(' '))
            .unwrap_or(trimmed),
    )
}

fn count_line_ends(bytes: &[u8]) -> usize {
    let ends_line = |&(at, &byte): &(usize, &u8)| {
        byte == b'\n' || (byte == b'\r' && bytes.get(at + 1) != Some(&b'\n'))
    };
    bytes.iter().enumerate().filter(ends_line).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{assert_fails, parse_table, seeded, table};

    #[test]
    fn files_as_people_save_them_match_the_clean_one() {
        let clean = "site,level\nZoë,1.5\n007,-2\n";
        let utf16 = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let texts = [
            clean,
            "\u{feff}site,level\r\nZoë,1.5\r\n\r\n007,-2",
            "sep=;\rSite ;LEVEL;\rZoë;1,5;\r007;-2;\r;;\r",
            "Levels\n\n\tsite\tlevel\n\t Zoë \t1.5\n  \n\t007\t-2\n",
            "level, \"site\"\n1.5, \"Zoë\"\n-2, \"007\"\n\nSource: a survey,\n",
        ];
        for bytes in texts.map(Vec::from).into_iter().chain([utf16]) {
            let table = parse_table(bytes).unwrap();
            let sites: Vec<_> = table
                .labels(table.column("site").unwrap())
                .unwrap()
                .collect();
            assert_eq!(sites, ["Zoë", "007"]);
            assert_eq!(
                table.numbers(table.column("level").unwrap()).unwrap(),
                [1.5, -2.0]
            );
            assert_eq!(table.columns().count(), 2);
        }
    }

    #[test]
    fn places_count_every_line_of_the_source() {
        let table = table("Title\r\n\r\na,b\r\n\"x\r\ny\",1\r\n\r\nz,2\r\n,3\r\n");
        assert_eq!([0, 1, 2].map(|row| table.line(row)), [4, 7, 8]);
        assert_fails(
            table.labels(0),
            "t.csv, line 8, column \"a\": the label is blank",
        );
    }

    #[test]
    fn column_look_up() {
        let table = table("x,X,y,y\n1,a\u{a0}b,3,4\n");
        assert_eq!(table.column("X").unwrap(), 1);
        assert_eq!(table.cell(0, 1), "a b");
        assert_fails(table.column("y"), "columns 3 and 4");
        assert_fails(table.column("z"), r#"has "x", "X", "y", "y""#);
    }

    #[test]
    fn damage_is_named() {
        assert_fails(parse_table(""), "empty");
        assert_fails(parse_table("a,b\n"), "no rows");
        assert_fails(parse_table(b"a,b\nZo\xeb,1\n"), "line 2 is not UTF-8");
        assert_fails(
            parse_table("a,b\nx,1\ny,2,5\nz,3\nw,4\n"),
            "line 3 has 3 cells",
        );
        assert_fails(parse_table("a,b\n1,\"x\n2,y\n"), "line 2 opens a quote");
        assert_fails(
            parse_table("a,b\nx,1\ny,2\nTotal,3\n"),
            "line 4 looks like a row of totals",
        );
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn no_bytes_panic(
            text in "(sep=)?[-a1 0,,;\t\n\n\r\"'=.é\u{feff}]{0,40}",
            noise in prop::collection::vec(any::<u8>(), 0..40),
        ) {
            for table in [parse_table(text), parse_table(noise)].into_iter().flatten() {
                for column in table.columns() {
                    table.about_amounts(column);
                    table.measurements(column).ok();
                }
            }
        }
    }
}
