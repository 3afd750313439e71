//! Henderson's equations for all the effects at given variances, and their posterior.
//!
//! With `F` the blocks between sparse and dense unknowns, `Y = H^-1 F` eliminates the sparse ones and
//! leaves `S`, which is factored. With `R' R = S^-1`, the covariance factor has the rows (loadings) `R'` for
//! the dense unknowns and `-Y R'` for the sparse ones. Shared weights come last, so the earlier
//! columns give the covariance conditional on the shared weights.

use super::link::Link;
use super::sparse::SparseTier;
use crate::backend::{
    Backend, BlockProduct, Entrywise, Inversion, Matrices, Outputs, Product, Scaling, Slot, Systems,
};
use crate::error::Result;
use crate::model::multitask::hierarchy::Sample;
use crate::solver::Allowance;

/// The prior precisions, times the dispersion.
pub(super) struct Penalties<B: Backend> {
    pub sparse: Vec<B::Array>,
    pub dense: B::Array,
}

pub(super) struct Sparse<B: Backend> {
    pub tier: SparseTier<B>,
    pub effects: B::Array,
    /// `F`, `Y` and `-Y R'`.
    border: B::Array,
    eliminated: B::Array,
    pub loadings: B::Array,
    /// The step limits of conjugate gradients, in the solves for `Y` and for a Newton direction.
    allowances: [Allowance<B>; 2],
}

pub(super) struct Equations<B: Backend> {
    pub link: Link<B>,
    pub sparse: Option<Sparse<B>>,
    /// Rows by dense columns, each of which has an unknown for every contrast.
    columns: B::Array,
    width: usize,
    pub order: usize,
    curvature: B::Array,
    system: Systems<B>,
    pub root: B::Array,
    pub effects: B::Array,
    is_assembled: bool,
}

impl<B: Backend> Equations<B> {
    pub fn new(
        backend: &B,
        sample: &Sample,
        sparse: &[usize],
        columns: ndarray::Array2<f64>,
    ) -> Self {
        let (width, order) = (columns.ncols(), columns.ncols() * sample.contrasts);
        let sparse = (!sparse.is_empty()).then(|| {
            let tier = SparseTier::new(backend, sample, sparse);
            let [border, eliminated, loadings] = [(); 3].map(|()| backend.zeros(tier.len * order));
            Sparse {
                effects: backend.zeros(tier.len),
                tier,
                border,
                eliminated,
                loadings,
                allowances: [(); 2].map(|()| Allowance::new(backend)),
            }
        });
        let mut link = Link::new(backend, sample);
        link.refresh(backend);
        Self {
            link,
            sparse,
            columns: backend.upload_wide(columns.into_raw_vec_and_offset().0),
            width,
            order,
            curvature: backend.zeros(order * order),
            system: Systems::uniform(backend, 1, order),
            root: backend.zeros(order * order),
            effects: backend.zeros(order),
            is_assembled: false,
        }
    }

    fn table(&self) -> Matrices {
        Matrices::one(self.link.rows, self.width)
    }

    fn assemble(&mut self, backend: &B) {
        let (link, cols) = (&self.link, self.link.contrasts * self.order);
        let weighted = link.weigh(backend, &self.columns, self.width);
        let product = Product::packed(self.table().transposed(), Matrices::one(link.rows, cols));
        backend.product(&product, &self.columns, &weighted, &mut self.curvature);
        if let Some(Sparse { tier, border, .. }) = &mut self.sparse {
            tier.assemble(backend, link);
            for term in &tier.terms {
                term.factor
                    .gather(backend, &weighted, cols, (border, term.first * self.order));
            }
        }
    }

    pub fn factor(&mut self, backend: &B, penalties: &Penalties<B>, tolerance: f64) -> Result<()> {
        if !std::mem::replace(&mut self.is_assembled, self.link.is_quadratic()) {
            self.assemble(backend);
        }
        let square = Matrices::one(self.order, self.order);
        let mut left = backend.zeros(self.order.pow(2));
        backend.combine(
            &mut left,
            0.0,
            &[(1.0, &self.curvature), (1.0, &penalties.dense)],
        );
        if let Some(Sparse {
            tier,
            border,
            eliminated,
            allowances,
            ..
        }) = &mut self.sparse
        {
            tier.accuracy = (0.1 * tolerance).powi(2).max(1e-14);
            tier.factor(backend, &penalties.sparse);
            tier.solve(backend, border, self.order, eliminated, &mut allowances[0])?;
            let tall = Matrices::one(tier.len, self.order);
            let product = Product::new(tall.transposed(), tall, square).symmetric();
            backend.product(
                &product.times(-1.0).keeping(1.0),
                border,
                eliminated,
                &mut left,
            );
        }
        backend.solve(
            &self.system,
            &left,
            Outputs::inverses(&mut self.root, Inversion::Root),
        );
        if let Some(Sparse {
            tier,
            eliminated,
            loadings,
            ..
        }) = &mut self.sparse
        {
            let product = Product::packed(Matrices::one(tier.len, self.order), square.transposed());
            backend.product(&product.times(-1.0), eliminated, &self.root, loadings);
        }
        Ok(())
    }

    /// Predicts `[rows, contrasts, cols]` from `cols` columns of dense and of sparse unknowns.
    fn predict(
        &self,
        backend: &B,
        dense: &B::Array,
        sparse: Option<&B::Array>,
        cols: usize,
    ) -> B::Array {
        let wide = self.link.contrasts * cols;
        let mut out = backend.zeros(self.link.rows * wide);
        backend.product(
            &Product::packed(self.table(), Matrices::one(self.width, wide)),
            &self.columns,
            dense,
            &mut out,
        );
        if let Some((part, effects)) = self.sparse.as_ref().zip(sparse) {
            for term in &part.tier.terms {
                term.factor
                    .spread(backend, (effects, term.first * cols), wide, &mut out);
            }
        }
        out
    }

    /// The Newton direction of the dense unknowns, and of the sparse ones.
    fn direction(
        &mut self,
        backend: &B,
        penalties: &Penalties<B>,
    ) -> Result<(B::Array, Option<B::Array>)> {
        let link = &self.link;
        let square = Matrices::one(self.order, self.order);
        let row = Matrices::one(1, self.order);
        let [mut slope, mut halfway] = [(); 2].map(|()| backend.zeros(self.order));
        let product = Product::packed(
            self.table().transposed(),
            Matrices::one(link.rows, link.contrasts),
        );
        backend.product(&product, &self.columns, &link.residuals, &mut slope);
        backend.product(
            &Product::packed(row, square).times(-1.0).keeping(1.0),
            &self.effects,
            &penalties.dense,
            &mut slope,
        );
        let mut moves = None;
        if let Some(Sparse {
            tier,
            effects,
            eliminated,
            allowances,
            ..
        }) = &mut self.sparse
        {
            let mut slopes = backend.zeros(tier.len);
            for (term, penalty) in tier.terms.iter().zip(&penalties.sparse) {
                let size = term.factor.size;
                let layout = Matrices::one(term.factor.levels, term.factor.size).at(term.first);
                term.factor.gather(
                    backend,
                    &link.residuals,
                    link.contrasts,
                    (&mut slopes, term.first),
                );
                backend.product(
                    &Product::new(layout, Matrices::one(size, size), layout)
                        .times(-1.0)
                        .keeping(1.0),
                    effects,
                    penalty,
                    &mut slopes,
                );
            }
            let product = Product::packed(
                Matrices::one(1, tier.len),
                Matrices::one(tier.len, self.order),
            );
            backend.product(
                &product.times(-1.0).keeping(1.0),
                &slopes,
                eliminated,
                &mut slope,
            );
            tier.solve(
                backend,
                &slopes,
                1,
                moves.insert(backend.zeros(tier.len)),
                &mut allowances[1],
            )?;
        }
        backend.product(
            &Product::packed(row, square.transposed()),
            &slope,
            &self.root,
            &mut halfway,
        );
        backend.product(
            &Product::packed(row, square),
            &halfway,
            &self.root,
            &mut slope,
        );
        if let Some((part, moves)) = self.sparse.as_ref().zip(moves.as_mut()) {
            let product = Product::packed(
                Matrices::one(part.tier.len, self.order),
                Matrices::one(self.order, 1),
            );
            backend.product(&product.keeping(1.0), &part.loadings, &halfway, moves);
        }
        Ok((slope, moves))
    }

    /// Takes a Newton step of at most `radius`. Returns the full step's length, in an 8-norm
    /// that is near the largest change in a prediction, or 0 where the quadratic is the loss; and whether
    /// the equations were solved too roughly.
    pub fn step(
        &mut self,
        backend: &B,
        penalties: &Penalties<B>,
        radius: f64,
    ) -> Result<(f64, bool)> {
        let (dense, sparse) = self.direction(backend, penalties)?;
        let change = self.predict(backend, &dense, sparse.as_ref(), 1);
        let mut sums = backend.zeros(2);
        if !self.link.is_quadratic() {
            // The change is scaled by 0.01, so that its eighth power fits f32.
            let mut powers = backend.zeros(self.link.rows * self.link.contrasts);
            backend.combine(&mut powers, 0.0, &[(0.01, &change)]);
            backend.entrywise(Entrywise::Power(4), &mut powers, &[], None);
            backend.entrywise(
                Entrywise::Combine([1.0, 0.0, 0.0, 0.0]),
                &mut powers,
                &[],
                Some(Slot {
                    array: &mut sums,
                    index: 0,
                }),
            );
        }
        let (mut distance, mut is_rough) = (0.0, false);
        if let Some(Sparse {
            allowances: [first, second],
            ..
        }) = self
            .sparse
            .as_mut()
            .filter(|part| part.tier.terms.len() > 1)
        {
            let read = backend.read_all([&sums, &first.shortfall, &second.shortfall])?;
            (distance, is_rough) = (
                read[0][0],
                first.grows(read[1][0]) | second.grows(read[2][0]),
            );
        } else if !self.link.is_quadratic() {
            distance = backend.read_wide(&sums)?[0];
        }
        let distance = 100.0 * distance.powf(0.125);
        let length = (radius / distance).min(1.0);
        backend.combine(&mut self.effects, 1.0, &[(length, &dense)]);
        backend.combine(&mut self.link.predictions, 1.0, &[(length, &change)]);
        if let Some((part, moves)) = self.sparse.as_mut().zip(sparse) {
            backend.combine(&mut part.effects, 1.0, &[(length, &moves)]);
        }
        Ok((distance, is_rough))
    }

    /// Sets each row's prediction variance, from the first `factor_cols` loadings and from the row's levels.
    pub fn measure_variances(&mut self, backend: &B, dispersion: f64, factor_cols: usize) {
        let (rows, contrasts, order) = (self.link.rows, self.link.contrasts, self.order);
        let mut variances = backend.zeros(rows);
        let mut add = |left: &B::Array, right: &B::Array, len: usize| {
            let product = BlockProduct::new(1, len, 1).adding(dispersion / contrasts as f64);
            backend.contract(&self.link.selves, &product, [left, right], &mut variances);
        };
        if factor_cols > 0 {
            let transposed = backend.permute(
                backend.duplicate(&self.root, order * order),
                &[order, order],
                &[1, 0],
            );
            let moved = self.predict(
                backend,
                &transposed,
                self.sparse.as_ref().map(|part| &part.loadings),
                order,
            );
            let mut counted = backend.zeros(rows * contrasts * order);
            let layout = Matrices::one(rows * contrasts, order);
            backend.scale(
                &Scaling::new(layout.columns(0..factor_cols), 0, [0; 3]),
                &backend.filled(1, 1.0),
                &moved,
                &mut counted,
            );
            add(&counted, &counted, contrasts * order);
        }
        if let Some(Sparse { tier, .. }) = &self.sparse {
            for (at, term) in tier.terms.iter().enumerate() {
                let (factor, len) = (&term.factor, contrasts * term.factor.size);
                let mut halves = backend.zeros(rows * len);
                factor.spread(
                    backend,
                    (&tier.covariances(backend, at), 0),
                    len,
                    &mut halves,
                );
                // This adds twice the cross-covariance with the largest term, which is `-carried`.
                for transfer in tier
                    .transfers
                    .iter()
                    .filter(|transfer| transfer.coupling.ends[1] == at)
                {
                    let largest = &tier.largest().factor;
                    let by_row = transfer.by_row.as_ref().expect("the loss is not squared");
                    let product = BlockProduct::new(1, largest.width, len).adding(-2.0);
                    backend.contract(
                        by_row,
                        &product,
                        [&largest.rows, &transfer.carried],
                        &mut halves,
                    );
                }
                add(
                    &halves,
                    &self.link.lift(backend, &factor.rows, factor.width),
                    len,
                );
            }
        }
        backend.entrywise(
            Entrywise::Larger,
            &mut variances,
            &[&backend.zeros(rows)],
            None,
        );
        self.link.variances = variances;
    }
}
