//! Moves a real gap along one mode, to where it hides observations.

use std::collections::HashMap;
use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::marks::Marks;
use crate::data::{GapKind, Indexer, Pattern};
use crate::select::completion::profile::DataProfile;
use crate::select::completion::sample::Sample;
use crate::select::constants::PLACEMENT_TRIES;

pub(super) struct Copier<'a> {
    indexer: Indexer,
    /// The cell of each observation, rising.
    cells: &'a [usize],
    profile: &'a DataProfile<'a>,
    /// Of the observations, and of those of any one slice, that a fold may hide.
    most_share: f64,
    /// For each index of each mode: its observations, and those that this fold's copies hide.
    observed: Vec<Vec<usize>>,
    hidden: Vec<Vec<usize>>,
    /// The observations of each slice, for the modes that whole slices have been taken from.
    slices: HashMap<usize, Vec<Vec<usize>>>,
}

impl<'a> Copier<'a> {
    pub fn new(sample: &'a Sample, profile: &'a DataProfile, most_share: f64) -> Self {
        let (indexer, cells) = (Indexer::new(sample.frame.shape()), &sample.seen.cells);
        Self {
            observed: indexer.count_by_slice(cells.iter().copied()),
            hidden: Vec::new(),
            indexer,
            cells,
            profile,
            most_share,
            slices: HashMap::new(),
        }
    }

    pub fn begin_fold(&mut self) {
        self.hidden = self.indexer.count_by_slice([]);
    }

    /// The observations that the fold may still hide.
    fn room(&self, marks: &Marks) -> f64 {
        self.most_share * self.cells.len() as f64 - marks.hidden_count as f64
    }

    /// The observations of a random slice of a sparse tensor, if there is room for them.
    pub fn slice(
        &mut self,
        mode: usize,
        marks: &Marks,
        random: &mut ChaCha8Rng,
    ) -> Option<Vec<usize>> {
        let room = self.room(marks);
        let slices = self.slices.entry(mode).or_insert_with(|| {
            let mut slices = vec![Vec::new(); self.indexer.shape[mode]];
            for (at, &cell) in self.cells.iter().enumerate() {
                slices[self.indexer.index(cell, mode)].push(at);
            }
            slices.retain(|slice| !slice.is_empty());
            slices
        });
        slices
            .choose(random)
            .filter(|slice| slice.len() as f64 <= room)
            .cloned()
    }

    /// The observations under a copy of the gap that has these `cells`.
    pub fn place(
        &mut self,
        pattern: Pattern,
        cells: &[usize],
        marks: &Marks,
        random: &mut ChaCha8Rng,
    ) -> Option<Vec<usize>> {
        let Indexer { shape, strides } = &self.indexer;
        let bounds = |mode: usize| {
            let indices = cells.iter().map(|&cell| self.indexer.index(cell, mode));
            Some(indices.clone().min()?..indices.max()? + 1)
        };
        let bounds: Vec<Range<usize>> = (0..shape.len()).map(bounds).collect::<Option<_>>()?;
        // A gap stays in its column, if the columns have separate units.
        let is_free =
            |&mode: &usize| !pattern.spans(mode) && Some(mode) != self.profile.columns.unit_mode();
        let free: Vec<usize> = (0..shape.len()).filter(is_free).collect();
        let along = *free
            .choose_weighted(random, |&mode| shape[mode] - bounds[mode].len())
            .ok()?;
        let is_slice_spent = |mode: usize| {
            let index = bounds[mode].start;
            let most = self.most_share * self.observed[mode][index] as f64;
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
        let long = joined
            .max_by_key(|&mode| bounds[mode].len())
            .unwrap_or(along);
        let mut kept = bounds.clone();
        for (mode, most) in [
            (long, (share_that_fits * bounds[long].len() as f64) as usize),
            (along, (shape[along] - bounds[along].len()) / 2),
        ] {
            // A gap at the far end keeps that end.
            let (Range { start, end }, length) =
                (kept[mode].clone(), kept[mode].len().min(most.max(1)));
            let first = if end == shape[mode] {
                end - length
            } else {
                start
            };
            kept[mode] = first..first + length;
        }
        let is_kept = |cell, mode: usize| kept[mode].contains(&self.indexer.index(cell, mode));
        let cells = cells
            .iter()
            .filter(|&&cell| is_kept(cell, long) && is_kept(cell, along));
        let offsets: Vec<usize> = cells
            .map(|cell| cell - kept[along].start * strides[along])
            .collect();

        let (length, last) = (kept[along].len(), shape[along] - kept[along].len());
        let is_run = pattern.joins(along) && self.profile.structure.ordered.contains(&along);
        let starts: Vec<usize> = match (is_run && pattern.kind == GapKind::Borders, &bounds[along])
        {
            // Next to the real gap, or else at the other end, nothing is observed on one side.
            (true, real) if real.start == 0 => vec![real.end.min(last), last],
            (true, real) => vec![real.start.saturating_sub(length), 0],
            (false, _) => {
                let margin = usize::from(is_run && last > 2);
                (0..PLACEMENT_TRIES)
                    .map(|_| random.random_range(margin..=last - margin))
                    .collect()
            }
        };
        let origins = starts.into_iter().map(|start| start * strides[along]);
        let under = self.best_place(&offsets, origins, density.min(1.0), marks);
        // One slice of a short mode cannot be cut, so a fold's first gap may pass the limit.
        let slack = if marks.hidden_count == 0 { 2.5 } else { 1.0 };
        if under.len() as f64 > slack * self.room(marks) {
            return None;
        }
        for &at in &under {
            let indices = self.indexer.indices(self.cells[at]);
            indices
                .zip(&mut self.hidden)
                .for_each(|(index, hidden)| hidden[index] += 1);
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
            let under: Vec<usize> = offsets
                .iter()
                .flat_map(|offset| observations_of(origin + offset))
                .collect();
            let visible = under.iter().filter(|&&at| marks.hidden[at].is_none());
            let worth: f64 = visible
                .map(|&at| if marks.was_hidden[at] { 0.25 } else { 1.0 })
                .sum();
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
