//! The file of a Tucker completion.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container::{Container, damaged};
use crate::api::{Factored, Report};
use crate::data::{Indexer, Standardiser};
use crate::error::Result;
use crate::model::completion::CompletionParams;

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
        container.put_tucker(&self.model);
        let header = Header {
            scaling: self.standardiser.clone(),
            modes: self.labels.clone(),
            report: self.report.clone(),
        };
        super::atomic::write_model(path.as_ref(), &container.encode(FORMAT, &header))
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
        let model = container
            .take_tucker()?
            .ok_or_else(|| damaged("it has no core"))?;
        let [low, high] = report.params.range();
        if !(model.shape() == scaling.shape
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
