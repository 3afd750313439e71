//! Checks that settings are compatible, and the ranges of those that all methods share.

use super::{Fitter, MultiTaskParams, Regularizer, TaskPart, Weighting, kernel};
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
                "mixed, network or auto for the multinomial loss",
            )),
            Fitter::Penalised(_) => Ok(()),
            Fitter::Hierarchical(_) | Fitter::Network => self.suit_a_likelihood(model),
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

    /// Refuses a column that only another loss can use.
    pub(crate) fn check_columns(&self, table: &Tasks) -> Result<()> {
        for (column, loss, name) in [
            (&table.exposure, Loss::Poisson, "an exposure"),
            (&table.trials, Loss::Logistic, "trials"),
        ] {
            if column.is_some() && self.loss != loss {
                return Err(Error::argument(
                    "loss",
                    self.loss,
                    format!("{loss} to use {name}"),
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        self.admits(self.model)?;
        self.check_columns(table)?;
        require_non_negative("lambda", self.lambda)?;
        Regularizer::methods().try_for_each(|(_, method)| method.check_ranges(self))?;
        kernel::check_ranges(self)?;
        let is_network = |part: &TaskPart| {
            matches!(
                part.params.model.method().map(|method| method.fitter()),
                Some(Fitter::Network)
            )
        };
        match &self.blend[..] {
            [] => {}
            [linear, network]
                if !is_network(linear)
                    && is_network(network)
                    && network.params.blend.is_empty()
                    && network.params.loss == linear.params.loss
                    && (0.0..=1.0).contains(&network.weight)
                    && (linear.weight + network.weight - 1.0).abs() < 1e-9 =>
            {
                network.params.check(table)?
            }
            _ => {
                return Err(Error::argument(
                    "blend",
                    "as given",
                    "a linear model and then a network, of one loss, with weights that sum to 1",
                ));
            }
        }
        self.model
            .method()
            .map_or(Ok(()), |method| method.check_table(table))
    }
}
