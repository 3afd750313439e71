//! Which labels are the same, and in what order they go.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::cmp::Ordering;
use std::collections::HashMap;

use super::dates::{self, Reading};
use super::number::{DecimalMark, parse_number};
use super::strings::composed;
use crate::error::Result;

/// A canonical key, which is equal for two spellings of one label.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Meaning<'a> {
    Text(Cow<'a, str>),
    Moment(i128),
}

impl<'a> Meaning<'a> {
    pub fn of(label: &'a str) -> Self {
        let mut booleans = ["true", "false"].into_iter();
        if let Some(boolean) = booleans.find(|word| word.eq_ignore_ascii_case(label)) {
            return Self::Text(boolean.into());
        }
        match parse_number(label) {
            Some(_) => Self::Text(composed(without_zero_fraction(label))),
            None => dates::read_one(label).map_or_else(
                || Self::Text(composed(label)),
                |moment| Self::Moment(moment.rank()),
            ),
        }
    }
}

/// `007` and `7` may be two codes, but `7.0` is what `7` becomes in a column of floats.
fn without_zero_fraction(number: &str) -> &str {
    match number.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.ends_with(|last: char| last.is_ascii_digit()) => whole,
        _ => number,
    }
}

/// The numeric positions of a mode's labels, if all are numbers, or all are dates or times.
pub(crate) fn coordinates(labels: &[String]) -> Option<Vec<f64>> {
    let numbers = |mark: DecimalMark| labels.iter().map(|label| mark.parse(label)).collect();
    let moments = || match dates::read_all(labels, |_| String::new()).ok()? {
        Reading::Moments(moments) => {
            let first = moments.first()?.rank();
            Some(
                moments
                    .iter()
                    .map(|moment| (moment.rank() - first) as f64)
                    .collect(),
            )
        }
        Reading::NotADate(_) => None,
    };
    [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .find_map(numbers)
        .or_else(moments)
}

/// The label of a value that came as a number. NaN is blank.
pub(crate) fn spell_number(value: f64) -> String {
    // Adding zero turns -0 into 0.
    if value.is_nan() {
        String::new()
    } else {
        (value + 0.0).to_string()
    }
}

/// The label of a value that came as a date and a time. Midnight is written as the date alone.
#[cfg(feature = "python")]
pub(crate) fn spell_moment(stamp: &str) -> &str {
    stamp.strip_suffix(" 00:00:00").unwrap_or(stamp)
}

/// A dictionary-encoded column: its distinct texts in order of appearance, so each is parsed once.
#[derive(Clone, Debug)]
pub(crate) struct Spellings {
    pub texts: Vec<String>,
    /// Each row's index in `texts`.
    pub rows: Vec<u32>,
}

impl Spellings {
    pub fn of(cells: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut seen, mut texts) = (HashMap::<String, u32>::new(), Vec::new());
        let mut place = |text: &str| match seen.get(text) {
            Some(&place) => place,
            None => {
                seen.insert(text.into(), texts.len() as u32);
                texts.push(text.to_owned());
                texts.len() as u32 - 1
            }
        };
        let rows = cells.into_iter().map(|cell| place(cell.as_ref())).collect();
        Self { texts, rows }
    }

    /// For each text, the index of the first text that spells the same label.
    pub fn firsts(&self) -> Vec<usize> {
        let mut firsts = HashMap::new();
        let texts = self.texts.iter().enumerate();
        texts
            .map(|(at, text)| *firsts.entry(Meaning::of(text)).or_insert(at))
            .collect()
    }

    /// Orders a mode's labels as numbers if all are, as dates or times if all are, and otherwise
    /// naturally, ignoring case. `place` names a text's row for messages.
    pub fn in_meaningful_order(
        &self,
        mark: DecimalMark,
        place: impl Fn(usize) -> String,
    ) -> Result<Levels> {
        let (texts, firsts) = (&self.texts, self.firsts());
        let first = |at: usize| texts[firsts[at]].as_str();
        let numbers = |mark: DecimalMark| {
            texts
                .iter()
                .map(|text| mark.parse(text))
                .collect::<Option<Vec<_>>>()
        };
        if let Some(numbers) = [mark, DecimalMark::Point, DecimalMark::Comma]
            .into_iter()
            .find_map(numbers)
        {
            let spelling = |at: usize| without_zero_fraction(first(at));
            return Ok(self.sorted(|a, b| {
                numbers[a]
                    .total_cmp(&numbers[b])
                    .then(spelling(a).cmp(spelling(b)))
            }));
        }
        Ok(match dates::read_all(texts, place)? {
            Reading::Moments(moments) => {
                let ranks: Vec<i128> = moments.iter().map(|moment| moment.rank()).collect();
                self.sorted(|a, b| ranks[a].cmp(&ranks[b]))
            }
            Reading::NotADate(_) => self.sorted(|a, b| {
                natord::compare_ignore_case(first(a), first(b)).then(first(a).cmp(first(b)))
            }),
        })
    }

    /// Orders tasks and categories naturally. The order has no meaning but must not change, since
    /// the folds for a seed and the layout of a model's weights follow it.
    pub fn in_listed_order(&self) -> Levels {
        let firsts = self.firsts();
        let first = |at: usize| self.texts[firsts[at]].as_str();
        self.sorted(|a, b| natord::compare(first(a), first(b)).then(first(a).cmp(first(b))))
    }

    /// Texts that compare equal become one label.
    fn sorted(&self, compare: impl Fn(usize, usize) -> Ordering) -> Levels {
        let mut sorted: Vec<usize> = (0..self.texts.len()).collect();
        sorted.sort_by(|&a, &b| compare(a, b));
        let (mut labels, mut of_texts) = (Vec::new(), vec![0; sorted.len()]);
        for alike in sorted.chunk_by(|&a, &b| compare(a, b).is_eq()) {
            alike
                .iter()
                .for_each(|&at| of_texts[at] = labels.len() as u32);
            labels.push(self.texts[alike[0]].clone());
        }
        Levels { labels, of_texts }
    }

    /// Each text's index among the `known` labels. An exact match is preferred, since a model may
    /// hold two spellings of one label as separate labels.
    pub fn places_in(&self, known: &[String]) -> Vec<Option<usize>> {
        let exact: HashMap<&String, usize> = known.iter().zip(0..).collect();
        let by_meaning = LazyCell::new(|| {
            let places = known.iter().enumerate().rev();
            places
                .map(|(at, label)| (Meaning::of(label), at))
                .collect::<HashMap<_, _>>()
        });
        let places = self.texts.iter().map(|text| {
            exact
                .get(text)
                .or_else(|| by_meaning.get(&Meaning::of(text)))
                .copied()
        });
        places.collect()
    }
}

/// A column's labels in order, and the index among them of each of its [`Spellings`].
pub(crate) struct Levels {
    pub labels: Vec<String>,
    pub of_texts: Vec<u32>,
}

/// A column of tasks, categories or classes.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    pub name: String,
    pub levels: Vec<String>,
    spellings: Spellings,
    level_of: Vec<u32>,
}

impl Factor {
    pub fn new(name: &str, labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let spellings = Spellings::of(labels);
        let Levels { labels, of_texts } = spellings.in_listed_order();
        Self {
            name: name.into(),
            levels: labels,
            spellings,
            level_of: of_texts,
        }
    }

    pub fn rows(&self) -> usize {
        self.spellings.rows.len()
    }

    /// A copy of some rows, with all the levels.
    pub fn select(&self, rows: impl Iterator<Item = usize>) -> Self {
        let spellings = Spellings {
            texts: self.spellings.texts.clone(),
            rows: rows.map(|row| self.spellings.rows[row]).collect(),
        };
        Self {
            name: self.name.clone(),
            levels: self.levels.clone(),
            spellings,
            level_of: self.level_of.clone(),
        }
    }

    /// The count of each level among these `rows`.
    pub fn counts(&self, rows: &[usize]) -> Vec<usize> {
        let mut counts = vec![0; self.levels.len()];
        rows.iter()
            .for_each(|&row| counts[self.code(row) as usize] += 1);
        counts
    }

    /// A row's index in `levels`.
    pub fn code(&self, row: usize) -> u32 {
        self.level_of[self.spellings.rows[row] as usize]
    }

    pub fn label(&self, row: usize) -> &str {
        &self.levels[self.code(row) as usize]
    }

    /// A function from a row to the index of its label among the `known` ones.
    pub fn places_in<'a>(&'a self, known: &[String]) -> impl Fn(usize) -> Option<usize> + use<'a> {
        let places = self.spellings.places_in(known);
        move |row| places[self.spellings.rows[row] as usize]
    }

    /// Appends the levels that are not yet `known`.
    pub fn extend(&self, known: &mut Vec<String>) {
        let mut unknown = vec![false; self.levels.len()];
        for (place, &level) in self.spellings.places_in(known).iter().zip(&self.level_of) {
            unknown[level as usize] |= place.is_none();
        }
        let new = self
            .levels
            .iter()
            .zip(unknown)
            .filter(|(_, unknown)| *unknown);
        known.extend(new.map(|(level, _)| level.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::assert_fails;

    fn ordered(labels: &str) -> Result<Levels> {
        Spellings::of(labels.split('|'))
            .in_meaningful_order(DecimalMark::Comma, |at| format!("text {at}"))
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
        assert_eq!(dates.of_texts, [1, 0, 1]);
        assert_fails(ordered("1/1/2024|1/2/2024"), "text 1: \"1/2/2024\"");
    }

    #[test]
    fn modes_and_tasks_agree_on_which_labels_are_one() {
        let labels = "7|7.0|007|Z\u{fc}rich|Zu\u{308}rich|ZÜRICH|2024-01-31|31.01.2024|1/2/2024";
        let mut of_mode = ordered(labels).unwrap().labels;
        let mut of_tasks = Factor::new("k", labels.split('|')).levels;
        of_mode.sort();
        of_tasks.sort();
        assert_eq!(
            of_mode,
            [
                "007",
                "1/2/2024",
                "2024-01-31",
                "7",
                "ZÜRICH",
                "Z\u{fc}rich"
            ]
        );
        assert_eq!(of_mode, of_tasks);
    }

    #[test]
    fn a_bare_fraction_is_neither_blank_nor_a_sign() {
        assert_eq!(Factor::new("k", [".00", "", "-.0", "-"]).levels.len(), 4);
    }

    #[test]
    fn a_known_spelling_matches_before_a_known_meaning() {
        let known = ["7", "7.0", "8", "2024-02-01"].map(String::from);
        let column = Factor::new("k", ["7.0", "7", "8.0", "08", "1 Feb 2024", "01/02/2024"]);
        let places: Vec<_> = (0..6).map(column.places_in(&known)).collect();
        assert_eq!(places, [Some(1), Some(0), Some(2), None, Some(3), None]);
    }
}
