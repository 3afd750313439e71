//! `gradient`: the mean over ordered modes `k` of `tubal(D_k W)`, with `D_k` the forward
//! difference. Wang, Peng, Qin, Wang and Meng 2023.
//!
//! The blocks are the differences and, last, a copy `V = W` that carries the loss. The solver works
//! on the DCT of `W` along all modes that are ordered or across the slices, where the data step
//! `beta_V I + sum beta_k D_k' D_k` is diagonal. `D_k` is an orthogonal matrix times
//! `diag(2 sin(pi j / 2n))` times the DCT, and a slice's trace norm ignores the orthogonal factor,
//! so a difference within the slices is only a scaling.

use std::f64::consts::PI;

use ndarray::{Array2, s};

use super::cosine::{self, Cosine};
use super::{Cells, Plan, Splitting, tubal};
use crate::backend::{Backend, Entrywise, Matrices, ModeView, Multiplier, Scaling};
use crate::penalty::TraceNorm;
use crate::solver::{Block, Problem, Update};

/// The first threshold, over the root of a slice's longer side.
const THRESHOLD: f64 = 0.19;
/// The start is blurred by `(1 + sum D' D / SHARPNESS)^-2`, over about one entry each way.
const SHARPNESS: f64 = 3.0;
/// Far from any observation, this weight pulls the start to zero.
const LEAST_WEIGHT: f64 = 1e-4;

fn wave_gains(n: usize) -> impl Iterator<Item = f64> {
    (0..n).map(move |wave| 2.0 * (PI * wave as f64 / (2 * n) as f64).sin())
}

/// One mode's difference, acting on DCT coefficients.
struct Difference<B: Backend> {
    view: ModeView,
    /// Gains if the mode is within the slices, else a matrix.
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

pub(super) struct Gradient<B: Backend> {
    cells: Cells<B>,
    cosine: Cosine<B>,
    differences: Vec<Difference<B>>,
    /// The differences of the estimate, then the estimate.
    anchors: Vec<B::Array>,
    coefficients: B::Array,
    /// The eigenvalues of `sum D_k' D_k`.
    roughness: B::Array,
}

impl<B: Backend> Gradient<B> {
    fn blur(&mut self, backend: &B, array: &mut B::Array) {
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

    /// Replaces the zeros of a cold start by weighted means of the nearby observations, which saves
    /// about a quarter of the iterations on video.
    fn interpolate(&mut self, backend: &B, len: usize) {
        let mut start = self.anchors.pop().expect("the estimate is an anchor");
        // Imposed on ones, the cells differ from the start by 1 exactly where they are missing.
        let mut weights = backend.filled(len, 1.0);
        self.cells.impose(backend, &mut weights);
        backend.fill(&mut self.coefficients, 1.0);
        backend.combine(
            &mut weights,
            -1.0,
            &[(1.0, &start), (1.0, &self.coefficients)],
        );
        self.blur(backend, &mut weights);
        self.blur(backend, &mut start);
        backend.entrywise(
            Entrywise::Divide {
                shift: LEAST_WEIGHT,
            },
            &mut start,
            &[&weights],
            None,
        );
        self.cells.impose(backend, &mut start);
        self.anchors.push(start);
    }

    fn anchor_to_estimate(&mut self, backend: &B) {
        backend.copy(
            &self.anchors[self.differences.len()],
            &mut self.coefficients,
        );
        self.cosine.forward(backend, &mut self.coefficients);
        for (difference, anchor) in self.differences.iter().zip(&mut self.anchors) {
            difference.apply(backend, false, &self.coefficients, anchor);
        }
    }
}

impl<B: Backend> Problem<B> for Gradient<B> {
    fn anchor(&self, block: usize) -> &B::Array {
        &self.anchors[block]
    }

    fn prox(
        &mut self,
        backend: &B,
        _: usize,
        threshold: f64,
        point: &B::Array,
        out: &mut B::Array,
    ) {
        backend.copy(point, out);
        self.cells.prox(backend, 1.0 / threshold, out);
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let copy = self.differences.len();
        let copy_step = update.steps[copy] / update.steps[0];
        backend.combine(
            &mut self.coefficients,
            0.0,
            &[(copy_step, &update.states[copy])],
        );
        self.cosine.forward(backend, &mut self.coefficients);
        for (difference, state) in self.differences.iter().zip(update.states.iter()) {
            difference.apply(backend, true, state, &mut self.coefficients);
        }
        backend.entrywise(
            Entrywise::Divide { shift: copy_step },
            &mut self.coefficients,
            &[&self.roughness],
            None,
        );

        for (block, (difference, anchor)) in
            self.differences.iter().zip(&mut self.anchors).enumerate()
        {
            difference.apply(backend, false, &self.coefficients, &mut self.cosine.spare);
            update.reflect(backend, block, &self.cosine.spare, anchor);
            std::mem::swap(anchor, &mut self.cosine.spare);
        }
        self.cosine.backward(backend, &mut self.coefficients);
        update.reflect(backend, copy, &self.coefficients, &self.anchors[copy]);
        std::mem::swap(&mut self.anchors[copy], &mut self.coefficients);
    }
}

impl<B: Backend> Splitting<B> for Gradient<B> {
    fn new(backend: &B, plan: &Plan, cells: Cells<B>, start: B::Array) -> (Self, Vec<Block>) {
        let (shape, len) = (&plan.shape, plan.len());
        let is_ordered = |at: &usize| plan.recipe.ordered_modes().contains(&plan.order[*at]);
        let ordered: Vec<usize> = (0..shape.len()).filter(is_ordered).collect();
        let (mut coefficients, mut roughness) = (backend.zeros(len), backend.zeros(len));
        backend.fill(&mut coefficients, 1.0);
        for &mode in &ordered {
            let squares =
                backend.upload_wide(wave_gains(shape[mode]).map(|gain| gain * gain).collect());
            backend.scale(
                &Scaling {
                    keep: 1.0,
                    ..ModeView::of(shape, mode).scaling()
                },
                &squares,
                &coefficients,
                &mut roughness,
            );
        }
        let mut own = Self {
            cells,
            cosine: Cosine::new(
                backend,
                shape,
                (0..shape.len()).filter(|at| at + 2 < shape.len() || is_ordered(at)),
            ),
            differences: ordered
                .iter()
                .map(|&mode| Difference::new(backend, shape, mode))
                .collect(),
            anchors: ordered
                .iter()
                .map(|_| backend.zeros(len))
                .chain([start])
                .collect(),
            coefficients,
            roughness,
        };
        if plan.cold {
            own.interpolate(backend, len);
        }
        own.anchor_to_estimate(backend);

        let (layout, weight) = (tubal::slices(shape), 1.0 / ordered.len() as f64);
        let threshold = THRESHOLD * (layout.breadth() as f64).sqrt();
        let mut blocks: Vec<Block> = ordered
            .iter()
            .map(|_| Block::spectral(layout, Box::new(TraceNorm), weight, threshold))
            .collect();
        blocks.push(Block::direct(len, 1.0, threshold / weight));
        (own, blocks)
    }

    fn cells(&mut self) -> &mut Cells<B> {
        &mut self.cells
    }

    fn estimate(&self) -> &B::Array {
        &self.anchors[self.differences.len()]
    }

    /// The estimate matches the data only in the limit, so an exact fit has it imposed.
    fn finish(&mut self, backend: &B) {
        if self.cells.lambda == 0.0 && self.cells.mu.is_infinite() {
            self.cells
                .impose(backend, &mut self.anchors[self.differences.len()]);
            self.anchor_to_estimate(backend);
        }
    }

    fn into_estimate(mut self) -> B::Array {
        self.anchors.swap_remove(self.differences.len())
    }
}
