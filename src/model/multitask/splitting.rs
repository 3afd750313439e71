//! A convex multi-task model as an ADMM problem.
//!
//! The blocks are the penalty's, on the own weights, and for a loss other than the squared one a
//! last block on the predictions. Either way the data step is [`LeastSquares`].

use super::Design;
use super::least_squares::{LeastSquares, SharedRidges};
use crate::backend::{Backend, Entrywise, Ragged};
use crate::data::Loss;
use crate::penalty::{Graph, L21, Orthogonal};
use crate::solver::{Coupling, Problem, Update};

/// A design's outputs on the backend.
pub(super) struct Outputs<B: Backend> {
    pub rows: B::Array,
    pub ragged: Ragged<B>,
    pub targets: B::Array,
    pub weights: B::Array,
    offsets: Option<B::Array>,
}

impl<B: Backend> Outputs<B> {
    pub fn new(backend: &B, design: &Design) -> Self {
        Self {
            rows: backend.upload_wide(design.rows.iter().copied().collect()),
            ragged: Ragged::new(backend, &design.segments, design.width()),
            targets: backend.upload_wide(design.targets.clone()),
            weights: backend.upload_wide(design.weights.clone()),
            offsets: design
                .offsets
                .clone()
                .map(|offsets| backend.upload_wide(offsets)),
        }
    }

    pub fn predict(&self, backend: &B, weights: &B::Array, out: &mut B::Array) {
        self.ragged.predict(backend, &self.rows, weights, out);
        self.offsets
            .iter()
            .for_each(|offsets| backend.combine(out, 1.0, &[(1.0, offsets)]));
    }

    /// `moments = 2 X' C (goals - offsets)`, with `scratch` of the outputs' length.
    pub fn moments(
        &self,
        backend: &B,
        goals: &B::Array,
        scratch: &mut B::Array,
        moments: &mut B::Array,
    ) {
        let terms: Vec<_> = [(2.0, goals)]
            .into_iter()
            .chain(self.offsets.iter().map(|offsets| (-2.0, offsets)))
            .collect();
        backend.combine(scratch, 0.0, &terms);
        backend.entrywise(Entrywise::Multiply, scratch, &[&self.weights], None);
        backend.fill(moments, 0.0);
        self.ragged.gather(backend, &self.rows, scratch, moments);
    }
}

/// The block on the predictions.
pub(super) struct Predictions<B: Backend> {
    pub outputs: Outputs<B>,
    pub loss: Loss,
    pub anchor: B::Array,
    pub next: B::Array,
    pub moments: B::Array,
}

/// A penalty whose prox is a pass on the backend.
pub(super) enum Direct<B: Backend> {
    L21(L21<B>),
    Graph(Graph<B>),
    Orthogonal(Orthogonal<B>),
}

/// The weights of the objective's terms, in the solver's units.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// Of every penalty block.
    pub lambda: f64,
    /// A further factor on the direct penalty.
    pub direct: f64,
    /// `own_ridge / 2 |own|^2`.
    pub own_ridge: f64,
    pub shared_ridges: SharedRidges,
}

pub(super) struct Splitting<B: Backend> {
    pub least_squares: LeastSquares<B>,
    pub coupling: Coupling<B>,
    pub penalty_blocks: usize,
    pub direct: Option<Direct<B>>,
    pub predictions: Option<Predictions<B>>,
    pub terms: Terms,
}

impl<B: Backend> Problem<B> for Splitting<B> {
    fn anchor(&self, block: usize) -> &B::Array {
        match &self.predictions {
            Some(predictions) if block == self.penalty_blocks => &predictions.anchor,
            _ => self.coupling.anchor(block),
        }
    }

    fn prox(
        &mut self,
        backend: &B,
        block: usize,
        threshold: f64,
        point: &B::Array,
        out: &mut B::Array,
    ) {
        let scaled = threshold * self.terms.direct;
        match (&self.predictions, &mut self.direct) {
            (Some(Predictions { outputs, loss, .. }), _) if block == self.penalty_blocks => {
                backend.copy(point, out);
                backend.entrywise(
                    Entrywise::LossProx {
                        loss: *loss,
                        threshold,
                    },
                    out,
                    &[&outputs.targets],
                    None,
                );
            }
            (_, Some(Direct::L21(penalty))) => penalty.prox(backend, scaled, point, out),
            (_, Some(Direct::Graph(penalty))) if scaled > 0.0 => {
                penalty.prox(backend, scaled, point, out)
            }
            (_, Some(Direct::Orthogonal(penalty))) => penalty.prox(backend, scaled, point, out),
            _ => backend.copy(point, out),
        }
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let (
            last,
            Terms {
                lambda,
                own_ridge,
                shared_ridges,
                ..
            },
        ) = (self.penalty_blocks, self.terms);
        // The predictions' block stands for `step / 2 sum C (X w - Z)^2`, a multiple of the squared loss.
        let mut loss_scale = 1.0;
        if let Some(Predictions {
            outputs,
            next,
            moments,
            ..
        }) = &mut self.predictions
        {
            outputs.moments(backend, &update.states[last], next, moments);
            self.least_squares.aim(backend, moments);
            loss_scale = update.steps[last] / 2.0;
        }
        let pull = lambda * self.coupling.gather(backend, &update);
        let step = pull + own_ridge;
        if own_ridge > 0.0 {
            backend.combine(&mut self.coupling.next, pull / step, &[]);
        }
        self.least_squares.solve(
            backend,
            step / loss_scale,
            shared_ridges.map(|ridge| ridge / loss_scale),
            &mut self.coupling.next,
        );
        self.coupling.scatter(backend, &mut update);
        if let Some(Predictions {
            outputs,
            anchor,
            next,
            ..
        }) = &mut self.predictions
        {
            outputs.predict(
                backend,
                self.least_squares.total(backend, &self.coupling.estimate),
                next,
            );
            update.reflect(backend, last, next, anchor);
            std::mem::swap(anchor, next);
        }
    }
}
