//! The natural sizes of a model's settings on one design.

use ndarray::{Array2, ArrayRef2, Axis};

use super::Design;
use super::least_squares::LeastSquares;
use super::outputs::Outputs;
use crate::backend::cpu::Cpu;
use crate::backend::{Backend, ModeView, Refinement, Spectra, roots};
use crate::data::Loss;
use crate::error::Result;

/// Real features are collinear, so terms that are free carry `1e-6 |w|^2`, unless the fit is raw.
pub(super) const FREE_RIDGE: f64 = 2e-6;
/// A step this many times the largest curvature holds the own weights at zero.
pub(super) const RIGID: f64 = 1e9;

pub(super) struct Scales {
    /// Minus the loss's gradient in the own weights at zero, once the shared part is fitted.
    pub pull: Array2<f64>,
    /// The loss's typical and largest curvature.
    pub curvature: f64,
    pub largest_curvature: f64,
    /// The norm of the own weights under a ridge of the typical curvature.
    pub norm: f64,
}

impl Scales {
    /// Also aims `solver` at the targets. A classifier is sized up by least squares on its labels,
    /// which is near enough for the top of a path.
    pub fn measure<B: Backend>(
        backend: &B,
        design: &Design,
        outputs: &Outputs<B>,
        solver: &mut LeastSquares<B>,
    ) -> Result<Self> {
        let (space, len) = (design.row_space(backend)?, design.tasks() * design.width());
        let mut own = backend.zeros(len);
        outputs.moments(
            backend,
            &outputs.targets,
            &mut backend.zeros(design.targets.len()),
            &mut own,
        );
        solver.aim(backend, &own);
        let mut solve = |step: f64| {
            backend.fill(&mut own, 0.0);
            solver.solve(backend, step, [FREE_RIDGE; 2], &mut own);
            Ok::<_, crate::Error>(
                design
                    .weights_from(backend.read_wide(&own)?, Vec::new())
                    .own,
            )
        };
        let rigid = RIGID * space.largest_curvature();
        let (slope, curvature) = match design.loss {
            Loss::Squared => (1.0, 1.0),
            Loss::Poisson => (1.0, design.mean_count()),
            _ => (0.35, 0.08),
        };
        let norm = solve(space.mean_curvature())?
            .iter()
            .map(|weight| weight * weight)
            .sum::<f64>()
            .sqrt()
            * slope
            / curvature;
        let pull = solve(rigid)? * rigid * slope;
        backend.fill(&mut solver.shared, 0.0);
        Ok(Self {
            pull,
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

/// The largest singular value of each unfolding of the weights, seen as a tensor of `shape`.
pub(super) fn operator_norms(
    weights: &Array2<f64>,
    shape: &[usize],
    modes: usize,
) -> Result<Vec<f64>> {
    let (cpu, values) = (
        Cpu::<f64>::new(),
        weights.iter().copied().collect::<Vec<f64>>(),
    );
    let mut spectra = Spectra::new(
        &cpu,
        (0..modes)
            .map(|mode| ModeView::of(shape, mode).short_layout())
            .collect(),
    );
    spectra.measure(&cpu, &vec![&values; modes], Refinement::Exact);
    roots(
        spectra
            .eigen
            .groups
            .iter()
            .map(|group| spectra.eigen.values[group.value_offset])
            .collect(),
    )
}
