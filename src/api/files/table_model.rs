//! The file of a table's model.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::parts;
use crate::api::{Report, TableModel};
use crate::data::Standardiser;
use crate::error::Result;
use crate::io::container::{Container, WITH_NETWORKS, damaged};
use crate::io::write_model;
use crate::model::completion::CompletionParams;
use crate::table::Remembered;

const FORMAT: &str = "table";

#[derive(Serialize, Deserialize)]
struct Header {
    scalings: Vec<Standardiser>,
    report: Report<CompletionParams>,
    table: Remembered,
}

impl TableModel {
    /// The model as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container::default();
        container.least_version = WITH_NETWORKS;
        let header = Header {
            scalings: parts::put(&mut container, &self.parts),
            report: self.report.clone(),
            table: self.remembered.clone(),
        };
        container.encode(FORMAT, &header)
    }

    /// Reads what any release's [`TableModel::to_bytes`] gave.
    ///
    /// # Errors
    /// If the bytes are damaged, or of another kind of file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (
            Header {
                scalings,
                report,
                table,
            },
            mut container,
        ) = Container::decode(bytes, FORMAT)?;
        if report.params.schema.is_none() {
            return Err(damaged("it has no schema"));
        }
        Ok(Self {
            parts: parts::take(&mut container, scalings, &report.params)?.into(),
            remembered: table,
            report,
        })
    }

    /// Writes the model. The path keeps what it had unless all of it is written.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads a saved model.
    ///
    /// # Errors
    /// If the file cannot be read, or as for [`TableModel::from_bytes`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }
}
