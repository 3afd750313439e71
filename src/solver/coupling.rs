//! How blocks that are the size of the estimate relate to it: all equal it, or they sum to it.
//!
//! Either way the data step is a prox of the loss at one *centre*, with one step.

use super::Update;
use crate::backend::Backend;

pub(crate) struct Coupling<B: Backend> {
    pub estimate: B::Array,
    /// The centre, which the caller turns into the next estimate.
    pub next: B::Array,
    /// Each block's anchor, where they sum to the estimate, and scratch of the same size.
    parts: Option<(Vec<B::Array>, B::Array)>,
    blocks: usize,
}

impl<B: Backend> Coupling<B> {
    pub fn agreeing(backend: &B, start: B::Array, len: usize, blocks: usize) -> Self {
        Self {
            estimate: start,
            next: backend.zeros(len),
            parts: None,
            blocks,
        }
    }

    pub fn summing(backend: &B, start: B::Array, len: usize, blocks: usize) -> Self {
        let share = |_| {
            let mut part = backend.zeros(len);
            backend.combine(&mut part, 0.0, &[(1.0 / blocks as f64, &start)]);
            part
        };
        let parts = Some(((0..blocks).map(share).collect(), backend.zeros(len)));
        Self {
            parts,
            ..Self::agreeing(backend, start, len, blocks)
        }
    }

    pub fn anchor(&self, block: usize) -> &B::Array {
        self.parts
            .as_ref()
            .map_or(&self.estimate, |(parts, _)| &parts[block])
    }

    /// Puts the centre in `next`, and returns its step.
    pub fn gather(&mut self, backend: &B, update: &Update<B>) -> f64 {
        let steps = &update.steps[..self.blocks];
        let total: f64 = steps.iter().sum();
        let share = |step: &f64| {
            if self.parts.is_some() {
                1.0
            } else {
                step / total
            }
        };
        let terms: Vec<_> = steps.iter().map(share).zip(update.states.iter()).collect();
        backend.combine(&mut self.next, 0.0, &terms);
        if self.parts.is_some() {
            1.0 / steps.iter().map(|step| 1.0 / step).sum::<f64>()
        } else {
            total
        }
    }

    /// Takes `next` as the estimate, and reflects the blocks.
    pub fn scatter(&mut self, backend: &B, update: &mut Update<B>) {
        std::mem::swap(&mut self.estimate, &mut self.next);
        let Some((parts, anchor)) = &mut self.parts else {
            return (0..self.blocks)
                .for_each(|block| update.reflect(backend, block, &self.estimate, &self.next));
        };
        // The parts share what their sum lacks, each in proportion to its threshold.
        let mut terms = vec![(1.0, &self.estimate)];
        terms.extend(
            update.states[..self.blocks]
                .iter()
                .map(|state| (-1.0, state)),
        );
        backend.combine(&mut self.next, 0.0, &terms);
        let slack: f64 = update.steps[..self.blocks]
            .iter()
            .map(|step| 1.0 / step)
            .sum();
        for (block, part) in parts.iter_mut().enumerate() {
            backend.combine(
                anchor,
                0.0,
                &[
                    (1.0, &update.states[block]),
                    (1.0 / (update.steps[block] * slack), &self.next),
                ],
            );
            update.reflect(backend, block, anchor, part);
            std::mem::swap(part, anchor);
        }
    }
}
