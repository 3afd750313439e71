//! What a final fit adds to a trial's: free shared weights, their full errors, and the likelihood.

use super::super::covariance::Shape;
use super::super::{Conclusion, LogLikelihood};
use super::errors::MOST_PARAMETERS;
use super::fit::MixedFit;
use crate::backend::Backend;
use crate::data::Loss;
use crate::error::{Error, Result};
use crate::solver::{Limits, Run, Status};

impl<B: Backend> MixedFit<'_, B> {
    /// Why the fit has no likelihood, if it has none.
    fn without_likelihood(&self) -> Option<&'static str> {
        if self.parts.len() > 1 {
            Some(
                "so many classes are fitted in turn, with shrunken shared weights and no likelihood; likelihood ml fits them jointly",
            )
        } else if self.basis.is_shrunk {
            Some(
                "the shared weights are shrunk, since the rows are few for so many, so there is no likelihood",
            )
        } else if self.sample.loss == Loss::Poisson && self.variances.dispersion > 1.0 {
            Some("overdispersed counts have no likelihood; name what is varying for one")
        } else {
            None
        }
    }

    fn noted_likelihood(&mut self, notes: &mut Vec<String>) -> Result<Option<LogLikelihood>> {
        if let Some(reason) = self.without_likelihood() {
            notes.push(reason.into());
            return Ok(None);
        }
        let (found, is_exact) = self.log_likelihood()?;
        let is_drawn = |shape: &Shape| matches!(shape, Shape::Shrunk { nu, .. } if *nu > 0.0);
        if self.shapes.iter().any(is_drawn) {
            notes.push(
                "nu holds the likelihood below its maximum; name what is varying to compare models"
                    .into(),
            );
        }
        if !is_exact {
            notes.push(
                "the likelihood ignores the links between the levels of large crossed columns"
                    .into(),
            );
        }
        Ok(Some(found).filter(|found| found.value.is_finite()))
    }

    pub(super) fn conclusion(&mut self, mut run: Run, limits: &Limits) -> Result<Conclusion> {
        let mut notes = Vec::new();
        let is_free =
            self.sample.loss != Loss::Squared && self.parts.len() == 1 && !self.basis.is_shrunk;
        let has_more = run.history.len() < limits.stopping.max_iterations;
        if is_free && run.status == Status::Converged && has_more {
            match self.free_shared_weights(limits)? {
                true => self.resume(&mut run, limits)?,
                false => notes.push("some features settle the outcome of their rows, so a weak prior keeps the shared weights finite".into()),
            }
        }
        if is_free {
            self.follow_weights(&[], limits)?;
        }
        let likelihood = self.noted_likelihood(&mut notes)?;
        let mut model = self.posterior()?;
        if is_free && run.status == Status::Converged && !self.sample.terms.is_empty() {
            match self.widening(limits) {
                Ok(Some(widening)) => model.parts[0].widen(&widening),
                Ok(None) | Err(Error::Numerical(_)) => notes.push(format!(
                    "the errors take the variances as known, since the likelihood is flat or has over {MOST_PARAMETERS} parameters"
                )),
                Err(error) => return Err(error),
            }
        }
        Ok(Conclusion {
            run,
            model: self.sample.restore(model)?,
            likelihood,
            notes,
        })
    }
}
