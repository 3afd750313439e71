//! The groups and orders of rows within which a table's simple fills are tried.

use rand::RngExt;
use std::collections::BTreeMap;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::groups::{Groups, Smoothed};
use super::reading::Reading;
use crate::data::{Along, Kind, Moments, SimpleFill, Smoother, generator};

/// No more columns, and pairs of them, make groups, and no more columns order them.
const MOST_GROUPINGS: usize = 10;
const MOST_ORDERS: usize = 4;
/// The cells that all sources may fill between them, which takes about a second. The first few are always tried.
const BUDGET: usize = 40_000_000;
const FEWEST_SOURCES: usize = 3;
/// A column with up to this share of gaps can make groups, if it is labels or lies in runs.
const FEW_GAPS: f64 = 0.05;
/// A window takes this many known rows on each side.
const REACH: usize = 4;

/// Rows in groups, and perhaps in an order.
pub(super) struct Source {
    pub within: Vec<usize>,
    pub along: Option<Along>,
    groups: Groups,
}

impl Source {
    /// `None` if it needs a column or a time that the table lacks.
    pub fn new(reading: &Reading, within: &[usize], along: Option<Along>) -> Option<Self> {
        let numbers = |&at: &usize| Some(&reading.columns.get(at)?.numbers[..]);
        let rows = 0..reading.columns[0].numbers.len();
        let places = match along {
            // A mean takes half of a group, which must be a random half.
            None => generator(0, 8).random_iter().take(rows.len()).collect(),
            Some(Along::Rows) => rows.map(|row| row as f64).collect(),
            Some(Along::Time) => reading.indexing.times.as_ref()?.values.clone(),
            Some(Along::Column(at)) => numbers(&at)?.to_vec(),
        };
        let keys: Vec<_> = within.iter().map(numbers).collect::<Option<_>>()?;
        Some(Self {
            within: within.to_vec(),
            along,
            groups: Groups::new(&keys, &places),
        })
    }

    pub fn uses(&self, column: usize) -> bool {
        self.within.contains(&column) || self.along == Some(Along::Column(column))
    }

    pub fn simple_fills(&self) -> impl Iterator<Item = SimpleFill> {
        let smoothers: &[Smoother] = match self.along {
            None => &[Smoother::Mean],
            Some(_) => &[Smoother::Line, Smoother::Window],
        };
        smoothers.iter().map(|&smoother| SimpleFill {
            smoother,
            within: self.within.clone(),
            along: self.along,
        })
    }

    pub fn smoothed(&self, smoother: Smoother, values: &[f64]) -> Smoothed {
        match smoother {
            Smoother::Line => self.groups.lines(values),
            Smoother::Window => self.groups.windows(values, REACH),
            Smoother::Mean => Smoothed {
                fills: self.groups.means(values, true),
                is_far: vec![false; values.len()],
            },
        }
    }

    fn votes(&self, values: &[f64]) -> Vec<f64> {
        match self.along {
            Some(_) => self.groups.nearest(values),
            None => self.groups.modes(values),
        }
    }
}

/// The columns, and pairs of columns, whose values make groups. The index is the first.
fn groupings(reading: &Reading) -> Vec<Vec<usize>> {
    let (columns, rows) = (&reading.columns, reading.columns[0].numbers.len());
    let makes_groups = |&at: &usize| {
        let (column, kind) = (&columns[at], reading.schema.columns[at].kind);
        let is_label = !kind.is_measure() || (column.is_in_runs && column.is_whole());
        let least = if is_label { 1.0 - FEW_GAPS } else { 1.0 };
        kind != Kind::Identifier
            && (2..=2 * rows / 3).contains(&column.distinct.len())
            && column.known_count() as f64 >= least * rows as f64
    };
    let mut singles = Vec::from_iter((0..columns.len()).filter(makes_groups));
    singles.sort_by_key(|&at| {
        (
            reading.schema.columns[at].kind.is_measure(),
            !columns[at].is_in_runs,
        )
    });
    singles.truncate(MOST_GROUPINGS);
    let pairs = singles
        .iter()
        .enumerate()
        .flat_map(|(at, &second)| singles[..at].iter().map(move |&first| vec![first, second]));
    let is_finer = |pair: &Vec<usize>| {
        let [first, second] = [pair[0], pair[1]].map(|at| &columns[at]);
        let both = first
            .numbers
            .iter()
            .zip(&second.numbers)
            .filter(|(a, b)| !(*a + *b).is_nan());
        let groups = std::collections::HashSet::<_>::from_iter(
            both.map(|(a, b)| [a, b].map(|key| key.to_bits())),
        )
        .len();
        (first.distinct.len().max(second.distinct.len()) + 1..=rows / 2).contains(&groups)
    };
    let mut all = vec![reading.indexing.index.clone(), Vec::new()];
    all.extend(singles.iter().map(|&at| vec![at]));
    all.extend(pairs.filter(is_finer).take(2 * MOST_GROUPINGS));
    let first_mentions = (0..all.len()).filter(|&at| !all[..at].contains(&all[at]));
    first_mentions.map(|at| all[at].clone()).collect()
}

/// The sources to try on this many columns, the likeliest first.
pub(super) fn all(reading: &Reading, users: usize) -> Vec<Source> {
    let (columns, mut orders) = (&reading.columns, Vec::new());
    orders.extend(
        reading
            .indexing
            .times
            .is_some()
            .then_some(Some(Along::Time)),
    );
    orders.push(None);
    orders.extend(reading.is_ordered.then_some(Some(Along::Rows)));
    let mut plans = Vec::new();
    let groupings = groupings(reading);
    for within in &groupings {
        plans.extend(orders.iter().map(|&along| (within, along)));
    }
    // Along a column with gaps, the fills of the others would give away its values.
    let can_order = |&at: &usize| {
        let column = &columns[at];
        reading.is_ordered
            && column.labels.is_none()
            && column.is_complete()
            && column.distinct.len() > 3
            && reading.indexing.time_fields() != [at]
    };
    for at in (0..columns.len()).filter(can_order).take(MOST_ORDERS) {
        let others = groupings
            .iter()
            .filter(|within| within.len() < 2 && !within.contains(&at));
        plans.extend(others.map(|within| (within, Some(Along::Column(at)))));
    }
    plans.retain(|(within, along)| !within.is_empty() || along.is_some());
    plans.truncate((BUDGET / (2 * columns[0].numbers.len() * users.max(4))).max(FEWEST_SOURCES));
    let source = |(within, along): (&Vec<usize>, _)| Source::new(reading, within, along);
    plans.into_par_iter().filter_map(source).collect()
}

/// Each row's label by the best simple fill, and the share of the known ones that this gets wrong.
pub(super) fn votes(reading: &Reading, sources: &[Source], at: usize) -> (Vec<f64>, f64) {
    let (values, mode) = (&reading.columns[at].numbers, reading.columns[at].mode());
    // In a column of runs, the gaps that are left lie at their ends.
    let is_at_an_end = |row: usize| {
        let near = &values[row.saturating_sub(1)..values.len().min(row + 2)];
        near.iter()
            .any(|value| !value.is_nan() && *value != values[row])
    };
    let is_judge = |&row: &usize| {
        !values[row].is_nan() && (!reading.columns[at].is_in_runs || is_at_an_end(row))
    };
    let judges = Vec::from_iter((0..values.len()).filter(is_judge));
    let scored = |mut votes: Vec<f64>| {
        votes
            .iter_mut()
            .filter(|vote| vote.is_nan())
            .for_each(|vote| *vote = mode);
        let wrong: Moments = judges
            .iter()
            .map(|&row| f64::from(values[row] != votes[row]))
            .collect();
        (votes, wrong.mean())
    };
    let plain = scored(vec![mode; values.len()]);
    // The best of many sources is lucky, so it must lead by two standard errors.
    let least_lead = 2.0 * (plain.1 / judges.len() as f64).sqrt();
    let tried = sources.iter().filter(|source| !source.uses(at));
    let best = tried
        .map(|source| scored(source.votes(values)))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    best.filter(|best| best.1 < plain.1 - least_lead)
        .unwrap_or(plain)
}

/// For each row, the label of a random known row that has the same vote (an approximate Bayesian bootstrap).
pub(super) fn drawn_like(labels: &[f64], votes: &[f64], random: &mut ChaCha8Rng) -> Vec<f64> {
    let mut donors = BTreeMap::<u64, Vec<f64>>::new();
    for (&label, vote) in labels.iter().zip(votes).filter(|pair| !pair.0.is_nan()) {
        donors.entry(vote.to_bits()).or_default().push(label);
    }
    for labels in donors.values_mut() {
        *labels = labels
            .iter()
            .filter_map(|_| labels.choose(random).copied())
            .collect();
    }
    let draw = |vote: &f64| {
        *donors
            .get(&vote.to_bits())
            .and_then(|labels| labels.choose(random))
            .unwrap_or(vote)
    };
    votes.iter().map(draw).collect()
}
