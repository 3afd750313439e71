//! The results of validation: one trial, its entry in a report, and the final choice.

use std::collections::BTreeMap;

use crate::backend::DeviceKind;
use crate::model::Recipe;
use crate::model::cp::Soundness;

/// One recipe, fitted to each fold and scored on what the folds hold out.
#[derive(Clone)]
pub(super) struct Trial<P> {
    pub recipe: Recipe<P>,
    /// The recipe in the data's units.
    pub params: P,
    /// Trials are ranked by this. It is infinite for one that failed or was not run.
    pub criterion: f64,
    /// The error that is reported.
    pub error: f64,
    pub device: DeviceKind,
}

impl<P: Clone> Trial<P> {
    pub fn not_run(recipe: &Recipe<P>) -> Self {
        Self {
            recipe: recipe.clone(),
            params: recipe.params.clone(),
            criterion: f64::INFINITY,
            error: f64::INFINITY,
            device: DeviceKind::Cpu,
        }
    }

    pub fn candidate(&self, round: usize) -> Candidate<P> {
        Candidate {
            params: self.params.clone(),
            error: self.error,
            round,
            device: Some(self.device),
            soundness: None,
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
    pub(super) fn unvalidated(recipe: Recipe<P>) -> Self {
        Self {
            recipe,
            candidates: Vec::new(),
            expected_error: None,
            baselines: BTreeMap::new(),
            notes: Vec::new(),
        }
    }
}
