//! Choosing the settings that were left out, by validation.

pub(crate) mod completion;
pub(crate) mod multitask;

use crate::backend::Placer;
use crate::solver::Watch;

/// What every trial of one job shares.
pub(crate) struct Job {
    pub placer: Placer,
    pub watch: Watch,
    pub seed: u64,
    pub folds: Option<usize>,
}

/// A candidate's settings, and its error on held-out data.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Candidate<P> {
    /// The candidate's best settings.
    pub params: P,
    /// The root mean square error, or for a classifier the mean loss.
    pub error: f64,
    /// Candidates race cheaply in round 1, and the best are tried again on more data in round 2.
    /// Errors compare within a round.
    pub round: usize,
}
