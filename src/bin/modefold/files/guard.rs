//! Keeps text from running as a formula when our CSV is opened in a spreadsheet.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use modefold::internal::quoted;
use modefold::table::parse_number;

/// A warning lists no more of the guarded texts.
const MAX_LISTED: usize = 4;

static IS_OFF: AtomicBool = AtomicBool::new(false);

/// For `--verbatim`: apostrophes are neither added nor taken off.
pub fn turn_off() {
    IS_OFF.store(true, Ordering::Relaxed);
}

/// Guards the texts of one file, and remembers the first few that it changed.
#[derive(Default)]
pub struct Guard {
    listed: Vec<String>,
    count: usize,
}

impl Guard {
    pub fn apply<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if !needs_guard(text) {
            return text.into();
        }
        self.count += 1;
        if self.listed.len() < MAX_LISTED && !self.listed.contains(&quoted(text)) {
            self.listed.push(quoted(text));
        }
        format!("'{text}").into()
    }

    pub fn warning(&self) -> Option<String> {
        (self.count > 0).then(|| {
            format!(
                "a spreadsheet would run {} of the cells as formulas, such as {}, so each is written after an apostrophe; \
                 --verbatim writes them as they are",
                self.count,
                self.listed.join(", ")
            )
        })
    }
}

/// The inverse of [`Guard::apply`].
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| needs_guard(rest))
        .unwrap_or(text)
}

/// Text that starts with an apostrophe may need another, or reading it back would drop the first.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace());
    bare.starts_with(['=', '+', '-', '@'])
        && text != "-"
        && !is_number(text)
        && !IS_OFF.load(Ordering::Relaxed)
}

/// `+49 170 123` parses as grouped digits, but a spreadsheet reads that phone number as a formula.
fn is_number(text: &str) -> bool {
    let is_grouped = || text.replacen(',', ".", 1).parse::<f64>().is_err();
    parse_number(text).is_some() && !(text.starts_with('+') && is_grouped())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(text: &str) -> Cow<'_, str> {
        Guard::default().apply(text)
    }

    #[test]
    fn formulas_are_guarded_and_come_back() {
        for text in [
            "=1+1",
            "@SUM(A1)",
            "-2+3",
            "+cmd",
            "+49 170 123",
            "+1.555.123.456",
            "'=x",
            "'-3",
            "\t=1",
        ] {
            assert_eq!(guard(text), format!("'{text}"));
            assert_eq!(unguard(&guard(text)), text);
        }
    }

    #[test]
    fn numbers_and_words_are_left_alone() {
        for text in ["-3", "-1,5", "+2e-3", "a=b", "'tis", "-", ""] {
            assert_eq!((&*guard(text), unguard(text)), (text, text));
        }
    }
}
