//! The file of an imputer.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::parts;
use crate::api::{Device, Imputer, Report};
use crate::data::Standardiser;
use crate::error::Result;
use crate::io::container::{Container, WITH_NETWORKS, damaged};
use crate::model::completion::CompletionParams;
use crate::model::completion::imputation::Calibration;
use crate::table::Imputed;

const FORMAT: &str = "imputer";

#[derive(Serialize, Deserialize)]
struct Header {
    scalings: Vec<Standardiser>,
    report: Report<CompletionParams>,
    /// Before version 5, each column was one variable.
    #[serde(default)]
    columns: Option<Vec<Imputed>>,
    /// Before version 6, draws had no calibration, and nothing was known to be missing.
    #[serde(default)]
    calibration: Calibration,
    #[serde(default)]
    observed: Vec<f64>,
}

impl Imputer {
    /// The imputer as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container::default();
        container.least_version = WITH_NETWORKS;
        container.put("scores", &Array1::from(self.scores.clone()));
        let header = Header {
            scalings: parts::put(&mut container, &self.parts),
            report: self.report.clone(),
            columns: Some(self.columns.clone()),
            calibration: self.calibration.clone(),
            observed: self.observed.clone(),
        };
        container.encode(FORMAT, &header)
    }

    /// Reads an imputer that any release has written.
    ///
    /// # Errors
    /// If the bytes are damaged, or of another kind of file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (
            Header {
                scalings,
                report,
                columns,
                calibration,
                mut observed,
            },
            mut container,
        ) = Container::decode(bytes, FORMAT)?;
        let parts = parts::take(&mut container, scalings, &report.params)?;
        let [_, width @ 1..=usize::MAX] = parts[0].0.shape[..] else {
            return Err(damaged("its parts disagree in shape"));
        };
        let columns = columns.unwrap_or_else(|| (0..width).map(Imputed::real).collect());
        if columns
            .iter()
            .any(|column| column.first.saturating_add(column.encoding.width()) > width)
        {
            return Err(damaged("its columns and its parts disagree"));
        }
        observed.resize(width, 1.0);
        let scores: Array1<f64> = container.take("scores")?;
        let imputer = Self {
            parts,
            scores: scores.to_vec(),
            calibration,
            observed,
            columns,
            report,
        };
        // Each method checks its arrays as it uses them.
        imputer.fill(
            &Device::cpu(),
            Array2::from_elem((1, imputer.width()), f64::NAN).view(),
        )?;
        Ok(imputer)
    }
}
