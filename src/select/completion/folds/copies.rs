//! Moves a real gap along one mode, to where it hides observations.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::marks::Marks;
use crate::data::{GapKind, Indexer, KINDS, Pattern};
use crate::select::completion::sample::Sample;
use crate::select::completion::study::Study;
use crate::select::constants::{
    FEWEST_GAPS, HELD_OUT_SHARE, MINOR_SHARE, MOST_HELD_OUT_SHARE, PLACEMENT_TRIES,
};

pub(super) struct Copier<'a> {
    study: &'a Study<'a>,
    indexer: Indexer,
    /// The cell of each observation, rising.
    cells: &'a [usize],
    /// The real gaps of each kind, and how many have been copied. They are taken in a cycle.
    gaps: [Vec<(Pattern, Vec<usize>)>; KINDS],
    copied: [usize; KINDS],
    /// Of the observations, and of those of any one slice, that a fold may hide.
    most_share: f64,
    /// For each index of each mode: its observations, and those that this fold's copies hide.
    observed: OnceCell<Vec<Vec<usize>>>,
    hidden: Vec<Vec<usize>>,
    /// The observations of each slice, for the modes that whole slices have been taken from.
    slices: HashMap<usize, Vec<Vec<usize>>>,
    /// Whether any copy has hidden an observation.
    pub has_hidden: bool,
    pub random: ChaCha8Rng,
}

impl<'a> Copier<'a> {
    /// A fold should hide this `share` of the observations.
    pub fn new(study: &'a Study, sample: &'a Sample, share: f64, mut random: ChaCha8Rng) -> Self {
        let mut gaps: [Vec<_>; KINDS] = Default::default();
        for (pattern, cells) in sample.gaps.gaps() {
            let pieces = tiled(&Indexer::new(sample.frame.shape()), pattern, cells);
            gaps[pattern.kind as usize].extend(pieces.into_iter().map(|cells| (pattern, cells)));
        }
        gaps.iter_mut().for_each(|gaps| gaps.shuffle(&mut random));
        Self {
            study,
            indexer: Indexer::new(sample.frame.shape()),
            cells: &sample.seen.cells,
            gaps,
            copied: [0; KINDS],
            most_share: MOST_HELD_OUT_SHARE.max(share),
            observed: OnceCell::new(),
            hidden: Vec::new(),
            slices: HashMap::new(),
            has_hidden: false,
            random,
        }
    }

    /// Hides one fold's quota of observations for each kind of gap that is not scattered.
    pub fn hide(&mut self, quotas: [f64; KINDS], marks: &mut Marks) {
        self.hidden = self.indexer.count_by_slice([]);
        // The largest kinds go first, while there is room.
        for &kind in GapKind::ALL[1..].iter().rev() {
            let (mut hidden, mut failures) = (0, 0);
            while (hidden as f64) < quotas[kind as usize] && failures < 4 * PLACEMENT_TRIES {
                // A sparse tensor has no gaps to copy, so it loses slices of the modes that have empty ones.
                let observations = match self.study.counts.empty_modes.choose(&mut self.random) {
                    Some(&mode) => self.slice(mode, marks),
                    None => self.copy_next(kind as usize, marks),
                };
                let more = marks.hide(kind, observations.unwrap_or_default());
                hidden += more;
                failures = if more == 0 { failures + 1 } else { 0 };
            }
            self.has_hidden |= hidden > 0;
        }
        if quotas[GapKind::Runs as usize] > 0.0 {
            self.repeat_rare_runs(marks);
        }
    }

    /// A column with one outage would be judged by one copy of it. So a column with few runs has them
    /// copied again, up to the share of the fold that they have among its own gaps.
    fn repeat_rare_runs(&mut self, marks: &mut Marks) -> Option<()> {
        let (kind, mode) = (
            GapKind::Runs as usize,
            self.study.profile.columns.unit_mode()?,
        );
        let mut by_column = BTreeMap::<usize, Vec<usize>>::new();
        for (gap, (pattern, cells)) in self.gaps[kind].iter().enumerate() {
            if !pattern.spans(mode) {
                let column = self.indexer.index(cells[0], mode);
                by_column.entry(column).or_default().push(gap);
            }
        }
        let column_size = self.indexer.shape.iter().product::<usize>() / self.indexer.shape[mode];
        for (column, gaps) in by_column.into_iter().filter(|it| it.1.len() < FEWEST_GAPS) {
            let observed = self.observed.get()?[mode][column];
            let in_runs: usize = gaps.iter().map(|&gap| self.gaps[kind][gap].1.len()).sum();
            let missing = column_size.saturating_sub(observed).max(in_runs);
            let quota = HELD_OUT_SHARE * observed as f64 * in_runs as f64 / missing as f64;
            for &gap in gaps.iter().cycle().take(FEWEST_GAPS) {
                if (self.hidden[mode][column] + self.gaps[kind][gap].1.len()) as f64 <= quota {
                    let under = self.copy(kind, gap, marks);
                    marks.hide(GapKind::Runs, under.unwrap_or_default());
                }
            }
        }
        Some(())
    }

    /// The observations that the fold may still hide.
    fn room(&self, marks: &Marks) -> f64 {
        self.most_share * self.cells.len() as f64 - marks.hidden_count as f64
    }

    /// The observations of a random slice of a sparse tensor, if there is room for them.
    fn slice(&mut self, mode: usize, marks: &Marks) -> Option<Vec<usize>> {
        let room = self.room(marks);
        let slices = self.slices.entry(mode).or_insert_with(|| {
            let mut slices = vec![Vec::new(); self.indexer.shape[mode]];
            for (at, &cell) in self.cells.iter().enumerate() {
                slices[self.indexer.index(cell, mode)].push(at);
            }
            slices.retain(|slice| !slice.is_empty());
            slices
        });
        let slice = slices.choose(&mut self.random)?;
        (slice.len() as f64 <= room).then(|| slice.clone())
    }

    /// The observations under a copy of the next gap of this kind.
    fn copy_next(&mut self, kind: usize, marks: &Marks) -> Option<Vec<usize>> {
        self.copied[kind] += 1;
        let gap = self.copied[kind].checked_rem(self.gaps[kind].len())?;
        self.copy(kind, gap, marks)
    }

    fn copy(&mut self, kind: usize, gap: usize, marks: &Marks) -> Option<Vec<usize>> {
        let ((pattern, cells), profile) = (&self.gaps[kind][gap], &self.study.profile);
        let Indexer { shape, strides } = &self.indexer;
        let bounds = |mode: usize| {
            let indices = cells.iter().map(|&cell| self.indexer.index(cell, mode));
            Some(indices.clone().min()?..indices.max()? + 1)
        };
        let bounds: Vec<Range<usize>> = (0..shape.len()).map(bounds).collect::<Option<_>>()?;
        // A gap stays in its column, if the columns have separate units.
        let unit_mode = profile.columns.unit_mode();
        let is_free = |&mode: &usize| !pattern.spans(mode) && Some(mode) != unit_mode;
        let free: Vec<usize> = (0..shape.len()).filter(is_free).collect();
        let places = |&mode: &usize| shape[mode] - bounds[mode].len();
        let along = *free.choose_weighted(&mut self.random, places).ok()?;
        let count = || self.indexer.count_by_slice(self.cells.iter().copied());
        let observed = self.observed.get_or_init(count);
        let is_slice_spent = |mode: usize| {
            let index = bounds[mode].start;
            let most = self.most_share * observed[mode][index] as f64;
            mode != along && bounds[mode].len() == 1 && self.hidden[mode][index] as f64 >= most
        };
        if (0..shape.len()).any(is_slice_spent) {
            return None;
        }

        let density = self.cells.len() as f64 / shape.iter().product::<usize>() as f64;
        let share_that_fits = self.room(marks) / (cells.len() as f64 * density);
        // Only a fold's first gap is cut for want of room, so that most keep their real length.
        if share_that_fits < 1.0 && marks.hidden_count > 0 {
            return None;
        }
        let joined = (0..shape.len()).filter(|&mode| pattern.joins(mode));
        let long = joined.max_by_key(|&mode| bounds[mode].len());
        let (long, mut kept) = (long.unwrap_or(along), bounds.clone());
        let most = (share_that_fits * bounds[long].len() as f64) as usize;
        kept[long] = shortened(&kept[long], most, shape[long]);
        kept[along] = shortened(&kept[along], places(&along) / 2, shape[along]);
        let is_kept = |cell, mode: usize| kept[mode].contains(&self.indexer.index(cell, mode));
        let is_copied = |&&cell: &&usize| is_kept(cell, long) && is_kept(cell, along);
        let offset = |cell: &usize| cell - kept[along].start * strides[along];
        let offsets: Vec<usize> = cells.iter().filter(is_copied).map(offset).collect();

        let (length, last) = (kept[along].len(), shape[along] - kept[along].len());
        let is_run = pattern.joins(along) && profile.structure.ordered.contains(&along);
        let (real, margin) = (&bounds[along], usize::from(is_run && last > 2));
        let anywhere = |_| self.random.random_range(margin..=last - margin);
        let starts: Vec<usize> = match is_run && pattern.kind == GapKind::Borders {
            // Next to the real gap, or else at the other end, nothing is observed on one side.
            true if real.start == 0 => vec![real.end.min(last), last],
            true => vec![real.start.saturating_sub(length), 0],
            false => (0..PLACEMENT_TRIES).map(anywhere).collect(),
        };
        let origins = starts.into_iter().map(|start| start * strides[along]);
        let under = self.best_place(&offsets, origins, density.min(1.0), marks);
        // One slice of a short mode cannot be cut, so a fold's first gap may pass the limit.
        let slack = if marks.hidden_count == 0 { 2.5 } else { 1.0 };
        if under.len() as f64 > slack * self.room(marks) {
            return None;
        }
        for &at in &under {
            for (mode, index) in self.indexer.indices(self.cells[at]).enumerate() {
                self.hidden[mode][index] += 1;
            }
        }
        Some(under)
    }

    /// The observations under the copy that hides the most. One that an earlier fold hid counts a quarter.
    fn best_place(
        &self,
        offsets: &[usize],
        origins: impl Iterator<Item = usize>,
        density: f64,
        marks: &Marks,
    ) -> Vec<usize> {
        let observations_of = |cell: usize| {
            let first = self.cells.partition_point(|&other| other < cell);
            (first..self.cells.len()).take_while(move |&at| self.cells[at] == cell)
        };
        let (mut most, mut best) = (0.0, Vec::new());
        for origin in origins {
            let cells = offsets.iter().map(|offset| origin + offset);
            let under: Vec<usize> = cells.flat_map(observations_of).collect();
            let visible = under.iter().filter(|&&at| marks.hidden[at].is_none());
            let worth_of = |&at: &usize| if marks.was_hidden[at] { 0.25 } else { 1.0 };
            let worth: f64 = visible.map(worth_of).sum();
            if worth > most {
                (most, best) = (worth, under);
            }
            if worth >= density * offsets.len() as f64 {
                break;
            }
        }
        best
    }
}

/// Clouds that touch make one gap, which is too large to be moved. So a block of a minor share of the tensor or more is
/// cut at the middle of each mode that it covers most of.
fn tiled(indexer: &Indexer, pattern: Pattern, cells: Vec<usize>) -> Vec<Vec<usize>> {
    let joined = Vec::from_iter((0..indexer.shape.len()).filter(|&mode| pattern.joins(mode)));
    if joined.len() < 2
        || (cells.len() as f64) < MINOR_SHARE * indexer.shape.iter().product::<usize>() as f64
    {
        return vec![cells];
    }
    let middle = |&mode: &usize| {
        let indices = cells.iter().map(|&cell| indexer.index(cell, mode));
        let (first, last) = (indices.clone().min()?, indices.max()?);
        (2 * (last - first) > indexer.shape[mode]).then_some((mode, (first + last) / 2))
    };
    let (middles, mut tiles) = (
        Vec::from_iter(joined.iter().filter_map(middle)),
        BTreeMap::<usize, Vec<usize>>::new(),
    );
    for cell in cells {
        let tile = middles.iter().fold(0, |tile, &(mode, middle)| {
            2 * tile + usize::from(indexer.index(cell, mode) > middle)
        });
        tiles.entry(tile).or_default().push(cell);
    }
    tiles.into_values().collect()
}

/// Cuts a gap to a length of at least 1 and at most `most`. One at the far end of its mode keeps that end.
fn shortened(gap: &Range<usize>, most: usize, size: usize) -> Range<usize> {
    let length = gap.len().min(most.max(1));
    match gap.end == size {
        true => size - length..size,
        false => gap.start..gap.start + length,
    }
}
