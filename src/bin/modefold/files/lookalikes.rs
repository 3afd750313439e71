//! Labels that may be slips of the keyboard. They stay apart, since `hid` and `hId` can be two things.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::number;
use super::table::{Table, fold, quoted};

/// Text is a stray among numbers if it is in at most one row of this many.
const RARE: usize = 10;

impl Table {
    /// A warning about the first doubtful label of a column.
    pub fn doubtful_label(&self, column: usize) -> Option<String> {
        let mut first_and_count = HashMap::new();
        for (row, label) in self.cells(column).enumerate() {
            first_and_count.entry(label).or_insert((row, 0)).1 += 1;
        }
        let mut labels: Vec<_> = first_and_count.into_iter().collect();
        labels.sort_unstable_by_key(|&(_, (row, _))| row);

        let mut looks = HashMap::new();
        for &(label, (row, _)) in &labels {
            let look = fold(label.nfkc().collect::<String>().trim_end_matches('.'));
            if let Some(earlier) = looks.insert(look, label) {
                return Some(format!(
                    "{}: {} and {} count as two labels; if they are one, spell them alike",
                    self.place(row, column),
                    quoted(label),
                    quoted(earlier)
                ));
            }
        }
        labels.retain(|(label, _)| !label.is_empty() && number::parse_either(label).is_none());
        let rows: usize = labels.iter().map(|(_, (_, count))| count).sum();
        let &(label, (row, _)) = labels.first().filter(|_| RARE * rows <= self.rows())?;
        Some(format!(
            "{}: {} is not a number, as most labels there are, and counts as a label of its own",
            self.place(row, column),
            quoted(label)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::table;

    fn doubt(labels: &str) -> Option<String> {
        let rows = labels.replace('|', ",1\n");
        table(&format!("k,v\n{rows},1\n")).doubtful_label(0)
    }

    #[test]
    fn near_twins_and_strays_are_named_with_their_line() {
        for twins in ["Bern|Lyon|BERN", "Bern|Lyon|Bern.", "Bern|Lyon|Ｂｅｒｎ"] {
            let warning = doubt(twins).unwrap();
            assert!(
                warning.contains("line 4") && warning.contains("\"Bern\" count"),
                "{warning}"
            );
        }
        let warning = doubt("1|n/a|2|3|1|2|3|1|2|3").unwrap();
        assert!(
            warning.contains("line 3, column \"k\": \"n/a\""),
            "{warning}"
        );
    }

    #[test]
    fn ordinary_labels_and_respelled_accents_raise_no_doubt() {
        for labels in ["Bern|Lyon|Bern", "1|2|control", "Z\u{fc}rich|Zu\u{308}rich"] {
            assert_eq!(doubt(labels), None);
        }
    }
}
