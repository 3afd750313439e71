//! What every fold and trial of one completion shares.

use super::depths::{Depth, depth};
use super::gap_counts::GapCounts;
use super::profile::DataProfile;
use super::sample::Sample;
use super::target::Target;
use crate::data::{GapKind, GapMap, Indexer, generator};
use crate::select::Job;
use crate::select::constants::{ENOUGH_ERRORS, TRIALS_PER_ROUND};

pub(crate) struct Study<'a> {
    pub job: &'a Job,
    pub target: Target<'a>,
    pub profile: DataProfile<'a>,
    pub counts: GapCounts,
    /// The mean depth of the cells in each kind of gap that has any depth.
    pub(super) depths: Vec<(GapKind, Depth)>,
    /// The budget, over the usual one.
    pub effort: f64,
}

impl<'a> Study<'a> {
    /// Order and periods are sought in the `sample` alone.
    pub fn new(job: &'a Job, target: Target<'a>, gaps: &GapMap, sample: &Sample) -> Self {
        let profile = DataProfile::of(target, sample, job.effort.factor());
        // A trial costs as much as a picture is large, and mending a scratch only as much as its gaps.
        // So at the usual effort a round gets less than the best method's trial.
        let is_scratch = profile.structure.is_picture() && profile.structure.has_few_gaps();
        let share = if is_scratch {
            0.5 / TRIALS_PER_ROUND
        } else {
            1.0
        };
        Self {
            effort: share * job.effort.factor(),
            job,
            target,
            counts: GapCounts::of(target, gaps, &profile),
            depths: real_depths(job, target, gaps, &profile.structure.ordered),
            profile,
        }
    }
}

fn real_depths(job: &Job, target: Target, gaps: &GapMap, modes: &[usize]) -> Vec<(GapKind, Depth)> {
    if gaps.is_sparse() || modes.is_empty() || target.wanted.is_some() {
        return Vec::new();
    }
    let (indexer, cells) = (
        Indexer::new(target.seen.shape()),
        gaps.draw_missing(ENOUGH_ERRORS as usize, &mut generator(job.seed, 10)),
    );
    let mean = |kind: GapKind| {
        let cells = cells.iter().filter(|&&cell| gaps.kind(cell) == kind);
        let depths = Vec::from_iter(
            cells.map(|&cell| depth(&indexer, modes, cell, |cell| gaps.is_observed(cell))),
        );
        (!depths.is_empty()).then(|| {
            (
                kind,
                std::array::from_fn(|at| {
                    depths.iter().map(|depth| depth[at]).sum::<f64>() / depths.len() as f64
                }),
            )
        })
    };
    [GapKind::Runs, GapKind::Borders]
        .into_iter()
        .filter_map(mean)
        .collect()
}
