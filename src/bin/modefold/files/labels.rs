//! The labels of a mode: which are the same, and in what order they go.

use std::cmp::Ordering;
use std::collections::HashMap;

use anyhow::Result;

use super::dates::{self, Reading};
use super::number::{self, DecimalMark};
use super::table::Table;

/// A column, or the same column of several tables, as positions along a mode.
pub struct Labelled {
    /// In order, each as it was first spelled.
    pub labels: Vec<String>,
    /// For each row, table after table, its place in `labels`.
    pub positions: Vec<u32>,
}

/// Orders the labels as numbers if all are, as dates or times if all are, and else naturally.
pub fn order(columns: &[(&Table, usize)]) -> Result<Labelled> {
    let distinct = Distinct::of(columns)?;
    let texts = &distinct.texts;
    let natural = |a: usize, b: usize| {
        natord::compare_ignore_case(texts[a], texts[b]).then(texts[a].cmp(texts[b]))
    };
    let numbers = |mark| {
        texts
            .iter()
            .map(|text| number::parse(text, mark))
            .collect::<Option<Vec<_>>>()
    };
    let usual_mark = columns
        .first()
        .map_or(DecimalMark::Point, |(table, _)| table.decimal_mark());

    let numbers = [usual_mark, DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .find_map(numbers);
    if let Some(numbers) = numbers {
        // `007` and `7` may be two codes, but `7.0` is what `7` becomes in a column of floats.
        let spelling = |at: usize| without_zero_fraction(texts[at]);
        return Ok(distinct.sorted(|a, b| {
            numbers[a]
                .total_cmp(&numbers[b])
                .then(spelling(a).cmp(spelling(b)))
        }));
    }
    Ok(match dates::read_all(texts, |at| distinct.place(at))? {
        Reading::Moments(moments) => {
            let ranks: Vec<i128> = moments.iter().map(|moment| moment.rank()).collect();
            distinct.sorted(|a, b| ranks[a].cmp(&ranks[b]))
        }
        Reading::NotADate(_) => distinct.sorted(natural),
    })
}

fn without_zero_fraction(text: &str) -> &str {
    match text.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => text,
    }
}

/// The different texts of some columns, so that each is parsed once.
pub(super) struct Distinct<'a> {
    pub texts: Vec<&'a str>,
    /// For each row, table after table, its place in `texts`.
    pub rows: Vec<u32>,
    columns: &'a [(&'a Table, usize)],
}

impl<'a> Distinct<'a> {
    pub fn of(columns: &'a [(&'a Table, usize)]) -> Result<Self> {
        let mut seen = HashMap::new();
        let mut texts = Vec::new();
        let mut rows = Vec::with_capacity(columns.iter().map(|(table, _)| table.rows()).sum());
        for &(table, column) in columns {
            for text in table.labels(column)? {
                rows.push(*seen.entry(text).or_insert_with(|| {
                    texts.push(text);
                    texts.len() as u32 - 1
                }));
            }
        }
        Ok(Self {
            texts,
            rows,
            columns,
        })
    }

    /// Where `texts[at]` first occurs, for a message.
    pub fn place(&self, at: usize) -> String {
        let search = |&(table, column): &(&Table, usize)| {
            let row = table
                .cells(column)
                .position(|cell| cell == self.texts[at])?;
            Some(table.place(row, column))
        };
        self.columns.iter().find_map(search).unwrap_or_default()
    }

    /// Texts that compare equal become one label.
    fn sorted(&self, compare: impl Fn(usize, usize) -> Ordering) -> Labelled {
        let mut sorted: Vec<usize> = (0..self.texts.len()).collect();
        sorted.sort_by(|&a, &b| compare(a, b));
        let mut labels = Vec::new();
        let mut position_of = vec![0; sorted.len()];
        for spellings in sorted.chunk_by(|&a, &b| compare(a, b).is_eq()) {
            spellings
                .iter()
                .for_each(|&at| position_of[at] = labels.len() as u32);
            labels.push(self.texts[spellings[0]].to_owned());
        }
        let positions = self
            .rows
            .iter()
            .map(|&at| position_of[at as usize])
            .collect();
        Labelled { labels, positions }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_fails, table};
    use super::*;

    fn ordered(labels: &str) -> Result<Labelled> {
        let rows: String = labels
            .split('|')
            .map(|label| format!("{label};1\n"))
            .collect();
        order(&[(&table(&format!("k;v\n{rows}")), 0)])
    }

    #[test]
    fn orders() {
        for (given, expected) in [
            ("10|-2|1.5|1.25", "-2|1.25|1.5|10"),
            ("1,5|1,25", "1,25|1,5"),
            ("7|007|7.0", "007|7"),
            ("D10|d3|D2|NA", "D2|d3|D10|NA"),
            ("10:00|1:00 PM|9:00|09:00", "9:00|10:00|1:00 PM"),
            ("2023/24|7|007", "007|7|2023/24"),
        ] {
            assert_eq!(ordered(given).unwrap().labels.join("|"), expected);
        }
    }

    #[test]
    fn a_date_spelled_twice_is_one_label() {
        let dates = ordered("1 Feb 2024|31/01/2024|2024-02-01").unwrap();
        assert_eq!(dates.labels, ["31/01/2024", "1 Feb 2024"]);
        assert_eq!(dates.positions, [1, 0, 1]);
        assert_fails(
            ordered("1/1/2024|1/2/2024"),
            "line 3, column \"k\": \"1/2/2024\"",
        );
    }
}
