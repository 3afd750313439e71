//! Errors on test data.

use ndarray::{ArrayView, Dimension, Zip};

use crate::data::{Real, format_shape};
use crate::error::{Error, Result};

/// Errors against known values. Every entry, or row and target, counts once, whatever its weight.
/// So does every trial.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The predictions that had a known value.
    pub entries: usize,
    /// The mean squared error of a regression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mse: Option<f64>,
    /// The root mean square error of a regression or a completion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    /// A completion's peak signal-to-noise ratio in dB, unless it is exact or there is no peak.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub psnr: Option<f64>,
    /// The share of a classifier's labels that are right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// The area under the ROC curve, averaged over the tasks that have both classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    /// The mean of minus the logarithm of the right class's probability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<f64>,
    /// The mean Poisson deviance of counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviance: Option<f64>,
}

/// Scores a completion on entries that were hidden from it, a piece at a time.
///
/// ```
/// use modefold::Scorer;
/// use modefold::ndarray::array;
///
/// let (truth, filled) = (array![0.0, 4.0, 10.0], array![0.0, 5.0, 10.0]);
/// let mut scorer = Scorer::default();
/// scorer.add(truth.view(), array![true, false, true].view(), filled.view())?;
/// let score = scorer.score(None).unwrap();
/// assert_eq!((score.rmse, score.psnr), (Some(1.0), Some(20.0)));
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Scorer {
    entries: usize,
    squares: f64,
    /// The least and greatest observation.
    range: Option<[f64; 2]>,
}

impl Scorer {
    /// Notes a value that the completion saw.
    #[inline]
    pub fn observe(&mut self, value: f64) {
        if value.is_finite() {
            let [low, high] = self.range.unwrap_or([value; 2]);
            self.range = Some([low.min(value), high.max(value)]);
        }
    }

    /// Scores one hidden entry, if its truth is finite and it was filled.
    #[inline]
    pub fn compare(&mut self, truth: f64, estimate: f64) {
        if truth.is_finite() && !estimate.is_nan() {
            self.entries += 1;
            self.squares += (estimate - truth).powi(2);
        }
    }

    /// Notes the entries that were `observed`, and scores the others.
    ///
    /// # Errors
    /// If the shapes differ.
    pub fn add<T: Real, D: Dimension>(
        &mut self,
        truth: ArrayView<T, D>,
        observed: ArrayView<bool, D>,
        estimate: ArrayView<T, D>,
    ) -> Result<()> {
        if truth.shape() != observed.shape() || truth.shape() != estimate.shape() {
            let shapes = [truth.shape(), observed.shape(), estimate.shape()]
                .map(format_shape)
                .join(", ");
            return Err(Error::data(format!(
                "the truth, the mask and the estimate differ in shape: {shapes}"
            )));
        }
        Zip::from(truth)
            .and(observed)
            .and(estimate)
            .for_each(|truth, &observed, estimate| match observed {
                true => self.observe(truth.wide()),
                false => self.compare(truth.wide(), estimate.wide()),
            });
        Ok(())
    }

    /// `None` if nothing was compared. PSNR's peak is the width of `bounds`, or else of the observations.
    pub fn score(&self, bounds: Option<[f64; 2]>) -> Option<Score> {
        let rmse = (self.squares / self.entries as f64).sqrt();
        let psnr = bounds
            .or(self.range)
            .map(|[low, high]| 20.0 * ((high - low) / rmse).log10());
        (self.entries > 0).then(|| Score {
            entries: self.entries,
            rmse: Some(rmse),
            psnr: psnr.filter(|psnr| psnr.is_finite()),
            ..Score::default()
        })
    }
}
