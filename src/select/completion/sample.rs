//! A smaller tensor to validate on: stretches of each long mode, from around gaps all over the tensor.
//!
//! The sample has every combination of those indices, so it keeps the tensor's low rank, and all but
//! a few of its neighbours.

use std::borrow::Cow;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::Target;
use crate::data::{GapMap, Indexer, Listed, Observations, generator};

/// The observations that a sample should have, and the fewest that are of any use.
const WANTED_OBSERVATIONS: f64 = 20_000.0;
const FEWEST_OBSERVATIONS: usize = 1000;
/// The gaps that stretches are taken around.
const ANCHORS: usize = 512;
/// Hardness is measured this many indices each way, on this many lines along each mode.
const REACH: usize = 4;
const LINES: usize = 40;
/// A mode gives up to this many stretches. Each has this many indices or more, and room for copies
/// of its gap.
const MOST_STRETCHES: usize = 16;
const FEW_STRETCHES: usize = 3;
const SHORTEST_STRETCH: usize = 16;
const ROOM: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    /// Errors like the whole tensor's.
    Measuring,
    /// The same, for a method that needs wide neighbourhoods: the stretches are few and long.
    MeasuringLocally,
    /// The whole tensor's order of methods. Where several modes are cut, stretches would be too short
    /// to show it, so the sample is one box, from where most of the error will be.
    Ranking,
}

pub(super) struct Sample<'a> {
    /// Its shape and axes.
    pub frame: Observations<'static>,
    pub seen: Listed,
    pub gaps: Cow<'a, GapMap>,
    pub is_whole: bool,
    pub is_boxed: bool,
}

impl<'a> Sample<'a> {
    pub fn whole(seen: &Observations, gaps: &'a GapMap) -> Self {
        Self {
            frame: seen.replaced(Listed::default()),
            seen: seen.list(Some),
            gaps: Cow::Borrowed(gaps),
            is_whole: true,
            is_boxed: false,
        }
    }

    /// Of about this many `cells`, or more if few are observed.
    pub fn of(
        Target { seen, summary, .. }: Target,
        gaps: &'a GapMap,
        cells: f64,
        aim: Aim,
        seed: u64,
    ) -> Self {
        let share = summary.count as f64 / seen.cell_count() as f64;
        let cells = cells.max(WANTED_OBSERVATIONS.min(cells / 10.0) / share);
        // A slightly smaller tensor would save too little.
        if gaps.is_sparse() || seen.cell_count() as f64 <= 1.2 * cells {
            return Self::whole(seen, gaps);
        }
        let (shape, sizes, mut random) = (
            seen.shape(),
            capped(seen.shape(), cells as usize),
            generator(seed, 2),
        );
        let mut anchors = anchors(gaps, &mut random);
        let is_boxed = aim == Aim::Ranking
            && sizes
                .iter()
                .zip(shape)
                .filter(|(own, all)| own < all)
                .count()
                > 1;
        let hardest = is_boxed
            .then(|| hardest(seen, &anchors, &sizes, &mut random))
            .flatten();
        anchors.splice(0..0, hardest);
        anchors.extend((0..ANCHORS).map(|_| random.random_range(0..seen.cell_count())));
        let indices = stretches(
            shape,
            gaps,
            &anchors,
            &sizes,
            match aim {
                _ if hardest.is_some() => 1,
                Aim::MeasuringLocally => FEW_STRETCHES,
                _ => MOST_STRETCHES,
            },
        );
        let sample = seen.sampled(&indices);
        let own = Self {
            frame: sample.replaced(Listed::default()),
            seen: sample.list(Some),
            gaps: Cow::Owned(gaps.sampled(&indices)),
            is_whole: false,
            is_boxed,
        };
        if own.seen.cells.len() < FEWEST_OBSERVATIONS {
            Self::whole(seen, gaps)
        } else {
            own
        }
    }
}

/// The shape with its longest modes cut to one length, so that it has at most this many `cells`.
pub(super) fn capped(shape: &[usize], cells: usize) -> Vec<usize> {
    let cut = |cap: usize| shape.iter().map(move |&size| size.min(cap));
    let (mut fits, mut exceeds) = (2, usize::MAX / 2);
    while exceeds - fits > 1 {
        let cap = fits + (exceeds - fits) / 2;
        *(if cut(cap).product::<usize>() <= cells {
            &mut fits
        } else {
            &mut exceeds
        }) = cap;
    }
    cut(fits).collect()
}

/// Missing cells from all over the tensor, in a random order.
fn anchors(gaps: &GapMap, random: &mut ChaCha8Rng) -> Vec<usize> {
    let pieces = gaps.map_pieces(|cells| (cells.start, gaps.missing(cells).count()));
    let count: usize = pieces.iter().map(|piece| piece.1).sum();
    let rank = |at: usize| (at * count + random.random_range(0..count.max(1))) / ANCHORS;
    let ranks: Vec<usize> = (0..ANCHORS).map(rank).rev().collect();
    let find = |cells: std::ops::Range<usize>| {
        let before: usize = pieces
            .iter()
            .take_while(|piece| piece.0 < cells.start)
            .map(|piece| piece.1)
            .sum();
        let mut ranks: Vec<usize> = ranks
            .iter()
            .copied()
            .filter(|&rank| rank >= before)
            .collect();
        let mut found = Vec::new();
        for (rank, cell) in (before..).zip(gaps.missing(cells)) {
            while ranks.pop_if(|next| *next == rank).is_some() {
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
/// where that is least.
fn hardness(seen: &Observations, indexer: &Indexer, cell: usize, random: &mut ChaCha8Rng) -> f64 {
    let near = |mode: usize| {
        let index = indexer.index(cell, mode);
        index.saturating_sub(REACH)..indexer.shape[mode].min(index + REACH + 1)
    };
    let modes = || 0..indexer.shape.len();
    let along = |mode: usize| {
        let (mut count, mut squares) = (0.0, 0.0);
        for _ in 0..LINES {
            let first: usize = modes()
                .filter(|&other| other != mode)
                .map(|other| random.random_range(near(other)) * indexer.strides[other])
                .sum();
            let mut last = None;
            for cell in near(mode).map(|index| first + index * indexer.strides[mode]) {
                seen.visit(cell..cell + 1, |_, value| {
                    if let Some(last) = last.replace(value) {
                        (count, squares) = (count + 1.0, squares + f64::powi(value - last, 2));
                    }
                });
            }
        }
        squares / count
    };
    modes()
        .filter(|&mode| indexer.shape[mode] > REACH)
        .map(along)
        .fold(f64::NAN, f64::min)
        .max(0.0)
}

/// The middle of the box of these `sizes` that holds the most hardness.
fn hardest(
    seen: &Observations,
    anchors: &[usize],
    sizes: &[usize],
    random: &mut ChaCha8Rng,
) -> Option<usize> {
    let indexer = Indexer::new(seen.shape());
    let hardness: Vec<f64> = anchors
        .iter()
        .map(|&cell| hardness(seen, &indexer, cell, random))
        .collect();
    let around = |&middle: &usize| {
        let is_within = |&(&cell, _): &(&usize, &f64)| {
            let mut modes = (0..sizes.len()).filter(|&mode| sizes[mode] < indexer.shape[mode]);
            modes.all(|mode| {
                2 * indexer
                    .index(cell, mode)
                    .abs_diff(indexer.index(middle, mode))
                    <= sizes[mode]
            })
        };
        (
            middle,
            anchors
                .iter()
                .zip(&hardness)
                .filter(is_within)
                .map(|own| own.1)
                .sum::<f64>(),
        )
    };
    anchors
        .iter()
        .map(around)
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|best| best.0)
}

/// The indices of each mode: up to `most` stretches around the anchors, in their order.
fn stretches(
    shape: &[usize],
    gaps: &GapMap,
    anchors: &[usize],
    sizes: &[usize],
    most: usize,
) -> Vec<Vec<usize>> {
    let indexer = Indexer::new(shape);
    let along = |(mode, &wanted): (usize, &usize)| {
        let (size, stride) = (shape[mode], indexer.strides[mode]);
        let around = |&anchor: &usize| {
            let (index, pattern) = (
                indexer.index(anchor, mode),
                gaps.pattern(anchor).filter(|own| own.joins(mode)),
            );
            let same = |other: &usize| {
                pattern.is_some()
                    && gaps.pattern(anchor - index * stride + other * stride) == pattern
            };
            let (before, after) = (
                (0..index).rev().take_while(same).count(),
                (index..size).take_while(same).count(),
            );
            let length = (wanted / most)
                .max(SHORTEST_STRETCH)
                .max(ROOM * (before + after))
                .min(wanted);
            // A gap that would fill the stretch is taken by its edge.
            let edge = if before < index {
                index - before
            } else {
                index + after
            };
            let middle = if 2 * (before + after) > length {
                edge
            } else {
                index
            };
            (middle.saturating_sub(length / 2).min(size - length)..).take(length)
        };
        let (mut taken, mut left) = (vec![false; size], wanted);
        for index in anchors.iter().flat_map(around).chain(0..size) {
            left -= usize::from(!std::mem::replace(&mut taken[index], true));
            if left == 0 {
                break;
            }
        }
        (0..size).filter(|&index| taken[index]).collect()
    };
    sizes.iter().enumerate().map(along).collect()
}
