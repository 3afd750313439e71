//! The file of an imputer.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use crate::api::{Imputer, Report};
use crate::data::Standardiser;
use crate::error::Result;
use crate::io::container::{Container, WITH_KINDS, damaged};
use crate::model::completion::{CompletionParams, Form, Gaussians};
use crate::table::Imputed;

const FORMAT: &str = "imputer";

#[derive(Serialize, Deserialize)]
struct Header {
    scalings: Vec<Standardiser>,
    report: Report<CompletionParams>,
    /// Before version 5, each column was one variable.
    #[serde(default)]
    columns: Option<Vec<Imputed>>,
}

fn take_gaussians(container: &mut Container, part: usize) -> Result<Option<Gaussians>> {
    let name = |array: &str| format!("{array}_{part}");
    let Some::<Array2<f64>>(moments) = container.take_optional(&name("moments"))? else {
        return Ok(None);
    };
    let form = match container.take_optional(&name("loadings"))? {
        Some(loadings) => Form::Factors {
            loadings,
            noise: container.take(&name("noise"))?,
        },
        None => Form::Mixtures {
            weights: container.take(&name("weights"))?,
            means: container.take(&name("means"))?,
            covariances: container.take(&name("covariances"))?,
        },
    };
    let moments = moments.into_raw_vec_and_offset().0.as_chunks().0.to_vec();
    Ok(Some(Gaussians { moments, form }))
}

impl Imputer {
    /// The imputer as the bytes of a safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut container = Container::default();
        container.least_version = WITH_KINDS;
        container.put("scores", &Array1::from(self.scores.clone()));
        for (part, (_, gaussians)) in self.parts.iter().enumerate() {
            let (Some(Gaussians { moments, form }), name) =
                (gaussians, |array: &str| format!("{array}_{part}"))
            else {
                continue;
            };
            container.put(&name("moments"), &Array2::from(moments.clone()));
            match form {
                Form::Mixtures {
                    weights,
                    means,
                    covariances,
                } => {
                    container.put(&name("weights"), weights);
                    container.put(&name("means"), means);
                    container.put(&name("covariances"), covariances);
                }
                Form::Factors { loadings, noise } => {
                    container.put(&name("loadings"), loadings);
                    container.put(&name("noise"), noise);
                }
            }
        }
        let scalings = self.parts.iter().map(|part| part.0.clone()).collect();
        container.encode(
            FORMAT,
            &Header {
                scalings,
                report: self.report.clone(),
                columns: Some(self.columns.clone()),
            },
        )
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
            },
            mut container,
        ) = Container::decode(bytes, FORMAT)?;
        let part = |(at, scaling)| Ok((scaling, take_gaussians(&mut container, at)?));
        let parts: Vec<(Standardiser, _)> = scalings
            .into_iter()
            .enumerate()
            .map(part)
            .collect::<Result<_>>()?;
        let agrees = |(scaling, gaussians): &(Standardiser, Option<Gaussians>)| {
            matches!(scaling.shape[..], [_, width] if width > 0 && scaling.shape == parts[0].0.shape
                && scaling.is_consistent()
                && gaussians.as_ref().is_none_or(|fit| fit.is_consistent(width)))
        };
        let [low, high] = report.params.range();
        if !(parts.len() == report.params.parts().len() && parts.iter().all(agrees) && low <= high)
        {
            return Err(damaged("its parts disagree in shape"));
        }
        let width = parts[0].0.shape[1];
        let columns = columns.unwrap_or_else(|| (0..width).map(Imputed::real).collect());
        if columns
            .iter()
            .any(|column| column.first.saturating_add(column.encoding.width()) > width)
        {
            return Err(damaged("its columns and its parts disagree"));
        }
        let scores: Array1<f64> = container.take("scores")?;
        Ok(Self {
            parts,
            scores: scores.to_vec(),
            columns,
            report,
        })
    }
}
