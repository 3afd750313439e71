//! Errors on entries that chose nothing.

use modefold::{CompletionParams, Report};
use ndarray::{ArrayViewD, Zip};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Score {
    /// Warnings about the input, which join the report's.
    pub doubts: Vec<String>,
    count: usize,
    squares: f64,
    /// The least and greatest observation.
    range: Option<[f64; 2]>,
}

impl Score {
    pub fn observe(&mut self, value: f64) {
        if value.is_finite() {
            let [low, high] = self.range.unwrap_or([value; 2]);
            self.range = Some([low.min(value), high.max(value)]);
        }
    }

    pub fn compare(&mut self, truth: f64, estimate: f64) {
        if truth.is_finite() {
            self.count += 1;
            self.squares += (estimate - truth).powi(2);
        }
    }

    /// Scores the entries that were not `kept`.
    pub fn add<T: Copy + Into<f64>>(
        &mut self,
        truth: ArrayViewD<T>,
        kept: ArrayViewD<bool>,
        estimate: ArrayViewD<T>,
    ) {
        Zip::from(truth)
            .and(kept)
            .and(estimate)
            .for_each(|&truth, &kept, &estimate| match kept {
                true => self.observe(truth.into()),
                false => self.compare(truth.into(), estimate.into()),
            });
    }

    /// The report as JSON, with a `score` if anything was compared.
    pub fn attach(&self, report: &Report<CompletionParams>) -> anyhow::Result<Value> {
        let mut value = serde_json::to_value(report)?;
        value["warnings"] = [&self.doubts[..], &report.warnings].concat().into();
        if self.count > 0 {
            let rmse = (self.squares / self.count as f64).sqrt();
            value["score"] = json!({"rmse": rmse, "entries": self.count});
            let psnr = report
                .params
                .bounds
                .or(self.range)
                .map(|[low, high]| 20.0 * ((high - low) / rmse).log10());
            if let Some(psnr) = psnr.filter(|psnr| psnr.is_finite()) {
                value["score"]["psnr"] = psnr.into();
            }
        }
        Ok(value)
    }
}
