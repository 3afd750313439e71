//! The names of the completion methods, and the settings that they take between them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::{Center, GapKind, Preparation, Schema, Transform, choice};
use crate::error::{Error, Result};

choice! {
    /// The structure that fills in a tensor. `W_(n)` is the mode-n unfolding and `|.|_tr` the sum of
    /// singular values.
    #[derive(Default)]
    Penalty as "penalty" {
        /// The one, or the blend, with the least error on held-out observations.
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
        /// The squared Laplacian along the ordered modes, in their real coordinates: interpolation.
        Smooth = "smooth",
        /// `W = 0`, which leaves the offset alone.
        None = "none",
        /// Each slice of mode 0 is a draw from a learned Gaussian, or from a mixture of them.
        Gaussian = "gaussian",
        /// Series in time that follow a learned vector autoregression.
        Autoregressive = "autoregressive",
        /// Patches that look alike share a learned covariance: for pictures, video and fields.
        Patches = "patches",
        /// A sum of `rank` outer products: one least-squares fit, or the mean of draws. Not convex.
        Cp = "cp",
        /// A network that learns to restore hidden entries of rows or of series: curved relations.
        Network = "network",
    }
}

impl Penalty {
    /// The simplest that holds the whole tensor. It serves where nothing can be validated.
    pub(crate) const PLAIN: Self = Self::Trace;
    /// The penalty of a [`Factored`](crate::Factored) model.
    pub(crate) const FACTORED: Self = Self::Tucker;
    /// The penalty of a [`CpModel`](crate::CpModel), which gives factors unless another is named.
    pub(crate) const COMPONENTS: Self = Self::Cp;
    /// The distribution of independent rows, and that of series. They give draws, and predict a reading without it.
    pub(crate) const OF_ROWS: Self = Self::Gaussian;
    pub(crate) const OF_SERIES: Self = Self::Autoregressive;
    /// The penalty that learns curves, at the cost of one long training.
    pub(crate) const CURVED: Self = Self::Network;
    /// The penalty that adds nothing to its offset.
    pub(crate) const OFFSET_ALONE: Self = Self::None;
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
    /// Whether a rank above its mode's size is lowered to that, and not refused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cap_ranks: bool,
    /// Whether some observations may be grossly wrong.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub robust: bool,
    /// The weight of a robust fit's sparse errors, relative to lambda.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mu: Option<f64>,
    /// The offset. A named penalty defaults to the mean, but a least-squares `cp` to none.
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
    /// The modes along which neighbours are alike, for [`Penalty::Gradient`], [`Penalty::Smooth`] and
    /// [`Penalty::Patches`], which follows motion along the first of three.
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
    /// The least value of the result, where there is no greatest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    /// The greatest value of the result, where there is no least.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<f64>,
    /// Whether fills keep to what the observations show: not negative if none is, constant if all
    /// are, and within a limit that they pile up on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub natural_bounds: bool,
    /// The mode whose slices `natural_bounds` judges apart, if there is no `scale_by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds_by: Option<usize>,
    /// The scale of each slice of `scale_by`, or one for all. Unlike `transform`, each is passed
    /// over where it is undefined.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transforms: Vec<Option<Transform>>,
    /// Multiplies each standardised slice of `scale_by`, so that noisy ones count for less.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slice_weights: Vec<f64>,
    /// A mode and a number of indices. The offset gains each fibre's mean at each phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<[usize; 2]>,
    /// For [`Penalty::Smooth`]: the weight of each mode's second difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stiffness: Option<Vec<f64>>,
    /// For [`Penalty::Smooth`]: the weight of the first differences. High tension draws straight lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tension: Option<f64>,
    /// The components of `cp`; or the factors that columns or series share under `gaussian` and
    /// `autoregressive`, where as many as there are columns leave the covariance full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// For `cp`: whether no loading may be negative. It makes the fit one of least squares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonnegative: Option<bool>,
    /// With `nonnegative`: the only modes that it constrains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonnegative_modes: Option<Vec<usize>>,
    /// For `cp`: the draws that are averaged, or 0 for one least-squares fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draws: Option<usize>,
    /// For the draws of `cp`: whether each label's loadings follow its side features, if it has any. They do
    /// unless validation finds better.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side: Option<bool>,
    /// Whether they follow which cells the label was observed in. They do only if validation finds that better.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<bool>,
    /// The Gaussians in the mixture of `gaussian`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<usize>,
    /// For `autoregressive`: the steps back that a series depends on, rising.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lags: Option<Vec<usize>>,
    /// For `autoregressive` and `network`: the mode of time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_mode: Option<usize>,
    /// For those two: a mode whose slices are independent, and follow one model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_mode: Option<usize>,
    /// For `network`: the units in each hidden layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// For `network`: the networks that are averaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<usize>,
    /// For `patches`: a patch's usual size along each of the ordered modes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Vec<usize>>,
    /// For `patches`: the number of sweeps. Each takes more groups if there are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sweeps: Option<usize>,
    /// For a table: the least and greatest fill in the columns so named, in place of
    /// `natural_bounds`. `None` leaves an end open.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub column_bounds: BTreeMap<String, [Option<f64>; 2]>,
    /// For a table: how it is read. It is passed over for a table with other columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Box<Schema>>,
    /// The parts of a blend, the heaviest first. The settings above are that part's, and if they are
    /// changed, they are fitted alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blend: Vec<Part>,
}

/// One completion in a blend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Part {
    /// Its share of a fill, in the kinds of gap and the slices that have no weights of their own.
    pub weight: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) except: Vec<Exception>,
    /// Its settings.
    pub params: CompletionParams,
}

/// A part's weight in one kind of gap, and perhaps only in one slice. Later ones override earlier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exception {
    pub gap: GapKind,
    /// A mode and an index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slice: Option<[usize; 2]>,
    pub weight: f64,
}

impl CompletionParams {
    pub(crate) fn range(&self) -> [f64; 2] {
        let [low, high] = self.bounds.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        [
            self.at_least.map_or(low, |limit| limit.max(low)),
            self.at_most.map_or(high, |limit| limit.min(high)),
        ]
    }

    /// JSON has no infinity, so half-open `bounds` move to `at_least` and `at_most`. Only a user gives such
    /// bounds, so they switch off those that `auto` chose.
    pub(crate) fn split_open_bounds(&mut self) {
        let is_open = |&mut [low, high]: &mut [f64; 2]| {
            low < high && (low.is_infinite() || high.is_infinite())
        };
        if let Some(ends) = self.bounds.take_if(is_open) {
            [self.at_least, self.at_most] = ends.map(|end| end.is_finite().then_some(end));
            (self.natural_bounds, self.bounds_by) = (false, None);
            for part in &mut self.blend {
                (part.params.natural_bounds, part.params.bounds_by) = (false, None);
            }
        }
    }

    pub(crate) fn preparation(&self) -> Preparation {
        Preparation {
            transform: self.transform,
            scale_by: self.scale_by,
            transforms: self.transforms.clone(),
            slice_weights: self.slice_weights.clone(),
            natural_bounds: self.natural_bounds,
            bounds_by: self.bounds_by,
            column_bounds: self.column_bounds.clone(),
            period: self.period,
            center: self.center.unwrap_or(Center::Mean),
            shrinkage: self.shrinkage.unwrap_or(1.0),
        }
    }
}

pub(super) fn check_mode_weights(
    name: &'static str,
    weights: Option<&[f64]>,
    order: usize,
) -> Result<()> {
    let Some(weights) = weights else {
        return Ok(());
    };
    let valid = weights
        .iter()
        .all(|weight| weight.is_finite() && *weight >= 0.0);
    if weights.len() != order || !valid || weights.iter().sum::<f64>() == 0.0 {
        let allowed = format!("{order} numbers, none negative and not all 0");
        return Err(Error::argument(name, format!("{weights:?}"), allowed));
    }
    Ok(())
}
