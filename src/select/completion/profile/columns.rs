//! Which mode's slices are the tensor's columns, and whether they are in separate units.

use crate::data::{Moments, Summary, is_tall, quantile};
use crate::select::constants::{FEW_SLICES, FEWEST_OBSERVATIONS, MINOR_SHARE, SEPARATE_UNITS};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Likeness {
    Alike,
    /// In level or in spread, so that scaling each may help.
    Different,
    /// Each column is always scaled, and its errors count in its deviations.
    SeparateUnits,
}

pub(crate) struct Columns {
    /// Without one, the tensor is a single column.
    pub mode: Option<usize>,
    pub likeness: Likeness,
    pub moments: Vec<Moments>,
}

impl Columns {
    pub fn of_table(summary: &Summary, mode: usize) -> Self {
        Self {
            mode: Some(mode),
            likeness: Likeness::SeparateUnits,
            moments: summary.slices[mode].clone(),
        }
    }

    /// The columns of a tall matrix, or slices whose spreads are far apart. `is_continuous` tells whether
    /// a mode's slices, once scaled, run into each other as a picture's columns do.
    pub fn in_separate_units(
        summary: &Summary,
        is_continuous: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let modes = &summary.slices;
        let spreads = |mode| summary.spreads(mode, FEWEST_OBSERVATIONS);
        let are_variables = |mode: usize| {
            let spreads = [vec![0.0], spreads(mode), vec![0.0]].concat();
            let stands_out = |near: &[f64]| near[1] > SEPARATE_UNITS * near[0].max(near[2]);
            modes[mode].len() < FEW_SLICES
                || spreads.windows(3).any(stands_out)
                || !is_continuous(mode)
        };
        // A table's columns need not have many rows to be in different units.
        if let [rows, columns] = &modes[..]
            && is_tall(rows.len(), columns.len())
            && usual_count(columns) >= 3.0
            && are_variables(1)
        {
            return Some(Self::of_table(summary, 1));
        }
        // One slice in other units also makes the slices that cross it seem to differ.
        let mode = most_varied(summary, |_| true)?;
        (are_far_apart(&spreads(mode)) && are_variables(mode))
            .then(|| Self::of_table(summary, mode))
    }

    /// The slices of the mode, of those that are not `ordered`, along which they differ most.
    pub fn in_one_unit(summary: &Summary, ordered: &[usize]) -> Self {
        let is_allowed = |mode| !ordered.contains(&mode) && summary.slices[mode].len() > 1;
        let mode = most_varied(summary, is_allowed);
        let moments = summary.by_slice(mode);
        let likeness = match scaling_gain(&moments) > MINOR_SHARE {
            true => Likeness::Different,
            false => Likeness::Alike,
        };
        Self {
            mode,
            likeness,
            moments,
        }
    }

    /// Their mode, if they are in separate units.
    pub fn unit_mode(&self) -> Option<usize> {
        self.mode
            .filter(|_| self.likeness == Likeness::SeparateUnits)
    }

    /// What each column's errors are divided by: 0 for one that is constant.
    pub fn units(&self) -> Vec<f64> {
        match self.unit_mode() {
            Some(_) => self.moments.iter().map(Moments::deviation).collect(),
            None => vec![Moments::total(&self.moments).deviation(); self.moments.len()],
        }
    }
}

/// Of the allowed modes whose slices are well measured, the one that gains most from scaling.
fn most_varied(summary: &Summary, is_allowed: impl Fn(usize) -> bool) -> Option<usize> {
    let modes = &summary.slices;
    (0..modes.len())
        .filter(|&mode| is_allowed(mode) && usual_count(&modes[mode]) >= FEWEST_OBSERVATIONS)
        .max_by(|&a, &b| scaling_gain(&modes[a]).total_cmp(&scaling_gain(&modes[b])))
}

fn usual_count(slices: &[Moments]) -> f64 {
    let counts = slices.iter().map(Moments::count);
    quantile(counts.filter(|&count| count > 0.0).collect(), 0.5)
}

fn are_far_apart(spreads: &[f64]) -> bool {
    // Among many slices a faint one is no surprise, so the lowest tenth stands for the least.
    let [least, low, usual, most] =
        [0.0, 0.1, 0.5, 1.0].map(|share| quantile(spreads.to_vec(), share));
    match spreads.len() <= FEW_SLICES {
        true => most > SEPARATE_UNITS * least,
        false => most > SEPARATE_UNITS * usual || usual > SEPARATE_UNITS * low,
    }
}

/// The log-likelihood that a mean and a deviation for each slice gain, less AIC's charge for those two,
/// for each observation.
fn scaling_gain(slices: &[Moments]) -> f64 {
    let whole = Moments::total(slices);
    let varies = |slice: &&Moments| slice.count() >= 3.0 && slice.deviation() > 0.0;
    let gain = |slice: &Moments| slice.count() * (whole.deviation() / slice.deviation()).ln() - 2.0;
    slices.iter().filter(varies).map(gain).sum::<f64>() / whole.count()
}
