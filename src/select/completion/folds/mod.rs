//! Folds that hide observations under copies of the real gaps.

mod copies;
mod marks;
mod scattered;

use self::copies::Copier;
use self::marks::Marks;
use self::scattered::Scatter;
use super::depths::{depth, matching_weights};
use super::sample::Sample;
use super::study::Study;
use crate::data::{GapKind, Indexer, KINDS, Listed, Observations, generator};
use crate::select::constants::{ENOUGH_ERRORS, FRESH_SHARE, HELD_OUT_SHARE, MINOR_SHARE};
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
    copier: Copier<'a>,
    scatter: Scatter,
    marks: Marks,
}

impl<'a> Splitter<'a> {
    /// A fold hides no more than half as many cells as are to be filled, since some fits cost as much
    /// as their gaps.
    pub fn for_choosing(study: &'a Study, sample: &'a Sample, stream: u64) -> Self {
        let enough = study.job.effort.factor().max(1.0) * ENOUGH_ERRORS;
        let most_hidden = enough.max(study.target.cells_to_fill() / 2.0);
        Self::new(study, sample, most_hidden, stream)
    }

    /// Each `stream` of random numbers gives other folds.
    pub fn new(study: &'a Study, sample: &'a Sample, most_hidden: f64, stream: u64) -> Self {
        let (count, target) = (sample.seen.cells.len(), study.target);
        let given = target.seen.folds.as_deref().filter(|_| sample.is_whole);
        let given_count = given.and_then(|folds| Some(*folds.iter().max()? as usize + 1));
        let fixed_count = given_count.or(study.job.folds);
        // Ten times enough errors leaves room for those that are correlated. More would only cost time.
        let most_hidden = most_hidden.min(ENOUGH_ERRORS / HELD_OUT_SHARE);
        let usual_share = HELD_OUT_SHARE.min(most_hidden / count as f64);
        let share = fixed_count.map_or(usual_share, |folds| 1.0 / folds as f64);
        // A rare kind of gap gets up to ten times its share, so that it can be judged.
        let boosted = |share: f64| share.max(f64::min(10.0 * share, 2.0 * MINOR_SHARE));
        let portions = study.counts.shares().map(boosted);
        let hidden_per_portion = share * count as f64 / portions.iter().sum::<f64>();
        let random = generator(study.job.seed, 16 + stream);
        let mut copier = Copier::new(study, sample, share, random);
        Self {
            study,
            sample,
            given,
            fixed_count,
            made: 0,
            quotas: portions.map(|portion| portion * hidden_per_portion),
            scatter: Scatter::new(target, sample, fixed_count.is_some(), &mut copier.random),
            copier,
            marks: Marks::new(sample),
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
            self.hide();
            self.made += 1;
            let (hidden, fresh) = (self.marks.hidden_count, self.marks.fresh_count);
            let is_fresh = fresh as f64 >= FRESH_SHARE * hidden as f64;
            if (1..count).contains(&hidden) && (self.fixed_count.is_some() || is_fresh) {
                return Some(self.fold());
            }
        }
        None
    }

    fn hide(&mut self) {
        self.marks.begin_fold();
        if let Some(given) = self.given {
            for at in (0..given.len()).filter(|&at| given[at] as usize == self.made) {
                self.marks.hide(GapKind::Scattered, [at]);
            }
            return;
        }
        self.copier.hide(self.quotas, &mut self.marks);
        // If no real gap has ever been copied, scattered cells stand in for all kinds.
        let quota = match self.copier.has_hidden {
            true => self.quotas[GapKind::Scattered as usize],
            false => self.quotas.iter().sum(),
        };
        let seen = &self.sample.seen;
        self.scatter.hide(seen, quota, self.made, &mut self.marks);
    }

    fn fold(&self) -> Fold {
        let Sample { frame, seen, .. } = self.sample;
        let column_of = self.sample.slice_in_whole(self.study.counts.column_mode);
        let (mut kept, mut held_out, mut training) = (Listed::default(), Vec::new(), Vec::new());
        let (chance, mut phase) = (ENOUGH_ERRORS / seen.cells.len() as f64, 0.0_f64);
        for (at, hidden) in self.marks.hidden.iter().enumerate() {
            let (cell, value) = (seen.cells[at], seen.values[at]);
            let labelled = |(kind, gap)| HeldOut {
                cell,
                value,
                column: column_of(cell),
                kind,
                gap,
                weight: 1.0,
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
        self.match_depths(&kept, &mut held_out);
        Fold {
            count: kept.cells.len(),
            kept: frame.replaced(kept),
            held_out,
            training,
        }
    }

    fn match_depths(&self, kept: &Listed, held_out: &mut [HeldOut]) {
        let (frame, modes) = (&self.sample.frame, &self.study.profile.structure.ordered);
        for &(kind, real) in &self.study.depths {
            let (indexer, mut is_kept) =
                (Indexer::new(frame.shape()), vec![false; frame.cell_count()]);
            kept.cells.iter().for_each(|&cell| is_kept[cell] = true);
            let mut cells = Vec::from_iter(held_out.iter_mut().filter(|seen| seen.kind == kind));
            let depths = cells
                .iter()
                .map(|seen| depth(&indexer, modes, seen.cell, |cell| is_kept[cell]));
            let weights = matching_weights(depths.collect(), real);
            cells
                .iter_mut()
                .zip(weights)
                .for_each(|(seen, weight)| seen.weight = weight);
        }
    }
}
