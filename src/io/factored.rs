//! The file of a Tucker completion.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container::{Container, damaged};
use crate::api::{Factored, Report};
use crate::data::{Indexer, Standardiser};
use crate::error::Result;
use crate::model::completion::CompletionParams;
use crate::model::tucker::Tucker;

const FORMAT: &str = "completion";

#[derive(Serialize, Deserialize)]
struct Header {
    scaling: Standardiser,
    modes: Vec<(String, Vec<String>)>,
    report: Report<CompletionParams>,
}

impl Factored {
    /// Writes the model as safetensors, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut container = Container::default();
        container.put("core", &self.model.core);
        self.model
            .factors
            .iter()
            .enumerate()
            .for_each(|(mode, factor)| container.put(&format!("factor_{mode}"), factor));
        let header = Header {
            scaling: self.standardiser.clone(),
            modes: self.labels.clone(),
            report: self.report.clone(),
        };
        super::write_atomically(path.as_ref(), &container.encode(FORMAT, &header))
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or is damaged or of another kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (
            Header {
                scaling,
                modes,
                report,
            },
            mut container,
        ) = Container::decode(&std::fs::read(path)?, FORMAT)?;
        let core: ndarray::ArrayD<f64> = container.take("core")?;
        let factors = (0..core.ndim())
            .map(|mode| container.take(&format!("factor_{mode}")))
            .collect::<Result<_>>()?;
        let model = Tucker { core, factors };
        let ranked = model.factors.iter().map(|factor| factor.ncols()).eq(model
            .core
            .shape()
            .iter()
            .copied())
            && !model.core.is_empty();
        let [low, high] = report.params.range();
        if !(ranked
            && model.shape() == scaling.shape
            && scaling.is_consistent()
            && Indexer::checked(&scaling.shape).is_ok()
            && low <= high)
        {
            return Err(damaged("its parts disagree in shape"));
        }
        Ok(Self {
            model,
            standardiser: scaling,
            labels: modes,
            report,
        })
    }
}
