//! The mean of several mixtures of Gaussians with full covariances, each from its own start.
//!
//! With `P` the inverse of `D`, a row's missing entries `M` have the precision `P[M, M]`. So each row
//! is one small system, of the order of its gaps.

use ndarray::{Array1, Array2, Array3};
use rand_distr::{Distribution, Normal};

use super::form::Form;
use super::rows::{Chunk, Chunks, Inferred, RowModel};
use crate::backend::{Backend, Entrywise, Inversion, Matrices, Outputs, Product, Scaling, Systems};
use crate::data::{epsilon, generator};
use crate::error::Result;

/// A cluster's covariance is shrunk towards the pooled one, by so many rows for each variable.
const POOLING: f64 = 1.5;
/// The standard deviation of the initial means.
const SCATTER: f64 = 0.4;
/// With more variables than this, memberships are tempered, because they become overconfident.
const FEW_VARIABLES: f64 = 8.0;
const SOFTEST: f64 = 0.5;

struct Component<B: Backend> {
    weight: f64,
    mean: B::Array,
    covariance: B::Array,
    precision: B::Array,
    log_determinant: B::Array,
    /// The sums over its rows of their deviations from `mean`, and of the products of those.
    shift: B::Array,
    scatter: B::Array,
}

/// One component's conditional distribution of the current chunk.
struct Conditional<B: Backend> {
    /// Each row less the mean, with its missing entries filled.
    deviations: B::Array,
    /// The covariance of each row's missing entries.
    covariances: B::Array,
    /// Each row's log density, and then its membership.
    shares: B::Array,
}

pub(super) struct Mixtures<B: Backend> {
    matrix: Matrices,
    /// The clusters of each start in turn.
    components: Vec<Component<B>>,
    /// One for each cluster.
    conditionals: Vec<Conditional<B>>,
    one_system: Systems<B>,
    ones: B::Array,
    /// Scratch: of a chunk's size, of its systems' matrices and rows, and with an entry for each row.
    wholes: [B::Array; 2],
    minors: B::Array,
    sides: B::Array,
    top: B::Array,
    total: B::Array,
}

impl<B: Backend> Mixtures<B> {
    pub fn first(backend: &B, chunks: &Chunks<B>, [starts, clusters]: [usize; 2]) -> Self {
        let (p, count, mut random) = (chunks.variables, starts * clusters, generator(0, 4));
        let spread =
            Normal::new(0.0, if clusters > 1 { SCATTER } else { 0.0 }).expect("it is finite");
        let means = Array2::from_shape_simple_fn((count, p), || spread.sample(&mut random));
        let covariances =
            Array3::from_shape_fn((count, p, p), |(_, row, col)| f64::from(row == col));
        let weights = Array2::from_elem((starts, clusters), 1.0 / clusters as f64);
        Self::new(backend, chunks, &weights, &means, &covariances)
    }

    pub fn new(
        backend: &B,
        chunks: &Chunks<B>,
        weights: &Array2<f64>,
        means: &Array2<f64>,
        covariances: &Array3<f64>,
    ) -> Self {
        let (p, n) = (chunks.variables, chunks.len);
        let systems = || {
            chunks
                .all
                .iter()
                .flat_map(|chunk| &chunk.holes)
                .map(|holes| &holes.minors.systems)
        };
        let entries = systems().fold(1, |most, systems| systems.entries.max(most));
        let one_system = Systems::uniform(backend, 1, p);
        let component = |(at, &weight): (usize, &f64)| {
            let mut component = Component {
                weight,
                mean: backend.upload_wide(means.row(at).to_vec()),
                covariance: backend.upload_wide(
                    covariances
                        .slice(ndarray::s![at, .., ..])
                        .iter()
                        .copied()
                        .collect(),
                ),
                precision: backend.zeros(p * p),
                log_determinant: backend.zeros(1),
                shift: backend.zeros(p),
                scatter: backend.zeros(p * p),
            };
            component.invert(backend, &one_system);
            component
        };
        let conditional = |_| Conditional {
            deviations: backend.zeros(p * n),
            covariances: backend.zeros(entries),
            shares: backend.zeros(n),
        };
        Self {
            matrix: chunks.matrix(),
            components: weights.iter().enumerate().map(component).collect(),
            conditionals: (0..weights.ncols()).map(conditional).collect(),
            one_system,
            ones: backend.filled(p.max(n), 1.0),
            wholes: [(); 2].map(|()| backend.zeros(p * n)),
            minors: backend.zeros(entries),
            sides: backend.zeros(systems().fold(1, |most, systems| systems.rows.max(most))),
            top: backend.zeros(n),
            total: backend.zeros(n),
        }
    }

    /// The power to which densities are raised.
    fn sharpness(&self) -> f64 {
        (FEW_VARIABLES / self.matrix.shape[1] as f64)
            .sqrt()
            .clamp(SOFTEST, 1.0)
    }

    /// The first component of each start.
    fn firsts(&self) -> impl Iterator<Item = usize> + use<B> {
        (0..self.components.len()).step_by(self.conditionals.len())
    }

    /// The E step of the start whose components begin at `first`. It leaves each row's log density,
    /// times the sharpness, in `total`.
    fn condition(&mut self, backend: &B, chunk: &Chunk<B>, first: usize, with_covariances: bool) {
        let (matrix, [_, p, n], sharpness) = (self.matrix, self.matrix.shape, self.sharpness());
        let holes = chunk.holes.as_ref().expect("the covariance is full");
        let ([pulls, filled], line) = (&mut self.wholes, Matrices::one(1, n));
        for (cond, component) in self.conditionals.iter_mut().zip(&self.components[first..]) {
            backend.copy(&chunk.values, &mut cond.deviations);
            let centring = Scaling::by_row(matrix, 0).adding(-1.0);
            backend.scale(
                &centring,
                &component.mean,
                &chunk.mask,
                &mut cond.deviations,
            );
            let pulling = Product::packed(Matrices::one(p, p), matrix);
            backend.product(&pulling, &component.precision, &cond.deviations, pulls);

            backend.sparse_product(&holes.gather, 0.0, pulls, &mut self.sides);
            backend.take_minors(&holes.minors, &component.precision, &mut self.minors);
            let mut outputs =
                Outputs::solutions(&mut self.sides, 1).with_log_determinants(&mut cond.shares);
            if with_covariances {
                outputs = outputs.with_inverses(&mut cond.covariances);
            }
            backend.solve(&holes.minors.systems, &self.minors, outputs);
            backend.sparse_product(&holes.scatter, 0.0, &self.sides, filled);
            backend.combine(&mut cond.deviations, 1.0, &[(-1.0, filled)]);

            // The observed part of D has the determinant of D times that of P[M, M].
            backend.entrywise(Entrywise::Multiply, pulls, &[&cond.deviations], None);
            let summing = Product::packed(Matrices::one(1, p), matrix).keeping(1.0);
            backend.product(&summing, &self.ones, pulls, &mut cond.shares);
            let everywhere = Scaling::new(line, 0, [0; 3]).adding(1.0);
            backend.scale(
                &everywhere,
                &component.log_determinant,
                &self.ones,
                &mut cond.shares,
            );
            let prior = sharpness * component.weight.ln();
            backend.combine(&mut cond.shares, -sharpness / 2.0, &[(prior, &self.ones)]);
        }

        let (top, total) = (&mut self.top, &mut self.total);
        backend.copy(&self.conditionals[0].shares, top);
        for cond in &self.conditionals[1..] {
            backend.entrywise(Entrywise::Larger, top, &[&cond.shares], None);
        }
        backend.fill(total, 0.0);
        for cond in &mut self.conditionals {
            backend.combine(&mut cond.shares, 1.0, &[(-1.0, top)]);
            backend.entrywise(Entrywise::Exp, &mut cond.shares, &[], None);
            backend.combine(total, 1.0, &[(1.0, &cond.shares)]);
        }
        for cond in &mut self.conditionals {
            backend.entrywise(
                Entrywise::Divide { shift: 0.0 },
                &mut cond.shares,
                &[total],
                None,
            );
        }
        backend.entrywise(Entrywise::Log, total, &[], None);
        backend.combine(total, 1.0, &[(1.0, top)]);
    }

    /// Adds the moments of a chunk. `tallies` has the membership sums, and then the log-likelihood.
    fn accumulate(&mut self, backend: &B, chunk: &Chunk<B>, first: usize, tallies: &mut B::Array) {
        let (matrix, [_, p, n]) = (self.matrix, self.matrix.shape);
        let holes = chunk.holes.as_ref().expect("the covariance is full");
        let (column, weighted) = (Matrices::one(n, 1), &mut self.wholes[0]);
        let mut tally = |at: usize, terms: &B::Array| {
            let sum = Product::new(Matrices::one(1, n), column, Matrices::one(1, 1).at(at));
            backend.product(&sum.keeping(1.0), terms, &chunk.present, tallies);
        };
        tally(self.components.len(), &self.total);
        let pairs = self
            .conditionals
            .iter_mut()
            .zip(&mut self.components[first..]);
        for (at, (cond, component)) in (first..).zip(pairs) {
            tally(at, &cond.shares);
            backend.entrywise(
                Entrywise::Multiply,
                &mut cond.shares,
                &[&chunk.present],
                None,
            );
            backend.scale(
                &Scaling::by_column(matrix, 0),
                &cond.shares,
                &cond.deviations,
                weighted,
            );
            let products = Product::gram(matrix, Matrices::one(p, p)).keeping(1.0);
            backend.product(
                &products,
                weighted,
                &cond.deviations,
                &mut component.scatter,
            );
            backend.add_minors(
                &holes.minors,
                &cond.covariances,
                &cond.shares,
                &mut component.scatter,
            );
            let sums = Product::packed(matrix, column).keeping(1.0);
            backend.product(&sums, &cond.deviations, &cond.shares, &mut component.shift);
        }
    }

    /// The M step. `counts` are the components' summed memberships.
    fn update(&mut self, backend: &B, counts: &[f64], lambda: f64) {
        let (p, clusters) = (self.matrix.shape[1], self.conditionals.len());
        let (pooling, mut pooled) = (POOLING * p as f64, backend.zeros(p * p));
        // Columns that add up to another make D singular, and P must keep some digits.
        let least_ridge = epsilon::<B::Real>().sqrt() / 4.0;
        for (components, counts) in self
            .components
            .chunks_mut(clusters)
            .zip(counts.chunks(clusters))
        {
            let rows: f64 = counts.iter().sum();
            backend.fill(&mut pooled, 0.0);
            for (component, count) in components.iter_mut().zip(counts) {
                // One pseudo-observation at the old mean keeps an empty cluster in place.
                let step = 1.0 / (count + 1.0);
                let recentring = Product::gram(Matrices::one(p, 1), Matrices::one(p, p));
                backend.product(
                    &recentring.times(-step).keeping(1.0),
                    &component.shift,
                    &component.shift,
                    &mut component.scatter,
                );
                backend.combine(&mut component.mean, 1.0, &[(step, &component.shift)]);
                backend.combine(
                    &mut pooled,
                    1.0,
                    &[(1.0 / (rows + lambda), &component.scatter)],
                );
            }
            for (component, count) in components.iter_mut().zip(counts) {
                let share = 1.0 / (count + pooling + lambda);
                backend.combine(
                    &mut component.covariance,
                    0.0,
                    &[(share, &component.scatter), (share * pooling, &pooled)],
                );
                let ridge = share * lambda * (1.0 + pooling / (rows + lambda));
                backend.add_to_diagonals(&mut component.covariance, [1, p], ridge.max(least_ridge));
                component.invert(backend, &self.one_system);
                component.weight = (count + 1.0) / (rows + clusters as f64);
                backend.fill(&mut component.shift, 0.0);
                backend.fill(&mut component.scatter, 0.0);
            }
        }
    }
}

impl<B: Backend> Component<B> {
    fn invert(&mut self, backend: &B, one_system: &Systems<B>) {
        let outputs = Outputs::inverses(&mut self.precision, Inversion::Whole);
        backend.solve(
            one_system,
            &self.covariance,
            outputs.with_log_determinants(&mut self.log_determinant),
        );
    }
}

impl<B: Backend> RowModel<B> for Mixtures<B> {
    fn sweep(&mut self, backend: &B, chunks: &Chunks<B>, lambda: f64) -> Result<f64> {
        let mut tallies = backend.zeros(self.components.len() + 1);
        for chunk in &chunks.all {
            for first in self.firsts() {
                self.condition(backend, chunk, first, true);
                self.accumulate(backend, chunk, first, &mut tallies);
            }
        }
        let mut counts = backend.read_wide(&tallies)?;
        let likelihood =
            counts.pop().unwrap_or_default() / self.sharpness() / self.firsts().count() as f64;
        self.update(backend, &counts, lambda);
        Ok(-likelihood / chunks.observations())
    }

    fn infer(&mut self, backend: &B, chunk: &Chunk<B>, in_full: bool) -> Inferred<B::Array> {
        let (matrix, share) = (self.matrix, 1.0 / self.firsts().count() as f64);
        let diagonals = chunk
            .holes
            .as_ref()
            .filter(|_| in_full)
            .map(|holes| holes.diagonals(backend));
        let wanted = usize::from(in_full);
        let [mut means, mut squares] = [1, wanted].map(|count| backend.zeros(count * matrix.len()));
        let averaging = Scaling::by_column(matrix, 0).adding(share);
        let each_row = Matrices {
            strides: [0, 0, 1],
            ..matrix
        };
        for first in self.firsts() {
            self.condition(backend, chunk, first, in_full);
            let pairs = self.conditionals.iter_mut().zip(&self.components[first..]);
            for (cond, component) in pairs {
                let uncentring = Scaling::by_row(matrix, 0).reading(each_row).adding(1.0);
                backend.scale(
                    &uncentring,
                    &component.mean,
                    &self.ones,
                    &mut cond.deviations,
                );
                backend.scale(&averaging, &cond.shares, &cond.deviations, &mut means);
                let Some(diagonals) = &diagonals else {
                    continue;
                };
                backend.sparse_product(diagonals, 0.0, &cond.covariances, &mut self.wholes[0]);
                backend.entrywise(Entrywise::Power(2), &mut cond.deviations, &[], None);
                backend.combine(&mut cond.deviations, 1.0, &[(1.0, &self.wholes[0])]);
                backend.scale(&averaging, &cond.shares, &cond.deviations, &mut squares);
            }
        }
        if in_full {
            backend.copy(&means, &mut self.wholes[0]);
            backend.entrywise(Entrywise::Power(2), &mut self.wholes[0], &[], None);
            backend.combine(&mut squares, 1.0, &[(-1.0, &self.wholes[0])]);
        }
        Inferred {
            means,
            variances: squares,
        }
    }

    fn read(&self, backend: &B) -> Result<Form> {
        let (count, p, clusters) = (
            self.components.len(),
            self.matrix.shape[1],
            self.conditionals.len(),
        );
        let joined = |array: fn(&Component<B>) -> &B::Array| -> Result<Array1<f64>> {
            let read = backend.read(&self.components.iter().map(array).collect::<Vec<_>>())?;
            Ok(crate::data::convert::<_, f64>(read.concat()).into())
        };
        let weights: Array1<f64> = self
            .components
            .iter()
            .map(|component| component.weight)
            .collect();
        const SHAPED: &str = "the shape is the array's";
        Ok(Form::Mixtures {
            weights: weights
                .into_shape_with_order((count / clusters, clusters))
                .expect(SHAPED),
            means: joined(|component| &component.mean)?
                .into_shape_with_order((count, p))
                .expect(SHAPED),
            covariances: joined(|component| &component.covariance)?
                .into_shape_with_order((count, p, p))
                .expect(SHAPED),
        })
    }
}
