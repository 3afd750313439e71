//! Starts ADMM from a solution, and reads a solution from its states.

use super::{Admm, Prox, Shrinkage, spectral_states};
use crate::backend::Backend;
use crate::error::Result;
use crate::penalty::into_gains;
use crate::solver::{Problem, Term};

impl<B: Backend> Admm<B> {
    /// For a start from an earlier result: gives the spectral blocks the multipliers that the trace
    /// norm has at their anchors. `slope` is the penalty's slope in a singular value.
    pub fn assume_optimal(
        &mut self,
        backend: &B,
        problem: &impl Problem<B>,
        slope: f64,
    ) -> Result<()> {
        let states = spectral_states(&self.blocks, &self.states);
        let mut values = self.meter.singular_values(backend, &states)?;
        let spectra = &mut self.meter.spectra;
        for block in &self.blocks {
            let Some(shrinkage) = block.shrinkage() else {
                continue;
            };
            let group = spectra.eigen.groups[shrinkage.spectrum];
            into_gains(&mut values[group.value_range()], group.n, |values| {
                let noise = 1e-3 * values[0];
                values
                    .iter_mut()
                    .filter(|value| **value > noise)
                    .for_each(|value| *value += slope * block.threshold);
                0.0
            });
        }
        spectra.set_gains(backend, &values);
        for (block, state) in self.blocks.iter().zip(&mut self.states) {
            let Some(shrinkage) = block.shrinkage() else {
                continue;
            };
            let order = spectra.layouts[shrinkage.spectrum].order();
            let map = spectra.map(backend, shrinkage.spectrum, order);
            map.apply(
                backend,
                problem.anchor(block.term),
                &mut backend.zeros(0),
                state,
            );
        }
        Ok(())
    }

    /// The prox of a block's state: its anchor, with the zeros and the rank of the optimum.
    pub fn settle(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        term: Term,
    ) -> Result<B::Array> {
        let place = term.place(self.penalties);
        if self.blocks[place].shrinkage().is_some() {
            self.shrink_spectra(backend)?;
        }
        let (block, state) = (&self.blocks[place], &self.states[place]);
        let mut out = backend.zeros(block.len);
        match &block.prox {
            &Prox::Spectral(Shrinkage { spectrum, rank, .. }) => {
                let map = self.meter.spectra.map(backend, spectrum, rank);
                map.apply(backend, state, &mut backend.zeros(map.thin_len()), &mut out);
            }
            Prox::Direct(_) => problem.prox(backend, term, block.threshold, state, &mut out),
        }
        Ok(out)
    }

    /// The subgradient of a block's term that its prox implies.
    pub fn subgradient(
        &mut self,
        backend: &B,
        problem: &mut impl Problem<B>,
        term: Term,
    ) -> Result<Vec<f64>> {
        let place = term.place(self.penalties);
        let mut slopes = self.settle(backend, problem, term)?;
        let gain = 1.0 / self.blocks[place].threshold;
        backend.combine(&mut slopes, -gain, &[(gain, &self.states[place])]);
        backend.read_wide(&slopes)
    }

    /// The weighted penalty of the spectral blocks, each at the array that `point` gives it. One with
    /// no closed form is taken at its last prox, since an anchor may lie just outside its domain.
    pub fn penalty<'a>(
        &mut self,
        backend: &B,
        point: impl Fn(Term) -> &'a B::Array,
    ) -> Result<f64> {
        let spectral = || {
            self.blocks
                .iter()
                .filter_map(|block| Some((block, block.shrinkage()?)))
        };
        let points: Vec<_> = spectral().map(|(block, _)| point(block.term)).collect();
        if points.is_empty() {
            return Ok(0.0);
        }
        let values = self.meter.spectra.singular_values(backend, &points)?;
        let terms = spectral().map(|(block, shrinkage)| {
            let group = self.meter.spectra.eigen.groups[shrinkage.spectrum];
            let matrices = values[group.value_range()].chunks(group.n);
            let total: Option<f64> = matrices.map(|values| shrinkage.penalty.value(values)).sum();
            block.weight * total.unwrap_or(shrinkage.value)
        });
        Ok(terms.sum())
    }

    /// Frees the large arrays, after which only [`Self::penalty`] and [`Self::ranks`] may be called.
    pub fn release(&mut self) {
        self.states.clear();
        self.blocks.retain(|block| block.shrinkage().is_some());
    }
}
