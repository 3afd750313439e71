//! Adds the score on hidden entries to a completion's report.

use anyhow::Result;
use modefold::{CompletionParams, Report, Scorer};
use serde_json::Value;

/// The report as JSON, with a `score` if anything was compared.
pub fn scored_report(report: &Report<CompletionParams>, scorer: &Scorer) -> Result<Value> {
    let mut value = serde_json::to_value(report)?;
    if let Some(score) = scorer.score(report.params.bounds) {
        value["score"] = serde_json::to_value(score)?;
    }
    Ok(value)
}
