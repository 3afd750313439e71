//! A convex multi-task model as an ADMM problem.
//!
//! The blocks are the penalty's, on the specific weights, and for a loss other than the squared one a
//! block on the predictions. Either way the data step is [`LeastSquares`].

use std::sync::Arc;

use super::{DirectPenalty, Terms};
use crate::backend::{Backend, Entrywise};
use crate::data::Loss;
use crate::model::multitask::least_squares::LeastSquares;
use crate::model::multitask::outputs::Outputs;
use crate::solver::{Coupling, Problem, Term, Update};

/// The block on the predictions.
pub(super) struct SplitLoss<B: Backend> {
    pub outputs: Arc<Outputs<B>>,
    pub loss: Loss,
    pub anchor: B::Array,
    pub next: B::Array,
    pub moments: B::Array,
}

pub(super) struct TaskSplitting<B: Backend> {
    pub least_squares: LeastSquares<B>,
    pub coupling: Coupling<B>,
    pub direct: Option<Box<dyn DirectPenalty<B>>>,
    pub predictions: Option<SplitLoss<B>>,
    pub terms: Terms,
}

impl<B: Backend> Problem<B> for TaskSplitting<B> {
    fn anchor(&self, term: Term) -> &B::Array {
        match (term, &self.predictions) {
            (Term::Loss, Some(predictions)) => &predictions.anchor,
            _ => self.coupling.anchor(term),
        }
    }

    fn prox(
        &mut self,
        backend: &B,
        term: Term,
        threshold: f64,
        point: &B::Array,
        out: &mut B::Array,
    ) {
        match (term, &self.predictions, &mut self.direct) {
            (Term::Loss, Some(SplitLoss { outputs, loss, .. }), _) => {
                backend.copy(point, out);
                let prox = Entrywise::LossProx {
                    loss: *loss,
                    threshold,
                };
                backend.entrywise(prox, out, &[&outputs.targets], None);
            }
            (Term::Penalty(_), _, Some(penalty)) => {
                penalty.prox(backend, threshold * self.terms.direct, point, out);
            }
            _ => unreachable!("each block was made for a term that is there"),
        }
    }

    fn update(&mut self, backend: &B, mut update: Update<B>) {
        let Terms {
            lambda,
            specific_ridge,
            shared_ridges,
            ..
        } = self.terms;
        // The predictions' block stands for `step / 2 sum C (X w - Z)^2`, a multiple of the squared loss.
        let mut loss_scale = 1.0;
        if let Some(SplitLoss {
            outputs,
            next,
            moments,
            ..
        }) = &mut self.predictions
        {
            outputs.moments(backend, update.state(Term::Loss), next, moments);
            self.least_squares.set_targets(backend, moments);
            loss_scale = update.step(Term::Loss) / 2.0;
        }
        let penalty_step = lambda * self.coupling.gather(backend, &update);
        let step = penalty_step + specific_ridge;
        if specific_ridge > 0.0 {
            backend.combine(&mut self.coupling.next, penalty_step / step, &[]);
        }
        self.least_squares.solve(
            backend,
            step / loss_scale,
            shared_ridges.map(|ridge| ridge / loss_scale),
            &mut self.coupling.next,
        );
        self.coupling.scatter(backend, &mut update);
        if let Some(SplitLoss {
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
            update.reflect(backend, Term::Loss, next, anchor);
            std::mem::swap(anchor, next);
        }
    }
}
