//! The seam between solvers and hardware.
//!
//! A solver is written once, over [`Backend`]. One method is one pass over large arrays. No pass
//! returns a number: sums land in an array on the device, and only [`Storage::read`] waits.
//! A failure on the device is therefore reported by the next read.

mod conjugate;
mod consensus;
mod contraction;
pub(crate) mod cpu;
pub(crate) mod definite;
mod dense;
mod eigen;
mod engine;
mod entrywise;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
mod hats;
pub(crate) mod host;
pub(crate) mod host_clock;
mod inverse;
mod laplacian;
mod largest;
mod layout;
mod mode_product;
pub(crate) mod network;
pub(crate) mod patches;
mod placement;
mod prediction;
mod product;
mod ragged;
mod row_cells;
mod rows;
mod scramble;
mod sparse;
mod sparse_product;
mod sparse_rows;
mod spectral;
mod stopwatch;
mod storage;
mod svd;
mod systems;
mod taps;

pub(crate) use conjugate::LinearSystem;
pub(crate) use consensus::Consensus;
pub(crate) use contraction::{BlockProduct, Contraction};
pub(crate) use dense::{Dense, ascending_order, inverse_order, mode_product_of, unfolded};
pub(crate) use eigen::{Eigen, Refinement};
pub use engine::{DeviceKind, Precision};
pub(crate) use engine::{Engine, on_engine};
pub(crate) use entrywise::{CellPull, Entrywise, Slot};
pub(crate) use hats::Hats;
pub(crate) use inverse::Inverse;
pub(crate) use laplacian::{Bend, Laplacian};
pub(crate) use largest::largest_eigenvalue;
pub(crate) use layout::{Layout, ModeView, Side, SpectralMap};
pub(crate) use mode_product::Multiplier;
pub(crate) use placement::{Placer, Policy, Purpose};
pub(crate) use prediction::{Workload, spectral_dispatches};
pub(crate) use product::{Matrices, Product, Scaling};
pub(crate) use ragged::{Ragged, Segment};
pub(crate) use row_cells::{RowCells, RowSums, STACK_PADDING};
pub(crate) use rows::Ball;
pub(crate) use scramble::scramble;
pub(crate) use sparse::Sparse;
pub(crate) use sparse_product::SparseProduct;
pub(crate) use sparse_rows::{Batch, Dropout, RowProduct, SparseRows};
pub(crate) use spectral::{Spectra, roots};
pub(crate) use stopwatch::Phase;
pub use stopwatch::Timings;
pub(crate) use storage::{Group, Storage, System};
pub(crate) use svd::{Normalised, thin_svd};
pub(crate) use systems::{Inversion, Minors, Outputs, Systems};
pub(crate) use taps::{Direction, Taps};

use self::network::{Activation, AdamState, AdamStep, ColumnScoring, InputGroups, Scoring};
use self::patches::{Diffusion, PatchArrays, PatchSweep};
use crate::error::Result;

/// The thin SVDs of a batch of `n x m` matrices with `n <= m`, values descending.
pub(crate) struct WideSvd<A> {
    /// `[count, n, n]`, a left vector in each row.
    pub left: A,
    /// `[count, n]`.
    pub values: A,
    /// `[count, n, m]`, a right vector in each row.
    pub right: A,
}

pub(crate) trait Backend: Storage {
    /// A [`Laplacian`], ready to be applied.
    type Stencil: Send;

    fn product(&self, product: &Product, a: &Self::Array, b: &Self::Array, out: &mut Self::Array);
    /// Multiplies by gains that are broadcast along some axes.
    fn scale(
        &self,
        scaling: &Scaling,
        gains: &Self::Array,
        source: &Self::Array,
        out: &mut Self::Array,
    );
    /// Copies `[before, size, after]` to `[size, before, after]`. Folding is the same pass on the
    /// swapped view.
    fn unfold(&self, view: ModeView, source: &Self::Array, out: &mut Self::Array);
    /// Updates `array` from up to three inputs that are at least as long.
    fn entrywise(
        &self,
        op: Entrywise,
        array: &mut Self::Array,
        inputs: &[&Self::Array],
        sums: Option<Slot<Self>>,
    );

    /// For each row of `[count, len]`, rounds the largest absolute value down to a power of two, or gives 0.
    /// It is infinite if an entry is not finite, and otherwise has a normal reciprocal.
    fn magnitudes(&self, shape: [usize; 2], source: &Self::Array) -> Self::Array;

    /// Eigendecomposes every matrix of every group, and leaves the matrices undefined.
    fn decompose(&self, eigen: &mut Eigen<Self>, refinement: Refinement);
    /// Inverts a batch of `n x n` matrices in place, if the backend has a shortcut that is safe
    /// for them. Otherwise changes nothing and returns false.
    fn invert_definite(&self, _matrices: &mut Self::Array, _n: usize) -> bool {
        false
    }
    /// Decomposes `[count, n, m]` with `n <= m`, whose matrices are scaled to about 1.
    fn svd(&self, batch: Self::Array, shape: [usize; 3]) -> Result<WideSvd<Self::Array>>;

    /// Factors each matrix by Cholesky, from its lower triangle.
    fn solve(&self, systems: &Systems<Self>, matrices: &Self::Array, outputs: Outputs<Self::Array>);
    /// Multiplies each system's rows of `vectors` by its symmetric matrix.
    fn multiply_systems(
        &self,
        systems: &Systems<Self>,
        matrices: &Self::Array,
        vectors: &Self::Array,
        out: &mut Self::Array,
    );
    fn take_minors(&self, minors: &Minors<Self>, matrix: &Self::Array, out: &mut Self::Array);
    /// The adjoint of [`Backend::take_minors`], with a weight for each system, added to `out`.
    fn add_minors(
        &self,
        minors: &Minors<Self>,
        blocks: &Self::Array,
        weights: &Self::Array,
        out: &mut Self::Array,
    );

    /// Applies a spectral prox to `state`, fused with [`Entrywise::Relax`] against `anchor`.
    fn shrink(
        &self,
        map: &SpectralMap<Self>,
        relax: Entrywise,
        state: &mut Self::Array,
        anchor: &Self::Array,
        sums: Slot<Self>,
    );
    /// The data step of completion, fused with [`Entrywise::Reflect`] on every block.
    fn agree(&self, consensus: Consensus<Self::Array>, sums: Slot<Self>);

    /// `out[i] = <row i, weights of its task>`.
    fn predict(
        &self,
        ragged: &Ragged<Self>,
        rows: &Self::Array,
        weights: &Self::Array,
        out: &mut Self::Array,
    );
    /// `out[task, j, :] += sum over its rows i of coefficients[i, j] * row i`, for `j < depth`.
    fn gather(
        &self,
        ragged: &Ragged<Self>,
        rows: &Self::Array,
        coefficients: &Self::Array,
        depth: usize,
        out: &mut Self::Array,
    );
    /// `out[i, p, j] = left[i, p] * factor[index[i], j]`, where `shape` is that of `out`.
    fn khatri_rao(
        &self,
        shape: [usize; 3],
        left: &Self::Array,
        factor: &Self::Array,
        index: &Self::Indices,
        out: &mut Self::Array,
    );
    /// Sums products of the blocks of `a` and `b` that `contraction` pairs.
    fn contract(
        &self,
        contraction: &Contraction<Self>,
        product: &BlockProduct,
        operands: [&Self::Array; 2],
        out: &mut Self::Array,
    );
    /// `out = (matrix + shift I) source`. Only a square matrix may be shifted.
    fn sparse_product(
        &self,
        matrix: &Sparse<Self>,
        shift: f64,
        source: &Self::Array,
        out: &mut Self::Array,
    );
    /// Projects each row of `width` entries onto a ball.
    fn project_rows(&self, ball: Ball, width: usize, rows: &mut Self::Array);

    /// Sums the normal equations of some rows of a CP model, whose `shape` is its rank and width.
    fn sum_rows(
        &self,
        cells: &RowCells<Self>,
        shape: [usize; 2],
        stack: &Self::Array,
        out: RowSums<Self::Array>,
    );
    /// Takes `rounds` of coordinate descent on each `s' curvature s / 2 - s' pull`, from 0 and
    /// within `s >= -row`. The inputs are the curvatures, the rows and the pulls.
    fn descend_nonnegative(
        &self,
        width: usize,
        rounds: usize,
        inputs: [&Self::Array; 3],
        steps: &mut Self::Array,
    );
    /// Fills an array with normal numbers of standard deviation `size`. Entry `i` depends only on `key[0] + 2 i`
    /// and `key[1]`.
    fn draw_normals(&self, key: [u32; 2], size: f64, out: &mut Self::Array);

    /// The line search of conjugate gradients. With `H p` in the spare array, updates the solution and the
    /// residual along the direction `p`. Does nothing once `sizes[0] <= floor * sizes[1]`.
    fn advance_solution(&self, system: &mut LinearSystem<Self>, floor: f64);
    /// Updates `sizes` and the search direction. The preconditioned residual is the `diagonal` times the
    /// residual, or without one is in the spare array.
    fn turn_direction(
        &self,
        system: &mut LinearSystem<Self>,
        diagonal: Option<&Self::Array>,
        restarts: bool,
    );

    fn filter(
        &self,
        taps: &Taps<Self>,
        direction: Direction,
        source: &Self::Array,
        out: &mut Self::Array,
    );
    /// For each hat, the sum of the cells' `values` times its height there.
    fn restrict(&self, hats: &Hats<Self>, values: &Self::Array, out: &mut Self::Array);
    /// The adjoint of [`Backend::restrict`], on `values / divisors`. It leaves the values undefined.
    fn prolong(
        &self,
        hats: &Hats<Self>,
        values: &mut Self::Array,
        divisors: &Self::Array,
        out: &mut Self::Array,
    );

    fn plan_stencil(&self, laplacian: &Laplacian) -> Self::Stencil;
    fn apply_stencil(
        &self,
        stencil: &Self::Stencil,
        bend: Bend<Self::Array>,
        out: &mut Self::Array,
    );
    /// [`Laplacian::diagonals`] of every cell.
    fn stencil_diagonals(&self, stencil: &Self::Stencil, shift: f64) -> [Self::Array; 2];
    /// As [`Laplacian::interpolate`]. It may read.
    fn interpolate(&self, laplacian: &Laplacian, values: Self::Array) -> Result<Self::Array>;

    /// Takes `steps` steps of diffusion, with `start` as both of the previous estimates.
    /// `observed` is from [`patches::pack_flags`].
    fn diffuse(
        &self,
        diffusion: &Diffusion,
        steps: usize,
        observed: &Self::Indices,
        start: Self::Array,
    ) -> Self::Array;
    /// Refits the group of each reference patch, and moves each gap to the weighted mean of its fits.
    fn sweep_patches(
        &self,
        sweep: &PatchSweep,
        references: Vec<u32>,
        observed: &Self::Indices,
        arrays: &mut PatchArrays<Self::Array>,
    );

    /// For each member, its sparse rows times its `[columns, width]` of the `table`.
    fn gather_rows(&self, product: &RowProduct<Self>, table: &Self::Array, out: &mut Self::Array);
    /// The adjoint of [`Backend::gather_rows`]. The columns must rise within each row.
    fn scatter_rows(
        &self,
        product: &RowProduct<Self>,
        slopes: &Self::Array,
        table: &mut Self::Array,
    );
    /// Maps the `weights` to the `table`, or without them applies the adjoint map to the `table`. Each is
    /// `[members, inputs, width]`, and `shape` has the members and the width.
    fn map_groups(
        &self,
        groups: &InputGroups<Self>,
        shape: [usize; 2],
        weights: Option<&Self::Array>,
        table: &mut Self::Array,
    );
    /// Applies the rectifier, and then dropout.
    fn activate(&self, activation: Activation, units: &mut Self::Array);
    /// Takes `slopes` back through the activation that gave these `units`.
    fn deactivate(&self, activation: Activation, units: &Self::Array, slopes: &mut Self::Array);
    /// Replaces the `scores` by their weighted slopes. The `records`, shaped as the offsets, get those and the
    /// curvatures. Without records, each target's first score becomes its weighted deviance, and any others 0.
    fn score(
        &self,
        scoring: &Scoring<Self>,
        scores: &mut Self::Array,
        records: Option<&mut [Self::Array; 2]>,
    );
    /// Replaces the `scores` by their weighted `slopes`, or else each column's first by its weighted deviance and any others by 0.
    fn score_columns(&self, scoring: &ColumnScoring<Self>, scores: &mut Self::Array, slopes: bool);
    fn adam(&self, step: AdamStep, gradient: &Self::Array, state: &mut AdamState<Self::Array>);

    fn filled(&self, len: usize, value: f64) -> Self::Array {
        let mut array = self.zeros(len);
        self.fill(&mut array, value);
        array
    }

    fn fill(&self, array: &mut Self::Array, value: f64) {
        self.entrywise(Entrywise::Fill(value), array, &[], None);
    }

    fn copy(&self, source: &Self::Array, out: &mut Self::Array) {
        self.combine(out, 0.0, &[(1.0, source)]);
    }

    fn duplicate(&self, source: &Self::Array, len: usize) -> Self::Array {
        let mut out = self.zeros(len);
        self.copy(source, &mut out);
        out
    }

    /// `array = keep * array + sum of factor * term`.
    fn combine(&self, array: &mut Self::Array, keep: f64, terms: &[(f64, &Self::Array)]) {
        for start in (0..terms.len().max(1)).step_by(3) {
            let terms = &terms[start..terms.len().min(start + 3)];
            let mut factors = [if start == 0 { keep } else { 1.0 }, 0.0, 0.0, 0.0];
            for (factor, term) in factors[1..].iter_mut().zip(terms) {
                *factor = term.0;
            }
            let inputs: Vec<_> = terms.iter().map(|term| term.1).collect();
            self.entrywise(Entrywise::Combine(factors), array, &inputs, None);
        }
    }

    /// `out += factor * scalar[0] * source`, over `len` entries.
    fn add_multiple(
        &self,
        len: usize,
        (factor, scalar): (f64, &Self::Array),
        source: &Self::Array,
        out: &mut Self::Array,
    ) {
        // Long vectors are cut into rows, for the CPU's threads to share.
        const ROW: usize = 1 << 15;
        for (offset, rows, cols) in [(0, len / ROW, ROW), (len - len % ROW, 1, len % ROW)] {
            if rows * cols > 0 {
                let scaling = Scaling::new(Matrices::one(rows, cols).at(offset), 0, [0; 3]);
                self.scale(&scaling.adding(factor), scalar, source, out);
            }
        }
    }

    /// [`Backend::predict`], as one matrix product where the rows are shared.
    fn predict_outputs(
        &self,
        ragged: &Ragged<Self>,
        rows: &Self::Array,
        weights: &Self::Array,
        out: &mut Self::Array,
    ) {
        let Some((tasks, len)) = ragged.shared else {
            return self.predict(ragged, rows, weights, out);
        };
        let [left, right] = [tasks, len].map(|count| Matrices::one(count, ragged.width));
        self.product(
            &Product::packed(left, right.transposed()),
            weights,
            rows,
            out,
        );
    }

    /// The adjoint of [`Backend::predict_outputs`], added to `out`.
    fn gather_outputs(
        &self,
        ragged: &Ragged<Self>,
        rows: &Self::Array,
        coefficients: &Self::Array,
        out: &mut Self::Array,
    ) {
        let Some((tasks, len)) = ragged.shared else {
            return self.gather(ragged, rows, coefficients, 1, out);
        };
        let product = Product::packed(Matrices::one(tasks, len), Matrices::one(len, ragged.width));
        self.product(&product.keeping(1.0), coefficients, rows, out);
    }

    /// Adds `value` times the identity to each of `count` matrices of order `n`.
    fn add_to_diagonals(&self, matrices: &mut Self::Array, [count, n]: [usize; 2], value: f64) {
        let diagonals = Matrices::batch(count, n, n).diagonals();
        let one = self.filled(1, 1.0);
        let scaling = Scaling::new(diagonals, 0, [0; 3]).reading(diagonals.broadcast());
        self.scale(&scaling.adding(value), &one, &one, matrices);
    }

    /// Copies matrices to a place with other strides, as products with the number 1.
    fn restride(&self, from: Matrices, source: &Self::Array, to: Matrices, out: &mut Self::Array) {
        let one = self.filled(1, 1.0);
        self.product(
            &Product::new(from.flattened(), Matrices::one(1, 1), to.flattened()),
            source,
            &one,
            out,
        );
    }

    /// Moves a tensor's modes into `order`, by as few unfoldings as will do it.
    fn permute(&self, mut tensor: Self::Array, shape: &[usize], order: &[usize]) -> Self::Array {
        let mut spare = None;
        for view in layout::unfoldings_to(shape, order) {
            let out = spare.get_or_insert_with(|| self.zeros(view.len()));
            self.unfold(view, &tensor, out);
            std::mem::swap(&mut tensor, out);
        }
        tensor
    }
}
