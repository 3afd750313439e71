//! Writes a table's own text again, with some cells replaced and some rows added.
//!
//! All else stays as it was typed: titles, quotes, spaces, line ends and empty rows. Only text that a
//! spreadsheet would run gains an apostrophe.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use super::guard::{Guard, unguard};
use super::layout::SPACES;
use super::table::Table;
use super::table_file;

/// A cell of a row to be added.
pub enum Cell {
    Text(String),
    /// The cell is copied from the row above.
    Same,
}

/// Splits off the first record of `text`. Returns its raw cells, its line end and the rest.
fn record(text: &str, separator: u8) -> (Vec<&str>, &str, &str) {
    let (bytes, mut cells, mut start, mut at) = (text.as_bytes(), Vec::new(), 0, 0);
    // As in the csv crate, a quote opens only a cell, or follows the one that it doubles.
    let (mut is_quoted, mut may_open) = (false, true);
    while let Some(&byte) = bytes
        .get(at)
        .filter(|byte| is_quoted || !b"\r\n".contains(byte))
    {
        let is_separator = byte == separator && !is_quoted;
        let toggles = byte == b'"' && (is_quoted || may_open);
        (is_quoted, may_open) = (is_quoted ^ toggles, toggles || is_separator);
        if is_separator {
            cells.push(&text[start..at]);
            start = at + 1;
        }
        at += 1;
    }
    cells.push(&text[start..at]);
    let (end, rest) = text[at..].split_at(if text[at..].starts_with("\r\n") {
        2
    } else {
        1.min(text.len() - at)
    });
    (cells, end, rest)
}

struct LineWriter<'a> {
    out: &'a mut dyn Write,
    guard: &'a mut Guard,
    separator: u8,
}

impl LineWriter<'_> {
    fn as_typed(&mut self, cell: &str) -> Result<()> {
        let opened = cell.trim_start();
        let opened = opened.strip_prefix('"').unwrap_or(opened);
        let text = opened
            .trim_end_matches(|c: char| c == '"' || c.is_whitespace())
            .trim_start();
        if unguard(text) != text || self.guard.apply(text) == text {
            return Ok(self.out.write_all(cell.as_bytes())?);
        }
        Ok(write!(
            self.out,
            "{}'{opened}",
            &cell[..cell.len() - opened.len()]
        )?)
    }

    /// Writes one record. `new` returns the replacement for a column, or `None` to keep its cell.
    fn line(
        &mut self,
        cells: &[&str],
        end: &str,
        new: impl Fn(usize) -> Option<String>,
    ) -> Result<()> {
        let (is_spaced, mut columns) = (self.separator == SPACES, 0..);
        for (at, cell) in cells.iter().enumerate() {
            if at > 0 {
                self.out.write_all(&[self.separator])?;
            }
            let is_padding = is_spaced && cell.trim().is_empty();
            match (!is_padding).then(|| new(columns.next()?)).flatten() {
                Some(text) if is_spaced && text.is_empty() => self.out.write_all(b"NA")?,
                Some(text) if text.contains([char::from(self.separator), '"', '\r', '\n']) => {
                    write!(
                        self.out,
                        "\"{}\"",
                        self.guard.apply(&text).replace('"', "\"\"")
                    )?
                }
                Some(text) => self.out.write_all(self.guard.apply(&text).as_bytes())?,
                None => self.as_typed(cell)?,
            }
        }
        Ok(self.out.write_all(end.as_bytes())?)
    }

    /// Copies the lines that are not data rows, such as titles, the header and empty lines.
    fn lines(&mut self, mut text: &str) -> Result<()> {
        while !text.is_empty() {
            let (cells, end, rest) = record(text, self.separator);
            self.line(&cells, end, |_| None)?;
            text = rest;
        }
        Ok(())
    }
}

/// Rewrites `bytes`, the source of `table`. `replaced(row, column)` gives a cell's new text, and
/// `added(row)` gives the rows to insert after `row`, each as a function from column to cell.
pub fn write<Added: Fn(usize) -> Cell>(
    path: &Path,
    (table, bytes): (&Table, &[u8]),
    replaced: impl Fn(usize, usize) -> Option<String>,
    added: impl Fn(usize) -> Vec<Added>,
) -> Result<()> {
    let source = encoding_rs::UTF_8.decode(bytes).0;
    table_file::write(path, Some(table), |out, guard| {
        let mut origins = Vec::new();
        if table.has_byte_order_mark {
            out.write_all("\u{feff}".as_bytes())?;
        }
        let (mut writer, mut done) = (
            LineWriter {
                out,
                guard,
                separator: table.separator,
            },
            0,
        );
        for (row, &start) in table.row_starts.iter().enumerate() {
            writer.lines(&source[done..start as usize])?;
            let (cells, end, rest) = record(&source[start as usize..], table.separator);
            writer.line(&cells, end, |column| replaced(row, column))?;
            origins.push(Some(row));
            for added in added(row) {
                origins.push(None);
                writer.line(&cells, end, |column| match added(column) {
                    Cell::Text(text) => Some(text),
                    Cell::Same => None,
                })?;
            }
            done = source.len() - rest.len();
        }
        writer.lines(&source[done..])?;
        Ok(origins)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{Scratch, parse_table, seeded};
    use super::*;

    fn retyped(text: &str, replaced: impl Fn(usize, usize) -> Option<String>) -> Option<String> {
        let (scratch, table) = (Scratch::new(), parse_table(text).ok()?);
        let path = scratch.path("out.csv");
        write(&path, (&table, text.as_bytes()), replaced, |_| {
            Vec::<fn(usize) -> Cell>::new()
        })
        .unwrap();
        std::fs::read_to_string(path).ok()
    }

    #[test]
    fn only_the_replaced_cells_and_formulas_change() {
        let text = "\u{feff}Title\r\n\r\na,\"b\",c\r\n\"x,\"\"\ny\", 1.50 ,NA\r\n,,\r\n\"=1+1\",-2,\r\nit\"s,3,4";
        let found = retyped(text, |row, column| {
            (row < 2 && column == 2).then(|| "0,5".into())
        });
        let expected = "\u{feff}Title\r\n\r\na,\"b\",c\r\n\"x,\"\"\ny\", 1.50 ,\"0,5\"\r\n,,\r\n\"'=1+1\",-2,\"0,5\"\r\nit\"s,3,4";
        assert_eq!(found.unwrap(), expected);
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn any_table_comes_back_as_it_was(text in "[a1 ,,;\n\n\r\"é]{0,40}") {
            if let Some(found) = retyped(&text, |_, _| None) {
                prop_assert_eq!(found, text);
            }
        }
    }
}
