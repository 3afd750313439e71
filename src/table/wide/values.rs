//! A column as numbers: its own, or the index of each label.

use super::imputed::Imputed;
use super::input::Field;
use crate::data::{Kind, Screen};
use crate::error::{Error, Result};
use crate::table::Column;
use crate::text::labels::Levels;
use crate::text::strings::quoted;

/// Which of a column's numbers count as unknown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Screening {
    Nothing,
    Codes,
    CodesAndWild,
}

#[derive(Clone, Default)]
pub(super) struct Values {
    /// NaN is unknown: a gap, a wild value or a stray word.
    pub numbers: Vec<f64>,
    /// As `numbers` was read, with its wild values.
    pub given: Vec<f64>,
    /// Whether each cell is blank or has a code for that.
    pub is_gap: Vec<bool>,
    /// The labels, if the numbers are their indices.
    pub labels: Option<Vec<String>>,
    pub screen: Option<Screen>,
    /// The known values, rising, each with its count.
    pub distinct: Vec<(f64, usize)>,
    /// Whether it is constant within the groups of another column.
    pub is_determined: bool,
    /// Whether equal values are in runs of rows, as in a column that the table is sorted by.
    pub is_in_runs: bool,
    pub warnings: Vec<String>,
}

impl Values {
    pub fn of(field: &Field, kind: Option<Kind>, screening: Screening) -> Result<Self> {
        let mut values = match field {
            Field::Numbers(_, numbers) | Field::Moments(_, numbers) => Self::of_numbers(numbers),
            Field::Text(column) => {
                Self::among_words(column, kind).unwrap_or_else(|| Self::of_labels(column))
            }
        };
        let subject = format!("column {}", quoted(field.name()));
        if let Some(value) = values.numbers.iter().find(|value| value.is_infinite()) {
            return Err(Error::data(format!(
                "{subject} has {value}, and must be finite"
            )));
        }
        if let Some(kind) = kind.filter(|kind| kind.is_measure() && values.labels.is_some()) {
            return Err(Error::data(format!(
                "{subject} has no numbers, so its kind cannot be {kind}"
            )));
        }
        values.given = values.numbers.clone();
        let are_measures = values.labels.is_none() && !matches!(field, Field::Moments(..));
        if are_measures && screening != Screening::Nothing {
            values.screen(
                Screen::of_column(values.numbers.iter().copied()),
                &subject,
                screening,
            );
        }
        values.count();
        Ok(values)
    }

    /// As a `fitted` column was read. A label that it lacked is unknown.
    pub fn like(field: &Field, kind: Option<Kind>, fitted: &Imputed) -> Result<Self> {
        let mut values = match fitted.labels.as_ref().filter(|labels| !labels.is_empty()) {
            Some(labels) if fitted.encoding.width() > 0 || kind == Some(Kind::Category) => field
                .with_labels(|column| {
                    let (spellings, places) =
                        (&column.spellings, column.spellings.places_in(labels));
                    let numbers = Vec::from_iter(spellings.rows.iter().map(|&at| {
                        places[at as usize]
                            .filter(|&place| !labels[place].is_empty())
                            .map_or(f64::NAN, |place| place as f64)
                    }));
                    let is_gap = spellings
                        .rows
                        .iter()
                        .map(|&at| spellings.texts[at as usize].is_empty())
                        .collect();
                    Self {
                        is_gap,
                        given: numbers.clone(),
                        labels: Some(labels.clone()),
                        ..Self::of_numbers(&numbers)
                    }
                }),
            _ if fitted.encoding.width() > 0 || kind == Some(Kind::Category) => {
                Self::of(field, Some(Kind::Real), Screening::Nothing)?
            }
            _ => Self::of(field, kind, Screening::Nothing)?,
        };
        if let Some(screen) = fitted.screen.clone().filter(|_| values.labels.is_none()) {
            values.screen(
                screen,
                &format!("column {}", quoted(field.name())),
                Screening::CodesAndWild,
            );
        }
        values.count();
        Ok(values)
    }

    /// Makes gaps of these `rows`. What they had stays in `given`.
    pub fn blank(&mut self, rows: impl Iterator<Item = usize>) {
        rows.for_each(|row| (self.numbers[row], self.is_gap[row]) = (f64::NAN, true));
        self.count();
    }

    fn of_numbers(numbers: &[f64]) -> Self {
        Self {
            // Adding zero turns -0 into 0.
            numbers: numbers.iter().map(|value| value + 0.0).collect(),
            is_gap: numbers.iter().map(|value| value.is_nan()).collect(),
            ..Self::default()
        }
    }

    fn of_labels(column: &Column) -> Self {
        let Levels {
            mut labels,
            of_texts,
        } = column.spellings.in_listed_order();
        // A blank sorts first.
        let blanks = usize::from(labels.first().is_some_and(String::is_empty));
        labels.drain(..blanks);
        let index = |&at: &u32| (of_texts[at as usize] as usize).checked_sub(blanks);
        let indices = column.spellings.rows.iter().map(index);
        let numbers = Vec::from_iter(indices.map(|at| at.map_or(f64::NAN, |at| at as f64)));
        Self {
            labels: Some(labels),
            ..Self::of_numbers(&numbers)
        }
    }

    /// Reads text as numbers if its `kind` says so, or if it has many numbers and a few words.
    fn among_words(column: &Column, kind: Option<Kind>) -> Option<Self> {
        let are_numbers = match kind {
            Some(kind) => {
                kind.is_measure()
                    && (column.numbers().iter().any(|value| !value.is_nan())
                        || column.word_warning().is_none())
            }
            None => column.has_stray_words(),
        };
        let is_blank = |&at: &u32| column.spellings.texts[at as usize].is_empty();
        are_numbers.then(|| Self {
            is_gap: column.spellings.rows.iter().map(is_blank).collect(),
            warnings: Vec::from_iter(column.word_warning()),
            ..Self::of_numbers(&column.numbers())
        })
    }

    fn screen(&mut self, screen: Screen, subject: &str, screening: Screening) {
        let is_out = |value| {
            screen.is_code(value) || (screening == Screening::CodesAndWild && screen.is_wild(value))
        };
        let out = self.given.iter().copied().filter(|&value| is_out(value));
        self.warnings.extend(screen.warnings(subject, out));
        for row in 0..self.numbers.len() {
            if screen.is_code(self.given[row]) {
                (self.given[row], self.is_gap[row]) = (f64::NAN, true);
            }
            if is_out(self.numbers[row]) {
                self.numbers[row] = f64::NAN;
            }
        }
        self.screen = Some(screen);
    }

    /// Brings `distinct` up to date.
    pub fn count(&mut self) {
        let mut known: Vec<f64> = self.known().collect();
        known.sort_unstable_by(f64::total_cmp);
        let runs = known.chunk_by(|a, b| a == b);
        self.distinct = runs.map(|run| (run[0], run.len())).collect();
    }

    pub fn known(&self) -> impl Iterator<Item = f64> + Clone {
        self.numbers.iter().copied().filter(|value| !value.is_nan())
    }

    pub fn known_count(&self) -> usize {
        self.distinct.iter().map(|value| value.1).sum()
    }

    /// Whether every cell is known.
    pub fn is_complete(&self) -> bool {
        self.known_count() == self.numbers.len()
    }

    /// Whether it is of whole numbers. Every huge float is whole, so those do not count.
    pub fn is_whole(&self) -> bool {
        let is_whole = |&(value, _): &(f64, _)| value.fract() == 0.0 && value.abs() < 1e19;
        self.labels.is_none() && self.distinct.iter().all(is_whole)
    }

    /// The least and the greatest value, or NaN.
    pub fn range(&self) -> [f64; 2] {
        [self.distinct.first(), self.distinct.last()].map(|end| end.map_or(f64::NAN, |end| end.0))
    }

    /// A known value's index in `distinct`.
    pub fn rank(&self, value: f64) -> usize {
        self.distinct.partition_point(|other| other.0 < value)
    }

    /// The commonest value, or NaN.
    pub fn mode(&self) -> f64 {
        let commonest = self.distinct.iter().max_by_key(|value| value.1);
        commonest.map_or(f64::NAN, |value| value.0)
    }

    /// Adds a row, as a gap or as a copy of the row `like`.
    pub fn push(&mut self, like: Option<usize>) {
        let value = like.map_or(f64::NAN, |row| self.numbers[row]);
        self.numbers.push(value);
        self.given.push(value);
        self.is_gap.push(like.is_none());
    }
}
