//! What ADMM reads from the device, and when.
//!
//! An iteration needs the singular values of its states before it starts, and its sums after it ends.
//! Where a read stalls the device, one read brings these sums and the next iteration's values.

use crate::backend::{Backend, Layout, Refinement, Spectra, roots};
use crate::error::Result;

pub(super) struct Meter<B: Backend> {
    pub spectra: Spectra<B>,
    /// Four for each block, which its two passes write.
    pub sums: B::Array,
    /// Singular values that came back with the last sums.
    ahead: Option<Vec<f64>>,
}

impl<B: Backend> Meter<B> {
    pub fn new(backend: &B, layouts: Vec<Layout>, blocks: usize) -> Self {
        Self {
            sums: backend.zeros(4 * blocks),
            spectra: Spectra::new(backend, layouts),
            ahead: None,
        }
    }

    /// The singular values of the spectral blocks' `states`.
    pub fn singular_values(&mut self, backend: &B, states: &[&B::Array]) -> Result<Vec<f64>> {
        match self.ahead.take() {
            Some(values) => Ok(values),
            None => Ok(self.read_both(backend, states)?.0),
        }
    }

    /// The sums of the iteration that left the spectral blocks in these `states`.
    pub fn sums(&mut self, backend: &B, states: &[&B::Array]) -> Result<Vec<f64>> {
        if !B::READS_WAIT {
            return backend.read_wide(&self.sums);
        }
        let (values, sums) = self.read_both(backend, states)?;
        self.ahead = Some(values);
        Ok(sums)
    }

    /// Drops the values read ahead, so that the next read refines the basis once more.
    pub fn forget(&mut self) {
        self.ahead = None;
    }

    fn read_both(&mut self, backend: &B, states: &[&B::Array]) -> Result<(Vec<f64>, Vec<f64>)> {
        self.spectra.measure(backend, states, Refinement::Track);
        let [squares, sums] = backend.read_all([&self.spectra.eigen.values, &self.sums])?;
        Ok((roots(squares)?, sums))
    }
}
