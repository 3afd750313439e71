//! What every fold and trial of one completion shares.

use super::gap_counts::GapCounts;
use super::profile::DataProfile;
use super::sample::Sample;
use super::target::Target;
use crate::data::GapMap;
use crate::select::Job;
use crate::select::constants::TRIALS_PER_ROUND;

pub(crate) struct Study<'a> {
    pub job: &'a Job,
    pub target: Target<'a>,
    pub profile: DataProfile<'a>,
    pub counts: GapCounts,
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
            profile,
        }
    }
}
