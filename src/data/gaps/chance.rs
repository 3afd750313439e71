//! Tests of whether cells are missing together more often than chance would have it.

use rayon::prelude::*;

use super::{OBSERVED, PIECE, UNSORTED};
use crate::data::Fibres;

/// The standard errors by which a count must pass what chance gives.
const SURE: f64 = 4.0;
/// A run counts as one if a scattered gap would grow as long with less than this chance.
const RARE: f64 = 0.02;
/// A single run shows that a mode has runs if any would be as long with less than this chance.
const UNHEARD_OF: f64 = 1e-3;

/// The cells that are observed, and unsorted.
pub(super) fn census(states: &[u8], fibres: Fibres, first: usize) -> [usize; 2] {
    fibres
        .cells(first)
        .fold([0; 2], |[observed, unsorted], cell| {
            [
                observed + usize::from(states[cell] == OBSERVED),
                unsorted + usize::from(states[cell] == UNSORTED),
            ]
        })
}

/// Calls `visit` with the first index and the length of each run of unsorted cells.
pub(super) fn each_run(
    states: &[u8],
    fibres: Fibres,
    first: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let mut start = 0;
    for index in 0..=fibres.size {
        if index == fibres.size || states[first + index * fibres.stride] != UNSORTED {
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
    let unsorted = count(UNSORTED);
    unsorted / (unsorted + count(OBSERVED))
}

/// The unsorted cells in empty fibres, if such fibres are more than chance would leave.
pub(super) fn cells_in_odd_fibres(states: &[u8], fibres: Fibres, rate: f64) -> Option<usize> {
    let chances: Vec<f64> = std::iter::successors(Some(1.0), |chance| Some(chance * rate))
        .take(fibres.size + 1)
        .collect();
    let pieces = fibres.fold(
        || (0.0, 0.0, 0),
        |(empty, expected, cells), first| {
            let [observed, unsorted] = census(states, fibres, first);
            if observed + unsorted > 0 {
                *expected += chances[observed + unsorted];
            }
            if observed == 0 && unsorted > 0 {
                (*empty, *cells) = (*empty + 1.0, *cells + unsorted);
            }
        },
    );
    let (empty, expected, cells) = pieces
        .into_iter()
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2))?;
    (empty > 1.05 * expected + SURE * f64::sqrt(expected) + 0.5).then_some(cells)
}

/// What some fibres show of runs.
struct RunCounts {
    runs_of_length: Vec<f64>,
    /// The pairs of missing neighbours beyond those that chance gives, and the variance of that count.
    excess_pairs: f64,
    variance: f64,
    /// Of any fibre's longest run.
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
        let [observed, missing] = census(states, fibres, first).map(|count| count as f64);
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

/// The length from which a run is no accident, if the mode has such runs. Each fibre is judged at its
/// own rate, so that a column that is often missing does not seem to have them.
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
    if excess_pairs < SURE * f64::sqrt(variance) + 2.0 + 0.01 * runs
        && least_chance * runs.max(1.0) > UNHEARD_OF
    {
        return None;
    }
    // With the long runs taken out, the scattered gaps prove rarer, and so shorter runs count too.
    let mut shortest = 2;
    for _ in 0..8 {
        shortest = ((RARE.ln() / rate.ln()) as usize)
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
