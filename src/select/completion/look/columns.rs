//! Which mode's slices are the tensor's columns, and whether they are in units of their own.

use crate::data::{Moments, Summary, quantile};

/// Fewer observations say little about a slice, and columns usually have more than the second.
const FEWEST_IN_A_SLICE: f64 = 8.0;
const FEWEST_USUALLY: f64 = 15.0;
/// A slice whose spread is this many times the usual one, or as many times less, is in other units.
const OTHER_UNITS: f64 = 30.0;
/// Among a few slices, this ratio between the widest and the narrowest shows as much.
const FEW: usize = 12;
const OTHER_UNITS_AMONG_FEW: f64 = 20.0;
/// A matrix is a table if it has at most so many columns, and this many times as many rows.
const WIDEST_TABLE: usize = 256;
const ROWS_FOR_A_COLUMN: usize = 2;
/// Slices differ if scaling each on its own takes this share off the typical spread.
const DIFFERENT: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    Alike,
    /// In level or in spread, so that scaling each may help.
    Different,
    /// Each is always scaled, and its errors count in its own deviations.
    OwnUnits,
}

pub(crate) struct Columns {
    /// Without one, the tensor is a single column.
    pub mode: Option<usize>,
    pub likeness: Likeness,
    pub moments: Vec<Moments>,
}

impl Columns {
    /// The columns of a table, or slices whose spreads are far apart. `is_continuous` tells whether
    /// a mode's slices, once scaled, run into each other as a picture's columns do.
    pub fn in_own_units(summary: &Summary, is_continuous: impl Fn(usize) -> bool) -> Option<Self> {
        let modes = &summary.slices;
        let is_table = matches!(&modes[..], [rows, columns] if columns.len() <= WIDEST_TABLE && rows.len() >= ROWS_FOR_A_COLUMN * columns.len());
        let is_apart = |&mode: &usize| {
            let spreads = spreads(&modes[mode]);
            let towers = |three: &[f64]| three[1] > OTHER_UNITS * three[0].max(three[2]);
            let padded = [&[0.0], &spreads[..], &[0.0]].concat();
            (are_mixed(&spreads) || is_table && mode == 1)
                && (modes[mode].len() < FEW
                    || padded.windows(3).any(towers)
                    || !is_continuous(mode))
        };
        // A table's columns need not have many rows to be in different units.
        let measurable = |&mode: &usize| {
            usual_count(&modes[mode])
                >= if is_table && mode == 1 {
                    3.0
                } else {
                    FEWEST_IN_A_SLICE
                }
        };
        let mut candidates: Vec<usize> = (0..modes.len()).filter(measurable).collect();
        // One slice in other units also makes the slices that cross it seem to differ.
        candidates.sort_by(|&a, &b| gain(&modes[b]).total_cmp(&gain(&modes[a])));
        let table_mode = Some(1).filter(|mode| is_table && candidates.contains(mode));
        let mode = table_mode
            .into_iter()
            .chain(candidates.first().copied())
            .find(is_apart)?;
        Some(Self::of_table(summary, mode))
    }

    pub fn of_table(summary: &Summary, mode: usize) -> Self {
        Self {
            mode: Some(mode),
            likeness: Likeness::OwnUnits,
            moments: summary.slices[mode].clone(),
        }
    }

    /// The slices of the mode, of those that are not `ordered`, along which they differ most.
    pub fn in_one_unit(summary: &Summary, ordered: &[usize]) -> Self {
        let modes = &summary.slices;
        let suits = |mode: &usize| {
            !ordered.contains(mode)
                && modes[*mode].len() > 1
                && usual_count(&modes[*mode]) >= FEWEST_USUALLY
        };
        let mode = (0..modes.len())
            .filter(suits)
            .max_by(|&a, &b| gain(&modes[a]).total_cmp(&gain(&modes[b])));
        let moments = mode.map_or_else(
            || vec![Moments::total(modes[0].clone())],
            |mode| modes[mode].clone(),
        );
        let likeness = if gain(&moments) > DIFFERENT {
            Likeness::Different
        } else {
            Likeness::Alike
        };
        Self {
            mode,
            likeness,
            moments,
        }
    }

    /// What each column's errors are divided by: 0 for one that is constant.
    pub fn units(&self) -> Vec<f64> {
        let whole = Moments::total(self.moments.clone()).deviation();
        let unit = |own: &Moments| {
            if self.likeness == Likeness::OwnUnits {
                own.deviation()
            } else {
                whole
            }
        };
        self.moments.iter().map(unit).collect()
    }
}

fn usual_count(slices: &[Moments]) -> f64 {
    quantile(
        slices
            .iter()
            .map(Moments::count)
            .filter(|&count| count > 0.0)
            .collect(),
        0.5,
    )
}

/// Of the slices that vary and are well measured.
fn spreads(slices: &[Moments]) -> Vec<f64> {
    let measured = slices
        .iter()
        .filter(|slice| slice.count() >= FEWEST_IN_A_SLICE);
    measured
        .map(Moments::deviation)
        .filter(|&spread| spread > 0.0)
        .collect()
}

fn are_mixed(spreads: &[f64]) -> bool {
    let [least, usual, most] = [0.0, 0.5, 1.0].map(|share| quantile(spreads.to_vec(), share));
    // Among many slices, a faint one is no surprise.
    let faint = quantile(spreads.to_vec(), 0.1);
    most > OTHER_UNITS * usual
        || usual > OTHER_UNITS * faint
        || (spreads.len() <= FEW && most > OTHER_UNITS_AMONG_FEW * least)
}

/// The mean fall in the logarithm of the spread, from the whole tensor's to a slice's, less what
/// chance gives.
fn gain(slices: &[Moments]) -> f64 {
    let whole = Moments::total(slices.to_vec());
    let varied = slices
        .iter()
        .filter(|slice| slice.count() >= 3.0 && slice.deviation() > 0.0);
    let fall = |slice: &Moments| slice.count() * (whole.deviation() / slice.deviation()).ln() - 2.0;
    varied.map(fall).sum::<f64>() / whole.count()
}
