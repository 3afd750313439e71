//! The kind of a column, from its values.

use super::groups::Groups;
use super::values::Values;
use crate::data::{Kind, Moments};
use crate::table::column::{FEW_VALUES, seldom_repeats};
use crate::text::strings::folded;

/// The values of a scale each come this often, on average.
const LEAST_REPEATS: usize = 4;
/// With fewer cells, whole numbers may all differ by chance.
const FEWEST_IDENTIFIERS: usize = 20;
/// With fewer, a measure may look uniform too, so the name must end in `id` or have one of these words.
const FEWEST_DRAWN: usize = 150;
const NAMES: [&str; 5] = ["no", "nr", "number", "code", "key"];
/// Measured values repeat about half as often as two of them are 1 apart. An identifier does so this
/// many times more seldom.
const SELDOM: usize = 10;
/// Serial numbers are identifiers while no column's rank correlation with them reaches this.
const SERIAL_CORRELATION: f64 = 0.9;
/// The same for numbers that look drawn at random.
const DRAWN_CORRELATION: f64 = 0.3;
/// Among more values than this, the mean is a better fill than the likeliest, even if that is rare.
const FEW_CLASSES: usize = 4;
/// A column is compared with no more of the others.
const MOST_COMPARED: usize = 24;

/// The squared correlation of the pairs in which both are known.
fn explained_by_line(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let pairs = pairs.filter(|(x, y)| !(x + y).is_nan());
    let (x, y): (Moments, Moments) = (
        pairs.clone().map(|pair| pair.0).collect(),
        pairs.clone().map(|pair| pair.1).collect(),
    );
    let products: Moments = pairs
        .map(|pair| (pair.0 - x.mean()) * (pair.1 - y.mean()))
        .collect();
    let share = products.mean().powi(2) / (x.variance() * y.variance());
    if share.is_finite() { share } else { 0.0 }
}

fn ranks(column: &Values) -> Vec<f64> {
    let rank = |&value: &f64| {
        if value.is_nan() {
            value
        } else {
            column.rank(value) as f64
        }
    };
    column.numbers.iter().map(rank).collect()
}

fn other_numbers(columns: &[Values], at: usize) -> impl Iterator<Item = &Values> {
    let others = columns
        .iter()
        .enumerate()
        .filter(move |other| other.0 != at);
    let others = others.map(|other| other.1);
    others
        .filter(|other| other.labels.is_none() && other.distinct.len() > 1)
        .take(MOST_COMPARED)
}

/// Whether whole numbers were given out or drawn at random, and not measured.
fn is_identifier(columns: &[Values], at: usize, name: &str) -> bool {
    let (column, count) = (&columns[at], columns[at].known_count());
    let (distinct, [low, high]) = (&column.distinct, column.range());
    let repeats = count - distinct.len();
    if count < FEWEST_IDENTIFIERS || low < 0.0 || FEWEST_IDENTIFIERS * repeats > count {
        return false;
    }
    let adjacent = distinct
        .windows(2)
        .filter(|pair| pair[1].0 - pair[0].0 == 1.0);
    let is_serial = adjacent.count() >= SELDOM * (repeats + 1);
    // Kolmogorov's test of a uniform law, at 1%.
    let is_in_place = |(rank, value): (usize, &(f64, usize))| {
        let distance = (value.0 - low) / (high - low) - rank as f64 / count as f64;
        distance.abs() * (count as f64).sqrt() < 1.63
    };
    let is_named = folded(name)
        .split(|c: char| !c.is_alphabetic())
        .any(|word| word.ends_with("id") || NAMES.contains(&word));
    let is_drawn = repeats == 0
        && (is_named || count >= FEWEST_DRAWN)
        && low >= 1e4
        && low.log10().floor() == high.log10().floor()
        && distinct.iter().enumerate().all(is_in_place);
    let is_unpredicted = || {
        let limit = if is_serial {
            SERIAL_CORRELATION
        } else {
            DRAWN_CORRELATION
        };
        let ranked = ranks(column);
        let share =
            |other| explained_by_line(ranked.iter().copied().zip(ranks(other).iter().copied()));
        other_numbers(columns, at).all(|other| share(other) < limit * limit)
    };
    (is_serial || is_drawn) && other_numbers(columns, at).next().is_some() && is_unpredicted()
}

/// The kind that a column's values show in any order of the rows. One that the user `wants` filled is no identifier.
pub(super) fn of(columns: &[Values], at: usize, name: &str, wants: bool) -> Kind {
    let column = &columns[at];
    let (distinct, count) = (column.distinct.len(), column.known_count());
    if column.labels.is_some() {
        let are_names = seldom_repeats(distinct, count);
        // One word among many blanks is a tick or a note, whose blanks mean no.
        let is_a_mark = distinct == 1 && 4 * count < 3 * column.numbers.len();
        return match (are_names || is_a_mark) && !wants {
            true => Kind::Identifier,
            false => Kind::Category,
        };
    }
    match column.is_whole() && count > 0 {
        false => Kind::Real,
        true if distinct <= FEW_VALUES && count >= LEAST_REPEATS * distinct => Kind::Ordinal,
        true if !wants && is_identifier(columns, at, name) => Kind::Identifier,
        true => Kind::Integer,
    }
}

/// Whether a column's numbers are codes for classes: they tell far more about the other columns as
/// groups than along a line.
pub(super) fn is_unordered(columns: &[Values], at: usize) -> bool {
    let (column, classes) = (&columns[at], columns[at].distinct.len());
    let (class_of, [mut by_line, mut beyond, mut chance]) = (ranks(column), [0.0; 3]);
    for other in other_numbers(columns, at) {
        let (other, mut groups) = (ranks(other), vec![Moments::default(); classes]);
        let pairs = class_of.iter().copied().zip(other.iter().copied());
        for (class, value) in pairs.clone().filter(|(x, y)| !(x + y).is_nan()) {
            groups[class as usize].add(value);
        }
        let whole = Moments::total(&groups);
        let within: f64 = groups
            .iter()
            .map(|group| group.count() * group.variance())
            .sum();
        let (by_groups, line) = (
            1.0 - within / (whole.count() * whole.variance()),
            explained_by_line(pairs),
        );
        if by_groups.is_finite() {
            by_line += line;
            beyond += by_groups - line;
            chance += (classes as f64 - 2.0) / whole.count();
        }
    }
    classes > 2 && beyond > 3.0 * chance + by_line / 2.0
}

/// Whether the value nearest to the mean is rare, so that rounding a mean would seldom be right.
pub(super) fn has_hollow_middle(column: &Values) -> bool {
    let mean = Moments::from_iter(column.known()).mean();
    let distance = |value: &&(f64, usize)| (value.0 - mean).abs();
    let middle = column
        .distinct
        .iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)));
    middle.is_some_and(|middle| {
        (3..=FEW_CLASSES).contains(&column.distinct.len())
            && column.distinct.iter().any(|other| other.1 > 2 * middle.1)
    })
}

/// Whether the values are degrees: their series cross from near 360 to near 0 more often than they
/// make a jump of half that size.
pub(super) fn is_angle(column: &Values, series: &Groups) -> bool {
    let [low, high] = column.range();
    if !((0.0..45.0).contains(&low) && (315.0..=360.0).contains(&high)) {
        return false;
    }
    let (mut crossings, mut jumps) = (Vec::new(), 0.0);
    for rows in series.neighbours() {
        let [a, b] = rows.map(|row| column.numbers[row]);
        match (a - b).abs() {
            270.0.. => crossings.push([a.min(b), a.max(b)]),
            180.0.. => jumps += 1.0,
            _ => {}
        }
    }
    // A machine that is off or at full power also jumps so, but always from one value.
    let varies = |side: usize| {
        let ends = Vec::from_iter(crossings.iter().map(|ends| ends[side]));
        let usual = crate::data::quantile(ends.clone(), 0.5);
        4 * ends.iter().filter(|&&end| end != usual).count() > ends.len()
    };
    let count = crossings.len() as f64;
    count - jumps > 2.0 * (count + jumps).sqrt() && varies(0) && varies(1)
}
