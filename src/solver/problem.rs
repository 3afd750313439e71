//! What a model hands to the ADMM driver: its blocks, and its data step.

use crate::backend::{Backend, CellPull, Consensus, Entrywise, Layout, Slot};
use crate::penalty::SpectralPenalty;

/// The part of the objective that a block stands for.
#[derive(Clone, Copy)]
pub(crate) enum Term {
    /// The penalty's blocks are numbered in the order in which they were given.
    Penalty(usize),
    /// A loss that is split off from the data step.
    Loss,
}

pub(crate) struct Block {
    /// The penalty on singular values, and how the anchor is seen as matrices. Other blocks get
    /// their prox from [`Problem::prox`].
    pub spectral: Option<(Layout, Box<dyn SpectralPenalty>)>,
    pub len: usize,
    pub weight: f64,
    pub threshold: f64,
    /// Whether its step adapts apart from the other blocks', because it is in other units.
    pub apart: bool,
}

impl Block {
    pub fn spectral(
        layout: Layout,
        penalty: Box<dyn SpectralPenalty>,
        weight: f64,
        threshold: f64,
    ) -> Self {
        Self {
            spectral: Some((layout, penalty)),
            ..Self::direct(layout.len(), weight, threshold)
        }
    }

    pub fn direct(len: usize, weight: f64, threshold: f64) -> Self {
        Self {
            spectral: None,
            len,
            weight,
            threshold,
            apart: false,
        }
    }
}

/// A problem's blocks, by the term that each stands for.
pub(crate) struct Blocks {
    pub penalties: Vec<Block>,
    pub loss: Option<Block>,
}

pub(crate) trait Problem<B: Backend> {
    fn anchor(&self, term: Term) -> &B::Array;

    /// The prox of a block that is not spectral.
    fn prox(
        &mut self,
        _backend: &B,
        _term: Term,
        _threshold: f64,
        _point: &B::Array,
        _out: &mut B::Array,
    ) {
        unreachable!("every block of this problem is spectral");
    }

    /// The data step: finds `W` from the states, which hold `Z`, and reflects each of them.
    fn update(&mut self, backend: &B, update: Update<B>);
}

pub(crate) struct Update<'a, B: Backend> {
    pub(super) states: &'a mut [B::Array],
    pub(super) steps: &'a [f64],
    /// The factor on each block's multiplier, where its step is about to change.
    pub(super) rescales: &'a [f64],
    pub(super) sums: &'a mut B::Array,
    pub(super) penalties: usize,
}

impl Term {
    /// Its block's place in every list of blocks, where the loss follows the `penalties`.
    pub(super) fn place(self, penalties: usize) -> usize {
        match self {
            Self::Penalty(number) => number,
            Self::Loss => penalties,
        }
    }
}

impl<B: Backend> Update<'_, B> {
    pub fn state(&self, term: Term) -> &B::Array {
        &self.states[term.place(self.penalties)]
    }

    pub fn step(&self, term: Term) -> f64 {
        self.steps[term.place(self.penalties)]
    }

    /// The step and the state of each of the penalty's blocks.
    pub fn penalties(&self) -> impl Iterator<Item = (f64, &B::Array)> {
        let steps = self.steps[..self.penalties].iter().copied();
        steps.zip(self.states.iter())
    }

    pub fn reflect(&mut self, backend: &B, term: Term, anchor: &B::Array, previous: &B::Array) {
        let place = term.place(self.penalties);
        let op = Entrywise::Reflect {
            rescale: self.rescales[place],
            step: self.steps[place],
        };
        let slot = Slot {
            array: self.sums,
            index: 2 * place + 1,
        };
        backend.entrywise(op, &mut self.states[place], &[anchor, previous], Some(slot));
    }

    /// The data step of completion and every reflection in one pass, for blocks that all agree on
    /// the estimate and adapt together.
    pub fn agree(
        self,
        backend: &B,
        estimate: &mut B::Array,
        (means, counts): (&B::Array, Option<&B::Array>),
        pull: CellPull,
    ) {
        let consensus = Consensus {
            states: self.states,
            steps: self.steps,
            rescale: self.rescales[0],
            estimate,
            means,
            counts,
            pull,
        };
        backend.agree(
            consensus,
            Slot {
                array: self.sums,
                index: 1,
            },
        );
    }
}
