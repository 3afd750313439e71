//! A file's columns as the library's table.

use std::collections::HashSet;

use anyhow::Result;
use modefold::internal::trusted;
use modefold::table::Wide;
use modefold::{Kind, Schema};

use crate::common::draw;
use crate::complete::arguments::Arguments;
use crate::files::table::Table;

pub struct Columns<'a> {
    pub wide: Wide<'a>,
    /// The row, column and value of each cell that `--keep` hid.
    pub hidden: Vec<(usize, usize, f64)>,
    pub warnings: Vec<String>,
}

/// Whether the column's labels are codes of two capitals, among which NA is Namibia or North America.
fn has_short_codes(table: &Table, column: usize) -> bool {
    let is_code =
        |cell: &str| cell.len() == 2 && cell.bytes().all(|byte| byte.is_ascii_uppercase());
    (0..table.rows()).all(|row| table.is_missing(row, column) || is_code(table.cell(row, column)))
}

/// Whether the column has a gap among whole numbers that are too long for a float, as account numbers are.
fn has_gap_among_long_digits(table: &Table, column: usize) -> bool {
    let is_long = |row: usize| {
        table
            .cell(row, column)
            .parse::<u128>()
            .is_ok_and(|whole| whole > 1 << 53)
    };
    (0..table.rows()).any(|row| table.is_missing(row, column)) && (0..table.rows()).any(is_long)
}

/// Warns of gaps that will not be filled: those in unnamed columns, and empty lines.
fn gap_warnings(table: &Table) -> Vec<String> {
    let has_gaps = |&column: &usize| {
        let gaps = (0..table.rows()).filter(|&row| table.is_missing(row, column));
        table.name(column).is_empty() && (1..table.rows()).contains(&gaps.count())
    };
    let unnamed = (0..table.width()).filter(has_gaps).map(|column| {
        format!(
            "column {} has no name, so its gaps are not filled",
            column + 1
        )
    });
    let skipped = (table.width() == 1 && table.has_empty_lines())
        .then(|| "empty lines were passed over; write NA for a missing value".to_owned());
    unnamed.chain(skipped).collect()
}

/// What is known of the columns before they are read.
#[derive(Default)]
pub struct Request<'a> {
    index: &'a [String],
    times: Vec<&'a str>,
    values: Vec<&'a str>,
    kinds: Vec<Option<Kind>>,
    are_all_real: bool,
    /// The share of the numbers to keep, and the seed that picks them.
    keep: Option<(f64, u64)>,
    every: Option<&'a str>,
    max_gap: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn of(arguments: &'a Arguments, table: &Table, seed: u64) -> Result<Self> {
        let mut kinds = arguments.kinds.by_column(table)?;
        for name in &arguments.categorical {
            kinds[table.column(name)?] = Some(Kind::Category);
        }
        Ok(Self {
            index: &arguments.index,
            times: arguments.times(table)?,
            values: arguments.values(table)?,
            kinds,
            are_all_real: arguments.kinds.are_all_real(),
            keep: arguments.keep.map(|share| (share, seed)),
            every: arguments.every.as_deref(),
            max_gap: arguments.max_gap.as_deref(),
        })
    }

    /// For the columns of a saved model's `schema`.
    pub fn like(schema: &Schema, table: &Table) -> Result<Self> {
        let mut kinds = vec![None; table.width()];
        for column in schema
            .columns
            .iter()
            .filter(|column| !column.name.is_empty())
        {
            kinds[table.column(&column.name)?] = Some(column.kind);
        }
        Ok(Self {
            kinds,
            ..Self::default()
        })
    }
}

pub fn read<'a>(request: &Request, table: &'a Table) -> Result<Columns<'a>> {
    let Request {
        values,
        times,
        kinds,
        ..
    } = request;
    let wanted = values
        .iter()
        .map(|name| table.column(name))
        .collect::<Result<Vec<_>>>()?;
    // A label comes back as it was typed, so these columns are passed on as text.
    let mut keys = Vec::new();
    for name in request
        .index
        .iter()
        .map(String::as_str)
        .chain(times.iter().copied())
    {
        keys.extend(match name.eq_ignore_ascii_case("none") {
            true => table.find(name)?,
            false => Some(table.column(name)?),
        });
    }
    let is_label = |column: usize| match kinds[column] {
        Some(kind) => matches!(kind, Kind::Category | Kind::Identifier | Kind::Key),
        None => {
            table.name(column).is_empty()
                || ((table.is_padded(column) || has_gap_among_long_digits(table, column))
                    && !request.are_all_real)
        }
    };
    let is_numeric = Vec::from_iter((0..table.width()).map(|column| table.is_numeric(column)));
    // `None` or `n/a` may be an answer, so among text a word is a gap only if the numbers have it too.
    let numeric = (0..table.width()).filter(|&column| is_numeric[column]);
    let gaps = numeric.flat_map(|column| {
        let rows = (0..table.rows()).filter(move |&row| table.is_missing(row, column));
        rows.map(move |row| table.cell(row, column))
    });
    let spellings = std::cell::LazyCell::new(|| HashSet::<&str>::from_iter(gaps));

    let mut found = Columns {
        wide: Wide::new()
            .index(request.index)
            .time_across(times.iter().copied()),
        hidden: Vec::new(),
        warnings: gap_warnings(table),
    };
    for column in 0..table.width() {
        let (name, mut wide) = (table.name(column), found.wide);
        if let Some(kind) = kinds[column].filter(|_| !keys.contains(&column)) {
            wide = wide.kind(name, kind);
        }
        found.wide = if keys.contains(&column) {
            wide.text(table.label_column(column, None)?)
        } else if is_numeric[column] && !is_label(column) {
            let mut numbers = table.numbers(column)?;
            if let Some((share, seed)) = request
                .keep
                .filter(|_| wanted.is_empty() || wanted.contains(&column))
            {
                let draws = trusted(&numbers).into_iter().zip(draw(
                    seed,
                    column as u64,
                    share,
                    table.rows(),
                ));
                for (row, (value, _)) in draws
                    .enumerate()
                    .filter(|(_, (value, kept))| !kept && !value.is_nan())
                {
                    found.hidden.push((row, column, value));
                    numbers[row] = f64::NAN;
                }
            }
            wide.numbers(name, numbers)
        } else if let Some(text) = table.with_stray_words(column) {
            wide.text(text)
        } else {
            found.warnings.extend(
                table
                    .about_amounts(column)
                    .filter(|_| kinds[column].is_none()),
            );
            let has_codes = !is_numeric[column] && has_short_codes(table, column);
            let is_gap = |row: usize| match table.cell(row, column) {
                _ if table.is_named_missing(row, column) => true,
                "NA" if has_codes => false,
                cell => table.is_missing(row, column) && spellings.contains(cell),
            };
            wide.text(table.text_column(column, is_gap))
        };
    }
    if !values.is_empty() {
        found.wide = found.wide.only(values.iter().copied());
    }
    if let Some(step) = request.every {
        found.wide = found.wide.every(step);
    }
    if let Some(length) = request.max_gap {
        found.wide = found.wide.max_gap(length);
    }
    Ok(found)
}
