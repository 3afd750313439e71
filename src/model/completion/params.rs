//! The settings of a completion.

use serde::{Deserialize, Serialize};

use crate::data::{Center, Observations, Transform, choice};
use crate::error::{Error, Result, require, require_non_negative, require_positive};

choice! {
    /// The structure that fills in a tensor. `W_(n)` is the mode-n unfolding and `|.|_tr` the sum of
    /// singular values.
    #[derive(Default)]
    Penalty as "penalty" {
        /// The one with the least error on held-out observations.
        #[default]
        Auto = "auto",
        /// The mean of `|W_(n)|_tr`: low rank in every mode.
        Trace = "trace",
        /// The mean of the convex envelopes of the unfoldings' ranks on a ball of radius `alpha`.
        Envelope = "envelope",
        /// The least `sum |Wn_(n)|_tr / sqrt(I_n)` over `W = W0 + W1 + ...`: low rank in some modes.
        Latent = "latent",
        /// As `Trace`, sparing the largest `ceil(theta I_n)` values of each mode. Not convex.
        Truncated = "truncated",
        /// The trace norms of the slices, after a cosine transform along the other modes.
        Tubal = "tubal",
        /// The mean of `Tubal` over the differences along each ordered mode: low rank and smooth.
        Gradient = "gradient",
        /// A small core times a factor for each mode, with a ridge on all. Not convex.
        Tucker = "tucker",
    }
}

/// The settings that define a completion. One that is `None` is chosen by validation where the
/// penalty needs it. As JSON, the keys are the command's flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub struct CompletionParams {
    /// The penalty.
    pub penalty: Penalty,
    /// The penalty's weight. Zero asks for an exact fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lambda: Option<f64>,
    /// The radius of [`Penalty::Envelope`], in the data's units.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    /// The share of each mode that [`Penalty::Truncated`] spares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub theta: Option<f64>,
    /// The core's shape for [`Penalty::Tucker`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Vec<usize>>,
    /// Whether some observations may be grossly wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub robust: bool,
    /// The weight of a robust fit's sparse errors, relative to lambda.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mu: Option<f64>,
    /// The offset. A named penalty defaults to the mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub center: Option<Center>,
    /// The ridge on the effects of [`Center::Effects`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shrinkage: Option<f64>,
    /// Weights of the unfoldings, in place of `1 / N`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode_weights: Option<Vec<f64>>,
    /// The two modes of a slice, for [`Penalty::Tubal`] and [`Penalty::Gradient`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slice_modes: Option<[usize; 2]>,
    /// The modes along which neighbours are alike, for [`Penalty::Gradient`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ordered_modes: Option<Vec<usize>>,
    /// The mode whose slices are each standardised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale_by: Option<usize>,
    /// The scale on which to fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
    /// The least and greatest value of the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<[f64; 2]>,
}

impl CompletionParams {
    pub(crate) fn range(&self) -> [f64; 2] {
        self.bounds.unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
    }

    /// Whether the penalty can honour every setting given.
    pub(crate) fn admits(&self, penalty: Penalty) -> Result<()> {
        use Penalty::{Auto, Envelope, Gradient, Trace, Truncated, Tubal, Tucker};
        let uses: [(&str, bool, &[Penalty]); 6] = [
            ("alpha", self.alpha.is_some(), &[Envelope]),
            ("theta", self.theta.is_some(), &[Truncated]),
            ("ranks", self.ranks.is_some(), &[Tucker]),
            (
                "mode-weights",
                self.mode_weights.is_some(),
                &[Trace, Envelope, Truncated],
            ),
            (
                "slice-modes",
                self.slice_modes.is_some(),
                &[Tubal, Gradient],
            ),
            (
                "ordered-modes",
                self.ordered_modes.is_some(),
                &[Tubal, Gradient],
            ),
        ];
        match uses
            .iter()
            .find(|(_, given, users)| *given && penalty != Auto && !users.contains(&penalty))
        {
            Some((name, _, users)) => {
                let users: Vec<String> = users.iter().map(Penalty::to_string).collect();
                Err(Error::argument(
                    "penalty",
                    penalty,
                    format!("{} to use {name}", users.join(" or ")),
                ))
            }
            None if self.robust && penalty == Tucker => Err(Error::argument(
                "penalty",
                penalty,
                "another for a robust fit",
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn check(&self, seen: &Observations) -> Result<()> {
        self.admits(self.penalty)?;
        require_non_negative("lambda", self.lambda)?;
        require_positive("alpha", self.alpha)?;
        require_positive("mu", self.mu)?;
        require_positive("shrinkage", self.shrinkage)?;
        require("theta", self.theta, "from 0 to below 1", |theta| {
            (0.0..1.0).contains(&theta)
        })?;
        let effects = self.center.map_or(self.penalty == Penalty::Auto, |center| {
            center == Center::Effects
        });
        if let Some(shrinkage) = self.shrinkage.filter(|_| !effects) {
            return Err(Error::argument(
                "shrinkage",
                shrinkage,
                "left out unless center is effects",
            ));
        }
        if let Some(mu) = self.mu.filter(|_| !self.robust) {
            return Err(Error::argument(
                "mu",
                mu,
                "left out unless the fit is robust",
            ));
        }
        if let Some(bounds) = self
            .bounds
            .filter(|[low, high]| !(low.is_finite() && high.is_finite() && low <= high))
        {
            return Err(Error::argument(
                "bounds",
                format!("{bounds:?}"),
                "two finite numbers, the lower first",
            ));
        }
        let order = seen.shape().len();
        let modes = [
            ("slice-modes", self.slice_modes.map(Vec::from)),
            ("ordered-modes", self.ordered_modes.clone()),
            ("scale-by", self.scale_by.map(|mode| vec![mode])),
        ];
        for (name, modes) in modes {
            let Some(modes) = modes else { continue };
            if modes.is_empty()
                || modes
                    .iter()
                    .enumerate()
                    .any(|(at, &mode)| mode >= order || modes[..at].contains(&mode))
            {
                return Err(Error::argument(
                    name,
                    format!("{modes:?}"),
                    format!("among the modes 0 to {}, without repeats", order - 1),
                ));
            }
        }
        if let Some(weights) = &self.mode_weights {
            let valid = weights
                .iter()
                .all(|weight| weight.is_finite() && *weight >= 0.0);
            if weights.len() != order || !valid || weights.iter().sum::<f64>() == 0.0 {
                return Err(Error::argument(
                    "mode-weights",
                    format!("{weights:?}"),
                    format!("{order} numbers, none negative and not all 0"),
                ));
            }
        }
        self.ranks.as_ref().map_or(Ok(()), |ranks| {
            crate::model::tucker::check_ranks(ranks, seen.shape(), |mode| seen.mode_name(mode))
        })
    }
}
