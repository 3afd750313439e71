//! The file of a multi-task model.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::hierarchy;
use crate::api::model::{AdaptedTask, Fit, Hierarchies, Penalised};
use crate::api::{Effect, Model, Report};
use crate::data::{Derivation, Encoder, Loss, TaskIndex};
use crate::error::Result;
use crate::io::container::{Container, WITH_HIERARCHIES, WITH_KINDS, WITH_NETWORKS, damaged};
use crate::io::write_model;
use crate::model::multitask::network::Network;
use crate::model::multitask::{
    ErrorScale, FeatureMap, Fitter, HeldOutErrors, KernelMap, MultiTaskParams, Weights,
};

const FORMAT: &str = "multitask";
const LAYERS: [&str; 3] = ["first_layer", "second_layer", "last_layer"];

#[derive(Serialize, Deserialize)]
struct Header {
    encoder: Encoder,
    tasks: TaskIndex,
    rows: Vec<usize>,
    fitted: usize,
    report: Report<MultiTaskParams>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exposure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trials: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    errors: Option<Vec<HeldOutErrors>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    adapted: Vec<AdaptedTask>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hierarchy: Option<hierarchy::Header>,
    #[serde(default, skip_serializing_if = "Derivation::is_empty")]
    derivation: Derivation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    network: Option<Box<Network>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scales: Option<Vec<ErrorScale>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    signs: Vec<i8>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    effects: Vec<Effect>,
}

impl Model {
    /// The model as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container::default();
        let mut header = Header {
            encoder: self.features.encoder.clone(),
            tasks: self.task_index.clone(),
            rows: self.rows.clone(),
            fitted: self.fitted,
            report: self.report.clone(),
            exposure: self.exposure.clone(),
            trials: self.trials.clone(),
            errors: None,
            adapted: Vec::new(),
            hierarchy: None,
            derivation: self.derivation.clone(),
            network: self.network.clone(),
            scales: self.scales.clone(),
            signs: self.signs.clone(),
            effects: self.effects.clone(),
        };
        for (layer, name) in self
            .network
            .iter()
            .flat_map(|network| &network.layers)
            .zip(LAYERS)
        {
            container.put(name, layer);
        }
        match &self.fit {
            Fit::NetworkAlone => {}
            Fit::Hierarchical(fit) => header.hierarchy = Some(hierarchy::put(&mut container, fit)),
            Fit::Penalised(fit) => {
                container.put("own", &fit.weights.specific);
                container.put("shared", &fit.weights.shared);
                fit.atoms
                    .iter()
                    .for_each(|atoms| container.put("atoms", atoms));
                fit.tucker
                    .iter()
                    .for_each(|tucker| container.put_tucker(tucker));
                (header.errors, header.adapted) = (fit.errors.clone(), fit.adapted.clone());
            }
        }
        if let Some(kernel) = &self.features.kernel {
            container.put("landmarks", &kernel.landmarks);
            container.put("projection", &kernel.projection);
        }
        if header.hierarchy.is_some()
            || self.loss() == Loss::Poisson
            || self.report.params.weighting.is_some()
        {
            container.least_version = WITH_HIERARCHIES;
        }
        let encoder = &self.features.encoder;
        if !encoder.codes.is_empty() || !encoder.as_given.is_empty() {
            container.least_version = WITH_KINDS;
        }
        let is_by_class = header
            .hierarchy
            .as_ref()
            .is_some_and(hierarchy::Header::is_by_class);
        if self.network.is_some()
            || !self.derivation.is_empty()
            || self.report.params.likelihood.is_some()
            || is_by_class
        {
            container.least_version = WITH_NETWORKS;
        }
        container.encode(FORMAT, &header)
    }

    /// Reads what any release's [`Model::to_bytes`] gave.
    ///
    /// # Errors
    /// If the bytes are cut short, damaged or of another kind.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (mut header, mut container) = Container::decode::<Header>(bytes, FORMAT)?;
        for (layer, name) in header
            .network
            .iter_mut()
            .flat_map(|network| &mut network.layers)
            .zip(LAYERS)
        {
            *layer = container.take(name)?;
        }
        let params = &header.report.params;
        let kernel = match container.take_optional("landmarks")? {
            Some(landmarks) => Some(KernelMap {
                bandwidth: params.bandwidth,
                degree: params.degree.unwrap_or(2),
                landmarks,
                projection: container.take("projection")?,
            }),
            None => None,
        };
        let model = Self {
            features: FeatureMap {
                encoder: header.encoder,
                kernel,
                intercept: !params.raw,
            },
            fit: match header.hierarchy {
                Some(stored) => {
                    Fit::Hierarchical(Box::new(hierarchy::take(&mut container, stored)?))
                }
                None if header.network.is_some() && params.blend.is_empty() => Fit::NetworkAlone,
                None => Fit::Penalised(Box::new(Penalised {
                    weights: Weights {
                        specific: container.take("own")?,
                        shared: container.take("shared")?,
                    },
                    atoms: container.take_optional("atoms")?,
                    tucker: container.take_tucker()?,
                    errors: header.errors,
                    adapted: header.adapted,
                })),
            },
            task_index: header.tasks,
            rows: header.rows,
            fitted: header.fitted,
            exposure: header.exposure,
            trials: header.trials,
            derivation: header.derivation,
            network: header.network,
            scales: header.scales,
            signs: header.signs,
            effects: header.effects,
            report: header.report,
        };
        if model.is_consistent() {
            Ok(model)
        } else {
            Err(damaged("its parts disagree in shape"))
        }
    }

    fn is_consistent(&self) -> bool {
        let (params, tasks) = (&self.report.params, self.task_index.members.len());
        let has_its_classes =
            |(_, labels): &(String, Option<Vec<String>>)| match labels.as_ref().map(Vec::len) {
                None => !params.loss.is_classifier(),
                Some(count) => {
                    (count == 2 && params.loss.is_classifier())
                        || (count > 2 && params.loss == Loss::Multinomial)
                }
            };
        self.features.encoder.is_consistent()
            && self
                .derivation
                .products
                .iter()
                .all(|products| products.is_consistent())
            && self.task_index.is_consistent()
            && self.task_index.targets.iter().all(has_its_classes)
            && params.admits(params.model).is_ok()
            && self.rows.len() == tasks
            && (1..=tasks).contains(&self.fitted)
            && self.scales.iter().all(|scales| {
                scales.len() == self.task_index.targets.len()
                    && scales.iter().all(ErrorScale::is_consistent)
            })
            && self.network.iter().all(|network| {
                network.is_consistent(params.loss, &self.task_index.forecast_counts(params.loss))
            })
            && params.blend.len()
                == if self.network.is_some() && !matches!(self.fit, Fit::NetworkAlone) {
                    2
                } else {
                    0
                }
            && match (
                params.model.method().map(|method| method.fitter()),
                &self.fit,
            ) {
                (Some(Fitter::Penalised(_)), Fit::Penalised(fit)) => self.holds_weights(fit),
                (Some(Fitter::Hierarchical(_)), Fit::Hierarchical(fit)) => {
                    self.holds_hierarchies(fit)
                }
                (Some(Fitter::Network), Fit::NetworkAlone) => true,
                _ => false,
            }
    }

    fn holds_weights(&self, fit: &Penalised) -> bool {
        let (index, width, kernel) = (
            &self.task_index,
            self.features.width(),
            &self.features.kernel,
        );
        let kernel_fits = |kernel: &KernelMap| {
            kernel.landmarks.dim() == (kernel.projection.ncols(), self.features.encoder.width())
                && !kernel.projection.is_empty()
        };
        let is_valid = |adapted: &AdaptedTask| {
            adapted.task < self.rows.len()
                && adapted.start.len() == width
                && adapted.rows.iter().all(|row| row.0.len() == width)
        };
        (fit.weights.specific.dim(), fit.weights.shared.len()) == ((self.rows.len(), width), width)
            && width > 0
            && (index.grid.is_none() || index.shape().iter().product::<usize>() == self.fitted)
            && kernel.iter().all(kernel_fits)
            && fit
                .atoms
                .iter()
                .all(|atoms| atoms.nrows() > 0 && atoms.ncols() == width && kernel.is_none())
            && fit
                .tucker
                .iter()
                .all(|tucker| tucker.shape() == [index.shape(), vec![width]].concat())
            && fit.errors.iter().all(|all| {
                all.len() == index.targets.len()
                    && all.iter().all(|errors| !errors.quantiles.is_empty())
            })
            && fit.adapted.iter().all(is_valid)
    }

    fn holds_hierarchies(&self, fit: &Hierarchies) -> bool {
        let (targets, width) = (&self.task_index.targets, self.features.width());
        let labels: Vec<usize> = self.label_columns().map(|column| column.1.len()).collect();
        let classes = targets.iter().map(|target| target.1.as_ref().map(Vec::len));
        self.features.kernel.is_none()
            && fit.fits.len() == targets.len()
            && fit
                .fits
                .iter()
                .zip(classes)
                .all(|(model, classes)| model.is_consistent(width, classes, &labels))
            && fit
                .adapted
                .iter()
                .all(|adapted| adapted.is_consistent(width, &labels, targets.len()))
    }

    /// Writes the model, whole or not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads a model that any release has saved.
    ///
    /// # Errors
    /// If the file cannot be read, or as for [`Model::from_bytes`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(&std::fs::read(path)?)
    }
}
