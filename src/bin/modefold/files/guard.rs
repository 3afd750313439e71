//! Keeps text from running as a formula when our CSV is opened in a spreadsheet.

use std::borrow::Cow;

use modefold::table::parse_number;

pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// The inverse of [`guard`].
pub fn unguard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| needs_guard(rest))
        .unwrap_or(text)
}

/// Text that starts with an apostrophe may need another, or reading it back would drop the first.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches(|c: char| c == '\'' || c.is_whitespace());
    bare.starts_with(['=', '+', '-', '@']) && text != "-" && !is_number(text)
}

/// `+49 170 123` parses as grouped digits, but a spreadsheet reads that phone number as a formula.
fn is_number(text: &str) -> bool {
    let is_grouped = || text.replacen(',', ".", 1).parse::<f64>().is_err();
    parse_number(text).is_some() && !(text.starts_with('+') && is_grouped())
}

#[cfg(test)]
mod tests {
    use super::*;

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
