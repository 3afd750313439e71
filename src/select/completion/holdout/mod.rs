//! Folds that hide observations under copies of the real gaps.

mod copies;
mod scattered;

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use self::copies::Copier;
use self::scattered::Scatter;
use super::Target;
use super::expected::{Census, Tag};
use super::sample::Sample;
use super::validator::CellFold;
use crate::data::{GapKind, Indexer, KINDS, Listed, Pattern, generator};
use crate::select::Job;

/// A fold hides this share of the observations, or this many if that is less.
const USUAL_SHARE: f64 = 0.1;
const PLENTY: f64 = 40_000.0;
/// Large gaps may take it up to this share, of the tensor and of each slice that they are in.
const GREATEST_SHARE: f64 = 0.2;
/// A rare kind of gap still gets this part of a fold, so that it can be judged.
const LEAST_PORTION: f64 = 0.1;
const MOST_FOLDS: usize = 10;
/// A fold must have this share of observations that no earlier one hid.
const FRESH: f64 = 0.25;
/// Copying a kind ends after this many failures in a row.
const MOST_FAILURES: usize = 30;
/// The errors in a longer gap are worth as many independent ones.
const WORTH_OF_A_GAP: usize = 5;

/// Which observations the fold in hand hides, and which any fold has.
struct Marks {
    hidden: Vec<Option<(GapKind, usize)>>,
    used: Vec<bool>,
    /// Those in columns that only inform the others.
    spared: Vec<bool>,
    count: usize,
    /// The gaps of all folds so far.
    gaps: usize,
}

impl Marks {
    /// Returns how many were not hidden already.
    fn hide(&mut self, kind: GapKind, observations: impl Iterator<Item = usize>) -> usize {
        let before = self.count;
        for at in observations.filter(|&at| !self.spared[at]) {
            self.count += usize::from(self.hidden[at].is_none());
            self.hidden[at].get_or_insert((kind, self.gaps));
        }
        self.gaps += usize::from(self.count > before);
        self.count - before
    }
}

/// Deals a sample's folds, one at a time.
pub(super) struct Dealer<'a> {
    sample: &'a Sample<'a>,
    pub census: &'a Census,
    /// The user's fold of each observation.
    given: Option<&'a [u32]>,
    /// Whether the user set the number of folds, so that all must be used.
    pub is_fixed: bool,
    folds: usize,
    dealt: usize,
    /// The observations that each kind should hide in a fold.
    quotas: [f64; KINDS],
    /// The real gaps of each kind, in the order of their turns.
    gaps: [Vec<(Pattern, Vec<usize>)>; KINDS],
    turns: [usize; KINDS],
    copier: Copier<'a>,
    scatter: Scatter,
    marks: Marks,
    random: ChaCha8Rng,
}

impl<'a> Dealer<'a> {
    /// Dealers of another `purpose` deal other folds.
    pub fn new(
        job: &Job,
        target: Target<'a>,
        sample: &'a Sample,
        census: &'a Census,
        ordered: &'a [usize],
        purpose: u64,
    ) -> Self {
        let (mut random, count) = (generator(job.seed, 16 + purpose), sample.seen.cells.len());
        let given = target.seen.folds.as_deref().filter(|_| sample.is_whole);
        let fixed = given
            .and_then(|folds| folds.iter().max())
            .map(|&last| last as usize + 1)
            .or(job.folds);
        let share = fixed.map_or(USUAL_SHARE.min(PLENTY / count as f64), |folds| {
            1.0 / folds as f64
        });

        let mut gaps: [Vec<_>; KINDS] = Default::default();
        sample
            .gaps
            .gaps()
            .into_iter()
            .for_each(|gap| gaps[gap.0.kind as usize].push(gap));
        gaps.iter_mut().for_each(|gaps| gaps.shuffle(&mut random));
        let portions = census.shares().map(|own| {
            if own > 0.0 {
                own.max(LEAST_PORTION.min(10.0 * own))
            } else {
                0.0
            }
        });
        let all: f64 = portions.iter().sum();
        Self {
            sample,
            census,
            given,
            is_fixed: fixed.is_some(),
            folds: fixed.unwrap_or(MOST_FOLDS),
            dealt: 0,
            quotas: portions.map(|portion| portion / all * share * count as f64),
            gaps,
            turns: [0; KINDS],
            copier: Copier::new(sample, census, ordered, GREATEST_SHARE.max(share)),
            scatter: Scatter::new(
                sample,
                target.wanted.is_some(),
                fixed.is_some(),
                &mut random,
            ),
            marks: Marks {
                hidden: Vec::new(),
                used: vec![false; count],
                spared: sample
                    .seen
                    .cells
                    .iter()
                    .copied()
                    .map(sample.frame.helpers())
                    .collect(),
                count: 0,
                gaps: 0,
            },
            random,
        }
    }

    /// Unless the folds are the user's.
    pub fn hiding_at_most(mut self, observations: f64) -> Self {
        let share = observations / self.quotas.iter().sum::<f64>();
        if share < 1.0 && !self.is_fixed {
            self.quotas = self.quotas.map(|quota| share * quota);
        }
        self
    }

    /// The next fold, with a tag for each held-out observation, while there is anything new to hide.
    pub fn deal(&mut self) -> Option<(CellFold, Vec<Tag>)> {
        let count = self.marks.used.len();
        while self.dealt < self.folds {
            (self.marks.hidden, self.marks.count) = (vec![None; count], 0);
            self.hide();
            self.dealt += 1;
            let Marks {
                hidden,
                used,
                count: held,
                ..
            } = &mut self.marks;
            let now_used = used
                .iter_mut()
                .zip(&*hidden)
                .filter(|(_, hidden)| hidden.is_some());
            let fresh: f64 = now_used
                .map(|(used, _)| f64::from(!std::mem::replace(used, true)))
                .sum();
            if (1..count).contains(held) && (self.is_fixed || fresh >= FRESH * *held as f64) {
                return Some(self.fold());
            }
        }
        None
    }

    fn hide(&mut self) {
        if let Some(given) = self.given {
            for at in (0..given.len()).filter(|&at| given[at] as usize == self.dealt) {
                self.marks.hide(GapKind::Scattered, at..=at);
            }
            return;
        }
        self.copier.begin_fold();
        for &kind in GapKind::ALL
            .iter()
            .rev()
            .filter(|&&kind| kind != GapKind::Scattered)
        {
            let (mut hidden, mut failures) = (0, 0);
            while (hidden as f64) < self.quotas[kind as usize] && failures < MOST_FAILURES {
                let more = self.copy(kind);
                (hidden, failures) = (hidden + more, if more == 0 { failures + 1 } else { 0 });
            }
        }
        let uncopied = self.marks.count == 0 && self.marks.gaps == self.scatter.gaps;
        let quota = if uncopied {
            self.quotas.iter().sum()
        } else {
            self.quotas[GapKind::Scattered as usize]
        };
        self.scatter
            .hide(&self.sample.seen, quota, self.dealt, &mut self.marks);
    }

    /// Hides one more gap, and returns its observations.
    fn copy(&mut self, kind: GapKind) -> usize {
        let (gaps, turn) = (&self.gaps[kind as usize], &mut self.turns[kind as usize]);
        let observations = if self.sample.gaps.is_sparse() {
            let mode = self.census.empty_modes.choose(&mut self.random);
            mode.map(|&mode| self.copier.slice(mode, &self.marks, &mut self.random))
        } else {
            *turn += 1;
            let gap = turn.checked_rem(gaps.len()).map(|at| &gaps[at]);
            gap.and_then(|(pattern, cells)| {
                self.copier
                    .place(*pattern, cells, &self.marks, &mut self.random)
            })
        };
        self.marks.hide(kind, observations.into_iter().flatten())
    }

    fn fold(&self) -> (CellFold, Vec<Tag>) {
        let Sample { frame, seen, .. } = self.sample;
        let (indexer, mut sides, mut tags) = (
            Indexer::new(frame.shape()),
            [Listed::default(), Listed::default()],
            Vec::new(),
        );
        for ((&cell, &value), hidden) in seen.cells.iter().zip(&seen.values).zip(&self.marks.hidden)
        {
            let side = &mut sides[usize::from(hidden.is_some())];
            side.cells.push(cell);
            side.values.push(value);
            if let Some((kind, gap)) = *hidden {
                let column = self
                    .census
                    .column_mode
                    .map_or(0, |mode| frame.axes[mode].place(indexer.index(cell, mode)));
                tags.push(Tag {
                    kind,
                    gap,
                    column,
                    value,
                });
            }
        }
        let [kept, held_out] = sides;
        (CellFold::new(frame, kept, held_out), tags)
    }
}

/// About how many independent errors these held-out cells are worth.
pub(super) fn information(census: &Census, tags: &[Tag]) -> f64 {
    let (mut sizes, mut worth) = (
        std::collections::HashMap::<usize, usize>::new(),
        [0.0; KINDS],
    );
    for tag in tags {
        let size = sizes.entry(tag.gap).or_default();
        *size += 1;
        worth[tag.kind as usize] += f64::from(*size <= WORTH_OF_A_GAP);
    }
    let kinds = census
        .shares()
        .into_iter()
        .zip(worth)
        .filter(|kind| kind.1 > 0.0);
    let variance: f64 = kinds.map(|(share, worth)| share * share / worth).sum();
    (1.0 / variance).min(worth.iter().sum())
}
