//! The prior of one mode's rows, in the sampler: a Gaussian whose mean is a linear map of each row's features
//! (Simm et al. 2017). Each group of features has a ridge, which is drawn too.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{ChiSquared, StandardNormal};

use super::{Cells, Pattern, pattern};
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Inversion, Outputs, Systems};
use crate::error::Result;

/// The diagonal of the prior scatter matrix of a mode's rows.
const PRIOR_SCATTER: f64 = 0.03;
/// A ridge's prior adds one weight of this squared size, so that useless features still explain about 0.1%.
const PRIOR_SQUARE: f64 = 0.1;

/// What a mode's prior may follow.
#[derive(Clone, Default)]
pub(crate) struct Features {
    /// Tables with a row for each index.
    pub sides: Vec<Array2<f64>>,
    pub has_pattern: bool,
}

pub(super) struct Regression {
    /// A constant, and then the side features, for every index.
    pub given: Array2<f64>,
    pub pattern: Option<Pattern>,
    /// The side features and then the pattern's, for the indices in use, less their `centres`.
    pub centred: Array2<f64>,
    centres: Array1<f64>,
    gram: Array2<f64>,
    /// Each group's columns, their mean square summed over those, and its ridge per unit of that.
    groups: Vec<(Range<usize>, f64, f64)>,
}

/// One draw of a prior.
#[derive(Clone)]
pub(super) struct Prior {
    pub precision: Array2<f64>,
    /// The precision times the mean of an average row.
    pub pull: Array1<f64>,
    /// Features by a row's entries.
    pub link: Array2<f64>,
}

/// `R`, with `R' R` the inverse.
pub(super) fn inverse_root(matrix: ArrayView2<f64>) -> Array2<f64> {
    let (order, cpu) = (matrix.nrows(), Cpu::<f64>::new());
    let mut root = vec![0.0; order * order];
    if order > 0 {
        let outputs = Outputs::inverses(&mut root, Inversion::Root);
        cpu.solve(
            &Systems::uniform(&cpu, 1, order),
            &Vec::from_iter(matrix.iter().copied()),
            outputs,
        );
    }
    Array2::from_shape_vec((order, order), root).expect("the shape is the array's")
}

pub(super) fn chi_squared(random: &mut ChaCha8Rng, degrees: usize) -> f64 {
    random.sample(ChiSquared::new(degrees as f64).expect("the degrees are positive"))
}

/// Also returns the features of the indices in use, less what the `given` ones predict of them. So an index that was
/// never seen loses nothing by having zeros.
fn find_pattern<B: Backend>(
    backend: &B,
    cells: &Cells,
    mode: usize,
    given: &Array2<f64>,
) -> Result<Option<(Pattern, Array2<f64>)>> {
    let stacked = pattern::directions(backend, cells, mode)?;
    if stacked.is_empty() {
        return Ok(None);
    }
    let (mut rest, zeros) = (stacked.view(), Array1::zeros(stacked.ncols()));
    let of_mode = |(other, &size): (usize, &usize)| {
        let rows;
        (rows, rest) = rest.split_at(Axis(0), size);
        cells.places.spread(other, rows, &zeros)
    };
    let directions = Vec::from_iter(cells.sizes.iter().enumerate().map(of_mode));
    let features = pattern::features(cells, mode, &directions);
    // The ridge is that of one row, and spares the constant.
    let ridges = Array1::from_shape_fn(given.ncols(), |at| f64::from(at > 0));
    let root = inverse_root((given.t().dot(given) + Array2::from_diag(&ridges)).view());
    let expected = root.t().dot(&root.dot(&given.t().dot(&features)));
    let departures = features - given.dot(&expected);
    Ok(Some((
        Pattern {
            directions,
            expected,
        },
        departures,
    )))
}

impl Regression {
    pub fn new<B: Backend>(
        backend: &B,
        cells: &Cells,
        mode: usize,
        features: &Features,
    ) -> Result<Self> {
        let ones = Array2::ones((cells.places.of_mode(mode).len(), 1));
        let tables = Vec::from_iter(
            [&ones]
                .into_iter()
                .chain(&features.sides)
                .map(|table| table.view()),
        );
        let given = concatenate(Axis(1), &tables).expect("the rows agree");
        let used = given.select(Axis(0), &cells.places.used(mode));
        let found = features
            .has_pattern
            .then(|| find_pattern(backend, cells, mode, &used));
        let (pattern, departures) = found.transpose()?.flatten().unzip();
        let mut widths = Vec::from_iter(features.sides.iter().map(Array2::ncols));
        let mut centred = used.slice_move(s![.., 1..]);
        if let Some(departures) = departures {
            widths.extend([departures.ncols() - 1, 1]);
            centred = concatenate![Axis(1), centred, departures];
        }
        let centres = centred.sum_axis(Axis(0)) / centred.nrows() as f64;
        centred -= &centres;
        let (gram, mut end) = (centred.t().dot(&centred), 0);
        let group = |width: usize| {
            end += width;
            let square = gram.diag().slice(s![end - width..end]).sum() / centred.nrows() as f64;
            // Features that are the same in every row keep weights of about 0.
            (
                end - width..end,
                if square > 1e-12 { square } else { 1e12 },
                1.0,
            )
        };
        Ok(Self {
            groups: widths.into_iter().map(group).collect(),
            given,
            pattern,
            centred,
            centres,
            gram,
        })
    }

    /// `moments` are the rows' Gram matrix, then their sum, and then their products with the features. It draws
    /// the precision (Wishart, by Bartlett's factor), and given that the mean and the link.
    pub fn draw(&mut self, moments: &Array2<f64>, random: &mut ChaCha8Rng) -> Prior {
        let (width, rows) = (moments.ncols(), self.centred.nrows());
        let (mean, count) = (&moments.row(width) / rows as f64, rows as f64);
        let mut curvature = self.gram.clone();
        for (columns, square, ridge) in &self.groups {
            let mut diagonal = curvature.diag_mut().slice_move(s![columns.clone()]);
            diagonal += square * ridge;
        }
        let link_root = inverse_root(curvature.view());
        let halfway = link_root.dot(&moments.slice(s![width + 1.., ..]));
        let scatter = Array2::from_shape_fn((width, width), |(i, j)| {
            moments[[i, j]] - count * mean[i] * mean[j] + if i == j { PRIOR_SCATTER } else { 0.0 }
        }) - halfway.t().dot(&halfway);
        let bartlett = Array2::from_shape_fn((width, width), |(i, j)| match j.cmp(&i) {
            std::cmp::Ordering::Less => random.sample(StandardNormal),
            std::cmp::Ordering::Equal => chi_squared(random, rows + width + 1 - i).sqrt(),
            std::cmp::Ordering::Greater => 0.0,
        });
        let half = inverse_root(scatter.view()).t().dot(&bartlett);
        let precision = half.dot(&half.t());
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        let pull = precision.dot(&mean)
            + half.dot(&Array1::from_shape_simple_fn(width, &mut normal)) / count.sqrt();
        let noise = Array2::from_shape_simple_fn(halfway.dim(), normal)
            .dot(&inverse_root(precision.view()));
        let link = link_root.t().dot(&(halfway + noise));
        for (columns, square, ridge) in &mut self.groups {
            let weights = link.slice(s![columns.clone(), ..]);
            let size = *square * weights.dot(&half).pow2().sum();
            *ridge = chi_squared(random, weights.len() + 1) / (PRIOR_SQUARE + size);
        }
        Prior {
            precision,
            pull,
            link,
        }
    }

    /// The link of a constant and the uncentred features, for rows that have this `mean`.
    pub fn uncentred(&self, prior: &Prior, mean: Array1<f64>) -> Array2<f64> {
        let constant = mean - self.centres.dot(&prior.link);
        concatenate![Axis(0), constant.insert_axis(Axis(0)), prior.link]
    }
}
