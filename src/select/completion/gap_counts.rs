//! Counts the real gaps by kind and column, so that each weighs as much among the held-out errors as it
//! does among the cells that are filled.

use std::collections::{BTreeMap, HashMap};

use super::profile::{DataProfile, Likeness};
use super::target::Target;
use crate::data::{GapKind, GapMap, Indexer, KINDS, Moments, Observations, Transform};
use crate::select::constants::{
    ERRORS_PER_GAP, GAP_SHARE_IN_CHOOSING, GAP_SHARE_IN_EXPECTING, MOST_LISTED_COLUMNS,
    POOLED_ERRORS, SAMPLE_CELLS, USUAL_GAPS,
};
use crate::select::held_out::HeldOut;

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

/// A number for each column and kind of gap.
type Table = Vec<[f64; KINDS]>;

/// Turns a log-normal column's errors into errors of its logarithm.
#[derive(Clone, Copy)]
struct RelativeScale {
    /// The column's deviation over that of its logarithm.
    unit: f64,
    /// A smaller fill counts as this large.
    floor: f64,
}

impl RelativeScale {
    fn of(moments: &Moments) -> Self {
        let variation = moments.deviation() / moments.mean();
        let log_deviation = variation.powi(2).ln_1p().sqrt();
        Self {
            unit: moments.deviation() / log_deviation,
            floor: moments.mean() / variation.hypot(1.0) * (-1.5 * log_deviation).exp(),
        }
    }
}

pub(crate) struct GapCounts {
    pub column_mode: Option<usize>,
    /// What each column's errors are divided by.
    pub units: Vec<f64>,
    /// For each column that spans magnitudes.
    relative: Vec<Option<RelativeScale>>,
    /// The cells to be filled.
    counts: Table,
    /// For a sparse tensor, the mode of the empty slice of each counted cell that is in one.
    pub empty_modes: Vec<usize>,
}

impl GapCounts {
    pub fn of(target: Target, gaps: &GapMap, profile: &DataProfile) -> Self {
        let (columns, indexer) = (&profile.columns, Indexer::new(target.seen.shape()));
        let tally = |cells: &mut dyn Iterator<Item = usize>| {
            let mut counts = vec![[0.0; KINDS]; columns.moments.len()];
            for cell in cells {
                let column = columns.mode.map_or(0, |mode| indexer.index(cell, mode));
                counts[column][gaps.kind(cell) as usize] += 1.0;
            }
            counts
        };
        // A sparse tensor's cells are too many to count, so some stand for all, by Fibonacci hashing.
        let hashed = |at: usize| at.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize);
        let spread = (1..SAMPLE_CELLS as usize / 2).map(|at| hashed(at) % target.seen.cell_count());
        let listed: Option<Vec<usize>> = match target.wanted {
            Some(wanted) => Some(wanted.to_vec()),
            None => gaps.is_sparse().then(|| spread.collect()),
        };
        let mut counts = tally(&mut listed.iter().flatten().copied());
        if listed.is_none() {
            for piece in gaps.map_pieces(|cells| tally(&mut gaps.missing(cells))) {
                let pairs = counts
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(piece.as_flattened());
                pairs.for_each(|(count, more)| *count += more);
            }
        }
        let has_separate_units = columns.likeness == Likeness::SeparateUnits;
        for (counts, moments) in counts.iter_mut().zip(&columns.moments) {
            // No other column can say how wrong an empty one will be.
            if has_separate_units && moments.count() == 0.0 {
                *counts = [0.0; KINDS];
            }
        }
        // With nothing to fill, what matters is a new observation of any cell.
        if target.denoise || total(&counts) == 0.0 {
            for (counts, moments) in counts.iter_mut().zip(&columns.moments) {
                counts[GapKind::Scattered as usize] += moments.count();
            }
        }
        let relative = |(column, moments): (usize, &Moments)| {
            let is_logged = *profile.transforms.last()?.get(column)? == Some(Transform::Log);
            let is_wide = has_separate_units && is_logged && moments.deviation() > moments.mean();
            is_wide.then(|| RelativeScale::of(moments))
        };
        let in_sparse = listed.iter().flatten().filter(|_| gaps.is_sparse());
        Self {
            column_mode: columns.mode,
            units: columns.units(),
            relative: columns.moments.iter().enumerate().map(relative).collect(),
            counts,
            empty_modes: in_sparse
                .filter_map(|&cell| gaps.empty_mode(cell))
                .collect(),
        }
    }

    /// Each kind's share of the cells to be filled.
    pub fn shares(&self) -> [f64; KINDS] {
        let all = total(&self.counts);
        std::array::from_fn(|kind| total_of_kind(&self.counts, kind) / all)
    }

    /// An error in its column's unit.
    #[inline]
    pub(in crate::select) fn scaled(&self, cell: &HeldOut, error: f64) -> f64 {
        let unit = self.units[cell.column];
        if unit > 0.0 { error / unit } else { 0.0 }
    }

    /// The weight of one held-out cell of each kind. Over the `cells`, they sum to 1.
    pub(in crate::select) fn kind_weights(&self, cells: &[HeldOut]) -> [f64; KINDS] {
        let (mut held, mut shares) = ([0.0; KINDS], self.shares());
        cells
            .iter()
            .for_each(|cell| held[cell.kind as usize] += 1.0);
        // Scattered cells stand in where no real gap could be copied.
        shares[GapKind::Scattered as usize] += 1e-9;
        let all: f64 = (0..KINDS)
            .filter(|&kind| held[kind] > 0.0)
            .map(|kind| shares[kind])
            .sum();
        std::array::from_fn(|kind| shares[kind] / all / f64::max(held[kind], 1.0))
    }

    /// About how many independent errors these held-out cells are worth (Kish's effective size).
    pub(in crate::select) fn independent_errors(&self, cells: &[HeldOut]) -> f64 {
        let (mut gap_sizes, mut by_kind) = (HashMap::<usize, usize>::new(), [0.0; KINDS]);
        for cell in cells {
            let size = gap_sizes.entry(cell.gap).or_default();
            *size += 1;
            by_kind[cell.kind as usize] += f64::from(*size <= ERRORS_PER_GAP);
        }
        let kinds = self
            .shares()
            .into_iter()
            .zip(by_kind)
            .filter(|kind| kind.1 > 0.0);
        let variance: f64 = kinds.map(|(share, errors)| share * share / errors).sum();
        (1.0 / variance).min(by_kind.iter().sum())
    }

    /// The weight of each held-out cell in comparing candidates. A gap that holds too much of the
    /// `reference` errors counts for less, so that one strange day does not make the choice. In a column
    /// that spans magnitudes an error counts relative to the reference's fill, for the same reason.
    pub(super) fn choosing_weights(&self, cells: &[HeldOut], reference: &[f64]) -> Vec<f64> {
        let factor = |at: usize| match (self.relative[cells[at].column], reference.get(at)) {
            (Some(scale), Some(error)) => scale.unit / (cells[at].value + error).max(scale.floor),
            _ => 1.0,
        };
        let errors = reference
            .iter()
            .enumerate()
            .map(|(at, error)| error * factor(at));
        let capped = self.cap_gaps(cells, &errors.collect::<Vec<_>>(), GAP_SHARE_IN_CHOOSING);
        let by_kind = self.kind_weights(cells);
        let weight = |at: usize| by_kind[cells[at].kind as usize] * capped[at] * factor(at).powi(2);
        (0..cells.len()).map(weight).collect()
    }

    /// For each held-out cell, the factor that keeps its gap's loss within this `share` of all.
    fn cap_gaps(&self, cells: &[HeldOut], errors: &[f64], share: f64) -> Vec<f64> {
        let first = cells.iter().map(|cell| cell.gap).min().unwrap_or(0);
        let last = cells.iter().map(|cell| cell.gap).max().unwrap_or(0);
        let (by_kind, mut losses) = (self.kind_weights(cells), vec![0.0; last + 1 - first]);
        for (cell, &error) in cells.iter().zip(errors) {
            losses[cell.gap - first] +=
                by_kind[cell.kind as usize] * self.scaled(cell, error).powi(2);
        }
        let share = share.max(USUAL_GAPS / losses.len() as f64);
        // Capping lowers the sum, so the cap is a fixed point. A few steps come close.
        let lowered = |cap: f64, _| share * losses.iter().map(|loss| loss.min(cap)).sum::<f64>();
        let cap = (0..4).fold(f64::INFINITY, lowered).max(f64::MIN_POSITIVE);
        cells
            .iter()
            .map(|cell| (cap / losses[cell.gap - first]).min(1.0))
            .collect()
    }

    /// The sum of the squared errors to expect. A column with few held-out cells borrows from the others.
    fn squares(&self, cells: &[HeldOut], errors: &[f64]) -> Table {
        let mut held = vec![[0.0; KINDS]; self.counts.len()];
        let mut sums = held.clone();
        let capped = self.cap_gaps(cells, errors, GAP_SHARE_IN_EXPECTING);
        for ((cell, &error), factor) in cells.iter().zip(errors).zip(capped) {
            held[cell.column][cell.kind as usize] += 1.0;
            sums[cell.column][cell.kind as usize] += factor * self.scaled(cell, error).powi(2);
        }
        let pooled: [f64; KINDS] = std::array::from_fn(|kind| match total_of_kind(&held, kind) {
            0.0 => total(&sums) / total(&held),
            count => total_of_kind(&sums, kind) / count,
        });
        let squares = |column: usize, kind: usize| {
            let sum = sums[column][kind] + POOLED_ERRORS * pooled[kind];
            let mean = sum / (held[column][kind] + POOLED_ERRORS);
            self.counts[column][kind] * self.units[column].powi(2) * mean
        };
        let column = |column| std::array::from_fn(|kind| squares(column, kind));
        (0..self.counts.len()).map(column).collect()
    }

    /// The root mean square error to expect, in the data's units.
    pub(in crate::select) fn expected(&self, cells: &[HeldOut], errors: &[f64]) -> f64 {
        (total(&self.squares(cells, errors)) / total(&self.counts)).sqrt()
    }

    pub(in crate::select) fn break_down(
        &self,
        seen: &Observations,
        cells: &[HeldOut],
        errors: &[f64],
    ) -> ExpectedErrors {
        let (squares, counts) = (self.squares(cells, errors), &self.counts);
        let entry = |name: String, squares: f64, count: f64| {
            (count > 0.0).then(|| (name, (squares / count).sqrt()))
        };
        let gap = |&kind: &GapKind| {
            let [squares, count] =
                [&squares, counts].map(|table| total_of_kind(table, kind as usize));
            entry(kind.to_string(), squares, count)
        };
        let column_mode = self
            .column_mode
            .filter(|_| counts.len() <= MOST_LISTED_COLUMNS);
        let column = |index: usize| {
            let labels = seen.labels.get(column_mode?);
            let label = labels.and_then(|(_, labels)| labels.get(index).cloned());
            let [squares, count] = [&squares, counts].map(|table| table[index].iter().sum::<f64>());
            entry(label.unwrap_or(index.to_string()), squares, count)
        };
        ExpectedErrors {
            gaps: GapKind::ALL.iter().filter_map(gap).collect(),
            column_mode,
            columns: (0..counts.len()).filter_map(column).collect(),
            baselines: BTreeMap::new(),
        }
    }
}

fn total(table: &Table) -> f64 {
    table.iter().flatten().sum()
}

fn total_of_kind(table: &Table, kind: usize) -> f64 {
    table.iter().map(|column| column[kind]).sum()
}
