//! `gradient`: the mean over ordered modes `k` of `tubal(D_k W)`, with `D_k` the forward
//! difference. Wang, Peng, Qin, Wang and Meng 2023.
//!
//! The blocks are the differences, and a copy `V = W` that carries the loss. The solver works
//! on the DCT of `W` along all modes that are ordered or across the slices, where the data step
//! `beta_V I + sum beta_k D_k' D_k` is diagonal. `D_k` is an orthogonal matrix times
//! `diag(2 sin(pi j / 2n))` times the DCT, and a slice's trace norm ignores the orthogonal factor,
//! so a difference within the slices is only a scaling.

use std::f64::consts::PI;

use ndarray::{Array2, s};

use crate::backend::{
    Backend, Engine, Entrywise, Matrices, ModeView, Multiplier, Scaling, on_engine,
};
use crate::error::Result;
use crate::model::Parameter;
use crate::model::completion::admm_path::{self, Plan, Splitting};
use crate::model::completion::cells::ObservedCells;
use crate::model::completion::cosine::{self, Cosine};
use crate::model::completion::extent::Sensitivity;
use crate::model::completion::method::{USUAL, tight_if_small};
use crate::model::completion::slices::{self, slice_modes};
use crate::model::completion::{
    Completing, CompletionMethod, CompletionParams, CompletionPath, CompletionRecipe, Cost, Extent,
    Preprocessing, Structure,
};
use crate::penalty::TraceNorm;
use crate::solver::{Block, Blocks, Problem, Schedule, Stopping, Term, Update};

/// The first threshold, divided by the square root of a slice's longer side.
const THRESHOLD: f64 = 0.19;
/// The start is blurred by `(1 + sum D' D / SHARPNESS)^-2`, over about one entry each way.
const SHARPNESS: f64 = 3.0;
/// Far from any observation, this weight pulls the start to zero.
const LEAST_WEIGHT: f64 = 1e-4;

fn ordered_modes(recipe: &CompletionRecipe) -> &[usize] {
    recipe
        .params
        .ordered_modes
        .as_deref()
        .expect("the recipe was started")
}

#[derive(Default)]
pub(super) struct GradientCompletion;

impl CompletionMethod for GradientCompletion {
    fn parameters(&self) -> &'static [Parameter<CompletionParams>] {
        const { &[slice_modes::<Self>(), Parameter::new("ordered-modes", &[])] }
    }

    fn is_open(&self, given: &CompletionParams, order: usize) -> bool {
        slices::is_open(given, order) || given.ordered_modes.is_none()
    }

    fn start(&self, recipe: &mut CompletionRecipe, data: &Structure) {
        slices::start(&mut recipe.params, data);
        recipe
            .params
            .ordered_modes
            .get_or_insert_with(|| match data.ordered[..] {
                [] => (0..data.shape.len()).collect(),
                _ => data.ordered.clone(),
            });
    }

    /// Differences ignore a constant, so `Uncentred` would change nothing.
    fn preprocessing(&self, _: &CompletionParams) -> &'static [Preprocessing] {
        &[
            Preprocessing::Transform,
            Preprocessing::Offset,
            Preprocessing::Scaling,
        ]
    }

    fn sensitivity(&self, recipe: &CompletionRecipe, extent: &Extent) -> Sensitivity {
        slices::sensitivity(recipe, extent)
    }

    fn cost(&self, recipe: &CompletionRecipe, shape: &[usize], _: usize) -> Cost {
        let ordered = ordered_modes(recipe);
        slices::cost(recipe, shape, ordered.len(), ordered)
    }

    fn admit(&self, engine: &Engine, recipe: &CompletionRecipe, shape: &[usize]) -> Result<()> {
        let ordered = ordered_modes(recipe);
        slices::admit(engine, recipe, shape, 5 * ordered.len() + 9, ordered)
    }

    /// The completed values settle long before the multipliers do.
    fn stopping(&self, _: &CompletionRecipe, cells: usize) -> Stopping {
        tight_if_small(cells, Stopping::new(5e-3, USUAL.max_iterations))
    }

    fn open(&self, engine: &Engine, input: &Completing) -> Result<Box<dyn CompletionPath>> {
        let (modes, layout) = slices::arrange(input.recipe, input.seen.shape());
        let is_ordered = |at: &usize| ordered_modes(input.recipe).contains(&modes.order[*at]);
        let ordered: Vec<usize> = (0..modes.order.len()).filter(is_ordered).collect();
        let (shape, weight) = (modes.shape.clone(), 1.0 / ordered.len() as f64);
        let threshold = THRESHOLD * (layout.breadth() as f64).sqrt();
        let difference = |_| Block::spectral(layout, Box::new(TraceNorm), weight, threshold);
        let blocks = Blocks {
            penalties: ordered.iter().map(difference).collect(),
            loss: Some(Block::direct(modes.len(), 1.0, threshold / weight)),
        };
        let plan = Plan {
            modes,
            blocks,
            schedule: Schedule::Adaptive,
            slope: Some(1.0),
            mode_blocks: None,
        };
        on_engine!(engine, |backend| {
            admm_path::open(backend, self, input, plan, |backend, cells, start| {
                let mut problem = Differenced::new(backend, &shape, &ordered, cells, start);
                if input.start.is_none() {
                    problem.interpolate(backend, input.seen.cell_count());
                }
                problem.anchor_to_estimate(backend);
                Ok(problem)
            })
        })
    }
}

fn wave_gains(n: usize) -> impl Iterator<Item = f64> {
    (0..n).map(move |wave| 2.0 * (PI * wave as f64 / (2 * n) as f64).sin())
}

/// One mode's difference, acting on DCT coefficients.
struct Difference<B: Backend> {
    view: ModeView,
    /// The diagonal of the difference if the mode is within the slices, else its whole matrix.
    numbers: B::Array,
    within_slices: bool,
}

impl<B: Backend> Difference<B> {
    fn new(backend: &B, shape: &[usize], mode: usize) -> Self {
        let (n, within_slices) = (shape[mode], mode + 2 >= shape.len());
        let numbers = if within_slices {
            wave_gains(n).collect()
        } else {
            let waves = cosine::matrix(n);
            let mut slopes = Array2::zeros((n, n));
            slopes
                .slice_mut(s![..n - 1, ..])
                .assign(&(&waves.t().slice(s![1.., ..]) - &waves.t().slice(s![..n - 1, ..])));
            waves.dot(&slopes).into_iter().collect()
        };
        Self {
            view: ModeView::of(shape, mode),
            numbers: backend.upload_wide(numbers),
            within_slices,
        }
    }

    /// `out = D source`, or for the adjoint `out += D' source`.
    fn apply(&self, backend: &B, adjoint: bool, source: &B::Array, out: &mut B::Array) {
        let keep = f64::from(adjoint);
        if self.within_slices {
            return backend.scale(
                &Scaling {
                    keep,
                    ..self.view.scaling()
                },
                &self.numbers,
                source,
                out,
            );
        }
        let matrix = Matrices::one(self.view.size, self.view.size);
        let matrix = if adjoint { matrix.transposed() } else { matrix };
        self.view.layout().multiply(
            backend,
            Multiplier {
                keep,
                ..Multiplier::new(matrix, &self.numbers)
            },
            source,
            out,
        );
    }
}

struct Differenced<B: Backend> {
    cells: ObservedCells<B>,
    cosine: Cosine<B>,
    differences: Vec<Difference<B>>,
    /// Each difference of the estimate.
    anchors: Vec<B::Array>,
    estimate: B::Array,
    coefficients: B::Array,
    /// The eigenvalues of `sum D_k' D_k`.
    roughness: B::Array,
}

impl<B: Backend> Differenced<B> {
    /// `ordered` are positions in `shape`. The anchors are not yet set.
    fn new(
        backend: &B,
        shape: &[usize],
        ordered: &[usize],
        cells: ObservedCells<B>,
        estimate: B::Array,
    ) -> Self {
        let len = shape.iter().product();
        let (coefficients, mut roughness) = (backend.filled(len, 1.0), backend.zeros(len));
        for &mode in ordered {
            let squares =
                backend.upload_wide(wave_gains(shape[mode]).map(|gain| gain * gain).collect());
            let scaling = Scaling {
                keep: 1.0,
                ..ModeView::of(shape, mode).scaling()
            };
            backend.scale(&scaling, &squares, &coefficients, &mut roughness);
        }
        let transformed =
            (0..shape.len()).filter(|at| at + 2 < shape.len() || ordered.contains(at));
        let difference = |&mode: &usize| Difference::new(backend, shape, mode);
        Self {
            cells,
            cosine: Cosine::new(backend, shape, transformed),
            differences: ordered.iter().map(difference).collect(),
            anchors: ordered.iter().map(|_| backend.zeros(len)).collect(),
            estimate,
            coefficients,
            roughness,
        }
    }

    /// Replaces the zeros of a cold start by weighted means of the nearby observations, which saves
    /// about a quarter of the iterations on video.
    fn interpolate(&mut self, backend: &B, len: usize) {
        let mut weights = backend.zeros(len);
        backend.entrywise(
            Entrywise::Observed,
            &mut weights,
            &[&self.cells.means],
            None,
        );
        for array in [&mut weights, &mut self.estimate] {
            self.cosine.forward(backend, array);
            for _ in 0..2 {
                backend.entrywise(
                    Entrywise::Divide { shift: SHARPNESS },
                    array,
                    &[&self.roughness],
                    None,
                );
            }
            backend.combine(array, SHARPNESS * SHARPNESS, &[]);
            self.cosine.backward(backend, array);
        }
        let mean = Entrywise::Divide {
            shift: LEAST_WEIGHT,
        };
        backend.entrywise(mean, &mut self.estimate, &[&weights], None);
        self.cells.impose(backend, &mut self.estimate);
    }

    fn anchor_to_estimate(&mut self, backend: &B) {
        backend.copy(&self.estimate, &mut self.coefficients);
        self.cosine.forward(backend, &mut self.coefficients);
        for (difference, anchor) in self.differences.iter().zip(&mut self.anchors) {
            difference.apply(backend, false, &self.coefficients, anchor);
        }
    }
}

impl<B: Backend> Problem<B> for Differenced<B> {
    fn anchor(&self, term: Term) -> &B::Array {
        match term {
            Term::Penalty(difference) => &self.anchors[difference],
            Term::Loss => &self.estimate,
        }
    }

    fn prox(&mut self, backend: &B, _: Term, threshold: f64, point: &B::Array, out: &mut B::Array) {
        backend.copy(point, out);
        self.cells.prox(backend, 1.0 / threshold, out);
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        // The differences all have one step.
        let shift = update.step(Term::Loss) / update.step(Term::Penalty(0));
        backend.combine(
            &mut self.coefficients,
            0.0,
            &[(shift, update.state(Term::Loss))],
        );
        self.cosine.forward(backend, &mut self.coefficients);
        for (difference, (_, state)) in self.differences.iter().zip(update.penalties()) {
            difference.apply(backend, true, state, &mut self.coefficients);
        }
        backend.entrywise(
            Entrywise::Divide { shift },
            &mut self.coefficients,
            &[&self.roughness],
            None,
        );

        let blocks = self.differences.iter().zip(&mut self.anchors);
        for (term, (difference, anchor)) in (0..).map(Term::Penalty).zip(blocks) {
            difference.apply(backend, false, &self.coefficients, &mut self.cosine.spare);
            update.reflect(backend, term, &self.cosine.spare, anchor);
            std::mem::swap(anchor, &mut self.cosine.spare);
        }
        self.cosine.backward(backend, &mut self.coefficients);
        update.reflect(backend, Term::Loss, &self.coefficients, &self.estimate);
        std::mem::swap(&mut self.estimate, &mut self.coefficients);
    }
}

impl<B: Backend> Splitting<B> for Differenced<B> {
    fn cells(&mut self) -> &mut ObservedCells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.estimate
    }

    /// The estimate matches the data only in the limit, so an exact fit has it imposed.
    fn finish(&mut self, backend: &B) {
        if self.cells.lambda == 0.0 && self.cells.mu.is_infinite() {
            self.cells.impose(backend, &mut self.estimate);
            self.anchor_to_estimate(backend);
        }
    }

    fn into_estimate(self) -> B::Array {
        self.estimate
    }
}
