//! The observed cells on the backend, and the prox of their loss.

use crate::backend::{Backend, CellPull, Entrywise};

pub(super) struct ObservedCells<B: Backend> {
    /// NaN where nothing was observed.
    pub means: B::Array,
    pub counts: Option<B::Array>,
    pub lambda: f64,
    /// Infinite unless the fit is robust.
    pub mu: f64,
}

impl<B: Backend> ObservedCells<B> {
    /// Minimising over the sparse errors leaves a Huber loss, whose prox is a step of capped length.
    pub fn pull(&self, step: f64) -> CellPull {
        CellPull {
            step: self.lambda * step,
            limit: self.mu / step,
        }
    }

    /// `point = argmin loss / lambda + step / 2 |. - point|^2`.
    pub fn prox(&self, backend: &B, step: f64, point: &mut B::Array) {
        self.draw(backend, self.pull(step), point);
    }

    /// Sets the observed cells to their means.
    pub fn impose(&self, backend: &B, point: &mut B::Array) {
        self.draw(backend, CellPull::IMPOSING, point);
    }

    fn draw(&self, backend: &B, pull: CellPull, point: &mut B::Array) {
        let inputs: Vec<&B::Array> = [&self.means].into_iter().chain(&self.counts).collect();
        backend.entrywise(Entrywise::FitCells(pull), point, &inputs, None);
    }
}
