//! Atomic CSV output, in which text is escaped so that no spreadsheet runs it as a formula.

use std::fmt::{Debug, Write as _};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use modefold::table::DecimalMark;

use super::guard::Guard;
use super::kind::inner_extension;
use super::table::Table;
use super::table_file::{self, Origins};

/// A writer that takes a file's cells one by one.
pub struct Rows<'a> {
    csv: csv::Writer<&'a mut dyn Write>,
    mark: DecimalMark,
    digits: String,
    guard: &'a mut Guard,
    origins: Origins,
    /// The rows so far, with the header.
    count: usize,
}

impl Rows<'_> {
    pub fn text(&mut self, text: &str) -> Result<()> {
        Ok(self.csv.write_field(self.guard.apply(text).as_bytes())?)
    }

    /// Writes an f32 or f64 in the fewest digits that round-trip, or a blank for NaN.
    pub fn number(&mut self, value: impl Copy + Debug + Into<f64>) -> Result<()> {
        self.digits.clear();
        if !value.into().is_nan() {
            // Unlike `Display`, this writes very large and small values with an exponent.
            write!(self.digits, "{value:?}")?;
        }
        let digits = self.digits.strip_suffix(".0").unwrap_or(&self.digits);
        Ok(match self.mark {
            DecimalMark::Comma => self.csv.write_field(digits.replace('.', ",")),
            _ => self.csv.write_field(digits),
        }?)
    }

    /// Writes an integer, or a blank for `None`.
    pub fn integer(&mut self, value: Option<i128>) -> Result<()> {
        Ok(self
            .csv
            .write_field(value.map(|value| value.to_string()).unwrap_or_default())?)
    }

    /// Ends a row that repeats this `row` of the source.
    pub fn end_row_from(&mut self, row: usize) -> Result<()> {
        self.origins.resize(self.count - 1, None);
        self.origins.push(Some(row));
        self.end_row()
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.count += 1;
        Ok(self.csv.write_record(None::<&[u8]>)?)
    }
}

/// The values of a new column, one for each row.
pub enum Added<'a> {
    Numbers(&'a [f64]),
    Labels(&'a [&'a str]),
}

/// Writes `header` and then the rows that `fill` gives, with commas, or tabs for a `.tsv`.
pub fn write(
    path: &Path,
    header: &[&str],
    fill: impl FnOnce(&mut Rows) -> Result<()>,
) -> Result<()> {
    write_from(path, None, header, fill)
}

/// As [`write`], for a table whose cells may come from a `source`.
pub fn write_from(
    path: &Path,
    source: Option<&Table>,
    header: &[&str],
    fill: impl FnOnce(&mut Rows) -> Result<()>,
) -> Result<()> {
    let separator = separator_for(path, b',');
    table_file::write(path, source, |out, guard| {
        write_rows((out, guard), separator, DecimalMark::Point, header, fill)
    })
}

/// Writes `table` again with more columns. Its cells stay as typed, so semicolons and decimal
/// commas stay too, and the new numbers follow them. A name that is taken gains `_2`.
pub fn write_with_columns(path: &Path, table: &Table, added: &[(&str, Added)]) -> Result<()> {
    let kept: Vec<usize> = (0..table.names.len())
        .filter(|&column| {
            !table.name(column).is_empty() || table.cells(column).any(|cell| !cell.is_empty())
        })
        .collect();
    let mut names: Vec<String> = kept
        .iter()
        .map(|&column| table.name(column).to_owned())
        .collect();
    for (name, _) in added {
        names.push(unused_name(name, &names));
    }
    let header: Vec<&str> = names.iter().map(String::as_str).collect();
    let separator = separator_for(path, if table.separator == b';' { b';' } else { b',' });
    table_file::write(path, Some(table), |out, guard| {
        if table.has_byte_order_mark {
            // Without the byte order mark, Excel would show accented letters wrongly.
            out.write_all("\u{feff}".as_bytes())?;
        }
        write_rows(
            (out, guard),
            separator,
            table.decimal_mark(),
            &header,
            |rows| {
                for row in 0..table.rows() {
                    for &column in &kept {
                        rows.text(table.cell(row, column))?;
                    }
                    for (_, values) in added {
                        match values {
                            Added::Numbers(numbers) => rows.number(numbers[row])?,
                            Added::Labels(labels) => rows.text(labels[row])?,
                        }
                    }
                    rows.end_row_from(row)?;
                }
                Ok(())
            },
        )
    })
}

pub fn unused_name(wanted: &str, taken: &[impl AsRef<str>]) -> String {
    let (mut name, mut count) = (wanted.to_owned(), 1);
    while taken
        .iter()
        .any(|other| other.as_ref().eq_ignore_ascii_case(&name))
    {
        count += 1;
        name = format!("{wanted}_{count}");
    }
    name
}

fn separator_for(path: &Path, otherwise: u8) -> u8 {
    if matches!(inner_extension(path).as_str(), "tsv" | "tab") {
        b'\t'
    } else {
        otherwise
    }
}

fn write_rows(
    (out, guard): (&mut dyn Write, &mut Guard),
    separator: u8,
    mark: DecimalMark,
    header: &[&str],
    fill: impl FnOnce(&mut Rows) -> Result<()>,
) -> Result<Origins> {
    let csv = csv::WriterBuilder::new()
        .delimiter(separator)
        .from_writer(out as &mut dyn Write);
    let mut rows = Rows {
        csv,
        mark,
        digits: String::new(),
        guard,
        origins: Vec::new(),
        count: 0,
    };
    header.iter().try_for_each(|name| rows.text(name))?;
    rows.end_row()?;
    fill(&mut rows)?;
    rows.csv.flush()?;
    Ok(rows.origins)
}

#[cfg(test)]
mod tests {
    use std::fs::read_to_string;

    use super::super::testing::{Scratch, table};
    use super::*;

    #[test]
    fn formulas_are_guarded_and_read_back_as_typed() {
        let scratch = Scratch::new();
        let path = scratch.path("out.csv");
        write(&path, &["=name", "a", "b", "c"], |rows| {
            rows.text("@x, y")?;
            [-3.0, 1e-20, f32::NAN]
                .into_iter()
                .try_for_each(|value| rows.number(value))?;
            rows.end_row()
        })
        .unwrap();
        assert_eq!(
            read_to_string(&path).unwrap(),
            "'=name,a,b,c\n\"'@x, y\",-3,1e-20,\n"
        );
        let table = Table::read(&path, None, &[]).unwrap().0;
        assert_eq!((table.name(0), table.cell(0, 0)), ("=name", "@x, y"));
    }

    #[test]
    fn added_columns_follow_the_source() {
        let scratch = Scratch::new();
        let path = scratch.path("out.csv");
        let added = [
            ("score", Added::Numbers(&[0.25])),
            ("class", Added::Labels(&["+x"])),
        ];
        write_with_columns(&path, &table("id;score;\n007;-1,5;\n"), &added).unwrap();
        assert_eq!(
            read_to_string(&path).unwrap(),
            "id;score;score_2;class\n007;-1,5;0,25;'+x\n"
        );
    }
}
