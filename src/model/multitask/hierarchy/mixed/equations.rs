//! Henderson's equations for all the effects at given variances, and their posterior.
//!
//! With `F` the blocks between sparse and dense unknowns, `Y = H^-1 F` eliminates the sparse ones and
//! leaves `S`, which is factored. With `R' R = S^-1`, the covariance factor has the rows (loadings) `R'` for
//! the dense unknowns and `-Y R'` for the sparse ones. Shared weights come last, so the earlier
//! columns give the covariance conditional on the shared weights.

use super::laplace::Skew;
use super::link::Link;
use super::sparse::SparseTier;
use crate::backend::{Backend, Entrywise, Inversion, Matrices, Outputs, Product, Slot, Systems};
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
    /// The step limits of conjugate gradients, in the solves for `Y` and for one right side.
    allowances: [Allowance<B>; 2],
}

/// A value for each dense unknown, and for each sparse one.
pub(super) struct Unknowns<B: Backend> {
    pub dense: B::Array,
    pub sparse: Option<B::Array>,
}

/// A solve after its forward half. The dense part is `R` times the reduced right side, so its last entries
/// belong to the shared weights alone. The sparse part is the solution if the dense one is 0.
pub(super) struct Halfway<B: Backend>(pub Unknowns<B>);

pub(super) struct Equations<B: Backend> {
    pub link: Link<B>,
    pub sparse: Option<Sparse<B>>,
    /// Rows by dense columns, each of which has an unknown for every contrast.
    columns: B::Array,
    width: usize,
    pub order: usize,
    curvature: B::Array,
    pub system: Systems<B>,
    pub root: B::Array,
    pub effects: B::Array,
    /// The number of leading dense unknowns that the likelihood integrates over.
    pub integrated: usize,
    /// The squared loss has none.
    pub skew: Option<Skew<B>>,
    is_assembled: bool,
}

impl<B: Backend> Equations<B> {
    pub fn new(
        backend: &B,
        (sample, part): (&Sample, usize),
        sparse: &[usize],
        columns: &ndarray::Array2<f64>,
        integrated: usize,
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
        let mut link = Link::new(backend, sample, part);
        link.refresh(backend);
        Self {
            link,
            sparse,
            columns: backend.upload_view(columns.view()),
            width,
            order,
            curvature: backend.zeros(order * order),
            system: Systems::uniform(backend, 1, order),
            root: backend.zeros(order * order),
            effects: backend.zeros(order),
            integrated,
            skew: None,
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
    pub fn predict(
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

    /// The right side is the gradient in the unknowns, given those in the rows' predictions and any `penalties`.
    pub fn solve_forward(
        &mut self,
        backend: &B,
        slopes: Option<&B::Array>,
        penalties: Option<&Penalties<B>>,
    ) -> Result<Halfway<B>> {
        let (link, table) = (&self.link, self.table());
        let (by_row, row) = (
            slopes.unwrap_or(&link.residuals),
            Matrices::one(1, self.order),
        );
        let square = Matrices::one(self.order, self.order);
        let [mut slope, mut dense] = [(); 2].map(|()| backend.zeros(self.order));
        let product = Product::packed(table.transposed(), Matrices::one(link.rows, link.contrasts));
        backend.product(&product, &self.columns, by_row, &mut slope);
        let subtracted = |product: Product| product.times(-1.0).keeping(1.0);
        if let Some(penalties) = penalties {
            let product = subtracted(Product::packed(row, square));
            backend.product(&product, &self.effects, &penalties.dense, &mut slope);
        }
        let mut sparse = None;
        if let Some(Sparse {
            tier,
            effects,
            eliminated,
            allowances,
            ..
        }) = &mut self.sparse
        {
            let mut slopes = backend.zeros(tier.len);
            for (at, term) in tier.terms.iter().enumerate() {
                let (factor, size) = (&term.factor, term.factor.size);
                factor.gather(backend, by_row, link.contrasts, (&mut slopes, term.first));
                if let Some(penalties) = penalties {
                    let layout = Matrices::one(factor.levels, size).at(term.first);
                    let product =
                        subtracted(Product::new(layout, Matrices::one(size, size), layout));
                    backend.product(&product, effects, &penalties.sparse[at], &mut slopes);
                }
            }
            let product = Product::packed(
                Matrices::one(1, tier.len),
                Matrices::one(tier.len, self.order),
            );
            backend.product(&subtracted(product), &slopes, eliminated, &mut slope);
            let moves = sparse.insert(backend.zeros(tier.len));
            tier.solve(backend, &slopes, 1, moves, &mut allowances[1])?;
        }
        let product = Product::packed(row, square.transposed());
        backend.product(&product, &slope, &self.root, &mut dense);
        Ok(Halfway(Unknowns { dense, sparse }))
    }

    pub fn solve_backward(&self, backend: &B, Halfway(halfway): Halfway<B>) -> Unknowns<B> {
        let (mut dense, mut sparse) = (backend.zeros(self.order), halfway.sparse);
        let product = Product::packed(
            Matrices::one(1, self.order),
            Matrices::one(self.order, self.order),
        );
        backend.product(&product, &halfway.dense, &self.root, &mut dense);
        if let Some((part, moves)) = self.sparse.as_ref().zip(sparse.as_mut()) {
            let product = Product::packed(
                Matrices::one(part.tier.len, self.order),
                Matrices::one(self.order, 1),
            );
            backend.product(&product.keeping(1.0), &part.loadings, &halfway.dense, moves);
        }
        Unknowns { dense, sparse }
    }

    /// Takes out the entries of the free shared weights, which then stay as they are.
    pub fn split_off_free(&self, backend: &B, Halfway(halfway): &mut Halfway<B>) -> B::Array {
        let is_free = (0..self.order).map(|at| f64::from(at >= self.integrated));
        let mut free = backend.upload_wide(is_free.collect());
        backend.entrywise(Entrywise::Multiply, &mut free, &[&halfway.dense], None);
        backend.combine(&mut halfway.dense, 1.0, &[(-1.0, &free)]);
        free
    }

    /// A copy of the [`Self::state`].
    pub fn snapshot(&self, backend: &B) -> Vec<B::Array> {
        let sparse = self.sparse.as_ref();
        [
            (&self.effects, self.order),
            (&self.link.predictions, self.link.rows * self.link.contrasts),
        ]
        .into_iter()
        .chain(sparse.map(|part| (&part.effects, part.tier.len)))
        .map(|(array, len)| backend.duplicate(array, len))
        .collect()
    }

    /// The effects and their predictions, to be changed in step.
    pub fn state(&mut self) -> impl Iterator<Item = &mut B::Array> {
        let sparse = self.sparse.as_mut().map(|part| &mut part.effects);
        [&mut self.effects, &mut self.link.predictions]
            .into_iter()
            .chain(sparse)
    }

    pub fn restore(&mut self, backend: &B, snapshot: &[B::Array]) {
        (self.state().zip(snapshot)).for_each(|(out, source)| backend.copy(source, out));
        self.link.refresh(backend);
    }

    /// Takes a Newton step of at most `radius`. Returns the full step's length, in an 8-norm
    /// that is near the largest change in a prediction, or 0 where the quadratic is the loss; and whether
    /// the equations were solved too roughly.
    pub fn step(&mut self, backend: &B, halfway: Halfway<B>, radius: f64) -> Result<(f64, bool)> {
        let Unknowns { dense, sparse } = self.solve_backward(backend, halfway);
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
        for (values, moves) in self.state().zip([dense, change].into_iter().chain(sparse)) {
            backend.combine(values, 1.0, &[(length, &moves)]);
        }
        Ok((distance, is_rough))
    }
}
