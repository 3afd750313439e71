//! One cell's text as a number, in either of the two conventions.

/// What separates a number's fraction. The other sign, a space or `'` may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

impl DecimalMark {
    /// The finite number that `text` spells under this mark.
    pub fn parse(self, text: &str) -> Option<f64> {
        let plain = match self {
            Self::Comma if text.contains('.') => None,
            _ => text.parse().ok(),
        };
        plain
            .or_else(|| parse_formatted(text, self))
            .filter(|value| value.is_finite())
    }

    /// The only mark under which `text` is a number, if there is just one.
    pub fn shown_by(text: &str) -> Option<Self> {
        if !text.contains(['.', ',']) {
            return None;
        }
        match (Self::Point.parse(text), Self::Comma.parse(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

/// The finite number that `text` spells under either mark, the point first.
pub fn parse_number(text: &str) -> Option<f64> {
    DecimalMark::Point
        .parse(text)
        .or_else(|| DecimalMark::Comma.parse(text))
}

/// Whether the text is digits such as `007`, which no program writes for a number.
pub fn has_leading_zero(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_formatted(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (sign, unsigned) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(unsigned) => ("-", unsigned),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == decimal) {
        return None;
    }
    let separators = [grouping, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
    let (whole, fraction) = unsigned.split_once(decimal).unwrap_or((unsigned, ""));
    let mut plain = String::from(sign);
    if let Some((first, rest)) = whole.split_once(separators) {
        let in_thousands = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest
                .split(separators)
                .all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
        if !in_thousands {
            return None;
        }
    }
    plain.extend(whole.split(separators));
    if !fraction.is_empty() {
        plain.extend([".", fraction]);
    }
    plain.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};

    #[test]
    fn spellings() {
        for (text, point, comma) in [
            ("-3", Some(-3.0), Some(-3.0)),
            ("1.5e3", Some(1500.0), None),
            ("1,5E-1", None, Some(0.15)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("0,234", None, Some(0.234)),
            ("1,234.5", Some(1234.5), None),
            ("\u{2212}1.234,5", None, Some(-1234.5)),
            ("1\u{a0}234,5", None, Some(1234.5)),
            ("1.2.3", None, None),
            ("--3", None, None),
            ("inf", None, None),
        ] {
            assert_eq!(
                (Point.parse(text), Comma.parse(text)),
                (point, comma),
                "{text}"
            );
        }
    }
}
