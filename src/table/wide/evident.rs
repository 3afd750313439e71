//! The time and the index that are named, or that a table shows without any validation.

use std::collections::HashSet;

use super::input::{Field, Wide};
use super::times::{Times, is_a_word_for_time};
use super::values::Values;
use crate::data::Layout;
use crate::error::Result;
use crate::text::strings::quoted;

/// At most one time in this many may repeat by accident, as at a clock change.
pub(super) const RARE: usize = 10;

/// What tells a table's rows apart.
#[derive(Clone)]
pub(super) struct Indexing {
    pub index: Vec<usize>,
    pub times: Option<Times>,
    pub layout: Layout,
    pub warnings: Vec<String>,
}

impl Indexing {
    /// A tensor, unless there is neither an index nor a time.
    pub fn new(index: Vec<usize>, times: Option<Times>) -> Self {
        let are_rows = index.is_empty() && times.is_none();
        Self {
            index,
            times,
            layout: if are_rows {
                Layout::Rows
            } else {
                Layout::Tensor
            },
            warnings: Vec::new(),
        }
    }

    pub fn time_fields(&self) -> &[usize] {
        self.times.as_ref().map_or(&[], |times| &times.fields)
    }

    pub fn uses(&self, field: usize) -> bool {
        self.index.contains(&field) || self.time_fields().contains(&field)
    }

    /// Whether more than `most` rows have the labels and the time of an earlier row.
    pub fn repeats_over(&self, columns: &[Values], most: usize) -> bool {
        self.repeated_rows(columns).nth(most).is_some()
    }

    pub fn repeated_rows(&self, columns: &[Values]) -> impl Iterator<Item = usize> {
        let mut earlier = HashSet::new();
        (0..columns[0].numbers.len()).filter(move |&row| {
            let labels = self.index.iter().fold(0_usize, |key, &at| {
                let column = &columns[at];
                (key.wrapping_mul(column.distinct.len()))
                    .wrapping_add(column.rank(column.numbers[row]))
            });
            let time = self.times.as_ref().map(|times| times.values[row].to_bits());
            !earlier.insert((labels, time))
        })
    }
}

/// Whether nearly all steps between these pairs of rows go one way.
pub(super) fn is_mostly_sorted(
    values: &[f64],
    pairs: impl Iterator<Item = [usize; 2]> + Clone,
) -> bool {
    let count = |way: fn(&f64, &f64) -> bool| {
        pairs
            .clone()
            .filter(|&[a, b]| way(&values[a], &values[b]))
            .count()
    };
    let (rises, falls) = (count(f64::lt), count(f64::gt));
    rises.max(falls) > RARE * rises.min(falls).max(1)
}

impl Wide<'_> {
    /// Reads one column as time. The next column may add the times of day.
    pub(super) fn times_from(&self, at: usize) -> Result<Times> {
        let times = Times::of(&self.fields, at)?;
        Ok(times.with_clock(&self.fields, at + 1).unwrap_or(times))
    }

    /// Reads numbers as Unix times, unless the step that was given is a number too.
    pub(super) fn on_the_calendar(&self, times: Times) -> Times {
        match self
            .every
            .as_ref()
            .is_some_and(|step| step.trim().parse::<f64>().is_ok())
        {
            true => times,
            false => times.or_unix(),
        }
    }

    pub(super) fn named_times(&self, named: &[usize], columns: &[Values]) -> Result<Option<Times>> {
        Ok(match *named {
            [] => None,
            [at] => Some(self.on_the_calendar(self.times_from(at)?.complete(&self.fields)?)),
            _ => Some(Times::of_several(&self.fields, named, columns)?),
        })
    }

    /// The first column, if it is time. Unnamed row numbers may come before it.
    fn leading_times(&self, free: &[usize]) -> Result<Option<Times>> {
        let is_numbering = self.fields[0].name().is_empty() && !Times::are_in(&self.fields[0]);
        let at = usize::from(is_numbering);
        let Some(field) = self.fields.get(at).filter(|_| free.contains(&at)) else {
            return Ok(None);
        };
        let is_counted = match field {
            Field::Numbers(name, values) => {
                is_a_word_for_time(name)
                    && (values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b))
            }
            _ => false,
        };
        let times = (is_counted || Times::are_in(field)).then(|| self.times_from(at));
        let times = times.transpose()?.filter(Times::is_complete);
        Ok(times.map(|times| self.on_the_calendar(times)))
    }

    /// The columns of timestamps in which every row has one.
    pub(super) fn stamped_times(&self, free: &[usize]) -> impl Iterator<Item = Times> {
        let stamped = free.iter().filter(|&&at| Times::are_in(&self.fields[at]));
        stamped.filter_map(|&at| self.times_from(at).ok().filter(Times::is_complete))
    }

    /// A column that tells apart the rows of each time, as a station's name does.
    fn implied_index(&self, alone: &Indexing, free: &[usize], columns: &[Values]) -> Option<usize> {
        let rows = columns[0].numbers.len();
        let moments = rows - alone.repeated_rows(columns).count();
        let free = free
            .iter()
            .copied()
            .filter(|&at| !alone.uses(at) && !self.name(at).is_empty());
        let texts = free.clone().filter(|&at| columns[at].labels.is_some());
        let numbers = free.take(2).filter(|&at| columns[at].is_whole());
        texts.chain(numbers).find(|&at| {
            columns[at].is_complete()
                && columns[at].distinct.len() * moments <= 2 * rows
                && !Indexing::new(vec![at], alone.times.clone())
                    .repeats_over(columns, rows / RARE / RARE)
        })
    }

    /// Adds to what was `named` a time and an index from among the `free` columns.
    pub(super) fn evident(
        &self,
        named: &Indexing,
        free: &[usize],
        columns: &[Values],
    ) -> Result<Indexing> {
        let rows = columns[0].numbers.len();
        let mut times = named.times.clone();
        if times.is_none() {
            // Only a column that is mostly sorted counts, which rules out dates of birth.
            let pairs = (1..rows).map(|row| [row - 1, row]);
            let sorted = || {
                self.stamped_times(free)
                    .find(|times| is_mostly_sorted(&times.values, pairs.clone()))
            };
            times = self.leading_times(free)?.or_else(sorted);
        }
        let mut found = Indexing::new(named.index.clone(), times);
        if let Some(&time) = found.time_fields().first()
            && self.index.is_empty()
            && found.index.is_empty()
            && found.repeats_over(columns, rows / RARE)
        {
            let name = quoted(self.name(time));
            if let Some(implied) = self.implied_index(&found, free, columns) {
                let label = quoted(self.name(implied));
                found.warnings.push(format!("the times in {name} repeat, so there is a series for each {label}; to choose, name the index"));
                found.index.push(implied);
            } else if named.times.is_none() && self.every.is_none() {
                found = Indexing::new(Vec::new(), None);
                found.warnings.push(format!("the times in {name} repeat, so the rows count as independent; for series, name the index that tells them apart"));
            }
        }
        Ok(found)
    }
}
