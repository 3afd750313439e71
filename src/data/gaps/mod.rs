//! The kind of gap that each missing cell is in. It depends on which cells are missing, and on
//! nothing else.
//!
//! Empty slices are taken first. Then empty fibres, where there are more than chance would leave:
//! they form a pattern over the other modes, which is classified in the same way. Of the rest, runs that
//! are too long for chance are taken, and what remains is scattered.

mod chance;
mod state;

use std::ops::Range;

use ndarray::Array2;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use self::chance::{cells_in_empty_fibres, count_states, each_run, missing_rate, shortest_run};
use self::state::{FIRST_PATTERN, NEVER, OBSERVED, PIECE, UNCLASSIFIED};
use super::{Fibres, Indexer, Moments, Observations, Role, Summary, choice, format_shape};
use crate::error::Result;
use crate::memory::admit_bytes;

choice! {
    /// How cells came to be missing.
    GapKind as "gap" {
        /// Each on its own.
        Scattered = "scattered",
        /// In stretches along a mode, or blocks along several.
        Runs = "runs",
        /// All along one mode or more, such as a sensor's whole day.
        Fibres = "fibres",
        /// In every cell of one index.
        Slices = "slices",
        /// In runs or slices that reach the end of their mode.
        Borders = "borders",
        /// All through one of a table's series, such as a sensor that a station never had.
        Lacking = "lacking",
    }
}

pub(crate) const KINDS: usize = GapKind::ALL.len();

/// A tensor is sparse if it has more cells than both of these: in all, and for each observation.
const ALWAYS_DENSE: usize = 100_000;
const MOST_CELLS_PER_OBSERVATION: usize = 300;
/// Past this many cells, even a byte for each is expensive, so the limit per observation is lower.
const HUGE: usize = 1 << 30;
const MOST_CELLS_PER_OBSERVATION_IF_HUGE: usize = 10;

/// A shorter series may lack a column by chance.
const SHORTEST_LACKING: usize = 8;

/// Whether the tensor is too sparse to allocate anything per cell.
pub(crate) fn is_sparse(cells: usize, observations: usize) -> bool {
    let exceeds = |least: usize, ratio| cells > least.max(observations.saturating_mul(ratio));
    exceeds(ALWAYS_DENSE, MOST_CELLS_PER_OBSERVATION)
        || exceeds(HUGE, MOST_CELLS_PER_OBSERVATION_IF_HUGE)
}

/// A class of gaps with one kind and orientation. Sets of modes are bit masks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pattern {
    pub kind: GapKind,
    /// The modes that each gap covers wholly.
    spanned: u32,
    /// The other modes along which neighbours belong to one gap.
    joined: u32,
}

impl Pattern {
    pub fn spans(self, mode: usize) -> bool {
        self.spanned >> mode & 1 == 1
    }

    pub fn joins(self, mode: usize) -> bool {
        self.joined >> mode & 1 == 1
    }
}

#[derive(Clone)]
pub(crate) struct GapMap {
    indexer: Indexer,
    /// For each index of each mode, whether its slice has an observation.
    used: Vec<Vec<bool>>,
    /// Each cell's state. It is empty for a sparse tensor, whose gaps are all scattered or in empty slices.
    states: Vec<u8>,
    patterns: Vec<Pattern>,
}

impl GapMap {
    pub fn of(seen: &Observations, summary: &Summary) -> Result<Self> {
        let (shape, cells) = (seen.shape(), seen.cell_count());
        let what = || format!("validating a tensor of {}", format_shape(shape));
        admit_bytes(what, (size_of::<usize>() * summary.count) as f64)?;
        let used = |slices: &Vec<Moments>| slices.iter().map(|slice| slice.count() > 0.0).collect();
        let mut map = Self {
            indexer: Indexer::new(shape),
            used: summary.slices.iter().map(used).collect(),
            states: Vec::new(),
            patterns: Vec::new(),
        };
        if is_sparse(cells, summary.count) {
            return Ok(map);
        }
        let mut states = vec![UNCLASSIFIED; cells];
        // A column of several variables has one gap, which its first variable stands for.
        let follows = seen.in_variables(|variable| variable.follows);
        states
            .par_chunks_mut(PIECE)
            .enumerate()
            .for_each(|(piece, states)| {
                let first = piece * PIECE;
                for (state, _) in states
                    .iter_mut()
                    .zip(first..)
                    .filter(|(_, cell)| seen.is_never(*cell) || follows(*cell))
                {
                    *state = NEVER;
                }
                seen.visit(first..first + states.len(), |cell, _| {
                    states[cell - first] = OBSERVED
                });
            });
        if let Some(mode) = Self::series_mode(seen) {
            map.take_lacking(&mut states, mode);
        }
        (0..shape.len()).for_each(|mode| map.take_slices(&mut states, mode));
        map.classify(&mut states, shape, 0);
        Ok(Self { states, ..map })
    }

    /// The mode of time, if the tensor is a table of several series that may each lack a column.
    pub fn series_mode(seen: &Observations) -> Option<usize> {
        let is_time = |mode: &usize| matches!(seen.axes[*mode].role, Role::Time { .. });
        let mode = (1..seen.shape().len()).find(is_time)?;
        (seen.column_mode().is_some() && seen.shape()[mode] >= SHORTEST_LACKING).then_some(mode)
    }

    pub fn is_sparse(&self) -> bool {
        self.states.is_empty()
    }

    /// The pattern of a dense tensor's cell, if that is to be filled.
    #[inline]
    pub fn pattern(&self, cell: usize) -> Option<Pattern> {
        Some(self.patterns[usize::from(self.states.get(cell)?.checked_sub(FIRST_PATTERN)?)])
    }

    /// Whether a dense tensor's cell is.
    pub fn is_observed(&self, cell: usize) -> bool {
        self.states[cell] == OBSERVED
    }

    /// Maps the cells of a dense tensor in parallel, in pieces that depend on the shape alone.
    fn map_pieces<A: Send>(&self, map: impl Fn(Range<usize>) -> A + Sync + Send) -> Vec<A> {
        let cells = self.states.len();
        let piece = PIECE.max(cells.div_ceil(64));
        let range = |number: usize| number * piece..cells.min((number + 1) * piece);
        (0..cells.div_ceil(piece))
            .into_par_iter()
            .map(range)
            .map(map)
            .collect()
    }

    /// Those of a dense tensor's `cells` that are to be filled.
    pub fn missing(&self, cells: Range<usize>) -> impl Iterator<Item = usize> {
        let states = cells.clone().zip(&self.states[cells]);
        states
            .filter(|(_, state)| **state >= FIRST_PATTERN)
            .map(|(cell, _)| cell)
    }

    /// Counts the `listed` cells, or else a dense tensor's missing ones, as `[slices of mode, kinds]`.
    pub fn count(&self, mode: Option<usize>, listed: Option<&[usize]>) -> Array2<f64> {
        let slices = mode.map_or(1, |mode| self.indexer.shape[mode]);
        let zeros = || Array2::<f64>::zeros((slices, KINDS));
        let tally = |cells: &mut dyn Iterator<Item = usize>| {
            let mut counts = zeros();
            for cell in cells {
                counts[[self.indexer.slice(cell, mode), self.kind(cell) as usize]] += 1.0;
            }
            counts
        };
        let pieces = match listed {
            Some(cells) => vec![tally(&mut cells.iter().copied())],
            None => self.map_pieces(|cells| tally(&mut self.missing(cells))),
        };
        pieces.iter().fold(zeros(), |sum, piece| sum + piece)
    }

    /// Draws a missing cell from each of this many equal `shares` of a dense tensor's, in order.
    pub fn draw_missing(&self, shares: usize, random: &mut ChaCha8Rng) -> Vec<usize> {
        let pieces = self.map_pieces(|cells| (cells.start, self.missing(cells).count()));
        let count: usize = pieces.iter().map(|piece| piece.1).sum();
        let rank = |share: usize| (share * count + random.random_range(0..count.max(1))) / shares;
        let ranks: Vec<usize> = (0..shares).map(rank).collect();
        let find = |cells: Range<usize>| {
            let earlier = pieces.iter().take_while(|piece| piece.0 < cells.start);
            let before: usize = earlier.map(|piece| piece.1).sum();
            let missing: Vec<usize> = self.missing(cells).collect();
            let cell = |rank: &usize| missing.get(rank.checked_sub(before)?).copied();
            ranks.iter().filter_map(cell).collect::<Vec<_>>()
        };
        self.map_pieces(find).concat()
    }

    /// The indices of `mode` that a cell's gap covers. It is empty unless the gap runs along that mode.
    pub fn extent(&self, cell: usize, mode: usize) -> Range<usize> {
        let (index, stride) = (self.indexer.index(cell, mode), self.indexer.strides[mode]);
        let pattern = self.pattern(cell).filter(|pattern| pattern.joins(mode));
        let is_in_gap = |other: &usize| {
            pattern.is_some() && self.pattern(cell - index * stride + other * stride) == pattern
        };
        let (before, after) = ((0..index).rev(), index..self.indexer.shape[mode]);
        index - before.take_while(is_in_gap).count()..index + after.take_while(is_in_gap).count()
    }

    /// The first mode along which the cell's slice is empty.
    pub fn empty_mode(&self, cell: usize) -> Option<usize> {
        self.indexer
            .indices(cell)
            .zip(&self.used)
            .position(|(index, used)| !used[index])
    }

    /// A new observation of an observed cell counts as scattered.
    #[inline]
    pub fn kind(&self, cell: usize) -> GapKind {
        match self.pattern(cell) {
            Some(pattern) => pattern.kind,
            None if self.is_sparse() && self.empty_mode(cell).is_some() => GapKind::Slices,
            None => GapKind::Scattered,
        }
    }

    /// The map of a dense tensor at these `indices` of each mode.
    pub fn sampled(&self, indices: &[Vec<usize>]) -> Self {
        let spread = |cells: Vec<usize>, (indices, stride): (&Vec<usize>, &usize)| {
            cells
                .iter()
                .flat_map(|cell| indices.iter().map(move |index| cell + index * stride))
                .collect()
        };
        let cells: Vec<usize> = indices
            .iter()
            .zip(&self.indexer.strides)
            .fold(vec![0], spread);
        let used = |(indices, used): (&Vec<usize>, &Vec<bool>)| {
            indices.iter().map(|&at| used[at]).collect()
        };
        Self {
            indexer: Indexer::new(&indices.iter().map(Vec::len).collect::<Vec<_>>()),
            used: indices.iter().zip(&self.used).map(used).collect(),
            states: cells.into_iter().map(|cell| self.states[cell]).collect(),
            patterns: self.patterns.clone(),
        }
    }

    /// Each gap that is not scattered, as its pattern and its cells.
    pub fn gaps(&self) -> Vec<(Pattern, Vec<usize>)> {
        let (mut left, mut gaps) = (self.states.clone(), Vec::new());
        let Indexer { shape, strides } = &self.indexer;
        for first in 0..left.len() {
            let is_new =
                |pattern: &Pattern| pattern.kind != GapKind::Scattered && left[first] != OBSERVED;
            let Some(pattern) = self.pattern(first).filter(is_new) else {
                continue;
            };
            let state = std::mem::replace(&mut left[first], OBSERVED);
            let mut cells = vec![first];
            let mut done = 0;
            while let Some(&cell) = cells.get(done) {
                for mode in
                    (0..shape.len()).filter(|&mode| pattern.spans(mode) || pattern.joins(mode))
                {
                    let index = self.indexer.index(cell, mode);
                    let sides = [
                        (index > 0).then(|| cell - strides[mode]),
                        (index + 1 < shape[mode]).then(|| cell + strides[mode]),
                    ];
                    for near in sides.into_iter().flatten() {
                        if left[near] == state {
                            left[near] = OBSERVED;
                            cells.push(near);
                        }
                    }
                }
                done += 1;
            }
            gaps.push((pattern, cells));
        }
        gaps
    }

    fn state_of(&mut self, kind: GapKind, spanned: u32, joined: u32) -> u8 {
        let pattern = Pattern {
            kind,
            spanned,
            joined,
        };
        let known = self.patterns.iter().position(|&other| other == pattern);
        let number = known.unwrap_or(self.patterns.len());
        if known.is_none() {
            self.patterns.push(pattern);
        }
        // Overflowing a byte takes some twenty modes. The last pattern then stands for the rest.
        FIRST_PATTERN.saturating_add(number.try_into().unwrap_or(u8::MAX))
    }

    fn take_lacking(&mut self, states: &mut [u8], mode: usize) {
        let fibres = Fibres::of(&self.indexer.shape, mode);
        let lacking = self.state_of(GapKind::Lacking, 1 << mode, 0);
        for first in fibres.firsts() {
            if count_states(states, fibres, first)[0] == 0 {
                for cell in fibres.cells(first) {
                    if states[cell] == UNCLASSIFIED {
                        states[cell] = lacking;
                    }
                }
            }
        }
    }

    fn take_slices(&mut self, states: &mut [u8], mode: usize) {
        let size = self.indexer.shape[mode];
        let stride = self.indexer.strides[mode];
        let observed = self.used[mode].clone();
        let (Some(first), Some(last), true) = (
            observed.iter().position(|&observed| observed),
            observed.iter().rposition(|&observed| observed),
            observed.contains(&false),
        ) else {
            return;
        };
        let [inner, border] = [GapKind::Slices, GapKind::Borders]
            .map(|kind| self.state_of(kind, !(1 << mode), 1 << mode));
        for (piece, index) in states.chunks_mut(stride).zip((0..size).cycle()) {
            let pattern = if (first..last).contains(&index) {
                inner
            } else {
                border
            };
            if !observed[index] {
                piece
                    .iter_mut()
                    .filter(|state| **state == UNCLASSIFIED)
                    .for_each(|state| *state = pattern);
            }
        }
    }

    /// Gives every unclassified cell a pattern. The `spanned` modes have been reduced to a size of 1.
    fn classify(&mut self, states: &mut [u8], shape: &[usize], spanned: u32) {
        let mut open: Vec<usize> = (0..shape.len()).filter(|&mode| shape[mode] > 1).collect();
        while states.contains(&UNCLASSIFIED) {
            let rate = missing_rate(states);
            let excess = |&mode: &usize| {
                Some((
                    cells_in_empty_fibres(states, Fibres::of(shape, mode), rate)?,
                    mode,
                ))
            };
            let Some((_, mode)) = open.iter().filter_map(excess).max() else {
                break;
            };
            open.retain(|&other| other != mode);
            self.take_fibres(states, shape, spanned, mode);
        }
        if !states.contains(&UNCLASSIFIED) {
            return;
        }

        let rate = missing_rate(states);
        let shortest = |mode| Some((mode, shortest_run(states, Fibres::of(shape, mode), rate)?));
        let with_runs: Vec<(usize, usize)> = (0..shape.len()).filter_map(shortest).collect();
        let joined = with_runs.iter().map(|(mode, _)| 1 << mode).sum();
        let mut in_runs = states.to_vec();
        let [inner, border] =
            [GapKind::Runs, GapKind::Borders].map(|kind| self.state_of(kind, spanned, joined));
        for (mode, shortest) in with_runs {
            let fibres = Fibres::of(shape, mode);
            for first in fibres.firsts() {
                each_run(states, fibres, first, |start, length| {
                    // A block at an edge is still enclosed along its other modes.
                    let reaches_end =
                        joined == 1 << mode && (start == 0 || start + length == fibres.size);
                    for index in (start..start + length).filter(|_| length >= shortest) {
                        in_runs[first + index * fibres.stride] =
                            if reaches_end { border } else { inner };
                    }
                });
            }
        }
        let kind = if spanned == 0 {
            GapKind::Scattered
        } else {
            GapKind::Fibres
        };
        let rest = self.state_of(kind, spanned, 0);
        for (state, found) in states.iter_mut().zip(in_runs) {
            *state = if found == UNCLASSIFIED { rest } else { found };
        }
    }

    fn take_fibres(&mut self, states: &mut [u8], shape: &[usize], spanned: u32, mode: usize) {
        let (fibres, mut reduced_shape) = (Fibres::of(shape, mode), shape.to_vec());
        reduced_shape[mode] = 1;
        let state = |first| match count_states(states, fibres, first) {
            [0, 0] => NEVER,
            [0, _] => UNCLASSIFIED,
            _ => OBSERVED,
        };
        let mut reduced: Vec<u8> = fibres.firsts().map(state).collect();
        self.classify(&mut reduced, &reduced_shape, spanned | 1 << mode);
        for (first, classified) in fibres
            .firsts()
            .zip(reduced)
            .filter(|fibre| fibre.1 > UNCLASSIFIED)
        {
            for cell in fibres.cells(first) {
                if states[cell] == UNCLASSIFIED {
                    states[cell] = classified;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};

    use super::*;

    fn scattered(rate: impl Fn(usize) -> f64) -> Array3<f64> {
        let mut random = crate::data::generator(0, 0);
        Array3::from_shape_fn((60, 30, 8), |(_, _, k)| {
            if random.random_bool(rate(k)) {
                f64::NAN
            } else {
                1.0
            }
        })
    }

    fn map(values: &Array3<f64>) -> GapMap {
        let seen = Observations::from_array(values.view());
        GapMap::of(&seen, &Summary::of(&seen).unwrap()).unwrap()
    }

    #[test]
    fn chance_makes_no_pattern_at_any_rate() {
        for rate in [0.01, 0.3, 0.9] {
            assert!(map(&scattered(|_| rate)).gaps().is_empty(), "{rate}");
        }
        assert!(
            map(&scattered(|k| if k == 3 { 0.6 } else { 0.05 }))
                .gaps()
                .is_empty()
        );
    }

    #[test]
    fn each_kind_is_found_among_scattered_gaps() {
        let mut values = scattered(|_| 0.1);
        values.slice_mut(s![5..25, 2, 3]).fill(f64::NAN);
        values.slice_mut(s![45.., 7, 1]).fill(f64::NAN);
        values.slice_mut(s![30, 9, ..]).fill(f64::NAN);
        values.slice_mut(s![.., 20..22, ..]).fill(f64::NAN);
        let map = map(&values);
        let kinds = [[10, 2, 3], [50, 7, 1], [30, 9, 4], [0, 21, 0]]
            .map(|[i, j, k]| map.kind((i * 30 + j) * 8 + k));
        assert_eq!(
            kinds,
            [
                GapKind::Runs,
                GapKind::Borders,
                GapKind::Fibres,
                GapKind::Slices
            ]
        );
        assert!(
            map.gaps()
                .iter()
                .any(|(_, cells)| cells.len() == 60 * 2 * 8)
        );
    }
}
