//! A crop from the middle of the tensor, dealt into folds.

use rand::seq::SliceRandom;

use crate::data::{Indexer, Listed, Observations, generator};
use crate::select::completion::sample::capped;
use crate::select::completion::validator::CellFold;

/// A fold holds out one part in this many, unless the number of folds is given.
pub(super) const PARTS: usize = 5;
/// Gaps are halved until there are this many to deal.
const FEWEST_UNITS: usize = 25;

pub(super) struct Split {
    /// The crop's shape and axes.
    pub crop: Observations<'static>,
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
        let (crop, seen) = crop(whole, budget);
        let shape = crop.shape();
        if let Some(part_of) = whole.folds.clone().filter(|_| shape == whole.shape()) {
            return Self {
                parts: part_of.iter().max().map_or(0, |&last| last as usize + 1),
                crop,
                seen,
                part_of,
            };
        }
        let mut extents = extents.map(<[usize]>::to_vec);
        let (units, distinct) = loop {
            let units = units(shape, &seen, extents.as_deref());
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
            crop,
            seen,
            part_of,
            parts,
        }
    }

    pub fn folds(&self, count: usize) -> Vec<CellFold> {
        let is_helper = self.crop.helpers();
        let fold = |part: u32| {
            let side = |held: bool| -> Listed {
                let all = self
                    .seen
                    .cells
                    .iter()
                    .zip(&self.seen.values)
                    .zip(&self.part_of);
                all.filter(|((cell, _), own)| (**own == part && !is_helper(**cell)) == held)
                    .map(|((&cell, &value), _)| (cell, value))
                    .collect()
            };
            CellFold::new(&self.crop, side(false), side(true))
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

/// If the middle turns out nearly empty, takes everything.
fn crop(whole: &Observations, budget: usize) -> (Observations<'static>, Listed) {
    let shape = capped(whole.shape(), budget);
    let middle = |(&size, all): (&usize, &usize)| ((all - size) / 2..).take(size).collect();
    let indices = || {
        shape
            .iter()
            .zip(whole.shape())
            .map(middle)
            .collect::<Vec<_>>()
    };
    let cropped = (shape != whole.shape()).then(|| whole.sampled(&indices()));
    let parts = |seen: &Observations| (seen.replaced(Listed::default()), seen.list(Some));
    let cropped = cropped
        .as_ref()
        .map(parts)
        .filter(|parts| parts.1.cells.len() >= 1000);
    cropped.unwrap_or_else(|| parts(whole))
}

/// The typical extent of a gap along each mode: 1 where entries are missing independently, and the
/// mode's size where whole fibres are. It is how much more rarely than by chance a step along the
/// mode passes between observed and missing.
pub(super) fn gap_extents(seen: &Observations) -> Vec<usize> {
    let (shape, cells) = (seen.shape(), seen.cell_count());
    let mut observed = vec![false; cells];
    seen.visit(0..cells, |cell, _| observed[cell] = true);
    let share = observed.iter().filter(|&&observed| observed).count() as f64 / cells as f64;
    let extent = |(&size, &stride): (&usize, &usize)| {
        let crossings = |slab: &[bool]| {
            slab.iter()
                .zip(&slab[stride..])
                .filter(|(here, next)| here != next)
                .count()
        };
        let crossed: usize = observed.chunks(size * stride).map(crossings).sum();
        let by_chance = 2.0 * share * (1.0 - share) * (cells / size * (size - 1)) as f64;
        let extent = (by_chance / (crossed as f64).max(1e-9)).round().max(1.0) as usize;
        if 2 * extent > size + 1 { size } else { extent }
    };
    shape
        .iter()
        .zip(&Indexer::new(shape).strides)
        .map(extent)
        .collect()
}
