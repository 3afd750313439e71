//! The natural sizes of a model's settings on one design.

use ndarray::{ArrayRef2, Axis};

use super::Design;
use super::least_squares::LeastSquares;
use crate::backend::{
    Backend, Entrywise, Matrices, ModeView, Normalised, Product, largest_eigenvalue, roots,
};
use crate::data::{Loss, convert};
use crate::error::Result;

/// Real features are collinear, so terms that are free carry `1e-6 |w|^2`, unless the fit is raw.
pub(super) const FREE_RIDGE: f64 = 2e-6;
/// A step this many times the largest curvature holds the specific weights at zero.
pub(super) const RIGID: f64 = 1e9;

pub(super) struct Scales<B: Backend> {
    /// Minus the loss's gradient in the specific weights at zero, once the shared part is fitted.
    pub descent: B::Array,
    /// The loss's typical and largest curvature.
    pub curvature: f64,
    pub largest_curvature: f64,
    /// The norm of the specific weights under a ridge of the typical curvature.
    pub norm: f64,
}

impl<B: Backend> Scales<B> {
    /// Also sets the targets of `solver`. A classifier's scales come from least squares on its labels,
    /// which is accurate enough for the largest lambda of a path.
    pub fn measure(backend: &B, design: &Design, solver: &mut LeastSquares<B>) -> Result<Self> {
        let (space, len) = (design.row_space(backend)?, design.tasks() * design.width());
        let (outputs, mut specific) = (design.outputs_on(backend)?, backend.zeros(len));
        outputs.moments(
            backend,
            &outputs.targets,
            &mut backend.zeros(design.targets.len()),
            &mut specific,
        );
        solver.set_targets(backend, &specific);
        let mut solve = |step: f64, specific: &mut B::Array| {
            backend.fill(specific, 0.0);
            solver.solve(backend, step, [FREE_RIDGE; 2], specific);
        };
        let rigid = RIGID * space.largest_curvature();
        let (slope, curvature) = match design.loss {
            Loss::Squared => (1.0, 1.0),
            Loss::Poisson => (1.0, design.mean_count()),
            _ => (0.35, 0.08),
        };
        solve(space.mean_curvature(), &mut specific);
        let norm = operator_norms(backend, &specific, &[1, len], 1)?[0] * slope / curvature;
        solve(rigid, &mut specific);
        backend.combine(&mut specific, rigid * slope, &[]);
        backend.fill(&mut solver.shared, 0.0);
        Ok(Self {
            descent: specific,
            curvature: curvature * space.mean_curvature(),
            largest_curvature: curvature * space.largest_curvature(),
            norm: norm.max(1e-9),
        })
    }
}

pub(super) fn column_norms(weights: &ArrayRef2<f64>) -> Vec<f64> {
    weights
        .map_axis(Axis(0), |column| column.dot(&column).sqrt())
        .to_vec()
}

/// The largest singular value of each of the first unfoldings of a tensor.
pub(super) fn operator_norms<B: Backend>(
    backend: &B,
    tensor: &B::Array,
    shape: &[usize],
    modes: usize,
) -> Result<Vec<f64>> {
    if modes == 0 {
        return Ok(Vec::new());
    }
    let scaled = Normalised::of(backend, tensor, [1, shape.iter().product()]);
    let square = |mode: usize| {
        let layout = ModeView::of(shape, mode).short_layout();
        let (n, rows) = (layout.order(), &scaled.rows);
        let mut gram = backend.zeros(n * n);
        backend.product(
            &Product::gram(layout.oriented(), Matrices::one(n, n)),
            rows,
            rows,
            &mut gram,
        );
        backend.duplicate(&largest_eigenvalue(backend, &gram, n), 1)
    };
    let squares: Vec<B::Array> = (0..modes).map(square).collect();
    read_roots(backend, &scaled, &squares)
}

/// The norm of each feature's weights.
pub(super) fn feature_norms<B: Backend>(
    backend: &B,
    tensor: &B::Array,
    shape: &[usize],
) -> Result<Vec<f64>> {
    let (len, width): (usize, _) = (shape.iter().product(), shape[shape.len() - 1]);
    let mut scaled = Normalised::of(backend, tensor, [1, len]);
    let mut squares = backend.zeros(width);
    backend.entrywise(Entrywise::Power(2), &mut scaled.rows, &[], None);
    let summing = Product::packed(
        Matrices::one(1, len / width),
        Matrices::one(len / width, width),
    );
    backend.product(
        &summing,
        &backend.filled(len / width, 1.0),
        &scaled.rows,
        &mut squares,
    );
    read_roots(backend, &scaled, &[squares])
}

/// The roots of squares that were found from `scaled`, in the units of the array that it came from.
fn read_roots<B: Backend>(
    backend: &B,
    scaled: &Normalised<B>,
    squares: &[B::Array],
) -> Result<Vec<f64>> {
    let wanted: Vec<_> = squares.iter().chain([&scaled.magnitudes]).collect();
    let mut read: Vec<f64> = convert(backend.read(&wanted)?.concat());
    let magnitude = read.pop().unwrap_or_default();
    Ok(roots(read)?
        .into_iter()
        .map(|root| root * magnitude)
        .collect())
}
