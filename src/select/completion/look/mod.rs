//! The first look at the observations, with no solver: their units, skew, order and periods.

mod columns;
mod skew;

use rayon::prelude::*;

pub(super) use self::columns::{Columns, Likeness};
use super::Target;
use super::neighbours::{Contrast, Partner, periods};
use super::sample::Sample;
use crate::data::{Indexer, Listed, Moments, Transform};
use crate::model::completion::Look;

/// Steps that are within this share of their median are even, as months are.
const EVEN: f64 = 0.15;
/// No more observations than about this are looked at for order and periods.
const MOST_LOOKED_AT: usize = 500_000;

pub(super) struct FirstLook<'a> {
    pub modes: Look<'a>,
    /// Pairs of a mode and a lag at which values recur.
    pub periods: Vec<[usize; 2]>,
    pub columns: Columns,
    /// Ways to undo the skew, the mildest first. Each has one transform for all, or one a column.
    pub transforms: Vec<Vec<Option<Transform>>>,
}

impl<'a> FirstLook<'a> {
    pub fn of(target: Target<'a>, sample: &Sample, effort: f64) -> Self {
        Self::seeking(target, sample, effort, true)
    }

    /// Periods take most of the time.
    pub fn without_periods(target: Target<'a>, sample: &Sample, effort: f64) -> Self {
        Self::seeking(target, sample, effort, false)
    }

    fn seeking(target: Target<'a>, sample: &Sample, effort: f64, wants_periods: bool) -> Self {
        let (shape, indexer) = (sample.frame.shape(), Indexer::new(sample.frame.shape()));
        let standardised = |mode: Option<usize>| -> Listed {
            let whole = Moments::total(target.summary.slices[0].clone());
            let entry = |(&cell, value): (&usize, &f64)| {
                let slice = |mode: usize| {
                    target.summary.slices[mode]
                        [sample.frame.axes[mode].place(indexer.index(cell, mode))]
                };
                let own = mode.map_or(whole, slice);
                (
                    cell,
                    if own.deviation() > 0.0 {
                        (value - own.mean()) / own.deviation()
                    } else {
                        0.0
                    },
                )
            };
            sample
                .seen
                .cells
                .iter()
                .zip(&sample.seen.values)
                .take(MOST_LOOKED_AT)
                .map(entry)
                .collect()
        };
        let is_continuous = |mode| {
            Contrast::of(shape, &standardised(Some(mode)), mode, Partner::Any).is_strongly_ordered()
        };
        let apart = match target.seen.column_mode() {
            Some(mode) => Some(Columns::of_table(target.summary, mode)),
            None => Columns::in_own_units(target.summary, is_continuous),
        };
        let apart_mode = apart.as_ref().and_then(|columns| columns.mode);

        let (seen, axes) = (standardised(apart_mode), &target.seen.axes);
        let contrasts = Contrast::of_modes(shape, &seen, Partner::Any);
        let is_ordered = |&mode: &usize| {
            axes[mode]
                .is_ordered()
                .unwrap_or(contrasts[mode].is_ordered() && Some(mode) != apart_mode)
        };
        let ordered: Vec<usize> = (0..shape.len()).filter(is_ordered).collect();
        let is_even = |&mode: &usize| {
            let steps = target.seen.axes[mode].steps(target.seen.shape()[mode]);
            let uneven = steps
                .iter()
                .filter(|step| (*step - 1.0).abs() > EVEN)
                .count();
            // Weekends that are left out recur too.
            wants_periods
                && 4 * uneven <= steps.len()
                && Some(mode) != apart_mode
                && axes[mode].is_ordered() != Some(false)
                && !sample.gaps.is_sparse()
        };
        let periods = |mode| {
            periods(shape, &seen, (mode, &axes[mode]))
                .into_iter()
                .map(move |period| [mode, period])
        };
        let periods = (0..shape.len())
            .into_par_iter()
            .filter(is_even)
            .flat_map_iter(periods)
            .collect();
        let columns = apart.unwrap_or_else(|| Columns::in_one_unit(target.summary, &ordered));
        Self {
            transforms: skew::transforms(target, &columns),
            modes: Look {
                shape: target.seen.shape(),
                axes,
                count: target.summary.count,
                ordered,
                effort,
                roughness: contrasts.iter().map(Contrast::roughness).collect(),
            },
            periods,
            columns,
        }
    }
}
