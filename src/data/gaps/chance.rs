//! Tests of whether cells are missing together more often than chance would have it.

use rayon::prelude::*;

use super::state::{OBSERVED, PIECE, UNCLASSIFIED};
use crate::data::Fibres;

/// A count is significant if it exceeds its expectation by this many standard errors.
const CRITICAL_Z: f64 = 4.0;
/// A gap is a run if scattered gaps would reach its length with less than this probability.
const RUN_P_VALUE: f64 = 0.02;
/// One long gap shows that a mode has runs if any gap would be as long with less than this probability.
const LONGEST_RUN_P_VALUE: f64 = 1e-3;

/// Counts the observed and the unclassified cells of one fibre.
pub(super) fn count_states(states: &[u8], fibres: Fibres, first: usize) -> [usize; 2] {
    fibres
        .cells(first)
        .fold([0; 2], |[observed, unclassified], cell| {
            [
                observed + usize::from(states[cell] == OBSERVED),
                unclassified + usize::from(states[cell] == UNCLASSIFIED),
            ]
        })
}

/// Calls `visit` with the first index and the length of each run of unclassified cells.
pub(super) fn each_run(
    states: &[u8],
    fibres: Fibres,
    first: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let mut start = 0;
    for index in 0..=fibres.size {
        if index == fibres.size || states[first + index * fibres.stride] != UNCLASSIFIED {
            if index > start {
                visit(start, index - start);
            }
            start = index + 1;
        }
    }
}

pub(super) fn missing_rate(states: &[u8]) -> f64 {
    let count = |wanted: u8| {
        let in_piece = |piece: &[u8]| {
            piece
                .iter()
                .map(|&state| u32::from(state == wanted))
                .sum::<u32>() as usize
        };
        states.par_chunks(PIECE).map(in_piece).sum::<usize>() as f64
    };
    let unclassified = count(UNCLASSIFIED);
    unclassified / (unclassified + count(OBSERVED))
}

/// Counts the unclassified cells in empty fibres, if significantly more fibres are empty than expected.
pub(super) fn cells_in_empty_fibres(states: &[u8], fibres: Fibres, rate: f64) -> Option<usize> {
    let chances: Vec<f64> = std::iter::successors(Some(1.0), |chance| Some(chance * rate))
        .take(fibres.size + 1)
        .collect();
    let pieces = fibres.fold(
        || (0.0, 0.0, 0),
        |(empty, expected, cells), first| {
            let [observed, unclassified] = count_states(states, fibres, first);
            if observed + unclassified > 0 {
                *expected += chances[observed + unclassified];
            }
            if observed == 0 && unclassified > 0 {
                (*empty, *cells) = (*empty + 1.0, *cells + unclassified);
            }
        },
    );
    let (empty, expected, cells) = pieces
        .into_iter()
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2))?;
    (empty > 1.05 * expected + CRITICAL_Z * f64::sqrt(expected) + 0.5).then_some(cells)
}

/// The statistics of the runs of missing cells in some fibres.
struct RunCounts {
    runs_of_length: Vec<f64>,
    /// The pairs of missing neighbours beyond those that chance gives, and the variance of that count.
    excess_pairs: f64,
    variance: f64,
    /// The smallest probability, over the fibres, of a fibre's longest run.
    least_chance: f64,
    observed: f64,
}

impl RunCounts {
    fn new(fibres: Fibres) -> Self {
        Self {
            runs_of_length: vec![0.0; fibres.size + 1],
            excess_pairs: 0.0,
            variance: 0.0,
            least_chance: 1.0,
            observed: 0.0,
        }
    }

    fn add_fibre(&mut self, states: &[u8], fibres: Fibres, first: usize, rate: f64) {
        let (mut runs, mut longest) = (0.0, 0);
        each_run(states, fibres, first, |_, length| {
            self.runs_of_length[length] += 1.0;
            (runs, longest) = (runs + 1.0, longest.max(length));
        });
        let [observed, missing] = count_states(states, fibres, first).map(|count| count as f64);
        self.observed += observed;
        if longest > 0 && observed > 0.0 {
            let (size, all) = (fibres.size as f64, observed + missing);
            let expected = missing * (missing - 1.0) / all * (all - 1.0) / (size - 1.0);
            self.excess_pairs += missing - runs - expected;
            self.variance += expected * (1.0 - missing / size).powi(2);
            let elsewhere = (missing - longest as f64) / (all - longest as f64);
            self.least_chance = self
                .least_chance
                .min(rate.max(elsewhere).powi(longest as i32 - 1));
        }
    }

    fn merge(mut self, other: Self) -> Self {
        let pairs = self.runs_of_length.iter_mut().zip(other.runs_of_length);
        pairs.for_each(|(runs, more)| *runs += more);
        self.excess_pairs += other.excess_pairs;
        self.variance += other.variance;
        self.least_chance = self.least_chance.min(other.least_chance);
        self.observed += other.observed;
        self
    }
}

/// The shortest gap that counts as a run, if the mode has significant runs. Each fibre is tested at its
/// own missing rate, so that a column that is often missing does not seem to have runs.
pub(super) fn shortest_run(states: &[u8], fibres: Fibres, mut rate: f64) -> Option<usize> {
    if fibres.size <= 3 {
        return None;
    }
    let pieces = fibres.fold(
        || RunCounts::new(fibres),
        |counts, first| counts.add_fibre(states, fibres, first, rate),
    );
    let RunCounts {
        runs_of_length,
        excess_pairs,
        variance,
        least_chance,
        observed,
    } = pieces.into_iter().reduce(RunCounts::merge)?;
    let runs: f64 = runs_of_length.iter().sum();
    if excess_pairs < CRITICAL_Z * f64::sqrt(variance) + 2.0 + 0.01 * runs
        && least_chance * runs.max(1.0) > LONGEST_RUN_P_VALUE
    {
        return None;
    }
    // With the long runs taken out, the scattered gaps prove rarer, and so shorter runs count too.
    let mut shortest = 2;
    for _ in 0..8 {
        shortest = ((RUN_P_VALUE.ln() / rate.ln()) as usize)
            .saturating_add(2)
            .min(fibres.size / 2)
            .max(2);
        let scattered: f64 = (1..shortest)
            .map(|length| length as f64 * runs_of_length[length])
            .sum();
        rate = scattered / (scattered + observed);
    }
    Some(shortest)
}
