//! A covariance of `W W' + diag(noise)`, for wide tables: factor analysis. Rubin and Thayer 1982.
//!
//! A row's factors are one system of the order of the rank, and so are a variable's loadings.

use ndarray::{Array1, Array2};
use rand_distr::{Distribution, StandardNormal};

use super::form::Form;
use super::rows::{Chunk, Chunks, Inferred, RowModel};
use crate::backend::{Backend, Entrywise, Matrices, Outputs, Product, Scaling, Slot, Systems};
use crate::data::generator;
use crate::error::Result;

/// The least ridge, and the least noise, which keep the systems within single precision.
const LEAST: f64 = 1e-3;

pub(super) struct FactorModel<B: Backend> {
    matrix: Matrices,
    rank: usize,
    /// The loadings as `[variables, rank]`, and the same divided by the noise variances.
    loadings: B::Array,
    scaled: B::Array,
    noise: B::Array,
    inverse_noise: B::Array,
    /// `[variables, rank, rank]`: what each observation adds to the precision of its row's factors.
    information: B::Array,
    by_row: Systems<B>,
    by_variable: Systems<B>,
    /// The posterior of each row's factors, for the current chunk.
    precisions: B::Array,
    covariances: B::Array,
    means: B::Array,
    log_determinants: B::Array,
    /// The number of each variable's observations, and the sum of their squares.
    counts: B::Array,
    squares: B::Array,
}

impl<B: Backend> FactorModel<B> {
    pub fn first(backend: &B, chunks: &Chunks<B>, rank: usize) -> Self {
        let mut random = generator(0, 4);
        let draw = || {
            Distribution::<f64>::sample(&StandardNormal, &mut random) / (2.0 * rank as f64).sqrt()
        };
        let loadings = Array2::from_shape_simple_fn((chunks.variables, rank), draw);
        Self::new(
            backend,
            chunks,
            &loadings,
            &Array1::from_elem(chunks.variables, 0.5),
        )
    }

    pub fn new(
        backend: &B,
        chunks: &Chunks<B>,
        loadings: &Array2<f64>,
        noise: &Array1<f64>,
    ) -> Self {
        let ((p, k), n) = (loadings.dim(), chunks.len);
        let mut model = Self {
            matrix: chunks.matrix(),
            rank: k,
            loadings: backend.upload_wide(loadings.iter().copied().collect()),
            scaled: backend.zeros(p * k),
            noise: backend.upload_wide(noise.to_vec()),
            inverse_noise: backend.zeros(p),
            information: backend.zeros(p * k * k),
            by_row: Systems::uniform(backend, n, k),
            by_variable: Systems::uniform(backend, p, k),
            precisions: backend.zeros(n * k * k),
            covariances: backend.zeros(n * k * k),
            means: backend.zeros(n * k),
            log_determinants: backend.zeros(n),
            counts: backend.upload_wide(chunks.counts.clone()),
            squares: backend.upload_wide(chunks.squares.clone()),
        };
        model.derive(backend);
        model
    }

    /// The outer product of each of `count` rows of `rank` entries with another.
    fn outer(&self, count: usize) -> Product {
        Product::packed(
            Matrices::batch(count, self.rank, 1),
            Matrices::batch(count, 1, self.rank),
        )
    }

    fn derive(&mut self, backend: &B) {
        let p = self.matrix.shape[1];
        backend.fill(&mut self.inverse_noise, 1.0);
        backend.entrywise(
            Entrywise::Divide { shift: 0.0 },
            &mut self.inverse_noise,
            &[&self.noise],
            None,
        );
        let dividing = Scaling::by_row(Matrices::one(p, self.rank), 0);
        backend.scale(
            &dividing,
            &self.inverse_noise,
            &self.loadings,
            &mut self.scaled,
        );
        backend.product(
            &self.outer(p),
            &self.scaled,
            &self.loadings,
            &mut self.information,
        );
    }

    fn condition(&mut self, backend: &B, chunk: &Chunk<B>) {
        let ([_, p, n], k, rows) = (self.matrix.shape, self.rank, self.matrix.transposed());
        let informing = Product::packed(rows, Matrices::one(p, k * k));
        backend.product(
            &informing,
            &chunk.mask,
            &self.information,
            &mut self.precisions,
        );
        backend.add_to_diagonals(&mut self.precisions, [n, k], 1.0);
        let pulling = Product::packed(rows, Matrices::one(p, k));
        backend.product(&pulling, &chunk.values, &self.scaled, &mut self.means);
        let outputs = Outputs::solutions(&mut self.means, 1).with_inverses(&mut self.covariances);
        backend.solve(
            &self.by_row,
            &self.precisions,
            outputs.with_log_determinants(&mut self.log_determinants),
        );
    }
}

impl<B: Backend> RowModel<B> for FactorModel<B> {
    fn sweep(&mut self, backend: &B, chunks: &Chunks<B>, lambda: f64) -> Result<f64> {
        let (matrix, [_, p, n], k) = (self.matrix, self.matrix.shape, self.rank);
        let [mut grams, mut crosses, mut logs, mut sums] =
            [p * k * k, p * k, n, 8].map(|len| backend.zeros(len));
        for chunk in &chunks.all {
            self.condition(backend, chunk);
            backend.combine(&mut logs, 1.0, &[(1.0, &self.log_determinants)]);
            backend.product(
                &self.outer(n).keeping(1.0),
                &self.means,
                &self.means,
                &mut self.covariances,
            );
            let summing = |width| Product::packed(matrix, Matrices::one(n, width)).keeping(1.0);
            backend.product(&summing(k * k), &chunk.mask, &self.covariances, &mut grams);
            backend.product(&summing(k), &chunk.values, &self.means, &mut crosses);
        }

        // The terms of the likelihood, by Woodbury's identity.
        backend.entrywise(Entrywise::Log, &mut self.noise, &[], None);
        let terms = [
            (&mut logs, &backend.filled(n, 1.0)),
            (&mut self.noise, &self.counts),
            (&mut self.inverse_noise, &self.squares),
            (&mut self.scaled, &crosses),
        ];
        for (index, (left, right)) in terms.into_iter().enumerate() {
            backend.entrywise(
                Entrywise::Dot,
                left,
                &[right],
                Some(Slot {
                    array: &mut sums,
                    index,
                }),
            );
        }

        let lambda = lambda.max(LEAST);
        backend.add_to_diagonals(&mut grams, [p, k], lambda);
        backend.copy(&crosses, &mut self.loadings);
        backend.solve(
            &self.by_variable,
            &grams,
            Outputs::solutions(&mut self.loadings, 1),
        );
        backend.entrywise(Entrywise::Multiply, &mut crosses, &[&self.loadings], None);
        let ones = backend.filled(p.max(k), 1.0);
        backend.combine(
            &mut self.noise,
            0.0,
            &[(1.0, &self.squares), (lambda, &ones), (LEAST, &self.counts)],
        );
        let explained = Product::packed(Matrices::one(p, k), Matrices::one(k, 1)).times(-1.0);
        backend.product(&explained.keeping(1.0), &crosses, &ones, &mut self.noise);
        backend.entrywise(
            Entrywise::Divide { shift: lambda },
            &mut self.noise,
            &[&self.counts],
            None,
        );
        self.derive(backend);

        let sums = backend.read_wide(&sums)?;
        Ok((sums[0] + sums[2] + sums[4] - sums[6]) / 2.0 / chunks.observations())
    }

    fn infer(&mut self, backend: &B, chunk: &Chunk<B>, in_full: bool) -> Inferred<B::Array> {
        let (matrix, [_, p, n], k) = (self.matrix, self.matrix.shape, self.rank);
        self.condition(backend, chunk);
        let expanding = |width| {
            Product::packed(
                Matrices::one(p, width),
                Matrices::one(n, width).transposed(),
            )
        };
        let mut means = backend.zeros(matrix.len());
        backend.product(&expanding(k), &self.loadings, &self.means, &mut means);
        // What was observed stays as it was.
        let mut scratch = backend.duplicate(&means, matrix.len());
        backend.entrywise(Entrywise::Multiply, &mut scratch, &[&chunk.mask], None);
        backend.combine(&mut means, 1.0, &[(-1.0, &scratch), (1.0, &chunk.values)]);
        if !in_full {
            let variances = backend.zeros(0);
            return Inferred { means, variances };
        }
        // `information` is divided by the noise variance, so this sum is the variance divided by it too.
        backend.fill(&mut scratch, 1.0);
        backend.product(
            &expanding(k * k).keeping(1.0),
            &self.information,
            &self.covariances,
            &mut scratch,
        );
        let mut variances = backend.zeros(matrix.len());
        backend.scale(
            &Scaling::by_row(matrix, 0),
            &self.noise,
            &scratch,
            &mut variances,
        );
        Inferred { means, variances }
    }

    fn read(&self, backend: &B) -> Result<Form> {
        let [loadings, noise] = backend.read_all([&self.loadings, &self.noise])?;
        let loadings = Array2::from_shape_vec((noise.len(), self.rank), loadings);
        Ok(Form::Factors {
            loadings: loadings.expect("the shape is the array's"),
            noise: noise.into(),
        })
    }
}
