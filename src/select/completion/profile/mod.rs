//! What the observations show without a solver: their units, skew, order and periods.

mod columns;
mod fibres;
mod order;
mod periods;
mod skew;

use rayon::prelude::*;

use self::columns::Columns;
pub(super) use self::columns::Likeness;
use self::fibres::SortedFibres;
use self::order::Contrast;
use super::sample::Sample;
use super::target::Target;
use crate::data::{Axis, Listed, Transform};
use crate::model::completion::Structure;
use crate::select::constants::{SAMPLE_CELLS, UNEVEN_STEP};

pub(crate) struct DataProfile<'a> {
    pub structure: Structure<'a>,
    /// Pairs of a mode and a lag at which values recur.
    pub periods: Vec<[usize; 2]>,
    pub columns: Columns,
    /// Sets of transforms that undo the skew, the mildest first. Each has one for all, or one a column.
    pub transforms: Vec<Vec<Option<Transform>>>,
}

impl<'a> DataProfile<'a> {
    pub fn of(target: Target<'a>, sample: &Sample, effort: f64) -> Self {
        let (shape, axes) = (sample.frame.shape(), &target.seen.axes);
        let is_continuous = |mode| {
            let fibres = SortedFibres::new(shape, &standardised(target, sample, Some(mode)), mode);
            Contrast::of(&fibres).is_strongly_ordered
        };
        let separate = match target.seen.column_mode() {
            Some(mode) => Some(Columns::of_table(target.summary, mode)),
            None => Columns::in_separate_units(target.summary, is_continuous),
        };
        let unit_mode = separate.as_ref().and_then(Columns::unit_mode);
        let seen = standardised(target, sample, unit_mode);
        let examine = |mode: usize| {
            let (fibres, axis) = (SortedFibres::new(shape, &seen, mode), &axes[mode]);
            let may_recur = Some(mode) != unit_mode
                && axis.is_ordered() != Some(false)
                && has_even_steps(axis, target.seen.shape()[mode])
                && !sample.gaps.is_sparse();
            let lags = may_recur.then(|| periods::find(&fibres, axis));
            let periods = lags.into_iter().flatten().map(|lag| [mode, lag]);
            (Contrast::of(&fibres), periods.collect::<Vec<_>>())
        };
        let (contrasts, periods): (Vec<_>, Vec<_>) =
            (0..shape.len()).into_par_iter().map(examine).unzip();
        let is_ordered = |&mode: &usize| {
            let seems_so = contrasts[mode].is_ordered && Some(mode) != unit_mode;
            axes[mode].is_ordered().unwrap_or(seems_so)
        };
        let ordered: Vec<usize> = (0..shape.len()).filter(is_ordered).collect();
        let columns = separate.unwrap_or_else(|| Columns::in_one_unit(target.summary, &ordered));
        Self {
            structure: Structure {
                ordered,
                roughness: contrasts.iter().map(|mode| mode.roughness).collect(),
                ..Structure::unknown(target.seen, target.summary, effort)
            },
            periods: periods.concat(),
            transforms: skew::transforms(target, &columns),
            columns,
        }
    }
}

/// A quarter of the steps may be uneven, since weekends that are left out recur too.
fn has_even_steps(axis: &Axis, size: usize) -> bool {
    let steps = axis.steps(size);
    let is_uneven = |step: &&f64| (*step - 1.0).abs() > UNEVEN_STEP;
    4 * steps.iter().filter(is_uneven).count() <= steps.len()
}

/// The sample's first observations, in deviations from the mean of their slice of `mode`, or of all.
fn standardised(target: Target, sample: &Sample, mode: Option<usize>) -> Listed {
    let (slices, slice_of) = (target.summary.by_slice(mode), sample.slice_in_whole(mode));
    let scales = Vec::from_iter(slices.iter().map(|slice| (slice.mean(), slice.deviation())));
    let entry = |(&cell, value): (&usize, &f64)| {
        let (mean, deviation) = scales[slice_of(cell)];
        let score = (value - mean) / deviation;
        (cell, if score.is_finite() { score } else { 0.0 })
    };
    let pairs = sample.seen.cells.iter().zip(&sample.seen.values);
    pairs.take(2 * SAMPLE_CELLS as usize).map(entry).collect()
}
