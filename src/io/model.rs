//! The file of a multi-task model.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::container::{Container, damaged};
use crate::api::{Model, Report};
use crate::data::{Encoder, TaskIndex};
use crate::error::Result;
use crate::model::multitask::{FeatureMap, KernelMap, MultiTaskParams, Weights};

const FORMAT: &str = "multitask";

#[derive(Serialize, Deserialize)]
struct Header {
    encoder: Encoder,
    tasks: TaskIndex,
    rows: Vec<usize>,
    fitted: usize,
    report: Report<MultiTaskParams>,
}

impl Model {
    /// The model as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container::default();
        container.put("own", &self.weights.own);
        container.put("shared", &self.weights.shared);
        self.atoms
            .iter()
            .for_each(|atoms| container.put("atoms", atoms));
        self.tucker
            .iter()
            .for_each(|tucker| container.put_tucker(tucker));
        if let Some(kernel) = &self.features.kernel {
            container.put("landmarks", &kernel.landmarks);
            container.put("projection", &kernel.projection);
        }
        let header = Header {
            encoder: self.features.encoder.clone(),
            tasks: self.task_index.clone(),
            rows: self.rows.clone(),
            fitted: self.fitted,
            report: self.report.clone(),
        };
        container.encode(FORMAT, &header)
    }

    /// Reads what any release's [`Model::to_bytes`] gave.
    ///
    /// # Errors
    /// If the bytes are cut short, damaged or of another kind.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (
            Header {
                encoder,
                tasks,
                rows,
                fitted,
                report,
            },
            mut container,
        ) = Container::decode(bytes, FORMAT)?;
        let kernel = match container.take_optional("landmarks")? {
            Some(landmarks) => Some(KernelMap {
                bandwidth: report.params.bandwidth,
                degree: report.params.degree.unwrap_or(2),
                landmarks,
                projection: container.take("projection")?,
            }),
            None => None,
        };
        let model = Self {
            features: FeatureMap {
                encoder,
                kernel,
                intercept: !report.params.raw,
            },
            weights: Weights {
                own: container.take("own")?,
                shared: container.take("shared")?,
            },
            atoms: container.take_optional("atoms")?,
            tucker: container.take_tucker()?,
            task_index: tasks,
            rows,
            fitted,
            report,
        };
        if model.is_consistent() {
            Ok(model)
        } else {
            Err(damaged("its parts disagree in shape"))
        }
    }

    fn is_consistent(&self) -> bool {
        let (encoder, tasks, width) = (
            &self.features.encoder,
            self.task_index.members.len(),
            self.features.width(),
        );
        let kernel_fits = |kernel: &KernelMap| {
            kernel.landmarks.dim() == (kernel.projection.ncols(), encoder.width())
                && !kernel.projection.is_empty()
        };
        self.report.params.model.method().is_some()
            && encoder.is_consistent()
            && self.task_index.is_consistent()
            && (
                self.weights.own.dim(),
                self.weights.shared.len(),
                self.rows.len(),
            ) == ((tasks, width), width, tasks)
            && width > 0
            && (1..=tasks).contains(&self.fitted)
            && (self.task_index.grid.is_none()
                || self.task_index.shape().iter().product::<usize>() == self.fitted)
            && self.features.kernel.iter().all(kernel_fits)
            && self.atoms.iter().all(|atoms| {
                atoms.nrows() > 0 && atoms.ncols() == width && self.features.kernel.is_none()
            })
            && self
                .tucker
                .iter()
                .all(|tucker| tucker.shape() == [self.task_index.shape(), vec![width]].concat())
    }

    /// Writes the model, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        super::atomic::write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or as for [`Model::from_bytes`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }
}
