//! Which of a wide table's columns are time, which are the index, and which are to be filled.

use std::collections::HashSet;

use super::input::{Field, Wide};
use super::times::Times;
use crate::error::{Error, Result};
use crate::text::labels::Levels;
use crate::text::strings::{folded, quoted};

/// A first column of numbers is time if it has one of these names, and rises or falls throughout.
const TIME_NAMES: [&str; 12] = [
    "t",
    "ts",
    "time",
    "timestamp",
    "epoch",
    "date",
    "datetime",
    "year",
    "month",
    "week",
    "day",
    "hour",
];
/// At most one time in this many may repeat by accident, as at a clock change.
const RARE: usize = 10;

/// A column as a mode.
pub(super) struct Labelled {
    pub field: usize,
    pub labels: Vec<String>,
    pub of_rows: Vec<usize>,
}

pub(super) struct Reading {
    pub rows: usize,
    pub index: Vec<Labelled>,
    pub times: Option<Times>,
    /// The numeric columns that are filled.
    pub filled: Vec<usize>,
    /// Those that are only predictors.
    pub auxiliary: Vec<usize>,
    /// The remaining columns of text.
    pub texts: Vec<usize>,
    pub warnings: Vec<String>,
}

impl Wide<'_> {
    /// Finds a column by its exact name, or else without regard to case and spacing.
    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        let names = || self.fields.iter().map(Field::name);
        let found = names().position(|other| other == name);
        found
            .or_else(|| names().position(|other| folded(other) == folded(name)))
            .ok_or_else(|| {
                let some: Vec<String> = names().take(40).map(quoted).collect();
                Error::data(format!(
                    "the table has no column {}; it has {}",
                    quoted(name),
                    some.join(", ")
                ))
            })
    }

    pub(crate) fn name(&self, field: usize) -> &str {
        self.fields[field].name()
    }

    fn labelled(&self, field: usize) -> Result<Labelled> {
        self.fields[field].with_labels(|column| {
            column.check_filled()?;
            let Levels { labels, of_texts } = column.levels()?;
            let of_rows = column
                .spellings
                .rows
                .iter()
                .map(|&at| of_texts[at as usize] as usize);
            Ok(Labelled {
                field,
                labels,
                of_rows: of_rows.collect(),
            })
        })
    }

    /// The first column, if it is time. Unnamed row numbers may come before it.
    fn leading_times(&self, is_free: impl Fn(usize) -> bool) -> Result<Option<Times>> {
        let is_numbering = self.fields[0].name().is_empty() && !Times::are_in(&self.fields[0]);
        let at = usize::from(is_numbering);
        let Some(field) = self.fields.get(at).filter(|_| is_free(at)) else {
            return Ok(None);
        };
        let is_counted = match field {
            Field::Numbers(name, values) => {
                TIME_NAMES.contains(&folded(name).as_str())
                    && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b))
            }
            _ => false,
        };
        (is_counted || Times::are_in(field))
            .then(|| Times::of(&self.fields, at))
            .transpose()
    }

    /// Finds a column of timestamps that is mostly sorted, which rules out dates of birth.
    fn sorted_times(&self, is_free: impl Fn(usize) -> bool) -> Option<Times> {
        let stamped =
            (0..self.fields.len()).filter(|&at| is_free(at) && Times::are_in(&self.fields[at]));
        stamped
            .filter_map(|at| Times::of(&self.fields, at).ok())
            .find(|Times { values, .. }| {
                let [rises, falls] = [f64::lt, f64::gt].map(|way| {
                    values
                        .windows(2)
                        .filter(|pair| way(&pair[0], &pair[1]))
                        .count()
                });
                rises.max(falls) > RARE * rises.min(falls).max(1)
            })
    }

    /// A column that tells apart the rows of each time, as a station's name does.
    fn implied_index(
        &self,
        times: &Times,
        free: &[usize],
        most_repeats: usize,
    ) -> Option<Labelled> {
        let is_whole = |field: &usize| match &self.fields[*field] {
            Field::Numbers(_, values) => values.iter().all(|value| value.fract() == 0.0),
            _ => false,
        };
        let texts = free
            .iter()
            .filter(|&&field| matches!(self.fields[field], Field::Text(_)));
        let candidates = texts.chain(free.iter().take(2).filter(|field| is_whole(field)));
        candidates
            .filter_map(|&field| self.labelled(field).ok())
            .find(|column| {
                let distinct =
                    times.values.len() - repeats(std::slice::from_ref(column), Some(times));
                let moments = times.values.len() - repeats(&[], Some(times));
                distinct + most_repeats >= times.values.len()
                    && column.labels.len() * moments <= 2 * distinct
            })
    }

    /// The names of the tensor's modes, for the settings that take one: the index, then time or else
    /// `rows` if there is no index, then `columns`.
    ///
    /// # Errors
    /// If a column is not there, or the times or labels cannot be read.
    pub fn modes(&self) -> Result<Vec<String>> {
        let reading = self.read()?;
        let fields = reading
            .index
            .iter()
            .map(|column| column.field)
            .chain(reading.times.map(|times| times.fields[0]));
        let mut modes: Vec<&str> = fields.map(|field| self.name(field)).collect();
        modes.extend(modes.is_empty().then_some("rows"));
        modes.extend(
            (modes.len() == 1 || reading.filled.len() + reading.auxiliary.len() > 1)
                .then_some("columns"),
        );
        Ok(modes.into_iter().map(String::from).collect())
    }

    pub(super) fn read(&self) -> Result<Reading> {
        let rows = self.fields.first().map_or(0, Field::len);
        if rows == 0 || self.fields.iter().any(|field| field.len() != rows) {
            return Err(Error::data(
                "a table needs one column or more, with equally many rows, and at least one",
            ));
        }
        let find_all = |names: &[String]| {
            names
                .iter()
                .map(|name| self.find(name))
                .collect::<Result<Vec<_>>>()
        };
        let (indexed, wanted) = (
            find_all(&self.index)?,
            self.wanted.as_deref().map(find_all).transpose()?,
        );
        let time = self
            .time
            .as_deref()
            .map(|name| self.find(name))
            .transpose()?;
        let named: Vec<usize> = indexed
            .iter()
            .chain(&time)
            .chain(wanted.iter().flatten())
            .copied()
            .collect();
        if let Some(twice) = (0..named.len()).find(|&at| named[..at].contains(&named[at])) {
            let name = quoted(self.name(named[twice]));
            return Err(Error::data(format!(
                "column {name} is named twice among index, time and value"
            )));
        }

        let mut index = indexed
            .iter()
            .map(|&field| self.labelled(field))
            .collect::<Result<Vec<_>>>()?;
        let mut times = match time {
            Some(field) => Some(Times::of(&self.fields, field)?),
            None => self.leading_times(|field| !named.contains(&field))?,
        };
        if times.is_none() {
            times = self.sorted_times(|field| !named.contains(&field));
        }
        let is_free = |field: &usize| {
            let is_time = times
                .as_ref()
                .is_some_and(|times| times.fields.contains(field));
            !(named.contains(field) || is_time || self.name(*field).is_empty())
        };
        let (mut free, mut warnings): (Vec<usize>, _) =
            ((0..self.fields.len()).filter(is_free).collect(), Vec::new());
        if let Some(repeating) = times
            .as_ref()
            .filter(|repeating| index.is_empty() && RARE * repeats(&[], Some(repeating)) > rows)
        {
            let name = quoted(self.name(repeating.fields[0]));
            if let Some(implied) = self.implied_index(repeating, &free, rows / RARE / RARE) {
                let label = quoted(self.name(implied.field));
                warnings.push(format!("the times in {name} repeat, so there is a series for each {label}; to choose, name the index"));
                free.retain(|&field| field != implied.field);
                index.push(implied);
            } else if time.is_none() && self.every.is_none() {
                warnings.push(format!("the times in {name} repeat, so the rows count as independent; for series, name the index that tells them apart"));
                times = None;
            }
        }
        let repeated = if index.is_empty() && times.is_none() {
            0
        } else {
            repeats(&index, times.as_ref())
        };
        if repeated > 0 {
            warnings.push(format!("{repeated} rows have the index and time of an earlier one, and count as further readings of it"));
        }
        for mode in &index {
            warnings.extend(self.fields[mode.field].with_labels(|column| column.warning()));
        }

        let (numbers, texts): (Vec<usize>, Vec<usize>) = free
            .into_iter()
            .partition(|&field| matches!(self.fields[field], Field::Numbers(..)));
        if let Some(&field) = texts
            .iter()
            .find(|&&field| times.is_none() && Times::are_in(&self.fields[field]))
        {
            let name = quoted(self.name(field));
            warnings.push(format!(
                "column {name} has timestamps; if the rows are a series, name it as the time"
            ));
        }
        let (mut filled, mut auxiliary) =
            wanted.map_or((numbers.clone(), Vec::new()), |wanted| (wanted, numbers));
        filled.sort_unstable();
        if let Some(&field) = filled
            .iter()
            .find(|&&field| !matches!(self.fields[field], Field::Numbers(..)))
        {
            return Err(Error::data(format!(
                "column {} is not of numbers, so it cannot be filled",
                quoted(self.name(field))
            )));
        }
        let is_seen = |field: &usize| self.column(*field).iter().any(|value| !value.is_nan());
        auxiliary.retain(is_seen);
        if !self.is_matrix {
            for field in filled.extract_if(.., |field| !is_seen(field)) {
                warnings.push(format!(
                    "column {} has no values, and stays blank",
                    quoted(self.name(field))
                ));
            }
        }
        if filled.is_empty() {
            return Err(Error::data(
                "the table has no column of numbers with a value to learn from",
            ));
        }
        Ok(Reading {
            rows,
            index,
            times,
            filled,
            auxiliary,
            texts,
            warnings,
        })
    }

    /// A column's values, which are empty unless it is numeric.
    pub(super) fn column(&self, field: usize) -> &[f64] {
        match &self.fields[field] {
            Field::Numbers(_, values) => values,
            _ => &[],
        }
    }
}

/// Counts the rows that have the same labels and time as an earlier row.
fn repeats(index: &[Labelled], times: Option<&Times>) -> usize {
    let rows = times.map_or_else(|| index[0].of_rows.len(), |times| times.values.len());
    let key = |row: usize| {
        let labels = index.iter().fold(0_usize, |key, column| {
            key.wrapping_mul(column.labels.len())
                .wrapping_add(column.of_rows[row])
        });
        (labels, times.map(|times| times.values[row].to_bits()))
    };
    rows - (0..rows).map(key).collect::<HashSet<_>>().len()
}
