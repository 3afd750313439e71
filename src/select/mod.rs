//! Choosing the settings that were left out, by validation.
//!
//! `search` climbs the ladders that a method declares, and `walk` follows its path of lambdas on each
//! rung. Each family brings its folds and its score, as a [`walk::Validator`].

pub(crate) mod completion;
pub(crate) mod multitask;
mod search;
mod walk;

use std::collections::BTreeMap;

use crate::backend::{DeviceKind, Placer};
use crate::model::Recipe;
use crate::model::cp::Soundness;
use crate::solver::Watch;

/// What every trial of one job shares.
pub(crate) struct Job {
    pub placer: Placer,
    pub watch: Watch,
    pub seed: u64,
    pub folds: Option<usize>,
    pub effort: Effort,
}

crate::data::choice! {
    /// How much `auto` may spend on choosing.
    #[derive(Default)]
    Effort as "effort" {
        /// About a quarter of the usual budget.
        Low = "low",
        /// A few fits, or a second or two if that is more.
        #[default]
        Normal = "normal",
        /// About four times the usual budget.
        High = "high",
    }
}

impl Effort {
    pub(crate) fn factor(self) -> f64 {
        match self {
            Self::Low => 0.25,
            Self::Normal => 1.0,
            Self::High => 4.0,
        }
    }
}

/// A candidate's settings, and its error on held-out data.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Candidate<P> {
    /// The candidate's best settings.
    pub params: P,
    /// In the report's `metric`.
    pub error: f64,
    /// Candidates race cheaply in round 1, and the best are tried again on more data in round 2.
    /// Errors compare within a round.
    pub round: usize,
    /// What ran the trial. A file from before this was kept has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceKind>,
    /// Where the rank of a least-squares `cp` is chosen, the other evidence for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soundness: Option<Soundness>,
}

/// The recipe for the final fit, and the evidence for it.
pub(crate) struct Choice<P> {
    pub recipe: Recipe<P>,
    pub candidates: Vec<Candidate<P>>,
    pub expected_error: Option<f64>,
    pub baselines: BTreeMap<String, f64>,
    pub notes: Vec<String>,
}

impl<P> Choice<P> {
    fn unvalidated(recipe: Recipe<P>) -> Self {
        Self {
            recipe,
            candidates: Vec::new(),
            expected_error: None,
            baselines: BTreeMap::new(),
            notes: Vec::new(),
        }
    }
}
