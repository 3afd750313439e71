//! Moves a real gap along one mode, to where it hides observations.

use std::collections::HashMap;
use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::Marks;
use crate::data::{GapKind, Indexer, Listed, Pattern};
use crate::select::completion::expected::Census;
use crate::select::completion::sample::Sample;

/// The places that are tried for each copy.
const TRIES: usize = 8;

pub(super) struct Copier<'a> {
    indexer: Indexer,
    seen: &'a Listed,
    ordered: &'a [usize],
    /// The mode of columns in their own units, which a gap is not moved along.
    fixed_mode: Option<usize>,
    greatest_share: f64,
    /// For each index of each mode: its observations, and those that this fold's copies hide.
    slices: Vec<Vec<[usize; 2]>>,
    /// The observations of each index, for the modes that whole slices have been taken from.
    members: HashMap<usize, Vec<Vec<usize>>>,
}

impl<'a> Copier<'a> {
    pub fn new(
        sample: &'a Sample,
        census: &Census,
        ordered: &'a [usize],
        greatest_share: f64,
    ) -> Self {
        let indexer = Indexer::new(sample.frame.shape());
        let mut own = Self {
            slices: indexer
                .shape
                .iter()
                .map(|&size| vec![[0; 2]; size])
                .collect(),
            indexer,
            seen: &sample.seen,
            ordered,
            fixed_mode: census.column_mode.filter(|_| census.own_units),
            greatest_share,
            members: HashMap::new(),
        };
        own.count(0, 0..sample.seen.cells.len());
        own
    }

    fn count(&mut self, side: usize, observations: impl Iterator<Item = usize>) {
        for at in observations {
            let indices = self.indexer.indices(self.seen.cells[at]);
            indices
                .zip(&mut self.slices)
                .for_each(|(index, slices)| slices[index][side] += 1);
        }
    }

    pub fn begin_fold(&mut self) {
        self.slices
            .iter_mut()
            .flatten()
            .for_each(|slice| slice[1] = 0);
    }

    /// The observations that the fold may still hide.
    fn room(&self, marks: &Marks) -> f64 {
        self.greatest_share * self.seen.cells.len() as f64 - marks.count as f64
    }

    /// The observations of some slice of a sparse tensor.
    pub fn slice(&mut self, mode: usize, marks: &Marks, random: &mut ChaCha8Rng) -> Vec<usize> {
        let room = self.room(marks);
        let members = self.members.entry(mode).or_insert_with(|| {
            let mut members = vec![Vec::new(); self.indexer.shape[mode]];
            for (at, &cell) in self.seen.cells.iter().enumerate() {
                members[self.indexer.index(cell, mode)].push(at);
            }
            members.retain(|members| !members.is_empty());
            members
        });
        members
            .choose(random)
            .filter(|members| members.len() as f64 <= room)
            .cloned()
            .unwrap_or_default()
    }

    /// The observations under a copy of the gap, which is cut short if it is too large.
    pub fn place(
        &mut self,
        pattern: Pattern,
        cells: &[usize],
        marks: &Marks,
        random: &mut ChaCha8Rng,
    ) -> Option<Vec<usize>> {
        let Indexer { shape, strides } = &self.indexer;
        let modes = || 0..shape.len();
        let bounds = |mode: usize| {
            let indices = cells.iter().map(|&cell| self.indexer.index(cell, mode));
            Some(indices.clone().min()?..indices.max()? + 1)
        };
        let bounds: Vec<Range<usize>> = modes().map(bounds).collect::<Option<_>>()?;
        let free: Vec<usize> = modes()
            .filter(|&mode| !pattern.spans(mode) && Some(mode) != self.fixed_mode)
            .collect();
        let along = *free
            .choose_weighted(random, |&mode| shape[mode] - bounds[mode].len())
            .ok()?;
        let is_spent = |mode: usize| {
            let [observed, hidden] = self.slices[mode][bounds[mode].start];
            mode != along
                && bounds[mode].len() == 1
                && hidden as f64 >= self.greatest_share * observed as f64
        };
        if modes().any(is_spent) {
            return None;
        }

        let long = modes()
            .filter(|&mode| pattern.joins(mode))
            .max_by_key(|&mode| bounds[mode].len())
            .unwrap_or(along);
        let density = self.seen.cells.len() as f64 / shape.iter().product::<usize>() as f64;
        let affordable =
            self.room(marks) / (cells.len() as f64 * density) * bounds[long].len() as f64;
        let mut kept = bounds.clone();
        let mut cut = |mode: usize, most: usize| {
            // A gap at the far end keeps that end.
            let (Range { start, end }, length) = (kept[mode].clone(), kept[mode].len().min(most));
            kept[mode] = if end == shape[mode] {
                end - length..end
            } else {
                start..start + length
            };
        };
        // Only a fold's first gap is cut for want of room, so that most keep their real length.
        if affordable < bounds[long].len() as f64 && marks.count > 0 {
            return None;
        }
        cut(long, (affordable as usize).max(1));
        cut(along, ((shape[along] - bounds[along].len()) / 2).max(1));
        let is_kept = |&&cell: &&usize| {
            [long, along]
                .iter()
                .all(|&mode| kept[mode].contains(&self.indexer.index(cell, mode)))
        };
        let cells: Vec<usize> = cells
            .iter()
            .filter(is_kept)
            .map(|cell| cell - kept[along].start * strides[along])
            .collect();

        let (last, is_ordered) = (
            shape[along] - kept[along].len(),
            self.ordered.contains(&along),
        );
        let starts: Vec<usize> =
            if pattern.kind == GapKind::Borders && pattern.joins(along) && is_ordered {
                // Next to the real gap, or else at the other end, nothing is observed on one side.
                match bounds[along].start {
                    0 => vec![bounds[along].end.min(last), last],
                    start => vec![start.saturating_sub(kept[along].len()), 0],
                }
            } else {
                let margin = usize::from(is_ordered && pattern.joins(along) && last > 2);
                (0..TRIES)
                    .map(|_| random.random_range(margin..=last - margin))
                    .collect()
            };
        let mut best = (0, Vec::new());
        for start in starts {
            let under = self.under(cells.iter().map(|cell| cell + start * strides[along]));
            let worth: usize = under
                .iter()
                .filter(|&&at| marks.hidden[at].is_none())
                .map(|&at| if marks.used[at] { 1 } else { 4 })
                .sum();
            if worth > best.0 {
                best = (worth, under);
            }
            if worth as f64 >= 4.0 * density.min(1.0) * cells.len() as f64 {
                break;
            }
        }
        let (under, whole_fold) = (best.1, self.greatest_share * self.seen.cells.len() as f64);
        // One slice of a short mode cannot be cut, and may pass the limit.
        if under.len() as f64 > self.room(marks)
            && (marks.count > 0 || under.len() as f64 > 2.5 * whole_fold)
        {
            return None;
        }
        self.count(1, under.iter().copied());
        Some(under)
    }

    fn under(&self, cells: impl Iterator<Item = usize>) -> Vec<usize> {
        let all = &self.seen.cells;
        cells
            .flat_map(|cell| {
                (all.partition_point(|&other| other < cell)..all.len())
                    .take_while(move |&at| all[at] == cell)
            })
            .collect()
    }
}
