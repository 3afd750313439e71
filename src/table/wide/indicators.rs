//! Indicator (one-hot) columns for a table's text, which help to predict its missing numbers.

use super::input::{Field, Wide};
use super::reading::Reading;
use crate::text::strings::quoted;

/// A table gets at most this many indicators.
const MOST_INDICATORS: usize = 200;
/// A label needs this many rows to get an indicator.
const FEWEST_ROWS: usize = 3;

impl Wide<'_> {
    /// For independent rows, a column of 0 and 1 for each common label of the columns of text.
    pub(super) fn indicators(&self, reading: &mut Reading) -> Vec<(String, Vec<f64>)> {
        let (mut indicators, are_rows) = (
            Vec::new(),
            reading.index.is_empty() && reading.times.is_none(),
        );
        let texts = reading
            .texts
            .iter()
            .filter_map(|&field| match &self.fields[field] {
                Field::Text(column) => Some(column),
                _ => None,
            });
        let mut texts: Vec<_> = texts.collect();
        texts.sort_by_key(|column| column.spellings.texts.len());
        for column in texts {
            let (spellings, firsts) = (&column.spellings, column.spellings.firsts());
            let mut counts = vec![0; firsts.len()];
            spellings
                .rows
                .iter()
                .for_each(|&at| counts[firsts[at as usize]] += 1);
            let blank = spellings.texts.iter().position(String::is_empty);
            // The user may expect text such as `12 kg` to be filled as a number.
            let words = spellings
                .texts
                .iter()
                .filter(|text| text.starts_with(char::is_alphabetic));
            let has_units = 2 * words.count() + 1 < spellings.texts.len();
            if let Some(blank) = blank.filter(|_| are_rows || has_units) {
                let name = quoted(&column.name);
                reading.warnings.push(format!(
                    "column {name} is text, so its {} blanks stay blank",
                    counts[blank]
                ));
            }
            let is_common =
                |&at: &usize| are_rows && counts[at] >= FEWEST_ROWS && Some(at) != blank;
            let mut common: Vec<usize> = (0..counts.len()).filter(is_common).collect();
            common.sort_by_key(|&at| (std::cmp::Reverse(counts[at]), &spellings.texts[at]));
            // Two labels need only one indicator.
            let labels = (0..counts.len())
                .filter(|&at| counts[at] > 0 && Some(at) != blank)
                .count();
            common.truncate(
                if labels <= 2 {
                    labels.saturating_sub(1)
                } else {
                    labels
                }
                .min(MOST_INDICATORS - indicators.len()),
            );
            reading
                .warnings
                .extend(column.warning().filter(|_| !common.is_empty()));
            for label in common {
                let value = |&at: &u32| match at as usize {
                    at if Some(at) == blank => f64::NAN,
                    at => f64::from(firsts[at] == label),
                };
                let name = format!("{} = {}", column.name, spellings.texts[label]);
                indicators.push((name, spellings.rows.iter().map(value).collect()));
            }
        }
        indicators
    }
}
