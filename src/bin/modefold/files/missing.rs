//! The words that stand for a missing value.

const MISSING_WORDS: [&str; 12] = [
    "", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "?", ".",
];

pub(super) fn is_missing_word(text: &str) -> bool {
    MISSING_WORDS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(text))
}
