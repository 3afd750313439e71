//! The equations of the terms with many levels, given the dense unknowns.
//!
//! The largest term's block `A` is block diagonal, and is eliminated. What is left for the other terms is
//! `H - B' A^-1 B`, solved by conjugate gradients with its diagonal blocks `M` as the preconditioner. Their
//! inverses also stand for those terms' covariances, which is exact if there is one and the largest is nested in it.

use super::super::factor::Factor;
use super::coupling::Coupling;
use super::link::Link;
use crate::backend::{
    Backend, BlockProduct, Contraction, Inversion, LinearSystem, Matrices, Outputs, Scaling,
    Systems,
};
use crate::data::Loss;
use crate::error::Result;
use crate::model::multitask::hierarchy::Sample;
use crate::solver::{Allowance, Operator};

/// The most numbers that writing out the reduced equations may take: under a second's work, in 80 MB.
const MOST_FACTORED: usize = 10_000_000;

pub(super) struct SparseTerm<B: Backend> {
    pub factor: Factor<B>,
    /// Its first row among those of all the sparse terms.
    pub first: usize,
    curvatures: B::Array,
    /// The diagonal blocks: the curvatures plus the prior's precision.
    diagonal: B::Array,
    /// The inverse blocks of `A` for the largest term, and of `M` for the others.
    pub inverses: B::Array,
}

/// The blocks that eliminate the largest term from the equations of another.
pub(super) struct Transfer<B: Backend> {
    pub coupling: Coupling<B>,
    /// `A^-1 B`, and that times `M^-1`, for each pair.
    gains: B::Array,
    pub carried: B::Array,
    /// For each end, one multiplies each pair by its level's block, and one sums pairs into their levels.
    with_level: [Contraction<B>; 2],
    into_level: [Contraction<B>; 2],
    /// Multiplies each row by its pair's block.
    pub by_row: Option<Contraction<B>>,
}

pub(super) struct SparseTier<B: Backend> {
    /// The largest term is last.
    pub terms: Vec<SparseTerm<B>>,
    pub transfers: Vec<Transfer<B>>,
    among_others: Vec<Coupling<B>>,
    /// The number of effects in all the terms.
    pub len: usize,
    /// The share of a right side's energy that may be left in the error.
    pub accuracy: f64,
}

impl<B: Backend> Transfer<B> {
    fn new(backend: &B, sample: &Sample, coupling: Coupling<B>, levels: [usize; 2]) -> Self {
        let (count, pairs) = (coupling.pairs.len(), coupling.pairs.iter().zip(0..));
        let len = count * coupling.sizes[0] * coupling.sizes[1];
        let by_row = coupling.rows.iter().map(|&[row, pair]| [row, row, pair]);
        Self {
            gains: backend.zeros(len),
            carried: backend.zeros(len),
            with_level: [
                Contraction::new(
                    backend,
                    count,
                    pairs.clone().map(|(ends, pair)| [pair, ends[0], pair]),
                ),
                Contraction::new(
                    backend,
                    count,
                    pairs.clone().map(|(ends, pair)| [pair, pair, ends[1]]),
                ),
            ],
            into_level: [0, 1].map(|end| {
                Contraction::new(
                    backend,
                    levels[end],
                    pairs.clone().map(|(ends, pair)| [ends[end], pair, pair]),
                )
            }),
            by_row: (sample.loss != Loss::Squared)
                .then(|| Contraction::new(backend, sample.len(), by_row)),
            coupling,
        }
    }
}

impl<B: Backend> SparseTier<B> {
    pub fn new(backend: &B, sample: &Sample, order: &[usize]) -> Self {
        let mut len = 0;
        let term = |&term: &usize| {
            let factor = Factor::new(backend, sample, term);
            let [curvatures, diagonal, inverses] =
                [(); 3].map(|()| backend.zeros(factor.blocks().len()));
            len += factor.levels * factor.size;
            SparseTerm {
                first: len - factor.levels * factor.size,
                factor,
                curvatures,
                diagonal,
                inverses,
            }
        };
        let (terms, largest): (Vec<_>, _) = (order.iter().map(term).collect(), order.len() - 1);
        let couple = |ends: [usize; 2]| Coupling::new(backend, sample, order, ends);
        let transfer = |coupling: Coupling<B>| {
            let levels = coupling.ends.map(|end| terms[end].factor.levels);
            Transfer::new(backend, sample, coupling, levels)
        };
        Self {
            transfers: (0..largest)
                .filter_map(|other| couple([largest, other]))
                .map(transfer)
                .collect(),
            among_others: (0..largest)
                .flat_map(|term| (0..term).map(move |other| [term, other]))
                .filter_map(couple)
                .collect(),
            terms,
            len,
            accuracy: 0.0,
        }
    }

    pub fn largest(&self) -> &SparseTerm<B> {
        &self.terms[self.terms.len() - 1]
    }

    /// Sums the rows' curvatures into blocks.
    pub fn assemble(&mut self, backend: &B, link: &Link<B>) {
        for at in 0..self.terms.len() {
            let SparseTerm {
                factor, curvatures, ..
            } = &mut self.terms[at];
            let weighted = link.weigh(backend, &factor.rows, factor.width);
            factor.gather(
                backend,
                &weighted,
                link.contrasts * factor.size,
                (curvatures, 0),
            );
            let couplings = self
                .transfers
                .iter_mut()
                .map(|transfer| &mut transfer.coupling)
                .chain(&mut self.among_others);
            for coupling in couplings.filter(|coupling| coupling.ends[1] == at) {
                coupling.assemble(backend, &self.terms[coupling.ends[0]].factor, &weighted);
            }
        }
    }

    /// `penalties` are each term's prior precision, in the curvatures' units.
    pub fn factor(&mut self, backend: &B, penalties: &[B::Array]) {
        for (term, penalty) in self.terms.iter_mut().zip(penalties) {
            backend.copy(&term.curvatures, &mut term.diagonal);
            term.factor.add_to_each(
                backend,
                penalty,
                term.factor.size.pow(2),
                &mut term.diagonal,
            );
        }
        let (largest, others) = self.terms.split_last_mut().expect("a tier has a term");
        let invert = |factor: &Factor<B>, blocks: &B::Array, out: &mut B::Array| {
            backend.solve(
                &factor.systems,
                blocks,
                Outputs::inverses(out, Inversion::Whole),
            );
        };
        invert(&largest.factor, &largest.diagonal, &mut largest.inverses);
        for (at, other) in others.iter_mut().enumerate() {
            let mut left = backend.duplicate(&other.diagonal, other.factor.blocks().len());
            let (size, other_size) = (largest.factor.size, other.factor.size);
            let mut transfer = self
                .transfers
                .iter_mut()
                .find(|transfer| transfer.coupling.ends[1] == at);
            if let Some(Transfer {
                coupling,
                gains,
                with_level,
                into_level,
                ..
            }) = &mut transfer
            {
                backend.contract(
                    &with_level[0],
                    &BlockProduct::new(size, size, other_size),
                    [&largest.inverses, &coupling.blocks],
                    gains,
                );
                let product = BlockProduct::new(other_size, size, other_size).transposing_left();
                backend.contract(
                    &into_level[1],
                    &product.adding(-1.0),
                    [&coupling.blocks, gains],
                    &mut left,
                );
            }
            invert(&other.factor, &left, &mut other.inverses);
            if let Some(Transfer {
                gains,
                carried,
                with_level,
                ..
            }) = transfer
            {
                backend.contract(
                    &with_level[1],
                    &BlockProduct::new(size, other_size, other_size),
                    [gains, &other.inverses],
                    carried,
                );
            }
        }
    }

    /// Each level's covariance over the dispersion, given the dense unknowns.
    pub fn covariances(&self, backend: &B, at: usize) -> B::Array {
        let term = &self.terms[at];
        let mut blocks = backend.duplicate(&term.inverses, term.factor.blocks().len());
        for transfer in self
            .transfers
            .iter()
            .filter(|transfer| transfer.coupling.ends[0] == at)
        {
            let [size, other_size] = transfer.coupling.sizes;
            let product = BlockProduct::new(size, other_size, size)
                .transposing_right()
                .adding(1.0);
            backend.contract(
                &transfer.into_level[0],
                &product,
                [&transfer.carried, &transfer.gains],
                &mut blocks,
            );
        }
        blocks
    }

    /// The log determinant of the whole tier, and whether it is exact. If the reduced equations are too large
    /// to factor, their diagonal blocks stand for them.
    pub fn log_determinant(&self, backend: &B) -> Result<(f64, bool)> {
        let of = |systems: &Systems<B>, matrices: &B::Array| -> Result<f64> {
            let [mut roots, mut logarithms] =
                [systems.entries, systems.list.len()].map(|len| backend.zeros(len));
            let outputs = Outputs::inverses(&mut roots, Inversion::Root);
            backend.solve(
                systems,
                matrices,
                outputs.with_log_determinants(&mut logarithms),
            );
            Ok(backend.read_wide(&logarithms)?.iter().sum())
        };
        let (largest, others) = self.terms.split_last().expect("a tier has a term");
        let (mut sum, order) = (
            of(&largest.factor.systems, &largest.diagonal)?,
            largest.first,
        );
        let is_nested =
            |transfer: &Transfer<B>| transfer.coupling.pairs.len() == largest.factor.levels;
        let is_block_diagonal = others.len() <= 1 && self.transfers.iter().all(is_nested);
        if is_block_diagonal || order * self.len > MOST_FACTORED {
            for other in others {
                sum -= of(&other.factor.systems, &other.inverses)?;
            }
            return Ok((sum, is_block_diagonal));
        }
        let [mut identity, mut matrix] = [(); 2].map(|()| backend.zeros(order * order));
        backend.add_to_diagonals(&mut identity, [1, order], 1.0);
        self.reduced(backend, order)
            .multiply(backend, &identity, &mut matrix);
        Ok((
            sum + of(&Systems::uniform(backend, 1, order), &matrix)?,
            true,
        ))
    }

    fn reduced(&self, backend: &B, cols: usize) -> Reduced<'_, B> {
        Reduced {
            tier: self,
            cols,
            carried: backend.zeros((self.len - self.largest().first) * cols),
        }
    }

    /// Solves for `cols` right sides, starting from what `out` holds.
    pub fn solve(
        &self,
        backend: &B,
        sides: &B::Array,
        cols: usize,
        out: &mut B::Array,
        allowance: &mut Allowance<B>,
    ) -> Result<()> {
        let largest = self.largest();
        largest.apply(backend, &largest.inverses, cols, sides, out);
        let len = largest.first * cols;
        if len == 0 {
            return Ok(());
        }
        let mut reduced = self.reduced(backend, cols);
        let (mut system, mut guess) =
            (LinearSystem::new(backend, len), backend.duplicate(out, len));
        let mut wanted = backend.duplicate(sides, len);
        for Transfer {
            coupling, gains, ..
        } in &self.transfers
        {
            let to = self.terms[coupling.ends[1]].first;
            coupling.multiply_towards(
                backend,
                (1, -1.0, cols),
                gains,
                (sides, largest.first),
                (&mut wanted, to),
            );
        }
        backend.copy(&wanted, &mut system.residual);
        system.start(backend, &mut reduced);
        let enough = system.share_of_size(backend, self.accuracy);
        reduced.multiply(backend, &guess, &mut system.residual);
        backend.combine(&mut system.residual, -1.0, &[(1.0, &wanted)]);
        system.start(backend, &mut reduced);
        system.reach(backend, &mut reduced, &enough, allowance)?;
        backend.combine(&mut guess, 1.0, &[(1.0, &system.solution)]);
        backend.scale(
            &Scaling::new(Matrices::one(largest.first, cols), 0, [0; 3]),
            &largest.factor.ones,
            &guess,
            out,
        );
        for Transfer {
            coupling, gains, ..
        } in &self.transfers
        {
            let from = self.terms[coupling.ends[1]].first;
            coupling.multiply_towards(
                backend,
                (0, -1.0, cols),
                gains,
                (&guess, from),
                (out, largest.first),
            );
        }
        Ok(())
    }
}

impl<B: Backend> SparseTerm<B> {
    /// Its rows of an array that has `cols` columns for every sparse effect, level by level.
    pub fn part(&self, cols: usize) -> Matrices {
        Matrices::batch(self.factor.levels, self.factor.size, cols).at(self.first * cols)
    }

    fn apply(
        &self,
        backend: &B,
        blocks: &B::Array,
        cols: usize,
        source: &B::Array,
        out: &mut B::Array,
    ) {
        let product = BlockProduct::new(self.factor.size, self.factor.size, cols);
        backend.contract(
            &self.factor.selves,
            &product.between(self.first * cols, self.first * cols),
            [blocks, source],
            out,
        );
    }
}

/// The equations that are left once the largest term is eliminated.
struct Reduced<'a, B: Backend> {
    tier: &'a SparseTier<B>,
    cols: usize,
    carried: B::Array,
}

impl<B: Backend> Reduced<'_, B> {
    fn others(&self) -> &[SparseTerm<B>] {
        &self.tier.terms[..self.tier.terms.len() - 1]
    }
}

impl<B: Backend> Operator<B> for Reduced<'_, B> {
    fn multiply(&mut self, backend: &B, direction: &B::Array, out: &mut B::Array) {
        let (tier, cols) = (self.tier, self.cols);
        let first = |coupling: &Coupling<B>, end: usize| tier.terms[coupling.ends[end]].first;
        self.others()
            .iter()
            .for_each(|term| term.apply(backend, &term.diagonal, cols, direction, out));
        for (coupling, end) in tier
            .among_others
            .iter()
            .flat_map(|coupling| [(coupling, 0), (coupling, 1)])
        {
            coupling.multiply_towards(
                backend,
                (end, 1.0, cols),
                &coupling.blocks,
                (direction, first(coupling, 1 - end)),
                (out, first(coupling, end)),
            );
        }
        backend.fill(&mut self.carried, 0.0);
        for Transfer {
            coupling, gains, ..
        } in &tier.transfers
        {
            coupling.multiply_towards(
                backend,
                (0, 1.0, cols),
                gains,
                (direction, first(coupling, 1)),
                (&mut self.carried, 0),
            );
        }
        for Transfer { coupling, .. } in &tier.transfers {
            coupling.multiply_towards(
                backend,
                (1, -1.0, cols),
                &coupling.blocks,
                (&self.carried, 0),
                (out, first(coupling, 1)),
            );
        }
    }

    fn precondition(
        &mut self,
        backend: &B,
        residual: &B::Array,
        out: &mut B::Array,
    ) -> Option<&B::Array> {
        self.others()
            .iter()
            .for_each(|term| term.apply(backend, &term.inverses, self.cols, residual, out));
        None
    }
}
