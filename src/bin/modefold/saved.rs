//! The kinds of model file.

use std::path::Path;

use anyhow::{Context, Result};
use modefold::table::Column;
use modefold::{
    Completion, CompletionParams, CpModel, Enrolled, Factored, Model, Observations, Penalty,
    Report, TableModel,
};
use ndarray::{Array1, ArrayView2};

pub enum Saved {
    Tasks(Box<Model>),
    Cells(SavedCells),
    Table(Box<TableModel>),
}

/// A saved completion model.
pub enum SavedCells {
    Tucker(Box<Factored>),
    Cp(Box<CpModel>),
}

/// Tries each kind of model in turn. If the file is of one kind but damaged, that is the error.
pub fn load(path: &Path) -> Result<Saved> {
    type Loader = fn(&[u8]) -> modefold::Result<Saved>;
    let loaders: [Loader; 4] = [
        |bytes| Ok(Saved::Tasks(Model::from_bytes(bytes)?.into())),
        |bytes| {
            Ok(Saved::Cells(SavedCells::Tucker(
                Factored::from_bytes(bytes)?.into(),
            )))
        },
        |bytes| {
            Ok(Saved::Cells(SavedCells::Cp(
                CpModel::from_bytes(bytes)?.into(),
            )))
        },
        |bytes| Ok(Saved::Table(TableModel::from_bytes(bytes)?.into())),
    ];
    let failed = || format!("cannot read {}", path.display());
    let bytes = std::fs::read(path).with_context(failed)?;
    // The library tells a model of another kind from a damaged one only by its message.
    let is_other_kind = |error: &modefold::Error| error.to_string().ends_with("model is needed");
    let mut attempts = loaders.into_iter().map(|loader| loader(&bytes));
    let first = attempts.next().expect("there are loaders");
    let outcome = match &first {
        Err(error) if is_other_kind(error) => attempts
            .find(|attempt| !attempt.as_ref().is_err_and(is_other_kind))
            .unwrap_or(first),
        _ => first,
    };
    outcome.with_context(failed)
}

/// Evaluates `$body` with `$model` bound to the model of either kind.
macro_rules! either {
    ($saved:expr, |$model:ident| $body:expr) => {
        match $saved {
            SavedCells::Tucker($model) => $body,
            SavedCells::Cp($model) => $body,
        }
    };
}

impl SavedCells {
    /// Under `auto`, it is the heaviest part that can be saved of what `auto` chooses for these cells.
    pub fn fit(
        completion: &Completion,
        penalty: Penalty,
        seen: &Observations,
        indices: ArrayView2<usize>,
    ) -> Result<Self> {
        let mut completion = completion.clone();
        if penalty == Penalty::default() && !completion.asks_for_cp() {
            let chosen = completion.predict(seen, indices)?.report().params.clone();
            let parts = chosen.blend.iter().map(|part| (part.weight, &part.params));
            let parts = parts.chain(chosen.blend.is_empty().then_some((1.0, &chosen)));
            let is_savable = |params: &CompletionParams| {
                params.ranks.is_some() || Completion::new().params(params.clone()).asks_for_cp()
            };
            let savable = parts.filter(|part| is_savable(part.1));
            if let Some((_, params)) = savable.max_by(|a, b| a.0.total_cmp(&b.0)) {
                let mut params = params.clone();
                params.bounds = params.bounds.or(chosen.bounds);
                params.at_least = params.at_least.or(chosen.at_least);
                params.at_most = params.at_most.or(chosen.at_most);
                completion = completion.params(params);
            }
        }
        Ok(match completion.asks_for_cp() {
            true => Self::Cp(Box::new(completion.fit_cp(seen)?)),
            false => Self::Tucker(Box::new(completion.fit_factored(seen)?)),
        })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(either!(self, |model| model.save(path))?)
    }

    pub fn predict(&self, indices: ArrayView2<usize>) -> Result<Array1<f64>> {
        Ok(either!(self, |model| model.predict(indices))?)
    }

    pub fn predict_interval(
        &self,
        indices: ArrayView2<usize>,
        level: f64,
    ) -> Result<[Array1<f64>; 2]> {
        match self {
            Self::Tucker(_) => anyhow::bail!(
                "a saved completion has no intervals unless it is of cp; pass --interval to complete"
            ),
            Self::Cp(model) => Ok(model.predict_interval(indices, level)?),
        }
    }

    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Tucker(model) => model
                .tucker()
                .factors()
                .iter()
                .map(|factor| factor.nrows())
                .collect(),
            Self::Cp(model) => model.shape().to_vec(),
        }
    }

    pub fn labels(&self) -> &[(String, Vec<String>)] {
        either!(self, |model| model.labels())
    }

    pub fn value_name(&self) -> Option<&str> {
        either!(self, |model| model.value_name())
    }

    pub fn enrol(&mut self, mode: usize, labels: &Column) -> Result<Enrolled> {
        Ok(either!(self, |model| model.enrol(mode, labels))?)
    }

    /// `what` needs a CP model.
    pub fn cp(&mut self, what: &str) -> Result<&mut CpModel> {
        match self {
            Self::Tucker(_) => anyhow::bail!(
                "{what} needs a CP model, and this is Tucker's; save one with --penalty cp"
            ),
            Self::Cp(model) => Ok(model),
        }
    }

    pub fn report(&self) -> &Report<CompletionParams> {
        either!(self, |model| model.report())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_completion_is_reported_as_damaged() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats");
        let file = tempfile::NamedTempFile::new().unwrap();
        for name in ["v1-completion.safetensors", "v4-cp.safetensors"] {
            let mut bytes = std::fs::read(fixtures.join(name)).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            std::fs::write(&file, bytes).unwrap();
            let message = format!("{:#}", load(file.path()).err().unwrap());
            assert!(message.contains("checksum"), "{message}");
        }
    }
}
