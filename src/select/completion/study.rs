//! What every fold and trial of one completion shares.

use super::gap_counts::GapCounts;
use super::profile::DataProfile;
use super::sample::Sample;
use super::target::Target;
use crate::data::GapMap;
use crate::select::Job;

pub(crate) struct Study<'a> {
    pub job: &'a Job,
    pub target: Target<'a>,
    pub profile: DataProfile<'a>,
    pub counts: GapCounts,
}

impl<'a> Study<'a> {
    /// Order and periods are sought in the `sample` alone.
    pub fn new(job: &'a Job, target: Target<'a>, gaps: &GapMap, sample: &Sample) -> Self {
        let profile = DataProfile::of(target, sample, job.effort.factor());
        Self {
            job,
            target,
            counts: GapCounts::of(target, gaps, &profile),
            profile,
        }
    }
}
