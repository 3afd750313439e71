//! How blocks that are the size of the estimate relate to it: all equal it, or they sum to it.
//!
//! Either way the data step is a prox of the loss at one *centre*, with one step.

use super::{Term, Update};
use crate::backend::Backend;

pub(crate) struct Coupling<B: Backend> {
    pub estimate: B::Array,
    /// The centre, which the caller turns into the next estimate.
    pub next: B::Array,
    /// Each block's anchor, where they sum to the estimate, and scratch of the same size.
    parts: Option<(Vec<B::Array>, B::Array)>,
}

impl<B: Backend> Coupling<B> {
    pub fn agreeing(backend: &B, start: B::Array, len: usize) -> Self {
        Self {
            estimate: start,
            next: backend.zeros(len),
            parts: None,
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
            ..Self::agreeing(backend, start, len)
        }
    }

    pub fn anchor(&self, term: Term) -> &B::Array {
        match (&self.parts, term) {
            (Some((parts, _)), Term::Penalty(number)) => &parts[number],
            _ => &self.estimate,
        }
    }

    /// Puts the centre in `next`, and returns its step.
    pub fn gather(&mut self, backend: &B, update: &Update<B>) -> f64 {
        let sums = self.parts.is_some();
        let total: f64 = update.penalties().map(|(step, _)| step).sum();
        let share = |(step, state)| (if sums { 1.0 } else { step / total }, state);
        let terms: Vec<_> = update.penalties().map(share).collect();
        backend.combine(&mut self.next, 0.0, &terms);
        if sums { 1.0 / slack(update) } else { total }
    }

    /// Takes `next` as the estimate, and reflects the blocks.
    pub fn scatter(&mut self, backend: &B, update: &mut Update<B>) {
        std::mem::swap(&mut self.estimate, &mut self.next);
        let terms = (0..update.penalties().count()).map(Term::Penalty);
        let Some((parts, anchor)) = &mut self.parts else {
            return terms
                .for_each(|term| update.reflect(backend, term, &self.estimate, &self.next));
        };
        // The parts share what their sum lacks, each in proportion to its threshold.
        let mut lack = vec![(1.0, &self.estimate)];
        lack.extend(update.penalties().map(|(_, state)| (-1.0, state)));
        backend.combine(&mut self.next, 0.0, &lack);
        let slack = slack(update);
        for (term, part) in terms.zip(parts) {
            let share = 1.0 / (update.step(term) * slack);
            backend.combine(
                anchor,
                0.0,
                &[(1.0, update.state(term)), (share, &self.next)],
            );
            update.reflect(backend, term, anchor, part);
            std::mem::swap(part, anchor);
        }
    }
}

/// The sum of the inverse steps of the penalty's blocks.
fn slack<B: Backend>(update: &Update<B>) -> f64 {
    update.penalties().map(|(step, _)| 1.0 / step).sum()
}
