//! The progress bar.

use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use modefold::{Iteration, Stage};

use crate::signals;

/// The bar fills once during validation, and again as the residual falls from 1 to this value.
const TYPICAL_TOLERANCE: f64 = 1e-3;

/// A progress bar, which is drawn on stderr only if that is a terminal.
pub struct Progress {
    bar: ProgressBar,
    tolerance: f64,
}

impl Progress {
    /// After this call, one Ctrl-C stops the solve at its current estimate, and a second exits.
    pub fn start(quiet: bool, tolerance: Option<f64>) -> anyhow::Result<Self> {
        signals::defer_first_interrupt();
        let bar = if quiet {
            ProgressBar::hidden()
        } else {
            ProgressBar::new(100)
        };
        bar.set_style(ProgressStyle::with_template(
            "{spinner} {elapsed:>3} {prefix}{bar:24} {msg}",
        )?);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Ok(Self {
            bar,
            tolerance: tolerance.unwrap_or(TYPICAL_TOLERANCE),
        })
    }

    pub fn set_prefix(&self, prefix: String) {
        self.bar.set_prefix(prefix + " ");
    }

    pub fn observer(&self) -> impl Fn(&Iteration) -> ControlFlow<()> + Send + Sync + 'static {
        let (bar, tolerance) = (self.bar.clone(), self.tolerance);
        move |iteration| {
            if !bar.is_hidden() {
                let residual = iteration.primal.max(iteration.dual);
                let (share, message) = match (iteration.stage, iteration.candidates) {
                    (Stage::Fitting, _) => (
                        residual.ln() / tolerance.ln(),
                        format!(
                            "fitting, iteration {}, residual {residual:.1e}",
                            iteration.number
                        ),
                    ),
                    (_, 0) => (0.0, "looking at the data".into()),
                    (stage, count) => (
                        iteration.validated,
                        format!("{stage}, candidate {count}, iteration {}", iteration.number),
                    ),
                };
                bar.set_position((100.0 * share).clamp(0.0, 100.0).ceil() as u64);
                bar.set_message(message);
            }
            if signals::was_interrupted() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
