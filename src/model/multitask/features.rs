//! Maps a table's row to its feature vector: encoding, an optional kernel, and the intercept.

use ndarray::{Array2, s};

use super::KernelMap;
use crate::backend::{Engine, on_engine};
use crate::data::{Encoder, SparseEncoding, Tasks};
use crate::error::Result;

/// The value of the last feature, whose weight is a task's intercept. At 2 the intercept is
/// penalised less than a slope, which measured best.
const CONSTANT: f64 = 2.0;

#[derive(Clone, Debug)]
pub(crate) struct FeatureMap {
    pub encoder: Encoder,
    pub kernel: Option<KernelMap>,
    pub intercept: bool,
}

impl FeatureMap {
    pub fn width(&self) -> usize {
        self.kernel
            .as_ref()
            .map_or(self.encoder.width(), |kernel| kernel.projection.nrows())
            + usize::from(self.intercept)
    }

    pub fn constant(&self) -> Option<f64> {
        self.intercept.then_some(CONSTANT)
    }

    /// The inner product of each row's features with each row of `weights` that it `picks`.
    pub fn predict(
        &self,
        engine: &Engine,
        (table, rows): (&Tasks, &[usize]),
        weights: &Array2<f64>,
        picks: &Array2<usize>,
        warnings: &mut Vec<String>,
    ) -> Result<Array2<f64>> {
        if let Some(sparse) = self.apply_sparsely(table, rows, warnings)? {
            let product = sparse.times(weights);
            return Ok(Array2::from_shape_fn(picks.dim(), |(row, target)| {
                product([row, picks[[row, target]]])
            }));
        }
        let Some(kernel) = &self.kernel else {
            let features = self.apply(engine, table, rows, warnings)?;
            let score = |(row, target)| features.row(row).dot(&weights.row(picks[[row, target]]));
            return Ok(Array2::from_shape_fn(picks.dim(), score));
        };
        let encoded = self.encoder.encode(table, rows, 0, warnings)?;
        let rank = kernel.projection.nrows();
        let slopes = weights.slice(s![.., ..rank]);
        let mut scores = on_engine!(engine, |backend| kernel.predict(
            &backend,
            encoded.view(),
            slopes,
            picks.view()
        ))?;
        if self.intercept {
            scores.zip_mut_with(picks, |score, &pick| {
                *score += CONSTANT * weights[[pick, rank]]
            });
        }
        Ok(scores)
    }

    /// `None` if the table is dense, or a kernel makes it so.
    fn apply_sparsely(
        &self,
        table: &Tasks,
        rows: &[usize],
        warnings: &mut Vec<String>,
    ) -> Result<Option<SparseEncoding>> {
        if !table.features.is_sparse() || self.kernel.is_some() {
            return Ok(None);
        }
        let mut sparse =
            self.encoder
                .encode_sparsely(table, rows, usize::from(self.intercept), warnings)?;
        if self.intercept {
            sparse.common[self.width() - 1] = CONSTANT;
        }
        Ok(Some(sparse))
    }

    /// The dense features, or else rows of no columns and the sparse features.
    pub fn apply_as_stored(
        &self,
        engine: &Engine,
        table: &Tasks,
        rows: &[usize],
        warnings: &mut Vec<String>,
    ) -> Result<(Array2<f64>, Option<SparseEncoding>)> {
        Ok(match self.apply_sparsely(table, rows, warnings)? {
            Some(sparse) => (Array2::zeros((rows.len(), 0)), Some(sparse)),
            None => (self.apply(engine, table, rows, warnings)?, None),
        })
    }

    pub fn apply(
        &self,
        engine: &Engine,
        table: &Tasks,
        rows: &[usize],
        warnings: &mut Vec<String>,
    ) -> Result<Array2<f64>> {
        let spare = usize::from(self.intercept);
        let numbers = rows.len() as f64 * self.width() as f64;
        Engine::Cpu64.admit(
            || {
                format!(
                    "a table of {} rows and {} encoded features",
                    rows.len(),
                    self.width()
                )
            },
            numbers,
            numbers,
        )?;
        let mut features = match &self.kernel {
            None => self.encoder.encode(table, rows, spare, warnings)?,
            Some(kernel) => on_engine!(engine, |backend| kernel.apply(
                &backend,
                self.encoder.encode(table, rows, 0, warnings)?.view(),
                spare
            ))?,
        };
        if self.intercept {
            features.column_mut(self.width() - 1).fill(CONSTANT);
        }
        Ok(features)
    }
}
