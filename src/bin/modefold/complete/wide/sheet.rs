//! Puts a completed table's fills back into the file that it came from.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use modefold::internal::trusted;
use modefold::table::DecimalMark;
use modefold::{Element, FilledTable};
use ndarray::{ArrayView2, Axis};

use crate::files::kind::Kind;
use crate::files::npy;
use crate::files::retype::{self, Cell};
use crate::files::table::Table;

/// A fill gets this many significant digits, and more if it is larger than its column's spread.
const DIGITS: f64 = 5.0;
/// A number that prints exactly in this many characters is not rounded.
const MAX_UNROUNDED_LENGTH: usize = 12;

pub struct Sheet<'a> {
    pub table: &'a Table,
    pub bytes: &'a [u8],
    pub filled: &'a FilledTable,
}

/// Formats a filled value, or a blank for NaN. Rounding never takes it outside `low..=high`.
fn format_fill(value: f64, spread: f64, [low, high]: [f64; 2], mark: DecimalMark) -> String {
    // Unlike `Display`, this writes very large and small values with an exponent.
    let mut text = if value.is_nan() {
        String::new()
    } else {
        format!("{value:?}")
    };
    if text.len() > MAX_UNROUNDED_LENGTH && spread > 0.0 {
        let more = (value.abs().log10().floor() - spread.log10().floor()).max(0.0);
        let digits = (DIGITS + more).min(17.0) as usize;
        let rounded = format!("{value:.*e}", digits - 1).parse().ok();
        text = format!(
            "{:?}",
            rounded
                .filter(|rounded| (low..=high).contains(rounded))
                .unwrap_or(value)
        );
    }
    let text = text.strip_suffix(".0").unwrap_or(&text);
    text.replace('.', if mark == DecimalMark::Comma { "," } else { "." })
}

impl Sheet<'_> {
    fn bounds(&self, column: usize) -> [f64; 2] {
        let params = &self.filled.report().params;
        let column_bounds = params
            .column_bounds
            .get(self.table.name(column))
            .unwrap_or(&[None; 2]);
        let ends = |side: usize, open: Option<f64>| {
            [
                column_bounds[side],
                open,
                params.bounds.map(|ends| ends[side]),
            ]
            .into_iter()
            .flatten()
        };
        [
            ends(0, params.at_least).fold(f64::MIN, f64::max),
            ends(1, params.at_most).fold(f64::MAX, f64::min),
        ]
    }

    /// Writes `values` into the gaps, or into every cell of the filled columns if `everywhere`.
    pub fn write(&self, path: &Path, values: ArrayView2<f64>, everywhere: bool) -> Result<()> {
        let (table, mut following) = (self.table, HashMap::<usize, Vec<usize>>::new());
        for (at, added) in self.filled.added().iter().enumerate() {
            following.entry(added.after).or_default().push(at);
        }
        let added_after = |row: usize| following.get(&row).into_iter().flatten().copied();
        if Kind::of(path)? == Kind::Npy {
            let with_added = |row| {
                [row]
                    .into_iter()
                    .chain(added_after(row).map(|at| table.rows() + at))
            };
            let rows: Vec<usize> = (0..table.rows()).flat_map(with_added).collect();
            return npy::write(
                path,
                values.select(Axis(0), &rows).into_dyn().view(),
                Element::F64,
            );
        }

        let (mut styles, mark) = (vec![None; table.width()], table.decimal_mark());
        for (at, &column) in self.filled.columns().iter().enumerate() {
            let observed: ndarray::Array1<f64> = trusted(&self.filled.given().column(at).to_vec())
                .into_iter()
                .filter(|value| !value.is_nan())
                .collect();
            styles[column] = Some((
                at,
                observed.std(0.0),
                self.bounds(column),
                table.shown_in(column).unwrap_or(mark),
            ));
        }
        let labels = self.filled.labels().iter();
        let labels = HashMap::<_, _>::from_iter(
            labels.map(|label| ((label.row, label.column), &label.text)),
        );
        let text = |row: usize, column: usize| match styles.get(column)? {
            &Some((at, spread, bounds, mark)) => {
                Some(format_fill(values[[row, at]], spread, bounds, mark))
            }
            None => labels.get(&(row, column)).map(|&text| text.clone()),
        };
        let replaced = |row: usize, column: usize| {
            let is_replaced = styles
                .get(column)?
                .is_none_or(|(at, ..)| everywhere || self.filled.gaps()[[row, at]]);
            is_replaced
                .then(|| text(row, column))?
                .filter(|text| !text.is_empty())
        };
        let added_row = |at: usize| {
            move |column: usize| match self.filled.added()[at]
                .cells
                .iter()
                .find(|cell| cell.0 == column)
            {
                Some((_, label)) => label.clone().map_or(Cell::Same, Cell::Text),
                None => Cell::Text(text(table.rows() + at, column).unwrap_or_default()),
            }
        };
        retype::write(path, (table, self.bytes), replaced, |row| {
            added_after(row).map(added_row).collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_has_the_digits_that_its_column_can_use() {
        let third = 1.0 / 3.0;
        for (value, spread, expected) in [
            (100.0 * third, 20.0, "33.333"),
            (1.7e9 + third, 2.0, "1700000000.3333"),
            (1e-9 * third, 1.0, "3.3333e-10"),
            (0.1234567, 1.0, "0.1234567"),
            (7.0, 0.0, "7"),
            (f64::NAN, 1.0, ""),
        ] {
            assert_eq!(
                format_fill(value, spread, [0.0, 1e10], DecimalMark::Point),
                expected
            );
        }
        assert_eq!(
            format_fill(
                2.666666666666,
                1.0,
                [0.0, 2.666666666666],
                DecimalMark::Comma
            ),
            "2,666666666666"
        );
    }
}
