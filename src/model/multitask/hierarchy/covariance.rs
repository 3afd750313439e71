//! Learns a covariance from the posterior of the effects that it generated.
//!
//! In coordinates where it is the identity, let `V` be the scatter of the posterior means, and `G`
//! the sum of how far the data shrank each posterior's covariance. The likelihood is stationary where
//! `V = G`. The step `(G^-1 V)^(1/2)` on its root is MacKay's for one variance, and EM's where the
//! effects are well known. Unlike EM it does not slow as a variance nears 0.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis};

use crate::backend::host;

/// The most that one step multiplies a variance by, or divides it by.
const LONGEST_STEP: f64 = 100.0;
/// Where the data determines fewer effects than this, a variance is as good as 0.
const FEWEST_DETERMINED: f64 = 0.1;
const ANCHORING_ROWS: f64 = 5.0;

/// A symmetric matrix by its eigenvectors, for taking functions of it.
pub(super) struct Spectrum {
    pub values: Vec<f64>,
    vectors: Array2<f64>,
}

impl Spectrum {
    pub fn of(matrix: &Array2<f64>) -> Self {
        let is_diagonal = matrix
            .indexed_iter()
            .all(|((row, col), &entry)| row == col || entry == 0.0);
        let (values, vectors) = match is_diagonal {
            true => (matrix.diag().to_vec(), Array2::eye(matrix.nrows())),
            false => host::eigenvectors((matrix + &matrix.t()) / 2.0),
        };
        Self { values, vectors }
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Array2<f64> {
        let gains: Array1<f64> = self.values.iter().map(|&value| function(value)).collect();
        self.vectors
            .t()
            .dot(&(gains.insert_axis(Axis(1)) * &self.vectors))
    }
}

/// A covariance, with what each iteration needs of it.
#[derive(Clone)]
pub(super) struct Prior {
    pub covariance: Array2<f64>,
    pub precision: Array2<f64>,
    pub root: Array2<f64>,
    inverse_root: Array2<f64>,
    pub log_determinant: f64,
}

/// Bounds on a covariance's eigenvalues. Each is at least `least`, and at least `share` of the largest.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub least: f64,
    pub share: f64,
    pub most: f64,
}

/// Sums over the levels of a term.
pub(super) struct Scatter {
    pub levels: f64,
    /// The sum of the outer products of the posterior means.
    pub means: Array2<f64>,
    /// The sum of the posterior covariances.
    pub covariances: Array2<f64>,
}

/// The family of covariances to which a step is restricted.
#[derive(Clone)]
pub(super) enum Shape {
    /// One variance for so many intercepts, and one for all other effects.
    Spherical(usize),
    /// One variance for each run of so many effects, which are one feature's.
    Diagonal(usize),
    /// A full covariance, shrunk to a target as if by `nu` more levels.
    Shrunk { nu: f64, target: Array2<f64> },
    /// As `Shrunk`, with the current [`Prior::sphere`] as the target.
    Levelled { nu: f64, intercepts: usize },
}

impl Prior {
    pub fn new(covariance: &Array2<f64>, bounds: Bounds) -> Self {
        let mut spectrum = Spectrum::of(covariance);
        let largest = spectrum.values.iter().copied().fold(0.0, f64::max);
        let least = bounds.least.max(bounds.share * largest);
        spectrum
            .values
            .iter_mut()
            .for_each(|value| *value = value.min(bounds.most).max(least));
        Self {
            covariance: spectrum.map(|value| value),
            precision: spectrum.map(f64::recip),
            root: spectrum.map(f64::sqrt),
            inverse_root: spectrum.map(|value| value.sqrt().recip()),
            log_determinant: spectrum.values.iter().map(|value| value.ln()).sum(),
        }
    }

    /// A first guess, for a target of about unit variance.
    pub fn first(size: usize, intercepts: usize, bounds: Bounds) -> Self {
        let slopes = 0.2 * intercepts as f64 / size as f64;
        let variances =
            Array1::from_shape_fn(size, |at| if at < intercepts { 0.1 } else { slopes });
        Self::new(&Array2::from_diag(&variances), bounds)
    }

    fn whitened(&self, matrix: &Array2<f64>) -> Array2<f64> {
        self.inverse_root.dot(matrix).dot(&self.inverse_root)
    }

    /// The spherical covariance under which it is likeliest: the harmonic mean, for the intercepts and for the rest.
    pub fn sphere(&self, intercepts: usize) -> Array2<f64> {
        let size = self.root.nrows();
        let level = |part: Range<usize>| {
            let block = self
                .covariance
                .slice(ndarray::s![part.clone(), part.clone()])
                .to_owned();
            let precision: f64 = Spectrum::of(&block)
                .values
                .iter()
                .map(|value| value.max(f64::MIN_POSITIVE).recip())
                .sum();
            std::iter::repeat_n(part.len() as f64 / precision, part.len())
        };
        Array2::from_diag(
            &level(0..intercepts)
                .chain(level(intercepts..size))
                .collect::<Array1<f64>>(),
        )
    }

    /// `G`, whose trace counts the effects that the data determines.
    pub fn determined(&self, scatter: &Scatter) -> Array2<f64> {
        Array2::eye(self.root.nrows()) * scatter.levels - self.whitened(&scatter.covariances)
    }

    /// The log likelihood's gradient in the covariance.
    pub fn gradient(&self, scatter: &Scatter) -> Array2<f64> {
        let excess = self.whitened(&scatter.means) - self.determined(scatter);
        self.whitened(&excess) / 2.0
    }

    /// Relative changes in the covariance that the data determines. One that is not free changes only in size.
    pub fn directions(&self, scatter: &Scatter, shape: &Shape) -> Vec<Array2<f64>> {
        let seen = Spectrum::of(&self.determined(scatter));
        let axes = seen.vectors.dot(&self.root);
        let kept =
            Vec::from_iter((0..axes.nrows()).filter(|&at| seen.values[at] > FEWEST_DETERMINED));
        if !matches!(shape, Shape::Shrunk { nu, .. } if *nu == 0.0) {
            return Vec::from_iter((!kept.is_empty()).then(|| self.covariance.clone()));
        }
        let pair = |[first, second]: [usize; 2]| {
            let product = &axes.row(first).insert_axis(Axis(1)) * &axes.row(second);
            (&product + &product.t()) / 2.0
        };
        let pairs = (0..kept.len()).flat_map(|at| (0..=at).map(move |other| [at, other]));
        pairs
            .map(|places| pair(places.map(|at| kept[at])))
            .collect()
    }

    /// The next covariance, and its relative change in the directions that the data determines.
    pub fn step(&self, scatter: &Scatter, shape: &Shape, bounds: Bounds) -> (Self, f64) {
        let (size, tiny) = (self.root.nrows(), 1e-9 * scatter.levels.max(1.0));
        let bounded = |ratio: f64| ratio.clamp(LONGEST_STEP.recip(), LONGEST_STEP);
        let determined = self.determined(scatter);
        let by_parts = |parts: Vec<Range<usize>>| {
            let means = self.whitened(&scatter.means);
            let ratio = |part: Range<usize>| {
                let trace =
                    |matrix: &Array2<f64>| part.clone().map(|at| matrix[[at, at]]).sum::<f64>();
                std::iter::repeat_n(
                    bounded(trace(&means) / trace(&determined).max(tiny)).sqrt(),
                    part.len(),
                )
            };
            Array2::from_diag(&parts.into_iter().flat_map(ratio).collect::<Array1<f64>>())
        };
        let stretch = match shape {
            &Shape::Levelled { nu, intercepts } => {
                return self.step(
                    scatter,
                    &Shape::Shrunk {
                        nu,
                        target: self.sphere(intercepts),
                    },
                    bounds,
                );
            }
            &Shape::Spherical(intercepts) => by_parts(vec![0..intercepts, intercepts..size]),
            &Shape::Diagonal(each) => by_parts(
                (0..size)
                    .step_by(each)
                    .map(|first| first..first + each)
                    .collect(),
            ),
            Shape::Shrunk { nu, target } => {
                let means = self.whitened(&(&scatter.means + target * *nu));
                let seen = Spectrum::of(&(&determined + Array2::eye(size) * *nu));
                let [root, inverse] =
                    [0.5, -0.5].map(|power| seen.map(|value| value.max(tiny).powf(power)));
                let ratios = Spectrum::of(&inverse.dot(&means).dot(&inverse));
                inverse
                    .dot(&ratios.map(|ratio| bounded(ratio).sqrt()))
                    .dot(&root)
            }
        };
        let root = self.root.dot(&stretch);
        let next = Self::new(&root.dot(&root.t()), bounds);
        let moved = determined.dot(&(self.whitened(&next.covariance) - Array2::<f64>::eye(size)));
        let change = (&moved * &moved.t()).sum().abs() / determined.pow2().sum().max(1.0);
        (next, change.sqrt())
    }
}

impl Bounds {
    /// The bounds that machine precision `epsilon` can resolve, beside noise of variance `dispersion`.
    pub fn of(epsilon: f64, dispersion: f64) -> Self {
        Self {
            least: (100.0 * epsilon).max(1e-9) * dispersion,
            share: (100.0 * epsilon).max(1e-9),
            most: f64::INFINITY,
        }
    }

    /// The least variance of the noise, over the target's.
    pub fn least_noise(epsilon: f64) -> f64 {
        (100.0 * epsilon).max(1e-8)
    }
}

/// The noise's next variance, from its sum of squares and its residual degrees of freedom.
///
/// Where tasks have fewer rows than features, a full covariance can absorb all the noise. So the
/// estimate is shrunk to `anchor`, the variance under a spherical covariance, as if by a few more rows.
pub(super) fn noise(squares: f64, spare_rows: f64, anchor: Option<f64>) -> f64 {
    let held = anchor.map_or(0.0, |_| ANCHORING_ROWS);
    (squares + held * anchor.unwrap_or(0.0)) / (spare_rows.max(1e-6) + held)
}
