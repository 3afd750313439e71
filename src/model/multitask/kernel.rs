//! A kernel as explicit features.
//!
//! With landmarks `Z` and `k(Z, Z) = V' diag(e) V`, the features `diag(e)^(-1/2) V k(Z, x)` have the
//! kernel as their inner product on the landmarks. When every training row is a landmark, a linear
//! model on them is exactly the kernel model, for every loss and every quadratic penalty on tasks.
//! With more rows than landmarks it is Nystrom's approximation.

use ndarray::{Array2, ArrayView2, Axis, concatenate};
use rand::seq::SliceRandom;

use super::held_out_rows::Picks;
use super::{Kernel, MultiTaskParams, TaskRecipe};
use crate::backend::{Backend, Eigen, Entrywise, Matrices, Product, Refinement};
use crate::data::{epsilon, generator};
use crate::error::{Result, require};
use crate::model::{Climb, Ladder, Parameter, Scale, Scaled};

/// The rows whose distances give the median.
const MEDIAN_ROWS: usize = 400;
/// The rows that are mapped at a time.
const BAND: usize = 4096;

/// The methods that can work on a kernel's features list this parameter.
pub(super) const KERNEL: Parameter<MultiTaskParams> = Parameter::new("kernel", &[]);
/// Its natural size is the median distance between rows.
pub(crate) const BANDWIDTH: Scaled<MultiTaskParams> = Scaled {
    name: "bandwidth",
    given: |params| params.bandwidth,
    neutral: 1.0,
};
/// The most rows that span a kernel's features (Nystrom): in the final fit, and more cheaply in a trial.
pub(crate) const LANDMARKS: usize = 3072;
pub(crate) const TRIAL_LANDMARKS: usize = 600;
const BANDWIDTHS: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
const DEGREES: [u32; 4] = [1, 2, 3, 4];

pub(super) fn check_ranges(given: &MultiTaskParams) -> Result<()> {
    require(
        "bandwidth",
        given.bandwidth,
        "above 0, with the gaussian kernel",
        |width| width > 0.0 && given.kernel == Some(Kernel::Gaussian),
    )?;
    let allowed = "from 1 to 10, with the polynomial kernel";
    require("degree", given.degree.map(f64::from), allowed, |degree| {
        (1.0..=10.0).contains(&degree) && given.kernel == Some(Kernel::Polynomial)
    })
}

/// The candidates for the kernel's bandwidth or degree, if that was left out.
pub(crate) fn ladder(recipe: &TaskRecipe) -> Option<Ladder<MultiTaskParams>> {
    let (params, climb) = (
        &recipe.params,
        Climb::Outwards {
            first: 2,
            patience: 1,
        },
    );
    match params.kernel? {
        Kernel::Gaussian if params.bandwidth.is_none() => {
            Ladder::of_multiples(recipe, climb, &BANDWIDTH, BANDWIDTHS)
        }
        Kernel::Polynomial if params.degree.is_none() => Ladder::extending(
            recipe,
            climb,
            DEGREES.map(f64::from),
            1.0..=10.0,
            |recipe, degree| recipe.params.degree = Some(degree as u32),
        ),
        Kernel::Linear | Kernel::Gaussian | Kernel::Polynomial => None,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct KernelMap {
    /// The Gaussian's bandwidth, or else the polynomial's degree.
    pub bandwidth: Option<f64>,
    pub degree: u32,
    pub landmarks: Array2<f64>,
    /// A row for each feature, and a column for each landmark.
    pub projection: Array2<f64>,
}

fn median_distance(rows: ArrayView2<f64>) -> f64 {
    let some = rows.slice_axis(Axis(0), (..rows.nrows().min(MEDIAN_ROWS)).into());
    let distance = |(a, b): (usize, usize)| {
        some.row(a)
            .iter()
            .zip(some.row(b))
            .map(|(a, b)| (a - b).powi(2))
            .sum::<f64>()
            .sqrt()
    };
    let mut distances: Vec<f64> = (0..some.nrows())
        .flat_map(|a| (0..a).map(move |b| (a, b)))
        .map(distance)
        .collect();
    distances.sort_by(f64::total_cmp);
    distances.get(distances.len() / 2).copied().unwrap_or(1.0)
}

impl KernelMap {
    /// Returns the map, and whether the rows were too many for it to be exact.
    pub fn fit<B: Backend>(
        backend: &B,
        rows: ArrayView2<f64>,
        recipe: &TaskRecipe,
        most: usize,
    ) -> Result<(Self, bool)> {
        let mut distinct: Vec<usize> = (0..rows.nrows()).collect();
        distinct.sort_by(|&a, &b| {
            rows.row(a)
                .iter()
                .partial_cmp(rows.row(b))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        distinct.dedup_by(|a, b| rows.row(*a) == rows.row(*b));
        distinct.shuffle(&mut generator(0, 0));
        let landmarks = rows.select(Axis(0), &distinct[..distinct.len().min(most)]);
        let count = landmarks.nrows();
        let bandwidth = (recipe.params.kernel == Some(Kernel::Gaussian)).then(|| {
            let natural = median_distance(landmarks.view());
            recipe
                .amount(&BANDWIDTH)
                .in_solver_units(Scale { unit: 1.0, natural })
        });
        let mut map = Self {
            bandwidth,
            degree: recipe.params.degree.unwrap_or(2),
            landmarks,
            projection: Array2::zeros((0, count)),
        };

        let mut eigen = Eigen::new(backend, &[(1, count)]);
        let square = Matrices::one(count, count);
        backend.restride(
            square,
            &map.against_landmarks(backend, map.landmarks.view()),
            eigen.groups[0].matrices(),
            &mut eigen.matrices,
        );
        backend.decompose(&mut eigen, Refinement::Exact);
        let values = crate::backend::roots(backend.read_wide(&eigen.values)?)?;
        let rank = values
            .partition_point(|&root| root > (10.0 * epsilon::<B::Real>()).sqrt() * values[0])
            .max(1);
        let basis = backend.read_wide(&eigen.basis)?;
        map.projection = Array2::from_shape_fn((rank, count), |(feature, landmark)| {
            basis[feature * count + landmark] / values[feature]
        });
        Ok((map, distinct.len() > most))
    }

    /// Appends two columns, so that the kernel's argument is one matrix product.
    fn widened(&self, rows: ArrayView2<f64>, norm_column: usize) -> Vec<f64> {
        let scaled = &rows / self.bandwidth.unwrap_or(1.0);
        let mut extra = Array2::ones((rows.nrows(), 2));
        match self.bandwidth {
            Some(_) => extra
                .column_mut(norm_column)
                .assign(&scaled.map_axis(Axis(1), |row| -0.5 * row.dot(&row))),
            None => extra.column_mut(0).fill(0.0),
        }
        concatenate(Axis(1), &[scaled.view(), extra.view()])
            .expect("the rows agree")
            .iter()
            .copied()
            .collect()
    }

    fn against_landmarks<B: Backend>(&self, backend: &B, rows: ArrayView2<f64>) -> B::Array {
        let (count, width) = (self.landmarks.nrows(), rows.ncols() + 2);
        let left = backend.upload_wide(self.widened(rows, 0));
        let right = backend.upload_wide(self.widened(self.landmarks.view(), 1));
        let mut values = backend.zeros(rows.nrows() * count);
        backend.product(
            &Product::packed(
                Matrices::one(rows.nrows(), width),
                Matrices::one(count, width).transposed(),
            ),
            &left,
            &right,
            &mut values,
        );
        backend.entrywise(
            if self.bandwidth.is_some() {
                Entrywise::Exp
            } else {
                Entrywise::Power(self.degree)
            },
            &mut values,
            &[],
            None,
        );
        values
    }

    fn features<B: Backend>(
        &self,
        backend: &B,
        projection: &B::Array,
        rows: ArrayView2<f64>,
        spare: usize,
    ) -> B::Array {
        let ((rank, count), len) = (self.projection.dim(), rows.nrows());
        let mut out = backend.zeros(len * (rank + spare));
        let target = Matrices::one(len, rank + spare).columns(0..rank);
        let product = Product::new(
            Matrices::one(len, count),
            Matrices::one(rank, count).transposed(),
            target,
        );
        backend.product(
            &product,
            &self.against_landmarks(backend, rows),
            projection,
            &mut out,
        );
        out
    }

    /// The inner product of each row's features with each row of `weights` that it `picks`. The features
    /// never leave the backend.
    pub fn predict<B: Backend>(
        &self,
        backend: &B,
        rows: ArrayView2<f64>,
        weights: ArrayView2<f64>,
        picks: ArrayView2<usize>,
    ) -> Result<Array2<f64>> {
        let [projection, sent] =
            [self.projection.view(), weights].map(|matrix| backend.upload_view(matrix));
        let score = |(band, picks): (ArrayView2<f64>, ArrayView2<usize>)| {
            let pair = |((row, _), &task)| [row, task];
            let pairs: Vec<[usize; 2]> = picks.indexed_iter().map(pair).collect();
            let features = self.features(backend, &projection, band, 0);
            Picks::new(backend, features, weights.ncols(), &pairs).predict(backend, &sent)
        };
        let bands = rows
            .axis_chunks_iter(Axis(0), BAND)
            .zip(picks.axis_chunks_iter(Axis(0), BAND));
        let scores = bands.map(score).collect::<Result<Vec<_>>>()?.concat();
        Ok(Array2::from_shape_vec(picks.dim(), scores).expect("the shape is the array's"))
    }

    /// The features of each row, with `spare` more columns of zeros.
    pub fn apply<B: Backend>(
        &self,
        backend: &B,
        rows: ArrayView2<f64>,
        spare: usize,
    ) -> Result<Array2<f64>> {
        let (rank, mut features) = (self.projection.nrows(), Vec::new());
        let projection = backend.upload_view(self.projection.view());
        for band in rows.axis_chunks_iter(Axis(0), BAND) {
            features.extend(backend.read_wide(&self.features(
                backend,
                &projection,
                band,
                spare,
            ))?);
        }
        Ok(
            Array2::from_shape_vec((rows.nrows(), rank + spare), features)
                .expect("the shape is the array's"),
        )
    }
}
