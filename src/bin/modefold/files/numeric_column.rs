//! A table's columns as numbers. One cell can be ambiguous (`1,234`), so a column is judged whole.

use anyhow::{Result, anyhow, bail};
use modefold::internal::quoted;
use modefold::table::{DecimalMark, parse_number};

use super::table::Table;

/// How many rows are searched for the decimal mark of the table as a whole.
const MARK_SAMPLE_ROWS: usize = 10_000;

const MISSING_WORDS: [&str; 12] = [
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "?", ".",
];

fn is_missing_word(text: &str) -> bool {
    MISSING_WORDS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}

const MAX_GRADES: usize = 12;
const MIN_GRADE_COUNT: usize = 3;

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

    /// Whether a column holds numbers. A stray word among numbers is an error, since a typo
    /// would otherwise turn a measurement into categories.
    pub fn is_numeric(&self, column: usize) -> Result<bool> {
        let (mut present, mut number_like, mut first_word) = (0, 0, None);
        for row in (0..self.rows()).filter(|&row| !self.is_missing(row, column)) {
            let cell = self.cell(row, column);
            present += 1;
            if parse_number(cell).is_some() {
                number_like += 1;
            } else {
                first_word.get_or_insert(row);
                number_like += usize::from(parse_number(bare(cell)).is_some());
            }
        }
        match first_word {
            Some(row) if 2 * number_like > present => Err(anyhow!(
                "{}. If the column holds categories, name it in --categorical",
                self.not_a_number(row, column)
            )),
            _ => Ok(first_word.is_none()),
        }
    }

    /// Whether a column has few labels, and its non-numbers recur too often for typos: `0`, `1`, `2+`.
    pub fn is_graded(&self, column: usize) -> bool {
        let mut counts = std::collections::HashMap::new();
        for row in (0..self.rows()).filter(|&row| !self.is_missing(row, column)) {
            *counts.entry(self.cell(row, column)).or_insert(0) += 1;
            if counts.len() > MAX_GRADES {
                return false;
            }
        }
        counts.retain(|cell, _| parse_number(bare(cell)).is_none());
        !counts.is_empty() && counts.values().all(|&count| count >= MIN_GRADE_COUNT)
    }

    /// Whether the cell is blank, `NA` or the like, or one of the `--na` values.
    pub fn is_missing(&self, row: usize, column: usize) -> bool {
        let cell = self.cell(row, column);
        let matches = |sentinel: &String| {
            sentinel.eq_ignore_ascii_case(cell)
                || parse_number(sentinel).is_some_and(|value| parse_number(cell) == Some(value))
        };
        is_missing_word(cell) || self.sentinels.iter().any(matches)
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
        assert!(table.is_numeric(1).unwrap());
        assert!(!table.is_numeric(0).unwrap());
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
    fn a_word_that_recurs_among_few_numbers_is_a_grade() {
        let table = table("a,b,c\n0,1,5%\n1,2,5%\n2+,1,5%\n2+,2,6\n2+,2o,6\n");
        assert_eq!(
            [0, 1, 2].map(|column| table.is_graded(column)),
            [true, false, false]
        );
    }

    #[test]
    fn a_stray_word_is_an_error() {
        let table = table("a,b,c\n1,5%,inf\n2,6%,1\n3o,7%,2\n");
        assert_fails(table.is_numeric(0), r#"line 4, column "a": "3o" is not"#);
        assert_fails(table.is_numeric(1), "--categorical");
        assert_fails(table.numbers(2), r#""inf" is not a finite number"#);
    }
}
