//! Checks that settings are compatible, and the ranges of those that all methods share.

use super::{Fitter, MultiTaskParams, Regularizer, Weighting, kernel};
use crate::data::{Loss, Tasks};
use crate::error::{Error, Result, require_non_negative};
use crate::model::Family;

impl MultiTaskParams {
    /// Refuses any given setting that the model cannot honour.
    pub(crate) fn admits(&self, model: Regularizer) -> Result<()> {
        let Some(method) = model.method() else {
            return Ok(());
        };
        let all: Vec<_> = Regularizer::methods()
            .map(|(model, method)| (model, method.parameters()))
            .collect();
        self.check_taken(("model", model), &all)?;
        method.admits(self)?;
        match method.fitter() {
            Fitter::Penalised(_) if self.loss == Loss::Multinomial => Err(Error::argument(
                "model",
                model,
                "mixed or auto for the multinomial loss",
            )),
            Fitter::Penalised(_) => Ok(()),
            Fitter::Hierarchical(_) => self.suit_a_likelihood(model),
        }
    }

    fn suit_a_likelihood(&self, model: Regularizer) -> Result<()> {
        let penalised = [
            ("lambda", self.lambda.is_some()),
            ("raw", self.raw),
            ("flat", self.flat),
            ("the hinge loss", self.loss == Loss::Hinge),
            (
                "weighting by tasks",
                self.weighting == Some(Weighting::Tasks),
            ),
        ];
        match penalised.iter().find(|setting| setting.1) {
            Some((name, _)) => Err(Error::argument(
                "model",
                model,
                format!("a penalised one to use {name}"),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn check_exposure(&self, table: &Tasks) -> Result<()> {
        match table.exposure.is_some() && self.loss != Loss::Poisson {
            true => Err(Error::argument(
                "loss",
                self.loss,
                "poisson to use an exposure",
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        self.admits(self.model)?;
        self.check_exposure(table)?;
        require_non_negative("lambda", self.lambda)?;
        Regularizer::methods().try_for_each(|(_, method)| method.check_ranges(self))?;
        kernel::check_ranges(self)?;
        self.model
            .method()
            .map_or(Ok(()), |method| method.check_table(table))
    }
}
