//! What the observations say about a tensor's modes, and about how its entries went missing.

use crate::data::{Indexer, Listed, Observations};

/// The fewest indices along which order can be told from chance.
const SHORTEST_ORDERED: usize = 4;
/// Near neighbours must differ by less than this share of what distant entries do.
const LIKENESS: f64 = 0.92;
/// The pairs wanted for that comparison.
const ENOUGH_PAIRS: usize = 2000;

/// The modes along which neighbouring entries are more alike than distant ones.
pub(super) fn ordered_modes(shape: &[usize], seen: &Listed) -> Vec<usize> {
    let indexer = Indexer::new(shape);
    let is_ordered = |&mode: &usize| {
        let entry = |(&cell, &value): (&usize, &f64)| {
            let index = indexer.index(cell, mode);
            (cell - index * indexer.strides[mode], index, value)
        };
        let mut entries: Vec<_> = seen.cells.iter().zip(&seen.values).map(entry).collect();
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| (entry.0, entry.1));
        // Each entry is compared with the next in its fibre, and with one far off in the same fibre.
        let mut pairs = Vec::new();
        for fibre in entries
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|fibre| fibre.len() > 2)
        {
            for (at, pair) in fibre.windows(2).enumerate() {
                let far =
                    fibre[(at + 1 + fibre.len().div_ceil(2).min(fibre.len() - 2)) % fibre.len()];
                pairs.push((
                    pair[1].1 - pair[0].1,
                    (pair[1].2 - pair[0].2).abs(),
                    (far.2 - pair[0].2).abs(),
                ));
            }
        }
        pairs.sort_by_key(|pair| pair.0);
        let nearest = &pairs[..pairs
            .partition_point(|pair| pair.0 == 1)
            .max(ENOUGH_PAIRS.min(pairs.len() / 2))];
        let (near, far, scatter) = nearest
            .iter()
            .fold((0.0, 0.0, 0.0), |sums, (_, near, far)| {
                (sums.0 + near, sums.1 + far, sums.2 + (far - near).powi(2))
            });
        near < LIKENESS * far && far - near > 3.0 * f64::sqrt(scatter)
    };
    (0..shape.len())
        .filter(|&mode| shape[mode] >= SHORTEST_ORDERED)
        .filter(is_ordered)
        .collect()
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
