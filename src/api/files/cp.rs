//! The file of a CP completion.

use std::path::Path;
use std::sync::Arc;

use ndarray::Array1;
use serde::{Deserialize, Serialize};

use super::factored::Header as Completion;
use crate::api::CpModel;
use crate::api::cp_model::Adapted;
use crate::data::SideFeatures;
use crate::error::Result;
use crate::io::container::{Container, WITH_CP, WITH_NETWORKS, damaged};
use crate::io::write_model;
use crate::model::Decomposition;
use crate::model::cp::{Cp, CpFit, Pattern, RowPriors};

const FORMAT: &str = "cp";

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    completion: Completion,
    draws: usize,
    noise: f64,
    /// For each mode, if the model has priors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    priors: Vec<PriorHeader>,
    #[serde(default)]
    adapted: Adapted,
}

#[derive(Serialize, Deserialize)]
struct PriorHeader {
    /// The indices that have no observation.
    unobserved: Vec<usize>,
    sides: Vec<SideFeatures>,
}

fn put_priors(
    container: &mut Container,
    mode: usize,
    priors: &RowPriors,
    sides: &[SideFeatures],
) -> PriorHeader {
    container.least_version = WITH_NETWORKS;
    container.put(&format!("prior_{mode}.links"), &priors.links);
    container.put(&format!("prior_{mode}.precisions"), &priors.precisions);
    if let Some(pattern) = &priors.pattern {
        container.put(&format!("prior_{mode}.expected"), &pattern.expected);
        for (other, directions) in pattern.directions.iter().enumerate() {
            container.put_narrow(&format!("prior_{mode}.directions_{other}"), directions);
        }
    }
    for (at, side) in sides.iter().enumerate() {
        container.put(&format!("prior_{mode}.side_{at}"), &side.rows);
    }
    PriorHeader {
        unobserved: (0..priors.is_observed.len())
            .filter(|&index| !priors.is_observed[index])
            .collect(),
        sides: sides.to_vec(),
    }
}

fn take_priors(
    container: &mut Container,
    shape: &[usize],
    mode: usize,
    mut header: PriorHeader,
) -> Result<(RowPriors, Vec<SideFeatures>)> {
    let mut is_observed = vec![true; shape.get(mode).copied().unwrap_or(0)];
    for index in header.unobserved {
        *is_observed
            .get_mut(index)
            .ok_or_else(|| damaged("a label is outside its shape"))? = false;
    }
    for (at, side) in header.sides.iter_mut().enumerate() {
        side.rows = container.take(&format!("prior_{mode}.side_{at}"))?;
    }
    let pattern = container
        .take_optional(&format!("prior_{mode}.expected"))?
        .map(|expected| {
            let directions = (0..shape.len())
                .map(|other| container.take(&format!("prior_{mode}.directions_{other}")));
            directions.collect::<Result<_>>().map(|directions| Pattern {
                directions,
                expected,
            })
        });
    let priors = RowPriors {
        pattern: pattern.transpose()?,
        links: container.take(&format!("prior_{mode}.links"))?,
        precisions: container.take(&format!("prior_{mode}.precisions"))?,
        is_observed,
    };
    let width: usize = header.sides.iter().map(|side| side.rows.ncols()).sum();
    match header.sides.iter().all(SideFeatures::is_consistent) && width == priors.side_width() {
        true => Ok((priors, header.sides)),
        false => Err(damaged("its side features disagree in shape")),
    }
}

impl CpModel {
    /// The model as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (fit, mut container) = (self.fit(), Container::default());
        container.least_version = WITH_CP;
        container.put("weights", &fit.model.weights);
        for (mode, factor) in fit.model.factors.iter().enumerate() {
            container.put_narrow(&format!("factor_{mode}"), factor);
        }
        let priors = fit.priors.iter().zip(&self.sides).enumerate();
        let header = Header {
            completion: Completion {
                scaling: self.standardiser.clone(),
                modes: self.labels.clone(),
                value: self.value_name.clone(),
                report: self.report.clone(),
            },
            draws: fit.draws,
            noise: fit.noise,
            priors: priors
                .map(|(mode, (priors, sides))| put_priors(&mut container, mode, priors, sides))
                .collect(),
            adapted: self.adapted.clone(),
        };
        container.encode(FORMAT, &header)
    }

    /// Writes the model as safetensors, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or is damaged or of another kind.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }

    /// As [`CpModel::load`], from a file's bytes.
    ///
    /// # Errors
    /// If they are damaged or of another kind.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (header, mut container) = Container::decode::<Header>(bytes, FORMAT)?;
        let Header {
            completion,
            draws,
            noise,
            priors,
            adapted,
        } = header;
        let weights: Array1<f64> = container.take("weights")?;
        let factors = (0..completion.scaling.shape.len())
            .map(|mode| container.take(&format!("factor_{mode}")));
        let model = Cp {
            factors: factors.collect::<Result<_>>()?,
            weights,
        };
        let shape = model.shape();
        completion.check(&shape)?;
        let priors = priors
            .into_iter()
            .enumerate()
            .map(|(mode, header)| take_priors(&mut container, &shape, mode, header));
        let (priors, mut sides): (Vec<_>, Vec<_>) = priors.collect::<Result<_>>()?;
        sides.resize(shape.len(), Vec::new());
        let Completion {
            scaling,
            modes,
            value,
            mut report,
        } = completion;
        let effects = if draws > 0 { shape.len() } else { 0 };
        let fit = CpFit {
            rank: (model.weights.len() / draws.max(1)).saturating_sub(effects),
            model,
            draws,
            noise,
            squares: 0.0,
            penalty: 0.0,
            soundness: None,
            priors,
        };
        let is_within = |(cell, _): &(Vec<usize>, f64)| {
            cell.len() == shape.len() && cell.iter().zip(&shape).all(|(index, size)| index < size)
        };
        if !fit.is_consistent() || !adapted.cells.iter().all(is_within) {
            return Err(damaged("its weights, factors and draws disagree"));
        }
        let fitted = Decomposition::Cp(fit);
        report.factors = fitted.factors(&modes, (&scaling, report.params.constrains(0)))?;
        Ok(Self {
            fitted: Arc::new(fitted),
            standardiser: scaling,
            labels: modes,
            value_name: value,
            sides,
            adapted,
            report,
        })
    }
}
