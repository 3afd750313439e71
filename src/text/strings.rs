//! Users' text, for comparing and for messages.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

const MAX_CHARS_QUOTED: usize = 60;
const MAX_NAMES_LISTED: usize = 8;
const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// Normalises no-break spaces and accents, so that labels that look the same compare equal.
pub fn composed(text: &str) -> Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => text.replace(NO_BREAK_SPACES, " ").nfc().collect(),
    }
}

/// A key for comparing names without regard to case and spacing.
pub fn folded(name: &str) -> String {
    let words: Vec<&str> = name.split_whitespace().collect();
    words.join(" ").to_lowercase().nfc().collect()
}

/// Users' text for a message: short, and with control characters escaped.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS_QUOTED) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few names, for a message.
pub fn listed(names: &[impl std::borrow::Borrow<str>]) -> String {
    match names.len().saturating_sub(MAX_NAMES_LISTED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..MAX_NAMES_LISTED].join(", ")),
    }
}
