//! The file of a Tucker completion.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::{Factored, Report};
use crate::data::{Indexer, Standardiser};
use crate::error::Result;
use crate::io::container::{Container, damaged};
use crate::io::write_model;
use crate::model::completion::CompletionParams;

const FORMAT: &str = "completion";

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub scaling: Standardiser,
    pub modes: Vec<(String, Vec<String>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub report: Report<CompletionParams>,
}

impl Header {
    /// Fails unless the header agrees with the `shape` of the factors.
    pub fn check(&self, shape: &[usize]) -> Result<()> {
        let [low, high] = self.report.params.range();
        let suits = shape == self.scaling.shape && self.scaling.is_consistent();
        match suits && Indexer::checked(shape).is_ok() && low <= high {
            true => Ok(()),
            false => Err(damaged("its parts disagree in shape")),
        }
    }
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
            value: self.value_name.clone(),
            report: self.report.clone(),
        };
        write_model(path.as_ref(), &container.encode(FORMAT, &header))
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or is damaged or of another kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }

    /// As [`Factored::load`], from a file's bytes.
    ///
    /// # Errors
    /// If they are damaged or of another kind.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (header, mut container) = Container::decode::<Header>(bytes, FORMAT)?;
        let model = container
            .take_tucker()?
            .ok_or_else(|| damaged("it has no core"))?;
        header.check(&model.shape())?;
        Ok(Self {
            model,
            standardiser: header.scaling,
            labels: header.modes,
            value_name: header.value,
            report: header.report,
        })
    }
}
