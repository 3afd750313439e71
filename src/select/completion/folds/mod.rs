//! Folds that hide observations under copies of the real gaps.

mod copies;
mod marks;
mod scattered;

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use self::copies::Copier;
use self::marks::Marks;
use self::scattered::Scatter;
use super::sample::Sample;
use super::study::Study;
use crate::data::{GapKind, Indexer, KINDS, Listed, Observations, Pattern, generator};
use crate::select::constants::{
    ENOUGH_ERRORS, FRESH_SHARE, HELD_OUT_SHARE, MINOR_SHARE, MOST_HELD_OUT_SHARE, PLACEMENT_TRIES,
};
use crate::select::held_out::HeldOut;

pub(in crate::select) struct Fold {
    pub kept: Observations<'static>,
    /// The observations kept.
    pub count: usize,
    pub held_out: Vec<HeldOut>,
    /// Some of those kept, which show how closely a fit follows its data.
    pub training: Vec<HeldOut>,
}

/// Makes a sample's folds, one at a time, while there is anything new to hide.
pub(in crate::select) struct Splitter<'a> {
    study: &'a Study<'a>,
    sample: &'a Sample<'a>,
    /// The user's fold of each observation, and their number of folds, all of which must be used.
    given: Option<&'a [u32]>,
    fixed_count: Option<usize>,
    made: usize,
    /// The observations that each kind of gap should hide in a fold.
    quotas: [f64; KINDS],
    /// The real gaps of each kind, and how many have been copied. They are taken in a cycle.
    gaps: [Vec<(Pattern, Vec<usize>)>; KINDS],
    copied: [usize; KINDS],
    copier: Copier<'a>,
    scatter: Scatter,
    marks: Marks,
    random: ChaCha8Rng,
}

impl<'a> Splitter<'a> {
    /// A fold hides no more than half as many cells as are to be filled, since some fits cost as much
    /// as their gaps.
    pub fn for_choosing(study: &'a Study, sample: &'a Sample, stream: u64) -> Self {
        let enough = study.job.effort.factor().max(1.0) * ENOUGH_ERRORS;
        Self::new(
            study,
            sample,
            enough.max(study.target.cells_to_fill() / 2.0),
            stream,
        )
    }

    /// Each `stream` of random numbers gives other folds.
    pub fn new(study: &'a Study, sample: &'a Sample, most_hidden: f64, stream: u64) -> Self {
        let (mut random, count) = (
            generator(study.job.seed, 16 + stream),
            sample.seen.cells.len(),
        );
        let given = study
            .target
            .seen
            .folds
            .as_deref()
            .filter(|_| sample.is_whole);
        let last_given = given.and_then(|folds| folds.iter().max());
        let fixed_count = last_given
            .map(|&last| last as usize + 1)
            .or(study.job.folds);
        // Ten times enough errors leaves room for those that are correlated. More would only cost time.
        let most_hidden = most_hidden.min(ENOUGH_ERRORS / HELD_OUT_SHARE);
        let usual_share = HELD_OUT_SHARE.min(most_hidden / count as f64);
        let share = fixed_count.map_or(usual_share, |folds| 1.0 / folds as f64);

        let mut gaps: [Vec<_>; KINDS] = Default::default();
        for (pattern, cells) in sample.gaps.gaps() {
            gaps[pattern.kind as usize].push((pattern, cells));
        }
        gaps.iter_mut().for_each(|gaps| gaps.shuffle(&mut random));
        // A rare kind of gap gets up to ten times its share, so that it can be judged.
        let boosted = |share: f64| share.max(f64::min(10.0 * share, 2.0 * MINOR_SHARE));
        let portions = study.counts.shares().map(boosted);
        let hidden_per_portion = share * count as f64 / portions.iter().sum::<f64>();
        let is_auxiliary = sample.frame.auxiliary_cells();
        Self {
            study,
            sample,
            given,
            fixed_count,
            made: 0,
            quotas: portions.map(|portion| portion * hidden_per_portion),
            gaps,
            copied: [0; KINDS],
            copier: Copier::new(sample, &study.profile, MOST_HELD_OUT_SHARE.max(share)),
            scatter: Scatter::new(study.target, sample, fixed_count.is_some(), &mut random),
            marks: Marks {
                hidden: Vec::new(),
                hidden_count: 0,
                was_hidden: vec![false; count],
                is_spared: sample
                    .seen
                    .cells
                    .iter()
                    .map(|&cell| is_auxiliary(cell))
                    .collect(),
                gap_count: 0,
            },
            random,
        }
    }

    /// Up to `most` folds, until they are worth `enough` independent errors; or all that the user asked for.
    pub fn take_enough(&mut self, most: usize, enough: f64) -> Vec<Fold> {
        let (mut folds, mut cells) = (Vec::new(), Vec::new());
        while let Some(fold) = self.next_fold() {
            cells.extend(&fold.held_out);
            folds.push(fold);
            let has_enough = self.study.counts.independent_errors(&cells) >= enough;
            if self.fixed_count.is_none() && (folds.len() >= most || has_enough) {
                break;
            }
        }
        folds
    }

    pub fn next_fold(&mut self) -> Option<Fold> {
        let count = self.sample.seen.cells.len();
        while self.made < self.fixed_count.unwrap_or((1.0 / HELD_OUT_SHARE) as usize) {
            (self.marks.hidden, self.marks.hidden_count) = (vec![None; count], 0);
            self.hide();
            self.made += 1;
            let (marks, mut fresh) = (&mut self.marks, 0.0);
            for at in (0..count).filter(|&at| marks.hidden[at].is_some()) {
                fresh += f64::from(!std::mem::replace(&mut marks.was_hidden[at], true));
            }
            let is_fresh = fresh >= FRESH_SHARE * marks.hidden_count as f64;
            if (1..count).contains(&marks.hidden_count) && (self.fixed_count.is_some() || is_fresh)
            {
                return Some(self.fold());
            }
        }
        None
    }

    fn hide(&mut self) {
        if let Some(given) = self.given {
            for at in (0..given.len()).filter(|&at| given[at] as usize == self.made) {
                self.marks.hide(GapKind::Scattered, [at]);
            }
            return;
        }
        self.copier.begin_fold();
        // The largest kinds go first, while there is room.
        for &kind in GapKind::ALL[1..].iter().rev() {
            let (mut hidden, mut failures) = (0, 0);
            while (hidden as f64) < self.quotas[kind as usize] && failures < 4 * PLACEMENT_TRIES {
                let observations = self.copy(kind).unwrap_or_default();
                let more = self.marks.hide(kind, observations);
                hidden += more;
                failures = if more == 0 { failures + 1 } else { 0 };
            }
        }
        // If no real gap has ever been copied, scattered cells stand in for all kinds.
        let quota = match self.marks.gap_count == self.scatter.gap_count {
            true => self.quotas.iter().sum(),
            false => self.quotas[GapKind::Scattered as usize],
        };
        self.scatter
            .hide(&self.sample.seen, quota, self.made, &mut self.marks);
    }

    /// The observations under a copy of the next gap of this kind.
    fn copy(&mut self, kind: GapKind) -> Option<Vec<usize>> {
        if self.sample.gaps.is_sparse() {
            let mode = *self.study.counts.empty_modes.choose(&mut self.random)?;
            return self.copier.slice(mode, &self.marks, &mut self.random);
        }
        let (gaps, copied) = (&self.gaps[kind as usize], &mut self.copied[kind as usize]);
        *copied += 1;
        let (pattern, cells) = &gaps[copied.checked_rem(gaps.len())?];
        self.copier
            .place(*pattern, cells, &self.marks, &mut self.random)
    }

    fn fold(&self) -> Fold {
        let Sample { frame, seen, .. } = self.sample;
        let (indexer, column_mode) = (Indexer::new(frame.shape()), self.study.counts.column_mode);
        let column =
            |cell| column_mode.map(|mode| frame.axes[mode].place(indexer.index(cell, mode)));
        let (mut kept, mut held_out, mut training) = (Listed::default(), Vec::new(), Vec::new());
        let (chance, mut phase) = (ENOUGH_ERRORS / seen.cells.len() as f64, 0.0_f64);
        for ((&cell, &value), &hidden) in
            seen.cells.iter().zip(&seen.values).zip(&self.marks.hidden)
        {
            let labelled = |(kind, gap)| HeldOut {
                cell,
                value,
                column: column(cell).unwrap_or(0),
                kind,
                gap,
            };
            held_out.extend(hidden.map(labelled));
            if hidden.is_none() {
                kept.cells.push(cell);
                kept.values.push(value);
                // This keeps about `ENOUGH_ERRORS` cells. Golden-ratio steps cannot alias with a mode's size.
                phase = (phase + std::f64::consts::GOLDEN_RATIO).fract();
                training.extend((phase < chance).then(|| labelled((GapKind::Scattered, 0))));
            }
        }
        Fold {
            count: kept.cells.len(),
            kept: frame.replaced(kept),
            held_out,
            training,
        }
    }
}
