//! The data on which candidates race: a crop of the tensor, dealt into folds.

use rand::seq::SliceRandom;

use crate::data::{Indexer, Listed, Observations, generator};

/// A fold holds out one part in this many, unless the number of folds is given.
pub(super) const PARTS: usize = 5;
/// Gaps are halved until there are this many to deal.
const FEWEST_UNITS: usize = 25;

pub(super) struct CellFold {
    pub kept: Observations<'static>,
    /// The observations kept.
    pub count: usize,
    pub held_out: Listed,
}

pub(super) struct Split {
    pub shape: Vec<usize>,
    pub seen: Listed,
    /// The part that each observation belongs to.
    part_of: Vec<u32>,
    pub parts: usize,
}

impl Split {
    /// The middle of the tensor, within `budget` cells. Observations are dealt in boxes of `extents`,
    /// or singly without them.
    pub fn new(
        whole: &Observations,
        budget: usize,
        extents: Option<&[usize]>,
        parts: usize,
        seed: u64,
    ) -> Self {
        let (shape, seen) = crop(whole, budget);
        if let Some(part_of) = whole.folds.clone().filter(|_| shape == whole.shape()) {
            return Self {
                parts: part_of.iter().max().map_or(0, |&last| last as usize + 1),
                shape,
                seen,
                part_of,
            };
        }
        let mut extents = extents.map(<[usize]>::to_vec);
        let (units, distinct) = loop {
            let units = units(&shape, &seen, extents.as_deref());
            let mut distinct = units.clone();
            distinct.sort_unstable();
            distinct.dedup();
            match extents
                .as_mut()
                .and_then(|extents| extents.iter_mut().max())
            {
                Some(longest) if *longest > 1 && distinct.len() < FEWEST_UNITS => *longest /= 2,
                _ => break (units, distinct),
            }
        };
        let parts = parts.min(distinct.len());
        let mut dealt: Vec<u32> = (0..distinct.len())
            .map(|unit| (unit % parts) as u32)
            .collect();
        dealt.shuffle(&mut generator(seed, 1));
        let part_of = units
            .iter()
            .map(|unit| dealt[distinct.partition_point(|other| other < unit)])
            .collect();
        Self {
            shape,
            seen,
            part_of,
            parts,
        }
    }

    pub fn folds(&self, count: usize) -> Vec<CellFold> {
        let fold = |part: u32| {
            let side = |held: bool| -> Listed {
                let all = self
                    .seen
                    .cells
                    .iter()
                    .zip(&self.seen.values)
                    .zip(&self.part_of);
                all.filter(|(_, own)| (**own == part) == held)
                    .map(|((&cell, &value), _)| (cell, value))
                    .collect()
            };
            let kept = side(false);
            CellFold {
                count: kept.cells.len(),
                kept: Observations::from_listed(&self.shape, kept),
                held_out: side(true),
            }
        };
        (0..count.min(self.parts) as u32)
            .map(fold)
            .filter(|fold| fold.count > 0 && !fold.held_out.cells.is_empty())
            .collect()
    }
}

fn units(shape: &[usize], seen: &Listed, extents: Option<&[usize]>) -> Vec<usize> {
    let Some(extents) = extents else {
        return (0..seen.cells.len()).collect();
    };
    let indexer = Indexer::new(shape);
    let unit = |&cell: &usize| {
        indexer
            .indices(cell)
            .zip(extents)
            .zip(&indexer.strides)
            .map(|((index, extent), stride)| index / extent * stride)
            .sum()
    };
    seen.cells.iter().map(unit).collect()
}

/// Cuts the longest modes to one length. If the middle turns out nearly empty, takes everything.
fn crop(whole: &Observations, budget: usize) -> (Vec<usize>, Listed) {
    let capped = |cap: usize| {
        whole
            .shape()
            .iter()
            .map(|&size| size.min(cap))
            .collect::<Vec<_>>()
    };
    let (mut fits, mut exceeds) = (2, usize::MAX / 2);
    while exceeds - fits > 1 {
        let cap = fits + (exceeds - fits) / 2;
        *(if capped(cap).iter().product::<usize>() <= budget {
            &mut fits
        } else {
            &mut exceeds
        }) = cap;
    }
    let (outer, inner) = (Indexer::new(whole.shape()), Indexer::new(&capped(fits)));
    let place = |cell: usize| {
        let along = |(mode, index): (usize, usize)| {
            let index = index
                .checked_sub((outer.shape[mode] - inner.shape[mode]) / 2)
                .filter(|&index| index < inner.shape[mode])?;
            Some(index * inner.strides[mode])
        };
        outer.indices(cell).enumerate().map(along).sum()
    };
    let seen = whole.list(place);
    if seen.cells.len() < 1000 && inner.shape != outer.shape {
        (outer.shape, whole.list(Some))
    } else {
        (inner.shape, seen)
    }
}
