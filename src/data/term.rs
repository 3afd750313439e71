//! A term of a list of features: a column, or a product such as `a:b`, `a*b` or `a^2`.

use std::fmt;

use crate::error::{Error, Result};

/// `a*b*c` doubles its products with each column, and a power soon overflows.
const MOST_FACTORS: usize = 8;

/// Groups of columns that are crossed by `*`. Within a group they are multiplied, and a power repeats one.
#[derive(Clone, Debug)]
pub struct Term(Vec<Vec<String>>);

impl Term {
    /// `find` gives the column that some text names. The longest name is taken, so one may hold an operator.
    ///
    /// # Errors
    /// If a part names no column, or the term has too many factors.
    pub fn parse(text: &str, find: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let refuse = |allowed: String| Error::argument("features", format!("{text:?}"), allowed);
        let (mut groups, mut rest) = (vec![Vec::new()], text);
        loop {
            let ends = rest.match_indices([':', '*', '^']).map(|found| found.0);
            let ends = Vec::from_iter(ends.take(4 * MOST_FACTORS).chain([rest.len()]));
            let named = |&end: &usize| {
                Some((
                    find(&rest[..end]).or_else(|| find(rest[..end].trim()))?,
                    end,
                ))
            };
            let Some((name, end)) = ends.iter().rev().find_map(named) else {
                let unknown = rest[..ends[0]].trim();
                return Err(refuse(format!(
                    "made of columns, and there is none named {unknown:?}"
                )));
            };
            rest = &rest[end..];
            let mut power = 1;
            if let Some(after) = rest.strip_prefix('^') {
                let digits;
                (digits, rest) = after.split_at(after.find([':', '*']).unwrap_or(after.len()));
                power = digits.trim().parse().unwrap_or(0);
            }
            let factors = groups.iter().map(Vec::len).sum::<usize>();
            if !(1..=MOST_FACTORS - factors).contains(&power) {
                return Err(refuse(format!(
                    "a product of at most {MOST_FACTORS} factors, with whole powers from 1"
                )));
            }
            let last = groups.len() - 1;
            groups[last].extend(std::iter::repeat_n(name, power));
            groups.extend(rest.starts_with('*').then(Vec::new));
            match rest.get(1..) {
                Some(next) => rest = next,
                None => return Ok(Self(groups)),
            }
        }
    }

    /// Each column that it needs, perhaps more than once.
    #[cfg(any(feature = "cli", feature = "python"))]
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flatten()
    }

    /// The factors of each product that it stands for, the shortest first.
    pub(crate) fn products(&self) -> Vec<Vec<String>> {
        let product = |chosen: usize| {
            let groups = self
                .0
                .iter()
                .enumerate()
                .filter(|(at, _)| chosen >> at & 1 == 1);
            Vec::from_iter(groups.flat_map(|(_, group)| group.clone()))
        };
        let mut all = Vec::from_iter((1..1 << self.0.len()).map(product));
        all.sort_by_key(Vec::len);
        all
    }
}

/// Spells a product, with a factor that repeats as a power.
pub(super) fn spell_product(factors: &[String]) -> String {
    let power = |run: &[String]| match run.len() {
        1 => run[0].clone(),
        power => format!("{}^{power}", run[0]),
    };
    Vec::from_iter(factors.chunk_by(PartialEq::eq).map(power)).join(":")
}

impl fmt::Display for Term {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let groups = Vec::from_iter(self.0.iter().map(|group| spell_product(group)));
        formatter.write_str(&groups.join("*"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::assert_fails;

    fn products(text: &str) -> Result<Vec<String>> {
        let find = |name: &str| {
            ["a", "b", "m^2", "h:mm", "é"]
                .contains(&name)
                .then(|| name.into())
        };
        let all = Term::parse(text, find)?.products();
        Ok(all.iter().map(|factors| factors.join(" ")).collect())
    }

    #[test]
    fn operators_expand_and_a_name_matches_first() {
        assert_eq!(products("a * b").unwrap(), ["a", "b", "a b"]);
        assert_eq!(products("é:b^2").unwrap(), ["é b b"]);
        assert_eq!(products("a*b:é").unwrap(), ["a", "b é", "a b é"]);
        assert_eq!(products("m^2").unwrap(), ["m^2"]);
        assert_eq!(products("h:mm:m^2^2").unwrap(), ["h:mm m^2 m^2"]);
        assert_fails(products("a:c"), "none named \"c\"");
        assert_fails(products("a*"), "none named \"\"");
        for text in ["a^0", "a^0.5", "a^-1", "a^9", "a^8:b", "a^2^2"] {
            assert_fails(products(text), "whole powers");
        }
    }
}
