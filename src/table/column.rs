//! A column of labels, and the warnings and errors that point to a suspect label.

use std::collections::HashMap;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result};
use crate::text::dates::{self, Moment, Reading, as_date};
use crate::text::labels::{Levels, Spellings};
use crate::text::number::{DecimalMark, has_leading_zero, parse_number};
use crate::text::strings::{folded, quoted};

/// A word among numbers gets a warning if at most one row in this many has a word.
const RARE: usize = 10;
/// A column with no more values than this is a scale or a set of classes.
pub(super) const FEW_VALUES: usize = 12;
/// Text is an identifier if it has more labels than this for each cell.
const DISTINCT_TEXT: f64 = 0.7;

/// Whether so many `distinct` labels in `count` cells make an identifier.
pub(super) fn seldom_repeats(distinct: usize, count: usize) -> bool {
    distinct == count || (distinct > FEW_VALUES && distinct as f64 > DISTINCT_TEXT * count as f64)
}

/// A named column of labels or timestamps, as text.
#[derive(Clone)]
#[must_use]
pub struct Column<'a> {
    pub(super) name: String,
    pub(super) spellings: Spellings,
    pub(super) mark: DecimalMark,
    place: Option<Arc<dyn Fn(usize) -> String + Send + Sync + 'a>>,
}

impl std::fmt::Debug for Column<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Column")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

impl<'a> Column<'a> {
    /// One label for each row.
    pub fn new(name: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            name: name.into(),
            spellings: Spellings::of(labels),
            mark: DecimalMark::Point,
            place: None,
        }
    }

    /// Sets the decimal mark used to order labels such as `1,234`. The default is the point.
    pub fn decimal_mark(mut self, mark: DecimalMark) -> Self {
        self.mark = mark;
        self
    }

    /// Sets how messages name a row, given its number from 0: by its file and line, for example.
    pub fn places(mut self, place: impl Fn(usize) -> String + Send + Sync + 'a) -> Self {
        self.place = Some(Arc::new(place));
        self
    }

    /// Each row's index along a mode whose `labels` are known, such as a saved model's.
    ///
    /// # Errors
    /// If a label is blank, or not among them.
    pub fn indices_in(&self, labels: &[String]) -> Result<Vec<usize>> {
        self.check_filled()?;
        let places = self.spellings.places_in(labels);
        let index = |&at: &u32| {
            let (at, texts) = (at as usize, &self.spellings.texts);
            places[at].ok_or_else(|| {
                Error::data(format!(
                    "{}: the model has no label {:?}",
                    self.place(at),
                    texts[at]
                ))
            })
        };
        self.spellings.rows.iter().map(index).collect()
    }

    /// As [`Self::indices_in`], but a label that is not among the `labels` is appended to them.
    pub(crate) fn enrol(&self, labels: &mut Vec<String>) -> Result<Vec<usize>> {
        self.check_filled()?;
        let (mut places, firsts) = (self.spellings.places_in(labels), self.spellings.firsts());
        for at in 0..places.len() {
            places[at] = places[at].or(places[firsts[at]]).or_else(|| {
                labels.push(self.spellings.texts[at].clone());
                Some(labels.len() - 1)
            });
        }
        let rows = self.spellings.rows.iter();
        Ok(rows.filter_map(|&at| places[at as usize]).collect())
    }

    /// A warning about the first label that may be a typing error. Such labels are not merged,
    /// since `hid` and `hId` can be two things.
    pub fn warning(&self) -> Option<String> {
        self.lookalike().or_else(|| self.stray())
    }

    /// Each row's number, or NaN for a blank or a word.
    pub fn numbers(&self) -> Vec<f64> {
        let parsed = Vec::from_iter(
            self.spellings
                .texts
                .iter()
                .map(|text| self.mark.parse(text)),
        );
        let rows = self.spellings.rows.iter();
        rows.map(|&at| parsed[at as usize].unwrap_or(f64::NAN))
            .collect()
    }

    /// For each row that has a word, the index of its text.
    fn words(&self) -> impl Iterator<Item = usize> {
        let is_word = |text: &String| !text.is_empty() && self.mark.parse(text).is_none();
        let words = Vec::from_iter(self.spellings.texts.iter().map(is_word));
        self.spellings
            .rows
            .iter()
            .map(|&at| at as usize)
            .filter(move |&at| words[at])
    }

    /// Whether it is of many different numbers, with some words among them. With few different
    /// numbers, such as `0`, `1` and `2+`, it is a category.
    pub fn has_stray_words(&self) -> bool {
        let texts = &self.spellings.texts;
        let distinct = texts
            .iter()
            .filter(|text| self.mark.parse(text).is_some())
            .count();
        let numbers = self
            .numbers()
            .iter()
            .filter(|value| !value.is_nan())
            .count();
        // Numbers that seldom repeat are no classes, however short the table.
        (1..numbers).contains(&self.words().count())
            && distinct > FEW_VALUES.min(numbers / 2)
            && !texts.iter().any(|text| has_leading_zero(text))
    }

    /// A warning about the words, if there are any, for a column that is read as [numbers](Self::numbers).
    pub fn word_warning(&self) -> Option<String> {
        Some(format!(
            "{} is not a number; the column's {} such cells count as unknown",
            self.describe(self.words().next()?),
            self.words().count()
        ))
    }

    /// Whether its labels, blanks apart, are three or more dates or timestamps.
    ///
    /// # Errors
    /// If they are, but do not show whether the day or the month is first.
    pub fn has_dates(&self) -> Result<bool> {
        let mut texts = self.spellings.texts.iter().filter(|text| !text.is_empty());
        let is_date =
            |text: &String| parse_number(text).is_none() && dates::may_be_moment(&as_date(text));
        if texts.clone().count() < 3 || !texts.all(is_date) {
            return Ok(false);
        }
        Ok(self
            .moments_or_blanks()?
            .iter()
            .flatten()
            .all(|moment| moment.date.is_some()))
    }

    /// Whether its labels seldom repeat, as names and addresses do.
    pub fn is_identifier(&self) -> bool {
        let Spellings { texts, rows } = &self.spellings;
        let given = rows.iter().filter(|&&at| !texts[at as usize].is_empty());
        let distinct = texts.iter().filter(|text| !text.is_empty());
        seldom_repeats(distinct.count(), given.count())
    }

    fn lookalike(&self) -> Option<String> {
        let (texts, firsts, mut normalised) = (
            &self.spellings.texts,
            self.spellings.firsts(),
            HashMap::new(),
        );
        let (at, earlier) = (0..texts.len())
            .filter(|&at| firsts[at] == at)
            .find_map(|at| {
                let key = folded(texts[at].nfkc().collect::<String>().trim_end_matches('.'));
                Some((at, normalised.insert(key, &texts[at])?))
            })?;
        Some(format!(
            "{} and {} count as two labels; if they are one, spell them alike",
            self.describe(at),
            quoted(earlier)
        ))
    }

    fn stray(&self) -> Option<String> {
        let Spellings { texts, rows } = &self.spellings;
        let is_word = |text: &String| !text.is_empty() && parse_number(text).is_none();
        let words: Vec<bool> = texts.iter().map(is_word).collect();
        let first = words.iter().position(|&word| word)?;
        let count = rows.iter().filter(|&&at| words[at as usize]).count();
        let is_given = |&&at: &&u32| !texts[at as usize].is_empty();
        (RARE * count <= rows.iter().filter(is_given).count()).then(|| {
            format!(
                "{} is not a number, as most labels there are, and counts as a label of its own",
                self.describe(first)
            )
        })
    }

    pub(super) fn check_filled(&self) -> Result<()> {
        match self.spellings.texts.iter().position(String::is_empty) {
            Some(at) => Err(Error::data(format!(
                "{}: the label is blank; fill it in or delete the row",
                self.place(at)
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn levels(&self) -> Result<Levels> {
        self.spellings
            .in_meaningful_order(self.mark, |at| self.place(at))
    }

    /// The moment of each of the column's texts.
    pub(super) fn moments(&self) -> Result<Vec<Moment>> {
        self.check_filled()?;
        Ok(self.moments_or_blanks()?.into_iter().flatten().collect())
    }

    pub(super) fn moments_or_blanks(&self) -> Result<Vec<Option<Moment>>> {
        let texts = &self.spellings.texts;
        let filled = Vec::from_iter((0..texts.len()).filter(|&at| !texts[at].is_empty()));
        let dates = Vec::from_iter(filled.iter().map(|&at| as_date(&texts[at])));
        let mut moments = match dates::read_all(&dates, |at| self.place(filled[at]))? {
            Reading::Moments(moments) => moments.into_iter(),
            Reading::NotADate(at) => return Err(self.not_a_timestamp(filled[at])),
        };
        let next = |text: &String| {
            if text.is_empty() {
                None
            } else {
                moments.next()
            }
        };
        Ok(texts.iter().map(next).collect())
    }

    pub(super) fn not_a_timestamp(&self, at: usize) -> Error {
        let fault = "is not a timestamp; write it like 2024-01-31 09:15";
        Error::data(format!("{} {fault}", self.describe(at)))
    }

    /// Names the first row that has the text with index `at`.
    pub(super) fn place(&self, at: usize) -> String {
        let row = self
            .spellings
            .rows
            .iter()
            .position(|&text| text as usize == at)
            .unwrap_or(0);
        self.place_of_row(row)
    }

    pub(super) fn place_of_row(&self, row: usize) -> String {
        match &self.place {
            Some(place) => place(row),
            None => format!("row {row} of {}", quoted(&self.name)),
        }
    }

    pub(super) fn describe(&self, at: usize) -> String {
        format!("{}: {}", self.place(at), quoted(&self.spellings.texts[at]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning_for(labels: &str) -> Option<String> {
        let place = |row: usize| format!("line {}, column \"k\"", row + 2);
        Column::new("k", labels.split('|')).places(place).warning()
    }

    #[test]
    fn near_twins_and_strays_are_named_with_their_line() {
        for twins in ["Bern|Lyon|BERN", "Bern|Lyon|Bern.", "Bern|Lyon|Ｂｅｒｎ"] {
            let warning = warning_for(twins).unwrap();
            assert!(
                warning.contains("line 4") && warning.contains("\"Bern\" count"),
                "{warning}"
            );
        }
        let warning = warning_for("1|n/a|2|3|1|2|3|1|2|3").unwrap();
        assert!(
            warning.contains("line 3, column \"k\": \"n/a\""),
            "{warning}"
        );
    }

    #[test]
    fn ordinary_labels_and_respelled_accents_raise_no_warning() {
        for labels in ["Bern|Lyon|Bern", "1|2|control", "Z\u{fc}rich|Zu\u{308}rich"] {
            assert_eq!(warning_for(labels), None);
        }
    }
}
