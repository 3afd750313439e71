//! The file of a CP completion.

use std::path::Path;
use std::sync::Arc;

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::factored::Header as Completion;
use crate::api::CpModel;
use crate::error::Result;
use crate::io::container::{Container, WITH_CP, damaged};
use crate::io::write_model;
use crate::model::Decomposition;
use crate::model::cp::{Cp, CpFit};

const FORMAT: &str = "cp";

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    completion: Completion,
    draws: usize,
    noise: f64,
}

impl CpModel {
    /// Writes the model as safetensors, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (fit, mut container) = (self.fit(), Container::default());
        container.least_version = WITH_CP;
        container.put("weights", &fit.model.weights);
        for (mode, factor) in fit.model.factors.iter().enumerate() {
            container.put(&format!("factor_{mode}"), factor);
        }
        let header = Header {
            completion: Completion {
                scaling: self.standardiser.clone(),
                modes: self.labels.clone(),
                report: self.report.clone(),
            },
            draws: fit.draws,
            noise: fit.noise,
        };
        write_model(path.as_ref(), &container.encode(FORMAT, &header))
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or is damaged or of another kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (
            Header {
                completion,
                draws,
                noise,
            },
            mut container,
        ) = Container::decode(&std::fs::read(path)?, FORMAT)?;
        let weights: Array1<f64> = container.take("weights")?;
        let factors = (0..completion.scaling.shape.len())
            .map(|mode| container.take(&format!("factor_{mode}")));
        let factors: Vec<Array2<f64>> = factors.collect::<Result<_>>()?;
        let (components, model) = (weights.len(), Cp { weights, factors });
        completion.check(&model.shape())?;
        let is_valid = components > 0 && components.is_multiple_of(draws.max(1)) && noise >= 0.0;
        if !is_valid
            || model
                .factors
                .iter()
                .any(|factor| factor.ncols() != components)
        {
            return Err(damaged("its weights, factors and draws disagree"));
        }
        let Completion {
            scaling,
            modes,
            mut report,
        } = completion;
        let fitted = Decomposition::Cp(CpFit {
            model,
            rank: report.params.rank.unwrap_or(components),
            draws,
            noise,
            squares: 0.0,
            penalty: 0.0,
            soundness: None,
        });
        report.factors = fitted.factors(&modes, scaling.spread)?;
        Ok(Self {
            fitted: Arc::new(fitted),
            standardiser: scaling,
            labels: modes,
            report,
        })
    }
}
