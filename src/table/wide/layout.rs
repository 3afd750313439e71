//! Chooses among the proposed layouts, by the held-out errors of the simple fills that each allows.

use rayon::prelude::*;

use super::evident::{Indexing, RARE, is_mostly_sorted};
use super::groups::{Groups, mean_error};
use super::input::Wide;
use super::kinds;
use super::proposals::{Proposal, are_even};
use super::times::Times;
use super::values::Values;
use crate::data::{Layout, Moments};

/// Series are on their own clocks if one grid for all would have more cells than this for each row.
pub(super) const MOST_CELLS_PER_ROW: usize = 4;
/// An error must fall below this share of another to count. Between independent rows, a line's is 1.2 times the mean's.
const LESS: f64 = 0.9;
/// A key that the times do not call for, or an order that no column gives, must bring it below this share.
const FAR_LESS: f64 = 0.7;
/// Errors below this share of the mean's are all as good as none.
const NEGLIGIBLE: f64 = 1e-6;
/// With fewer rows, chance may give such gains.
const FEWEST_ROWS: usize = 20;
/// No more columns judge a layout.
const MOST_JUDGES: usize = 16;

/// The errors of simple fills under one layout.
#[derive(Clone, Copy)]
struct Score {
    /// That of the better one in the median column, over that of the column's mean.
    error: f64,
    /// A line's over that of the series' mean: in the median column, and in the one where it is least.
    line: f64,
    best_line: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::INFINITY,
        count => (values[(count - 1) / 2] + values[count / 2]) / 2.0,
    }
}

fn score<'a>(series: &Groups, judges: impl Iterator<Item = &'a [f64]>) -> Score {
    let (mut errors, mut lines) = (Vec::new(), Vec::new());
    for values in judges {
        let mean =
            Moments::from_iter(values.iter().copied().filter(|value| !value.is_nan())).mean();
        let spread = mean_error(values, &vec![mean; values.len()], mean);
        let [by_mean, by_line] = [series.means(values, false), series.lines(values).fills]
            .map(|fills| (mean_error(values, &fills, mean) / spread).max(NEGLIGIBLE));
        errors.push(by_mean.min(by_line));
        // A column that is constant within each series says nothing of their order.
        lines.extend((by_mean > NEGLIGIBLE).then_some(by_line / by_mean));
    }
    Score {
        error: median(errors),
        best_line: lines.iter().copied().fold(f64::INFINITY, f64::min),
        line: median(lines),
    }
}

pub(super) struct Search<'a> {
    pub table: &'a Wide<'a>,
    pub columns: &'a [Values],
    /// The columns of numbers that are modelled.
    pub measures: Vec<usize>,
    /// The columns that nothing has been said about.
    pub free: &'a [usize],
}

struct Candidate {
    indexing: Indexing,
    score: Score,
}

impl Search<'_> {
    fn rows(&self) -> usize {
        self.columns[0].numbers.len()
    }

    fn row_numbers(&self) -> Vec<f64> {
        (0..self.rows()).map(|row| row as f64).collect()
    }

    fn groups(&self, index: &[usize], places: &[f64]) -> Groups {
        Groups::new(
            &Vec::from_iter(index.iter().map(|&at| &self.columns[at].numbers[..])),
            places,
        )
    }

    fn scored(&self, index: Vec<usize>, times: &Times) -> Candidate {
        let indexing = Indexing::new(index, Some(times.clone()));
        let is_judge = |at: &&usize| !indexing.uses(**at) && self.columns[**at].distinct.len() > 1;
        let judges = Vec::from_iter(self.measures.iter().filter(is_judge));
        let some = judges
            .iter()
            .step_by(judges.len().div_ceil(MOST_JUDGES).max(1));
        let score = score(
            &self.groups(&indexing.index, &times.values),
            some.map(|&&at| &self.columns[at].numbers[..]),
        );
        Candidate { indexing, score }
    }

    /// The best of the fewest `keys` that, with the `named` ones, tell apart the rows of each time.
    fn best_keys(&self, times: &Times, named: &[usize], keys: &[usize]) -> Option<Candidate> {
        let keys = Vec::from_iter(keys.iter().copied().filter(|at| !times.fields.contains(at)));
        let best = |indices: Vec<Vec<usize>>| {
            let is_unique = |index: &Vec<usize>| {
                let most = self.rows() / if index == named { RARE } else { RARE * RARE };
                !Indexing::new(index.clone(), Some(times.clone())).repeats_over(self.columns, most)
            };
            let candidates = indices.into_par_iter().filter(is_unique);
            let candidates: Vec<_> = candidates.map(|index| self.scored(index, times)).collect();
            candidates
                .into_iter()
                .min_by(|a, b| a.score.error.total_cmp(&b.score.error))
        };
        let Some(alone) = best(vec![named.to_vec()]) else {
            let pairs = keys.iter().enumerate().flat_map(|(at, &first)| {
                keys[at + 1..]
                    .iter()
                    .map(move |&second| vec![first, second])
            });
            return best(keys.iter().map(|&key| vec![key]).collect())
                .or_else(|| best(pairs.collect()));
        };
        // A measure in whole numbers also sorts the rows into groups that are alike.
        let is_label = |&at: &usize| {
            let column = &self.columns[at];
            column.labels.is_some() || column.is_in_runs || kinds::is_unordered(self.columns, at)
        };
        let apart = best(
            keys.into_iter()
                .filter(is_label)
                .map(|key| vec![key])
                .collect(),
        );
        apart
            .filter(|apart| apart.score.error < FAR_LESS * alone.score.error)
            .or(Some(alone))
    }

    /// Whether a proposed time is one. With a hint, a gain in one column will do if the rows follow it.
    /// Without one, the series must share it, as they would not share a measure's values.
    fn holds(&self, Candidate { indexing, score }: &Candidate, is_hinted: bool) -> bool {
        let follows = |times: &Times| {
            let in_file = self.groups(&indexing.index, &self.row_numbers());
            is_mostly_sorted(&times.values, in_file.neighbours())
        };
        let is_shared = |times: &Times| {
            let [series, steps] = [&indexing.index, &times.fields]
                .map(|fields| self.groups(fields, &times.values).members.len());
            series * steps <= MOST_CELLS_PER_ROW * self.rows()
        };
        indexing
            .times
            .as_ref()
            .is_some_and(|times| match is_hinted {
                true => score.line < LESS || (score.best_line < LESS && follows(times)),
                false => score.line < LESS && is_shared(times),
            })
    }

    /// The best layout that keeps what was `named`.
    pub fn best(&self, named: &Indexing, evident: Indexing) -> Indexing {
        if self.rows() < FEWEST_ROWS || self.measures.is_empty() {
            return evident;
        }
        let is_unique = evident.layout != Layout::Rows
            && !evident.repeats_over(self.columns, self.rows() / RARE);
        if is_unique && !named.index.is_empty() {
            return evident;
        }
        let is_settled = named.times.is_some() || (is_unique && evident.index.is_empty());
        let mut proposals = Vec::from_iter(evident.times.clone().map(|times| Proposal {
            times,
            is_hinted: true,
        }));
        let known = proposals.len();
        proposals.extend(
            (!is_settled)
                .then(|| self.table.proposed_times(self.free, self.columns))
                .into_iter()
                .flatten(),
        );
        let mut keys = self.table.proposed_keys(self.free, self.columns);
        // Months are no series, if year and month make a time.
        let hinted = proposals
            .iter()
            .filter(|proposal| proposal.is_hinted && proposal.times.fields.len() > 1);
        let parts = Vec::from_iter(hinted.flat_map(|proposal| &proposal.times.fields));
        keys.retain(|key| {
            self.table.index.is_empty() && named.index.is_empty() && !parts.contains(&key)
        });

        let mut best: Option<Candidate> = None;
        for (at, Proposal { times, is_hinted }) in proposals.iter().enumerate() {
            let found = self.best_keys(times, &named.index, &keys);
            let found = found.filter(|found| at < known || self.holds(found, *is_hinted));
            let margin = if *is_hinted { LESS } else { FAR_LESS };
            let leads = |found: &Candidate| {
                best.as_ref().is_none_or(|best| {
                    // One clock is simpler than a key and a coarser one.
                    let is_simpler = *is_hinted
                        && found
                            .indexing
                            .index
                            .iter()
                            .all(|key| best.indexing.index.contains(key))
                        && best
                            .indexing
                            .index
                            .iter()
                            .any(|key| times.fields.contains(key));
                    is_simpler || found.score.error < margin * best.score.error
                })
            };
            best = found.filter(leads).or(best);
        }
        match best {
            Some(best) => self.with_view(best, evident),
            None if evident.layout == Layout::Rows => self.without_time().unwrap_or(evident),
            // Rows that share their labels and time each have values of their own.
            None if self.table.every.is_none() && !evident.index.is_empty() => Indexing {
                layout: Layout::Ragged,
                ..evident
            },
            None => evident,
        }
    }

    /// Series become a tensor if their steps are even and their order helps. For an evident time, either will do.
    fn with_view(
        &self,
        Candidate {
            mut indexing,
            score,
        }: Candidate,
        evident: Indexing,
    ) -> Indexing {
        let is_evident =
            indexing.index == evident.index && indexing.time_fields() == evident.time_fields();
        let (is_even, helps) = (
            indexing.times.as_ref().is_some_and(are_even),
            score.line < LESS,
        );
        let is_tensor = if is_evident {
            is_even || helps
        } else {
            is_even && helps
        };
        if !is_tensor && self.table.every.is_none() {
            indexing.layout = Layout::Ragged;
        }
        if is_evident {
            indexing.warnings = evident.warnings;
        }
        indexing
    }

    /// Times across the header, or the order of the rows.
    fn without_time(&self) -> Option<Indexing> {
        let with_layout = |layout, times| {
            Some(Indexing {
                layout,
                ..Indexing::new(Vec::new(), times)
            })
        };
        let rows = self.rows();
        if let Some(times) = self.table.times_in_header(&self.measures) {
            let cells = self
                .measures
                .iter()
                .flat_map(|&at| self.columns[at].numbers.iter().copied());
            let places = Vec::from_iter(
                times
                    .iter()
                    .flat_map(|&time| std::iter::repeat_n(time, rows)),
            );
            let series = Groups::new(&[&self.row_numbers().repeat(times.len())], &places);
            if score(&series, [&Vec::from_iter(cells)[..]].into_iter()).line < FAR_LESS {
                return with_layout(Layout::Header, None);
            }
        }
        let order = Times::of_numbers(Vec::new(), self.row_numbers());
        let alone = self.scored(Vec::new(), &order).score;
        let is_as_good =
            |&key: &usize| LESS * self.scored(vec![key], &order).score.error < alone.error;
        let keys = self.table.proposed_keys(self.free, self.columns);
        // A column in runs marks groups, whose edges first guesses can see and one series cannot.
        let has_groups = self.columns.iter().any(|column| column.is_in_runs);
        let holds = alone.line < FAR_LESS && !has_groups && !keys.iter().any(is_as_good);
        with_layout(Layout::RowOrder, Some(order)).filter(|_| holds)
    }
}
