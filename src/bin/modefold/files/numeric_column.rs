//! A table's columns as numbers. One cell can be ambiguous (`1,234`), so a column is judged whole.

use anyhow::{Result, bail};
use modefold::internal::{has_leading_zero, quoted};
use modefold::table::{Column, DecimalMark, parse_number};

use super::missing::is_missing_word;
use super::table::Table;

/// How many rows are searched for the decimal mark of the table as a whole.
const MARK_SAMPLE_ROWS: usize = 10_000;

/// Strips the currency, percent and sign characters that a spreadsheet puts around a number.
fn bare(cell: &str) -> &str {
    cell.trim_matches(['$', '€', '£', '%', '(', ')', '-', ' ', '\u{a0}'])
}

impl Table {
    /// Parses a column as finite numbers, with NaN where a value is missing.
    pub fn numbers(&self, column: usize) -> Result<Vec<f64>> {
        let mark = self.column_mark(column)?;
        let sentinels: Vec<f64> = self
            .sentinels
            .iter()
            .filter_map(|text| parse_number(text))
            .collect();
        let mut values = Vec::with_capacity(self.rows());
        for (row, cell) in self.cells(column).enumerate() {
            values.push(match mark.parse(cell) {
                Some(value) if !sentinels.contains(&value) => value,
                Some(_) => f64::NAN,
                None if self.is_missing(row, column) => f64::NAN,
                None => bail!(self.not_a_number(row, column)),
            });
        }
        Ok(values)
    }

    fn present(&self, column: usize) -> impl Iterator<Item = &str> {
        let rows = (0..self.rows()).filter(move |&row| !self.is_missing(row, column));
        rows.map(move |row| self.cell(row, column))
    }

    /// Whether each cell is a number or is missing.
    pub fn is_numeric(&self, column: usize) -> bool {
        self.present(column)
            .all(|cell| parse_number(cell).is_some())
    }

    /// Whether a column is all digits, and some start with a zero, as postcodes do.
    pub fn is_padded(&self, column: usize) -> bool {
        self.present(column)
            .all(|cell| cell.bytes().all(|byte| byte.is_ascii_digit()))
            && self.present(column).any(has_leading_zero)
    }

    /// A complaint if most of the column's cells are amounts such as `5%` or `$12`, which are no plain numbers.
    pub fn about_signs(&self, column: usize) -> Option<String> {
        let is_amount =
            |cell: &&str| parse_number(cell).is_none() && parse_number(bare(cell)).is_some();
        let first = (0..self.rows()).find(|&row| is_amount(&self.cell(row, column)))?;
        (2 * self.present(column).filter(is_amount).count() > self.present(column).count()).then(
            || {
                format!(
                    "{}: {} is not a plain number; save the column without such signs",
                    self.place(first, column),
                    quoted(self.cell(first, column))
                )
            },
        )
    }

    /// The same, for a column that a flag can make labels.
    pub fn about_amounts(&self, column: usize) -> Option<String> {
        Some(self.about_signs(column)? + ", or name it in --categorical")
    }

    /// The column as text, with a blank in each row that `is_missing`.
    pub fn text_column(&self, column: usize, is_missing: impl Fn(usize) -> bool) -> Column<'_> {
        let cell = |row: usize| {
            if is_missing(row) {
                ""
            } else {
                self.cell(row, column)
            }
        };
        Column::new(self.name(column), (0..self.rows()).map(cell))
            .decimal_mark(
                self.column_mark(column)
                    .unwrap_or_else(|_| self.decimal_mark()),
            )
            .places(move |row| self.place(row, column))
    }

    /// The column as text, if it has many different numbers and some words.
    pub fn with_stray_words(&self, column: usize) -> Option<Column<'_>> {
        let text = (!self.is_numeric(column))
            .then(|| self.text_column(column, |row| self.is_missing(row, column)));
        text.filter(Column::has_stray_words)
    }

    /// As [`Self::numbers`], but stray words are NaN, with a warning.
    pub fn measurements(&self, column: usize) -> Result<(Vec<f64>, Option<String>)> {
        match self.with_stray_words(column) {
            Some(text) => Ok((text.numbers(), text.word_warning())),
            None => Ok((self.numbers(column)?, None)),
        }
    }

    /// Whether `--na` names the cell.
    pub fn is_named_missing(&self, row: usize, column: usize) -> bool {
        let cell = self.cell(row, column);
        self.sentinels.iter().any(|sentinel| {
            sentinel.eq_ignore_ascii_case(cell)
                || parse_number(sentinel).is_some_and(|value| parse_number(cell) == Some(value))
        })
    }

    /// Whether the cell is blank, `NA` or the like, or one of the `--na` values.
    pub fn is_missing(&self, row: usize, column: usize) -> bool {
        is_missing_word(self.cell(row, column)) || self.is_named_missing(row, column)
    }

    fn not_a_number(&self, row: usize, column: usize) -> String {
        let cell = self.cell(row, column);
        let (place, value) = (self.place(row, column), quoted(cell));
        if parse_number(cell).is_some() {
            format!(
                "{place}: {value} has another decimal mark than the numbers above it; use one throughout"
            )
        } else {
            format!(
                "{place}: {value} is not a finite number; write a plain number, or pass --na {value} if it means missing"
            )
        }
    }

    fn column_mark(&self, column: usize) -> Result<DecimalMark> {
        let present = || {
            (0..self.rows()).filter(|&row| {
                self.cell(row, column).contains(['.', ',']) && !self.is_missing(row, column)
            })
        };
        if let Some(mark) = present().find_map(|row| DecimalMark::shown_by(self.cell(row, column)))
        {
            return Ok(mark);
        }
        let Some(row) = present().find(|&row| parse_number(self.cell(row, column)).is_some())
        else {
            return Ok(DecimalMark::Point);
        };
        let cell = self.cell(row, column);
        let as_decimal = if cell.contains(',') {
            DecimalMark::Comma
        } else {
            DecimalMark::Point
        };
        match self.shown_mark() {
            // A file with commas between its cells does not group thousands with points.
            _ if self.separator == b',' && as_decimal == DecimalMark::Point => Ok(as_decimal),
            Some(mark) => Ok(mark),
            None if as_decimal == self.customary_mark() => Ok(as_decimal),
            None => bail!(
                "{}: {} may have three decimals or a thousands separator; save the column \
                 without thousands separators, or with another number of decimals",
                self.place(row, column),
                quoted(cell)
            ),
        }
    }

    /// The decimal mark to use for numbers that are added to this table.
    pub fn decimal_mark(&self) -> DecimalMark {
        self.shown_mark().unwrap_or(self.customary_mark())
    }

    /// The decimal mark of the column's first unambiguous number.
    pub fn shown_in(&self, column: usize) -> Option<DecimalMark> {
        self.cells(column)
            .take(MARK_SAMPLE_ROWS)
            .find_map(DecimalMark::shown_by)
    }

    /// The decimal mark of a majority of the unambiguous columns.
    fn shown_mark(&self) -> Option<DecimalMark> {
        let marks: Vec<DecimalMark> = self
            .columns()
            .filter_map(|column| self.shown_in(column))
            .collect();
        [DecimalMark::Point, DecimalMark::Comma]
            .into_iter()
            .find(|mark| 2 * marks.iter().filter(|&other| other == mark).count() > marks.len())
    }

    fn customary_mark(&self) -> DecimalMark {
        if self.separator == b';' {
            DecimalMark::Comma
        } else {
            DecimalMark::Point
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, table};
    use super::*;

    #[test]
    fn missing_values_and_sentinels() {
        let text = b"k;v\na;NA\nb;\nc;-999,0\nd;BDL\ne;2,5\n";
        let table = Table::parse("t.csv".as_ref(), text, &["-999".into(), "bdl".into()]).unwrap();
        assert_eq!(
            format!("{:?}", table.numbers(1).unwrap()),
            "[NaN, NaN, NaN, NaN, 2.5]"
        );
        assert!(table.is_numeric(1));
        assert!(!table.is_numeric(0));
    }

    #[test]
    fn the_decimal_mark_comes_from_the_column_then_the_table() {
        let first = |text| table(text).numbers(0).map(|values| values[0]);
        assert_eq!(first("a;b\n1.234;x\n2,5;y\n").unwrap(), 1234.0);
        assert_eq!(first("a;b\n1.234;0,5\n").unwrap(), 1234.0);
        assert_eq!(first("a;b\n1.234;0.5\n").unwrap(), 1.234);
        assert_eq!(first("a;b\n1,234;x\n").unwrap(), 1.234);
        assert_eq!(first("a,b\n1.234,\"1,2\"\n").unwrap(), 1.234);
        assert_fails(
            first("a;b\n1.234;x\n"),
            "three decimals or a thousands separator",
        );
        assert_fails(first("a;b\n1.5;x\n2,5;y\n"), "another decimal mark");
    }

    #[test]
    fn words_among_many_numbers_are_unknown_and_among_few_are_grades() {
        let table = table("a,b,c\n0,1,5%\n0,2,5%\n1,3,5%\n1,4o,6\n2+,5,6%\n");
        assert!(table.with_stray_words(0).is_none());
        let (values, warning) = table.measurements(1).unwrap();
        assert_eq!(format!("{values:?}"), "[1.0, 2.0, 3.0, NaN, 5.0]");
        assert!(
            warning
                .unwrap()
                .contains(r#"line 5, column "b": "4o" is not"#)
        );
        assert!(table.about_amounts(2).unwrap().contains("--categorical"));
        assert_fails(table.numbers(2), r#""5%" is not a finite number"#);
    }
}
