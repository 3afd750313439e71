//! A smaller tensor to validate on: stretches of each long mode, from around gaps all over the tensor.
//!
//! The sample has every combination of those indices, so it keeps the tensor's low rank, and all but
//! a few of its neighbours.

use std::borrow::Cow;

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
}

impl<'a> Sample<'a> {
    /// Of about this many `cells`, or more if few are observed.
    pub fn of(target: Target, gaps: &'a GapMap, cells: f64, aim: Aim, seed: u64) -> Result<Self> {
        let (seen, count) = (target.seen, target.summary.count as f64);
        let what = || format!("validating a tensor of {}", format_shape(seen.shape()));
        admit_bytes(what, BYTES_PER_OBSERVATION * cells.min(count))?;
        let wanted_observations = cells.min(SAMPLE_CELLS) / 10.0;
        let cells = cells.max(wanted_observations * seen.cell_count() as f64 / count);
        let of = |seen: &Observations, gaps, is_whole| Self {
            frame: seen.replaced(Listed::default()),
            seen: seen.list(Some),
            gaps,
            is_whole,
        };
        // A slightly smaller tensor would save too little.
        if !gaps.is_sparse() && seen.cell_count() as f64 > 1.2 * cells {
            let indices = choose_indices(seen, gaps, cells as usize, aim, seed);
            let part = of(
                &seen.sampled(&indices),
                Cow::Owned(gaps.sampled(&indices)),
                false,
            );
            if part.seen.cells.len() as f64 >= ENOUGH_ERRORS / 4.0 {
                return Ok(part);
            }
        }
        Ok(of(seen, Cow::Borrowed(gaps), true))
    }

    /// What the cost of a fit follows: the observations for a method that `lists` them, or else the cells.
    pub fn size(&self, lists: bool) -> f64 {
        match lists {
            true => self.seen.cells.len() as f64,
            false => self.frame.cell_count() as f64,
        }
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
    let (shape, sizes) = (&indexer.shape, capped(seen.shape(), cells));
    let cut_modes = (0..shape.len())
        .filter(|&mode| sizes[mode] < shape[mode])
        .count();
    let mut stretches = SAMPLE_BOXES.powf(1.0 / cut_modes as f64).round() as usize;
    let mut anchors = anchors(gaps, &mut random);
    if aim == Aim::Ranking
        && cut_modes > 1
        && let Some(middle) = hardest(seen, &anchors, &sizes, &mut random)
    {
        anchors.insert(0, middle);
        stretches = 1;
    }
    anchors.extend((0..ANCHORS).map(|_| random.random_range(0..seen.cell_count())));
    let along = |(mode, &wanted): (usize, &usize)| {
        let around = |&anchor| stretch(&indexer, gaps, anchor, mode, wanted / stretches..=wanted);
        let (mut taken, mut left) = (vec![false; shape[mode]], wanted);
        for index in anchors.iter().flat_map(around).chain(0..shape[mode]) {
            left -= usize::from(!std::mem::replace(&mut taken[index], true));
            if left == 0 {
                break;
            }
        }
        (0..shape[mode]).filter(|&index| taken[index]).collect()
    };
    sizes.iter().enumerate().map(along).collect()
}

/// The shape with its longest modes cut to one length, so that it has at most this many `cells`.
fn capped(shape: &[usize], cells: usize) -> Vec<usize> {
    let cut = |cap: usize| shape.iter().map(move |&size| size.min(cap));
    let caps: Vec<usize> = (2..=cut(cells).fold(2, usize::max)).collect();
    let fitting = caps.partition_point(|&cap| cut(cap).product::<usize>() <= cells);
    cut(caps[fitting.max(1) - 1]).collect()
}

/// Missing cells from all over the tensor, in a random order: one from each equal share of them.
fn anchors(gaps: &GapMap, random: &mut ChaCha8Rng) -> Vec<usize> {
    let pieces = gaps.map_pieces(|cells| (cells.start, gaps.missing(cells).count()));
    let count: usize = pieces.iter().map(|piece| piece.1).sum();
    let rank = |share: usize| (share * count + random.random_range(0..count.max(1))) / ANCHORS;
    let ranks: Vec<usize> = (0..ANCHORS).map(rank).collect();
    let find = |cells: std::ops::Range<usize>| {
        let earlier = pieces.iter().take_while(|piece| piece.0 < cells.start);
        let before: usize = earlier.map(|piece| piece.1).sum();
        let mut ranks = ranks.iter().skip_while(|&&rank| rank < before).peekable();
        let mut found = Vec::new();
        for (rank, cell) in (before..).zip(gaps.missing(cells)) {
            while ranks.next_if(|&&next| next == rank).is_some() {
                found.push(cell);
            }
        }
        found
    };
    let mut anchors = gaps.map_pieces(find).concat();
    anchors.shuffle(random);
    anchors
}

/// How hard a cell is to fill: the mean squared step between the observations near it, along the mode
/// where that is least. Each mode is measured on 40 random lines within 4 indices of the cell.
fn hardness(seen: &Observations, indexer: &Indexer, cell: usize, random: &mut ChaCha8Rng) -> f64 {
    let near = |(index, &size): (usize, &usize)| index.saturating_sub(4)..size.min(index + 5);
    let near: Vec<_> = indexer
        .indices(cell)
        .zip(&indexer.shape)
        .map(near)
        .collect();
    let along = |mode: usize| {
        let (mut count, mut squares) = (0.0, 0.0);
        for _ in 0..40 {
            let others = (0..near.len()).filter(|&other| other != mode);
            let offset =
                |other: usize| random.random_range(near[other].clone()) * indexer.strides[other];
            let (first, mut last): (usize, _) = (others.map(offset).sum(), None);
            for cell in near[mode]
                .clone()
                .map(|index| first + index * indexer.strides[mode])
            {
                seen.visit(cell..cell + 1, |_, value| {
                    if let Some(last) = last.replace(value) {
                        count += 1.0;
                        squares += f64::powi(value - last, 2);
                    }
                });
            }
        }
        squares / count
    };
    let long_modes = (0..near.len()).filter(|&mode| near[mode].len() > 4);
    long_modes.map(along).fold(f64::NAN, f64::min).max(0.0)
}

/// The anchor at the middle of the box of these `sizes` that holds the most hardness.
fn hardest(
    seen: &Observations,
    anchors: &[usize],
    sizes: &[usize],
    random: &mut ChaCha8Rng,
) -> Option<usize> {
    let indexer = Indexer::new(seen.shape());
    let hardness = anchors
        .iter()
        .map(|&cell| (cell, hardness(seen, &indexer, cell, random)));
    let hardness: Vec<(usize, f64)> = hardness.collect();
    let is_within = |middle: usize, cell: usize| {
        let distance = |mode| {
            indexer
                .index(cell, mode)
                .abs_diff(indexer.index(middle, mode))
        };
        let mut cut_modes = (0..sizes.len()).filter(|&mode| sizes[mode] < indexer.shape[mode]);
        cut_modes.all(|mode| 2 * distance(mode) <= sizes[mode])
    };
    let in_box = |&middle: &usize| {
        let within = hardness
            .iter()
            .filter(|&&(cell, _)| is_within(middle, cell));
        (middle, within.map(|(_, hardness)| hardness).sum::<f64>())
    };
    let best = anchors
        .iter()
        .map(in_box)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    best.map(|(middle, _)| middle)
}

/// The indices of a mode around an anchor. Within `lengths`, they leave room for copies of its gap.
fn stretch(
    indexer: &Indexer,
    gaps: &GapMap,
    anchor: usize,
    mode: usize,
    lengths: std::ops::RangeInclusive<usize>,
) -> std::ops::Range<usize> {
    let (size, stride) = (indexer.shape[mode], indexer.strides[mode]);
    let index = indexer.index(anchor, mode);
    let pattern = gaps.pattern(anchor).filter(|pattern| pattern.joins(mode));
    let is_in_gap = |other: &usize| {
        pattern.is_some() && gaps.pattern(anchor - index * stride + other * stride) == pattern
    };
    let start = index - (0..index).rev().take_while(is_in_gap).count();
    let end = index + (index..size).take_while(is_in_gap).count();
    let room = ((end - start) as f64 / MOST_HELD_OUT_SHARE).max(1.0 / HELD_OUT_SHARE);
    let length = (room as usize).clamp(*lengths.start(), *lengths.end());
    // A gap that would fill the stretch is taken by its edge.
    let edge = if start > 0 { start } else { end };
    let middle = if 2 * (end - start) > length {
        edge
    } else {
        index
    };
    let first = middle.saturating_sub(length / 2).min(size - length);
    first..first + length
}
