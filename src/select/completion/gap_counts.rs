//! Counts the real gaps by kind and column, so that each weighs as much among the held-out errors as it
//! does among the cells that are filled.

use std::collections::{BTreeMap, HashMap};

use ndarray::{Array1, Array2, Axis, aview1};

use super::profile::DataProfile;
use super::target::Target;
use crate::data::{GapKind, GapMap, KINDS, Moments, Observations, Role, Transform, likeliest};
use crate::select::constants::{
    ERRORS_PER_GAP, GAP_SHARE_IN_CHOOSING, GAP_SHARE_IN_EXPECTING, MOST_HELD_OUT_SHARE,
    MOST_LISTED_COLUMNS, POOLED_ERRORS, SAMPLE_CELLS, USUAL_GAPS,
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
    /// For each of a table's categories with gaps, the share of its fills that are wrong.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub wrong: BTreeMap<String, f64>,
    /// The columns in which a series that lacks them is filled no better than by the mean.
    #[serde(skip)]
    pub(crate) unpredictable: Vec<usize>,
    /// Those of each of the report's `baselines`, under `auto`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub baselines: BTreeMap<String, BTreeMap<String, f64>>,
}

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

#[derive(Clone)]
pub(crate) struct GapCounts {
    pub column_mode: Option<usize>,
    /// What each column's errors are divided by.
    pub units: Vec<f64>,
    /// For each column that spans magnitudes.
    relative: Vec<Option<RelativeScale>>,
    /// For a table of rows, whether each variable is of numbers. It is empty for other tensors.
    pub are_numbers: Vec<bool>,
    /// The cells to be filled, as `[columns, kinds]`.
    counts: Array2<f64>,
    /// Those of them that the expected error describes.
    reported: Array2<f64>,
    /// For a sparse tensor, the mode of the empty slice of each counted cell that is in one.
    pub empty_modes: Vec<usize>,
}

impl GapCounts {
    pub fn of(target: Target, gaps: &GapMap, profile: &DataProfile) -> Self {
        let columns = &profile.columns;
        // A sparse tensor's cells are too many to count, so some stand for all, by Fibonacci hashing.
        let hashed = |at: usize| at.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize);
        let spread = (1..SAMPLE_CELLS as usize / 2).map(|at| hashed(at) % target.seen.cell_count());
        let spread = (gaps.is_sparse() && target.wanted.is_none()).then(|| Vec::from_iter(spread));
        let listed = target.wanted.or(spread.as_deref());
        let mut counts = gaps.count(columns.mode, listed);
        let has_separate_units = columns.unit_mode().is_some();
        let observed: Array1<f64> = columns.moments.iter().map(Moments::count).collect();
        // No other column can say how wrong an empty one will be.
        for column in (0..observed.len()).filter(|&at| has_separate_units && observed[at] == 0.0) {
            counts.row_mut(column).fill(0.0);
        }
        // With nothing to fill, what matters is a new observation of any cell.
        if target.denoise || counts.sum() == 0.0 {
            let mut scattered = counts.column_mut(GapKind::Scattered as usize);
            scattered += &observed;
        }
        let relative = |(column, moments): (usize, &Moments)| {
            let is_logged = *profile.transforms.last()?.get(column)? == Some(Transform::Log);
            let is_wide = has_separate_units && is_logged && moments.deviation() > moments.mean();
            is_wide.then(|| RelativeScale::of(moments))
        };
        let sparse = listed.filter(|_| gaps.is_sparse()).unwrap_or_default();
        let empty_modes = sparse.iter().filter_map(|&cell| gaps.empty_mode(cell));
        // The indicators of a category count as one column, and have no RMSE to report.
        let (mut units, mut reported, mut first) = (columns.units(), counts.clone(), 0);
        for group in target.seen.variables().chunk_by(|_, next| next.follows) {
            let units = &mut units[first..first + group.len()];
            units.fill(aview1(units).pow2().sum().sqrt());
            if group[0].category.is_some() && reported.row(first).sum() < reported.sum() {
                reported.row_mut(first).fill(0.0);
            }
            first += group.len();
        }
        let is_in_rows = matches!(target.seen.axes[0].role, Role::Rows);
        let variables = target.seen.variables().iter().filter(|_| is_in_rows);
        let are_numbers = variables.map(|variable| variable.category.is_none());
        Self {
            column_mode: columns.mode,
            units,
            are_numbers: are_numbers.collect(),
            reported,
            relative: columns.moments.iter().enumerate().map(relative).collect(),
            counts,
            empty_modes: empty_modes.collect(),
        }
    }

    /// Each kind's share of the cells to be filled. Lacking series are capped, since one would
    /// outweigh all other gaps.
    pub fn shares(&self) -> [f64; KINDS] {
        let mut counts = self.counts.sum_axis(Axis(0));
        let lacking = counts[GapKind::Lacking as usize];
        let others = counts.sum() - lacking;
        if others > 0.0 {
            counts[GapKind::Lacking as usize] = lacking.min(MOST_HELD_OUT_SHARE * others);
        }
        std::array::from_fn(|kind| counts[kind] / counts.sum())
    }

    /// Each column and kind of gap that has a cell to be filled.
    pub fn to_fill(&self) -> impl Iterator<Item = (usize, GapKind)> {
        let present = self
            .counts
            .indexed_iter()
            .filter(|(_, count)| **count > 0.0);
        present.map(|((column, kind), _)| (column, GapKind::ALL[kind]))
    }

    /// The counts once these `columns` stay blank where a series lacks them.
    pub fn leaving_blank(&self, columns: &[usize]) -> Self {
        let mut rest = self.clone();
        for &column in columns {
            rest.reported[[column, GapKind::Lacking as usize]] = 0.0;
        }
        if rest.reported.sum() > 0.0 {
            rest
        } else {
            self.clone()
        }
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
        for cell in cells {
            held[cell.kind as usize] += 1.0;
        }
        // Scattered cells stand in where no real gap could be copied.
        shares[GapKind::Scattered as usize] += 1e-9;
        let present = (0..KINDS).filter(|&kind| held[kind] > 0.0);
        let all: f64 = present.map(|kind| shares[kind]).sum();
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
        let (shares, present) = (self.shares(), (0..KINDS).filter(|&at| by_kind[at] > 0.0));
        let variance: f64 = present.map(|at| shares[at].powi(2) / by_kind[at]).sum();
        (1.0 / variance).min(by_kind.iter().sum())
    }

    /// The weight of each held-out cell in comparing candidates, given the `errors` of each, the leader's
    /// first. A gap that all of them fill badly counts for less, so that one strange day does not make
    /// the choice. In a column that spans magnitudes an error counts relative to the leader's fill.
    pub(super) fn choosing_weights(&self, cells: &[HeldOut], errors: &[&[f64]]) -> Vec<f64> {
        let by_kind = self.kind_weights(cells);
        let weight = |(at, cell): (usize, &HeldOut)| {
            let factor = match (self.relative[cell.column], errors.first()) {
                (Some(scale), Some(leader)) => {
                    scale.unit / (cell.value + leader[at]).max(scale.floor)
                }
                _ => 1.0,
            };
            by_kind[cell.kind as usize] * factor * factor
        };
        let mut weights: Array1<f64> = cells.iter().enumerate().map(weight).collect();
        if let Some(leader) = errors.first().filter(|_| self.is_in_rows()) {
            self.balance(cells, leader, &mut weights);
        }
        let capped = self.cap_gaps(cells, |at| weights[at], errors, GAP_SHARE_IN_CHOOSING);
        (weights * aview1(&capped)).to_vec()
    }

    /// Whether the tensor is a table of independent rows.
    pub fn is_in_rows(&self) -> bool {
        !self.are_numbers.is_empty()
    }

    /// Divides each column's weights by the `leader`'s mean squared error in it, and keeps the leader's loss. The
    /// columns that nothing predicts would otherwise hold all of the loss, and their noise would choose.
    fn balance(&self, cells: &[HeldOut], leader: &[f64], weights: &mut Array1<f64>) {
        let square = |(cell, &error)| self.scaled(cell, error).powi(2);
        let squares: Array1<f64> = cells.iter().zip(leader).map(square).collect();
        // Each column starts with one error as large as its spread.
        let mut columns = vec![Moments::from_iter([1.0]); self.units.len()];
        cells
            .iter()
            .zip(&squares)
            .for_each(|(cell, &square)| columns[cell.column].add(square));
        let loss = weights.dot(&squares);
        for (weight, cell) in weights
            .iter_mut()
            .zip(cells)
            .filter(|pair| self.are_numbers[pair.1.column])
        {
            *weight /= columns[cell.column].mean();
        }
        *weights *= Some(loss / weights.dot(&squares))
            .filter(|ratio| ratio.is_normal())
            .unwrap_or(1.0);
    }

    /// For each held-out cell, the factor that keeps its gap's loss within this `share` of all. A gap's
    /// loss is the least under any of the sets of `errors`.
    fn cap_gaps(
        &self,
        cells: &[HeldOut],
        weight: impl Fn(usize) -> f64,
        errors: &[&[f64]],
        share: f64,
    ) -> Vec<f64> {
        let first = cells.iter().map(|cell| cell.gap).min().unwrap_or(0);
        let count = cells.iter().map(|cell| cell.gap).max().unwrap_or(0) + 1 - first;
        let by_gap = |errors: &&[f64]| {
            let mut losses = vec![0.0; count];
            for (at, cell) in cells.iter().enumerate() {
                losses[cell.gap - first] += weight(at) * self.scaled(cell, errors[at]).powi(2);
            }
            losses
        };
        let lesser = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.min(b)).collect();
        let losses = errors
            .iter()
            .map(by_gap)
            .reduce(lesser)
            .unwrap_or(vec![0.0; count]);
        let share = share.max(USUAL_GAPS / losses.len() as f64);
        // Capping lowers the sum, so the cap is a fixed point. A few steps come close.
        let lowered = |cap: f64, _| share * losses.iter().map(|loss| loss.min(cap)).sum::<f64>();
        let cap = (0..4).fold(f64::INFINITY, lowered).max(f64::MIN_POSITIVE);
        let factor = |cell: &HeldOut| (cap / losses[cell.gap - first]).min(1.0);
        cells.iter().map(factor).collect()
    }

    /// The sum of the squared errors to expect, as `[columns, kinds]`. A column with few held-out cells
    /// borrows from the others, and a kind with none takes the mean of all.
    fn squares(&self, cells: &[HeldOut], errors: &[f64]) -> Array2<f64> {
        let mut held = Array2::<f64>::zeros(self.counts.dim());
        let mut sums = held.clone();
        let by_kind = self.kind_weights(cells);
        let weight = |at: usize| by_kind[cells[at].kind as usize] * cells[at].weight;
        let capped = self.cap_gaps(cells, weight, &[errors], GAP_SHARE_IN_EXPECTING);
        for ((cell, &error), factor) in cells.iter().zip(errors).zip(capped) {
            held[[cell.column, cell.kind as usize]] += cell.weight;
            sums[[cell.column, cell.kind as usize]] +=
                factor * cell.weight * self.scaled(cell, error).powi(2);
        }
        let pooled = Array1::from_shape_fn(KINDS, |kind| match held.column(kind).sum() {
            0.0 => sums.sum() / held.sum(),
            count => sums.column(kind).sum() / count,
        });
        let means = (sums + POOLED_ERRORS * pooled) / (held + POOLED_ERRORS);
        &self.reported * aview1(&self.units).pow2().insert_axis(Axis(1)) * means
    }

    /// The root mean square error to expect, in the data's units.
    pub(in crate::select) fn expected(&self, cells: &[HeldOut], errors: &[f64]) -> f64 {
        (self.squares(cells, errors).sum() / self.reported.sum()).sqrt()
    }

    pub(in crate::select) fn break_down(
        &self,
        seen: &Observations,
        cells: &[HeldOut],
        errors: &[f64],
    ) -> ExpectedErrors {
        let squares = self.squares(cells, errors);
        // Sums over one axis, and names each entry of the other that has gaps.
        let summed = |axis, name: &dyn Fn(usize) -> String| {
            let (squares, counts) = (squares.sum_axis(axis), self.reported.sum_axis(axis));
            let entry = |at: usize| (name(at), (squares[at] / counts[at]).sqrt());
            BTreeMap::from_iter((0..counts.len()).filter(|&at| counts[at] > 0.0).map(entry))
        };
        let is_listed = self.units.len() <= MOST_LISTED_COLUMNS;
        let column_mode = self.column_mode.filter(|_| is_listed);
        let columns = column_mode.map(|mode| {
            let label = |index: usize| seen.labels.get(mode)?.1.get(index).cloned();
            summed(Axis(1), &|index| label(index).unwrap_or(index.to_string()))
        });
        ExpectedErrors {
            gaps: summed(Axis(0), &|kind| GapKind::ALL[kind].to_string()),
            column_mode,
            columns: columns.unwrap_or_default(),
            wrong: shares_wrong(seen, cells, errors),
            ..ExpectedErrors::default()
        }
    }
}

/// For each category, the share of its held-out labels that are not the likeliest by their fills.
fn shares_wrong(seen: &Observations, cells: &[HeldOut], errors: &[f64]) -> BTreeMap<String, f64> {
    let (variables, mut tallies, mut first) = (seen.variables(), BTreeMap::new(), 0);
    let follows = |cell: &HeldOut| variables.get(cell.column).is_some_and(|it| it.follows);
    for group in cells.chunk_by(|_, next| follows(next)) {
        let variable = variables.get(group[0].column);
        if let Some(name) = variable.and_then(|variable| variable.category.as_ref()) {
            let truth: Array1<f64> = group.iter().map(|cell| cell.value).collect();
            let fills = &truth + &aview1(&errors[first..first + group.len()]);
            let is_wrong = likeliest(&truth.to_vec()) != likeliest(&fills.to_vec());
            let tally: &mut Moments = tallies.entry(name).or_default();
            tally.add(f64::from(is_wrong));
        }
        first += group.len();
    }
    let share = |(name, tally): (&String, Moments)| (name.clone(), tally.mean());
    tallies.into_iter().map(share).collect()
}
