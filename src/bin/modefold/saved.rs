//! The kinds of model file.

use std::path::Path;

use anyhow::{Context, Result};
use modefold::{Completion, CompletionParams, CpModel, Factored, Model, Observations, Report};
use ndarray::{Array1, ArrayView2};

pub enum Saved {
    Tasks(Box<Model>),
    Cells(SavedCells),
}

/// A saved completion model.
pub enum SavedCells {
    Tucker(Box<Factored>),
    Cp(Box<CpModel>),
}

pub fn load(path: &Path) -> Result<Saved> {
    let cells = |error| {
        Factored::load(path)
            .map(|model| SavedCells::Tucker(Box::new(model)))
            .or_else(|_| CpModel::load(path).map(|model| SavedCells::Cp(Box::new(model))))
            .map(Saved::Cells)
            .map_err(|_| error)
    };
    Model::load(path)
        .map(|model| Saved::Tasks(Box::new(model)))
        .or_else(cells)
        .with_context(|| format!("cannot read {}", path.display()))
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
    pub fn fit(completion: &Completion, seen: &Observations, is_cp: bool) -> Result<Self> {
        Ok(match is_cp {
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

    pub fn report(&self) -> &Report<CompletionParams> {
        either!(self, |model| model.report())
    }
}
