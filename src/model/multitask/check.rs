//! Which settings go together, and the ranges of those that are no one method's.

use super::{MultiTaskParams, Regularizer, kernel};
use crate::data::Tasks;
use crate::error::{Result, require_non_negative};
use crate::model::Family;

impl MultiTaskParams {
    /// Whether the model can honour every setting given.
    pub(crate) fn admits(&self, model: Regularizer) -> Result<()> {
        let Some(method) = model.method() else {
            return Ok(());
        };
        let all: Vec<_> = Regularizer::methods()
            .map(|(model, method)| (model, method.parameters()))
            .collect();
        self.check_taken(("model", model), &all)?;
        method.admits(self)
    }

    pub(crate) fn check(&self, table: &Tasks) -> Result<()> {
        self.admits(self.model)?;
        require_non_negative("lambda", self.lambda)?;
        Regularizer::methods().try_for_each(|(_, method)| method.check_ranges(self))?;
        kernel::check_ranges(self)?;
        self.model
            .method()
            .map_or(Ok(()), |method| method.check_table(table))
    }
}
