//! From errors on held-out cells to those on the cells that are really filled.
//!
//! Each kind of gap, and each column, weighs as much as it does among the real gaps.

use std::collections::BTreeMap;

use super::Target;
use super::look::{FirstLook, Likeness};
use crate::data::{GapKind, GapMap, Indexer, KINDS, Moments, Observations, Transform};

/// A sparse tensor's cells are too many to count, so this many stand for them.
const COUNTED_CELLS: usize = 100_000;
/// A column's own errors count as much as the rest's once it has this many.
const OWN_ERRORS: f64 = 3.0;
/// The most that one gap may count: a share of all squared errors, or if that is more, as much as so
/// many usual gaps.
const SAY_IN_CHOOSING: [f64; 2] = [0.02, 6.0];
const SAY_IN_EXPECTING: [f64; 2] = [0.2, 15.0];
/// More columns are not listed.
const MOST_LISTED: usize = 1000;

/// A completion's expected error, in parts. Each is a root mean square error in the data's units.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ExpectedErrors {
    /// For each [`GapKind`] that there is, by name.
    pub gaps: BTreeMap<String, f64>,
    /// The mode whose slices are the columns, if any has enough observations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column_mode: Option<usize>,
    /// For each column with gaps, by its label or else its index.
    #[serde(default)]
    pub columns: BTreeMap<String, f64>,
    /// Those of each of the report's `baselines`, under `auto`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub baselines: BTreeMap<String, BTreeMap<String, f64>>,
}

/// What is known of a held-out observation, but for its cell.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    pub kind: GapKind,
    /// The errors in one gap go together, so gaps are what statistics count.
    pub gap: usize,
    /// In the whole tensor.
    pub column: usize,
    pub value: f64,
}

/// The real gaps, by which errors are weighed.
pub(super) struct Census {
    pub column_mode: Option<usize>,
    pub own_units: bool,
    pub units: Vec<f64>,
    /// For each column that spans magnitudes: its unit over that of its logarithm, and a low value.
    magnitudes: Vec<Option<[f64; 2]>>,
    /// The cells to be filled in each column, by kind.
    counts: Vec<[f64; KINDS]>,
    /// For a sparse tensor, the mode of the empty slice of some cells that are in one.
    pub empty_modes: Vec<usize>,
}

impl Census {
    pub fn of(target: Target, gaps: &GapMap, look: &FirstLook) -> Self {
        let columns = &look.columns;
        let (indexer, cells) = (Indexer::new(target.seen.shape()), target.seen.cell_count());
        let (mut counts, mut empty_modes) = (vec![[0.0; KINDS]; columns.moments.len()], Vec::new());
        let tally = |counts: &mut [[f64; KINDS]], cell: usize| {
            counts[columns.mode.map_or(0, |mode| indexer.index(cell, mode))]
                [gaps.kind(cell) as usize] += 1.0;
        };
        let mut count = |cell: usize| {
            tally(&mut counts, cell);
            if gaps.is_sparse() && empty_modes.len() < COUNTED_CELLS {
                empty_modes.extend(gaps.empty_mode(cell));
            }
        };
        match target.wanted {
            Some(wanted) => wanted.iter().copied().for_each(count),
            None if gaps.is_sparse() => (1..=COUNTED_CELLS)
                .for_each(|at| count(at.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize) % cells)),
            None => {
                let pieces = gaps.map_pieces(|cells| {
                    let mut counts = vec![[0.0; KINDS]; columns.moments.len()];
                    gaps.missing(cells)
                        .for_each(|cell| tally(&mut counts, cell));
                    counts
                });
                for piece in pieces {
                    let pairs = counts
                        .as_flattened_mut()
                        .iter_mut()
                        .zip(piece.as_flattened());
                    pairs.for_each(|(count, more)| *count += more);
                }
            }
        }
        let (own_units, units) = (columns.likeness == Likeness::OwnUnits, columns.units());
        for (counts, moments) in counts.iter_mut().zip(&columns.moments) {
            // No other column can say how wrong an empty one will be.
            if own_units && moments.count() == 0.0 {
                *counts = [0.0; KINDS];
            }
        }
        // With nothing to fill, what matters is a new observation of any cell.
        if target.denoise || counts.iter().flatten().all(|&count| count == 0.0) {
            let pairs = counts.iter_mut().zip(&columns.moments);
            pairs.for_each(|(counts, moments)| {
                counts[GapKind::Scattered as usize] += moments.count()
            });
        }
        // The logarithm's spread is that of a log-normal column with these moments.
        let magnitude = |(column, moments): (usize, &Moments)| {
            let (variation, strongest) = (
                moments.deviation() / moments.mean(),
                *look.transforms.last()?.get(column)?,
            );
            let spread = variation.powi(2).ln_1p().sqrt();
            let low = moments.mean() / variation.hypot(1.0) * (-1.5 * spread).exp();
            (own_units && strongest == Some(Transform::Log) && variation > 1.0)
                .then_some([moments.deviation() / spread, low])
        };
        Self {
            magnitudes: columns.moments.iter().enumerate().map(magnitude).collect(),
            column_mode: columns.mode,
            own_units,
            units,
            counts,
            empty_modes,
        }
    }

    /// Each kind's share of the cells to be filled.
    pub fn shares(&self) -> [f64; KINDS] {
        let all: f64 = self.counts.iter().flatten().sum();
        std::array::from_fn(|kind| self.counts.iter().map(|counts| counts[kind]).sum::<f64>() / all)
    }

    /// An error in its column's unit.
    #[inline]
    pub fn scaled(&self, tag: Tag, error: f64) -> f64 {
        let unit = self.units[tag.column];
        if unit > 0.0 { error / unit } else { 0.0 }
    }

    /// The weight of one held-out cell of each kind. Over the `tags`, they sum to 1.
    pub fn weights(&self, tags: &[Tag]) -> [f64; KINDS] {
        let (mut held, mut shares) = ([0.0; KINDS], self.shares());
        tags.iter().for_each(|tag| held[tag.kind as usize] += 1.0);
        // Scattered cells stand in where no real gap could be copied.
        shares[GapKind::Scattered as usize] += 1e-9;
        let all: f64 = (0..KINDS)
            .filter(|&kind| held[kind] > 0.0)
            .map(|kind| shares[kind])
            .sum();
        std::array::from_fn(|kind| {
            if held[kind] > 0.0 {
                shares[kind] / all / held[kind]
            } else {
                0.0
            }
        })
    }

    /// The weight of each held-out cell in comparing candidates. A gap that holds too much of the
    /// `reference` errors counts for less, so that one strange day does not make the choice.
    ///
    /// In a column that spans magnitudes, an error counts relative to the reference's fill, or a few
    /// giants would make the choice.
    pub fn steady_weights(&self, tags: &[Tag], reference: &[f64]) -> Vec<f64> {
        let gain =
            |(at, tag): (usize, &Tag)| match self.magnitudes[tag.column].zip(reference.get(at)) {
                Some(([unit, low], error)) => unit / (tag.value + error).max(low),
                None => 1.0,
            };
        let gains: Vec<f64> = tags.iter().enumerate().map(gain).collect();
        let errors: Vec<f64> = reference
            .iter()
            .zip(&gains)
            .map(|(error, gain)| error * gain)
            .collect();
        let (by_kind, trust) = (
            self.weights(tags),
            self.trust(tags, &errors, SAY_IN_CHOOSING),
        );
        let weight = |((tag, trust), gain): ((&Tag, f64), f64)| {
            by_kind[tag.kind as usize] * trust * gain * gain
        };
        tags.iter().zip(trust).zip(gains).map(weight).collect()
    }

    /// For each held-out cell, the factor that keeps its gap's squared errors within its `say`.
    fn trust(&self, tags: &[Tag], errors: &[f64], [share, usual_gaps]: [f64; 2]) -> Vec<f64> {
        let first = tags.iter().map(|tag| tag.gap).min().unwrap_or(0);
        let last = tags.iter().map(|tag| tag.gap).max().unwrap_or(0);
        let (by_kind, mut losses) = (self.weights(tags), vec![0.0; last + 1 - first]);
        for (&tag, &error) in tags.iter().zip(errors) {
            losses[tag.gap - first] += by_kind[tag.kind as usize] * self.scaled(tag, error).powi(2);
        }
        let share = share.max(usual_gaps / losses.len() as f64);
        let capped = |cap: f64, _| share * losses.iter().map(|loss| loss.min(cap)).sum::<f64>();
        let cap = (0..4).fold(f64::INFINITY, capped);
        let trust = |tag: &Tag| {
            if cap > 0.0 {
                (cap / losses[tag.gap - first]).min(1.0)
            } else {
                1.0
            }
        };
        tags.iter().map(trust).collect()
    }

    /// The root of the weighted squares of the errors, or for a `robust` fit, whose held-out values
    /// are corrupt too, the weighted sum of their sizes. Only the `wanted` kinds of gap count.
    pub fn criterion(
        &self,
        tags: &[Tag],
        weights: &[f64],
        errors: &[f64],
        robust: bool,
        wanted: impl Fn(GapKind) -> bool,
    ) -> f64 {
        let (power, mut sums, by_kind) = (if robust { 1 } else { 2 }, [0.0; 2], self.weights(tags));
        for ((&tag, weight), &error) in tags
            .iter()
            .zip(weights)
            .zip(errors)
            .filter(|own| wanted(own.0.0.kind))
        {
            sums = [
                sums[0] + by_kind[tag.kind as usize],
                sums[1] + weight * self.scaled(tag, error).abs().powi(power),
            ];
        }
        (sums[1] / sums[0]).powf(1.0 / f64::from(power))
    }

    /// The sum of the squared errors to expect in each column, by kind.
    fn squares(&self, tags: &[Tag], errors: &[f64]) -> Vec<[f64; KINDS]> {
        let add = |sums: &mut [f64; 2], square: f64| *sums = [sums[0] + 1.0, sums[1] + square];
        let mut strata = vec![[[0.0; 2]; KINDS]; self.counts.len()];
        let (mut kinds, mut all) = ([[0.0; 2]; KINDS], [0.0; 2]);
        for ((&tag, &error), trust) in
            tags.iter()
                .zip(errors)
                .zip(self.trust(tags, errors, SAY_IN_EXPECTING))
        {
            let (kind, square) = (tag.kind as usize, trust * self.scaled(tag, error).powi(2));
            [&mut strata[tag.column][kind], &mut kinds[kind], &mut all]
                .into_iter()
                .for_each(|sums| add(sums, square));
        }
        let pooled = kinds
            .map(|sums| if sums[0] > 0.0 { sums } else { all })
            .map(|[count, sum]| sum / count);
        let column = |((strata, counts), unit): ((&[[f64; 2]; KINDS], &[f64; KINDS]), &f64)| {
            std::array::from_fn(|kind| {
                let [count, sum] = strata[kind];
                counts[kind] * unit * unit * (sum + OWN_ERRORS * pooled[kind])
                    / (count + OWN_ERRORS)
            })
        };
        strata
            .iter()
            .zip(&self.counts)
            .zip(&self.units)
            .map(column)
            .collect()
    }

    /// The root mean square error to expect, in the data's units.
    pub fn expected(&self, tags: &[Tag], errors: &[f64]) -> f64 {
        let total = |table: &[[f64; KINDS]]| table.iter().flatten().sum::<f64>();
        (total(&self.squares(tags, errors)) / total(&self.counts)).sqrt()
    }

    pub fn break_down(&self, seen: &Observations, tags: &[Tag], errors: &[f64]) -> ExpectedErrors {
        let squares = self.squares(tags, errors);
        let entry = |name: String, squares: f64, count: f64| {
            (count > 0.0).then(|| (name, (squares / count).sqrt()))
        };
        let gap = |kind: &GapKind| {
            let total = |table: &[[f64; KINDS]]| table.iter().map(|row| row[*kind as usize]).sum();
            entry(kind.to_string(), total(&squares), total(&self.counts))
        };
        let column_mode = self
            .column_mode
            .filter(|_| self.counts.len() <= MOST_LISTED);
        let column = |index: usize| {
            let label = seen
                .labels
                .get(column_mode?)
                .and_then(|(_, labels)| labels.get(index).cloned());
            entry(
                label.unwrap_or(index.to_string()),
                squares[index].iter().sum(),
                self.counts[index].iter().sum(),
            )
        };
        ExpectedErrors {
            gaps: GapKind::ALL.iter().filter_map(gap).collect(),
            column_mode,
            columns: (0..self.counts.len()).filter_map(column).collect(),
            baselines: BTreeMap::new(),
        }
    }
}
