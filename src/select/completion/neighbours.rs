//! Whether values are alike along a mode: next to each other, or a period apart.

use rayon::prelude::*;

use crate::data::{Axis, Indexer, Listed, Role};

/// The fewest indices along which order can be told from chance.
const SHORTEST_ORDERED: usize = 4;
/// Near neighbours must differ by less than this share of what distant entries do.
const LIKENESS: f64 = 0.92;
/// The share that leaves no doubt, though related columns of a table stand side by side.
const STRONG_LIKENESS: f64 = 0.6;
/// The standard errors by which they must.
const SURE: f64 = 3.0;
/// The pairs wanted for that comparison.
const ENOUGH_PAIRS: usize = 2000;

/// A period is no longer than this, and fits this many times into its mode.
const LONGEST_PERIOD: usize = 2100;
const FEWEST_CYCLES: usize = 3;
/// The differences taken in looking for periods, and the fewest that measure one lag.
const MOST_DIFFERENCES: usize = 20_000_000;
const FEWEST_AT_A_LAG: f64 = 30.0;
/// Entries a period apart differ by less than this share of what those in between do.
const RECURRENCE: f64 = 0.9;

/// The first cell of an observation's fibre, its index there, and its value.
type Entry = (usize, usize, f64);

fn by_fibre(indexer: &Indexer, seen: &Listed, mode: usize) -> Vec<Entry> {
    let entry = |(&cell, &value): (&usize, &f64)| {
        let index = indexer.index(cell, mode);
        (cell - index * indexer.strides[mode], index, value)
    };
    let mut entries: Vec<Entry> = seen.cells.iter().zip(&seen.values).map(entry).collect();
    entries.sort_by_key(|entry| entry.0);
    entries.dedup_by_key(|entry| (entry.0, entry.1));
    entries
}

/// The distant entry of the same fibre that an entry is compared with.
#[derive(Clone, Copy)]
pub(super) enum Partner {
    /// Half a fibre on.
    Opposite,
    /// At a distance that varies, so that no period can match it.
    Any,
}

/// An entry's index, the steps to the next in its fibre, and its distances from that and from its partner.
struct Pair {
    index: usize,
    apart: usize,
    near: f64,
    far: f64,
}

/// Whether neighbours are more alike than partners beyond chance, with each index as one witness.
fn holds_throughout(pairs: &[Pair], size: usize) -> bool {
    let mut sums = vec![[0.0; 2]; size];
    for Pair {
        index, near, far, ..
    } in pairs
    {
        sums[*index] = [sums[*index][0] + far - near, sums[*index][1] + far + near];
    }
    let leads: ndarray::Array1<f64> = sums
        .iter()
        .filter(|sums| sums[1] > 0.0)
        .map(|[lead, all]| lead / all)
        .collect();
    leads.len() > 2 && leads.sum() > SURE * leads.std(1.0) * (leads.len() as f64).sqrt()
}

/// Sums of the distances from each value to the next in its fibre, and to its partner.
#[derive(Clone, Copy, Default)]
pub(super) struct Contrast {
    pairs: usize,
    near: f64,
    far: f64,
    scatter: f64,
    /// Whether the likeness may be the luck of a few slices, which all pairs across them share.
    may_be_luck: bool,
}

impl Contrast {
    pub fn of_modes(shape: &[usize], seen: &Listed, partner: Partner) -> Vec<Self> {
        (0..shape.len())
            .into_par_iter()
            .map(|mode| Self::of(shape, seen, mode, partner))
            .collect()
    }

    pub fn of(shape: &[usize], seen: &Listed, mode: usize, partner: Partner) -> Self {
        if shape[mode] < SHORTEST_ORDERED {
            return Self::default();
        }
        let (entries, mut pairs) = (by_fibre(&Indexer::new(shape), seen, mode), Vec::new());
        for fibre in entries
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|fibre| fibre.len() > 2)
        {
            for (at, pair) in fibre.windows(2).enumerate() {
                let onwards = match partner {
                    Partner::Opposite => fibre.len().div_ceil(2).min(fibre.len() - 2),
                    Partner::Any => {
                        1 + (pairs.len().wrapping_mul(0x9e37_79b9) >> 8) % (fibre.len() - 2)
                    }
                };
                let far = fibre[(at + 1 + onwards) % fibre.len()];
                pairs.push(Pair {
                    index: pair[0].1,
                    apart: pair[1].1 - pair[0].1,
                    near: (pair[1].2 - pair[0].2).abs(),
                    far: (far.2 - pair[0].2).abs(),
                });
            }
        }
        pairs.sort_by_key(|pair| pair.apart);
        let nearest = pairs
            .partition_point(|pair| pair.apart == 1)
            .max(ENOUGH_PAIRS.min(pairs.len() / 2));
        let pairs = &pairs[..nearest];
        let total = |term: fn(&Pair) -> f64| pairs.iter().map(term).sum();
        Self {
            pairs: pairs.len(),
            near: total(|pair| pair.near),
            far: total(|pair| pair.far),
            scatter: total(|pair| (pair.far - pair.near).powi(2)),
            may_be_luck: matches!(partner, Partner::Any) && !holds_throughout(pairs, shape[mode]),
        }
    }

    pub fn is_ordered(&self) -> bool {
        let likeness = if self.may_be_luck {
            STRONG_LIKENESS
        } else {
            LIKENESS
        };
        self.near < likeness * self.far && self.far - self.near > SURE * self.scatter.sqrt()
    }

    pub fn is_strongly_ordered(&self) -> bool {
        self.is_ordered() && self.near < STRONG_LIKENESS * self.far
    }

    /// The mean distance between neighbours, or NaN.
    pub fn roughness(&self) -> f64 {
        self.near / self.pairs as f64
    }
}

/// Up to two lags at which values may recur: those of the calendar, or else those that they show.
pub(super) fn periods(shape: &[usize], seen: &Listed, (mode, axis): (usize, &Axis)) -> Vec<usize> {
    let known = match &axis.role {
        Role::Time { periods } => &periods[..],
        _ => &[],
    };
    let has_room = |period: &usize| FEWEST_CYCLES * period <= shape[mode];
    let mut periods: Vec<usize> = known.iter().copied().filter(has_room).take(2).collect();
    if periods.len() < 2 {
        let shown = shown_periods(shape, seen, mode).into_iter();
        let new: Vec<usize> = shown.filter(|period| !periods.contains(period)).collect();
        periods.extend(new);
        periods.truncate(2);
    }
    periods
}

/// The shortest lag at which values recur, and then a longer one at which they recur more closely.
fn shown_periods(shape: &[usize], seen: &Listed, mode: usize) -> Vec<usize> {
    let longest = (shape[mode] / FEWEST_CYCLES).min(LONGEST_PERIOD);
    if longest < 2 {
        return Vec::new();
    }
    let distances = distances_by_lag(shape, seen, mode, (shape[mode] / 2).min(2 * LONGEST_PERIOD));
    let mean = |lags: &mut dyn Iterator<Item = usize>| {
        let known = lags
            .filter_map(|lag| distances.get(lag))
            .filter(|distance| distance.is_finite());
        let (count, sum) = known.fold((0.0, 0.0), |(count, sum), distance| {
            (count + 1.0, sum + distance)
        });
        sum / count
    };
    // A period that is slightly wrong is further off at its multiples.
    let recurring = |period: usize| mean(&mut (1..=4).map(|cycles| cycles * period));
    let depth = |period: usize| {
        1.0 - distances[period] / mean(&mut (1..period).chain(period + 1..=period + period / 2))
    };
    let is_dip = |&period: &usize| {
        let reach = 1 + period / 5;
        let mut near = (period - reach).max(2)..=period + reach;
        depth(period) > 1.0 - RECURRENCE
            && near.all(|other| {
                other == period
                    || recurring(other).total_cmp(&recurring(period)).is_gt()
                    || recurring(other).is_nan()
            })
    };
    let dips: Vec<usize> = (2..=longest).filter(is_dip).collect();
    let deepest = dips.iter().map(|&period| depth(period)).fold(0.0, f64::max);
    let Some(&first) = dips.iter().find(|&&period| depth(period) > 0.6 * deepest) else {
        return Vec::new();
    };
    let closer =
        (first + 1..=longest).filter(|&period| distances[period] < RECURRENCE * distances[first]);
    let closest = closer
        .filter(|period| period % first == 0 || dips.contains(period))
        .min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    [first].into_iter().chain(closest).collect()
}

/// The mean distance between values at each lag up to `longest`, or NaN where few pairs are observed.
fn distances_by_lag(shape: &[usize], seen: &Listed, mode: usize, longest: usize) -> Vec<f64> {
    let entries = by_fibre(&Indexer::new(shape), seen, mode);
    let fibres: Vec<&[Entry]> = entries.chunk_by(|a, b| a.0 == b.0).collect();
    let length = shape[mode].min((MOST_DIFFERENCES / longest).max(2 * longest));
    let (mut sums, mut line) = (vec![[0.0_f64; 2]; longest + 1], vec![0.0; length]);
    for fibre in fibres.iter().step_by(
        (fibres.len() * length * longest)
            .div_ceil(MOST_DIFFERENCES)
            .max(1),
    ) {
        line.fill(f32::NAN);
        let start = fibre[0].1.min(shape[mode] - length);
        for (_, index, value) in fibre.iter().take_while(|entry| entry.1 < start + length) {
            line[index - start] = *value as f32;
        }
        for (lag, sums) in sums.iter_mut().enumerate().skip(1) {
            let distances = line.iter().zip(&line[lag..]).map(|(a, b)| (a - b).abs());
            let [count, sum] = distances.fold([0.0_f32; 2], |[count, sum], own| {
                [count + f32::from(own >= 0.0), sum + own.max(0.0)]
            });
            *sums = [sums[0] + f64::from(count), sums[1] + f64::from(sum)];
        }
    }
    sums.iter()
        .map(|&[count, sum]| {
            if count >= FEWEST_AT_A_LAG {
                sum / count
            } else {
                f64::NAN
            }
        })
        .collect()
}
