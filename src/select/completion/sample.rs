//! A smaller tensor to validate on: stretches of each long mode, from around gaps all over the tensor.
//!
//! The sample has every combination of those indices, so it keeps the tensor's low rank, and all but
//! a few of its neighbours.

use std::borrow::Cow;
use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::target::Target;
use crate::data::{GapMap, Indexer, Listed, Observations, format_shape, generator};
use crate::error::Result;
use crate::memory::admit_bytes;
use crate::select::constants::{
    ANCHORS, BYTES_PER_OBSERVATION, ENOUGH_ERRORS, HELD_OUT_SHARE, MOST_HELD_OUT_SHARE,
    SAMPLE_BOXES, SAMPLE_CELLS,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aim {
    /// The sample's errors should be like the whole tensor's.
    Measuring,
    /// It should rank the methods as the whole tensor would. Where several modes are cut, stretches
    /// would be too short for that, so the sample is one box, from where most of the error will be.
    Ranking,
}

pub(crate) struct Sample<'a> {
    /// Its shape and axes.
    pub frame: Observations<'static>,
    pub seen: Listed,
    pub gaps: Cow<'a, GapMap>,
    pub is_whole: bool,
    /// Whether its errors should be like the whole tensor's.
    pub is_typical: bool,
}

impl<'a> Sample<'a> {
    /// Of about this many `cells`, or more if few are observed.
    pub fn of(target: Target, gaps: &'a GapMap, cells: f64, aim: Aim, seed: u64) -> Result<Self> {
        let (seen, count) = (target.seen, target.summary.count as f64);
        let what = || format!("validating a tensor of {}", format_shape(seen.shape()));
        admit_bytes(what, BYTES_PER_OBSERVATION * cells.min(count))?;
        let wanted_observations = cells.min(SAMPLE_CELLS) / 10.0;
        let cells = cells.max(wanted_observations * seen.cell_count() as f64 / count);
        let of = |part: &Observations, gaps| {
            let sizes = part.shape().iter().zip(seen.shape());
            let cut_modes = sizes.filter(|(part, whole)| part < whole).count();
            Self {
                frame: part.replaced(Listed::default()),
                seen: part.list(Some),
                gaps,
                is_whole: cut_modes == 0,
                is_typical: aim == Aim::Measuring || cut_modes <= 1,
            }
        };
        // A slightly smaller tensor would save too little.
        if !gaps.is_sparse() && seen.cell_count() as f64 > 1.2 * cells {
            let indices = choose_indices(seen, gaps, cells as usize, aim, seed);
            let gaps = Cow::Owned(gaps.sampled(&indices));
            let part = of(&seen.sampled(&indices), gaps);
            if part.seen.cells.len() as f64 >= ENOUGH_ERRORS / 4.0 {
                return Ok(part);
            }
        }
        Ok(of(seen, Cow::Borrowed(gaps)))
    }

    /// What the cost of a fit follows: the observations for a method that `lists` them, or else the cells.
    pub fn size(&self, lists: bool) -> f64 {
        match lists {
            true => self.seen.cells.len() as f64,
            false => self.frame.cell_count() as f64,
        }
    }

    /// Gives a cell's slice of `mode`, as the whole tensor numbers it, or 0 without a mode.
    pub fn slice_in_whole(&self, mode: Option<usize>) -> impl Fn(usize) -> usize {
        let (indexer, axes) = (Indexer::new(self.frame.shape()), &self.frame.axes);
        move |cell| mode.map_or(0, |mode| axes[mode].place(indexer.index(cell, mode)))
    }
}

fn choose_indices(
    seen: &Observations,
    gaps: &GapMap,
    cells: usize,
    aim: Aim,
    seed: u64,
) -> Vec<Vec<usize>> {
    let (indexer, mut random) = (Indexer::new(seen.shape()), generator(seed, 2));
    let (shape, cap) = (seen.shape(), longest_side(seen.shape(), cells));
    let cut_modes = shape.iter().filter(|&&size| size > cap).count();
    let mut stretches = SAMPLE_BOXES.powf(1.0 / cut_modes as f64).round() as usize;
    let mut anchors = gaps.draw_missing(ANCHORS, &mut random);
    anchors.shuffle(&mut random);
    if aim == Aim::Ranking
        && cut_modes > 1
        && let Some(middle) = hardest(seen, &anchors, cap, &mut random)
    {
        anchors.insert(0, middle);
        stretches = 1;
    }
    anchors.extend((0..ANCHORS).map(|_| random.random_range(0..seen.cell_count())));
    let along = |mode: usize| {
        let wanted = shape[mode].min(cap);
        let around = |&anchor: &usize| {
            let (index, gap) = (indexer.index(anchor, mode), gaps.extent(anchor, mode));
            stretch(index, gap, [wanted / stretches, wanted], shape[mode])
        };
        let (mut taken, mut left) = (vec![false; shape[mode]], wanted);
        for index in anchors.iter().flat_map(around).chain(0..shape[mode]) {
            left -= usize::from(!std::mem::replace(&mut taken[index], true));
            if left == 0 {
                break;
            }
        }
        (0..shape[mode]).filter(|&index| taken[index]).collect()
    };
    (0..shape.len()).map(along).collect()
}

/// The length to which the longest modes must be cut, to leave at most this many `cells`.
fn longest_side(shape: &[usize], cells: usize) -> usize {
    let fits = |&cap: &usize| shape.iter().map(|&size| size.min(cap)).product::<usize>() <= cells;
    (2..=cells).take_while(fits).last().unwrap_or(2)
}

/// How hard a cell is to fill: the mean squared step between the observations near it, along the mode
/// where that is least. Each mode is measured on 40 random lines within 4 indices of the cell.
fn hardness(seen: &Observations, indexer: &Indexer, cell: usize, random: &mut ChaCha8Rng) -> f64 {
    let Indexer { shape, strides } = indexer;
    let near = |(index, &size): (usize, &usize)| index.saturating_sub(4)..size.min(index + 5);
    let near: Vec<_> = indexer.indices(cell).zip(shape).map(near).collect();
    let along = |mode: usize| {
        let mut squares = Vec::new();
        for _ in 0..40 {
            let others = (0..near.len()).filter(|&other| other != mode);
            let offset = |other: usize| random.random_range(near[other].clone()) * strides[other];
            let (first, mut line): (usize, _) = (others.map(offset).sum(), Vec::new());
            for index in near[mode].clone() {
                let cell = first + index * strides[mode];
                seen.visit(cell..cell + 1, |_, value| line.push(value));
            }
            squares.extend(line.array_windows().map(|[a, b]| (b - a).powi(2)));
        }
        squares.iter().sum::<f64>() / squares.len() as f64
    };
    let long_modes = (0..near.len()).filter(|&mode| near[mode].len() > 4);
    long_modes.map(along).fold(f64::NAN, f64::min).max(0.0)
}

/// The anchor at the middle of the box that holds the most hardness. No side is longer than `cap`.
fn hardest(
    seen: &Observations,
    anchors: &[usize],
    cap: usize,
    random: &mut ChaCha8Rng,
) -> Option<usize> {
    let indexer = Indexer::new(seen.shape());
    let measure = |&cell: &usize| hardness(seen, &indexer, cell, random);
    let hardness: Vec<f64> = anchors.iter().map(measure).collect();
    let is_within = |middle: usize, cell: usize| {
        let pairs = indexer.indices(cell).zip(indexer.indices(middle));
        let mut modes = pairs.zip(&indexer.shape);
        modes.all(|((a, b), &size)| size <= cap || 2 * a.abs_diff(b) <= cap)
    };
    let in_box = |&middle: &usize| {
        let within = (0..anchors.len()).filter(|&at| is_within(middle, anchors[at]));
        (middle, within.map(|at| hardness[at]).sum::<f64>())
    };
    let boxes = anchors.iter().map(in_box);
    Some(boxes.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
}

/// The indices around `index` in a mode of this `size`. Between the least and greatest of `lengths`, they
/// leave room for copies of its `gap`.
fn stretch(index: usize, gap: Range<usize>, lengths: [usize; 2], size: usize) -> Range<usize> {
    let room = (gap.len() as f64 / MOST_HELD_OUT_SHARE).max(1.0 / HELD_OUT_SHARE);
    let length = (room as usize).clamp(lengths[0], lengths[1]);
    // A gap that would fill the stretch is taken by its edge.
    let edge = if gap.start > 0 { gap.start } else { gap.end };
    let middle = if 2 * gap.len() > length { edge } else { index };
    let first = middle.saturating_sub(length / 2).min(size - length);
    first..first + length
}
