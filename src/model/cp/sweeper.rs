//! One sweep over a CP model's factors, which least squares and sampling share.
//!
//! Each row `w` in turn steps towards the minimiser of `|residuals|^2 / 2 + w' P w / 2 - w' p`, where
//! `P` and `p` are its mode's prior. If the mode has features, `p` is linear in them.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::Cells;
use crate::backend::{
    Backend, Entrywise, Matrices, Product, RowCells, RowSums, STACK_PADDING, Scaling, Slot,
};
use crate::data::{Real, convert};
use crate::error::Result;
use crate::model::rows::RowSolver;

/// The most entries of a band's curvatures: they fit in a CPU core's cache, or fill a GPU.
const CPU_BAND_ENTRIES: usize = 1 << 17;
const GPU_BAND_ENTRIES: usize = 1 << 22;
/// The most observations in a band of several rows.
const BAND_CELLS: usize = 1 << 20;

/// How each row moves.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Free,
    Nonnegative,
    /// Adds noise of covariance `s^2 H^-1`, with `H` the row's curvature. It holds `s` and a seed.
    Sampled(f64, [u32; 2]),
}

/// What a sweep reads back.
pub(super) struct Swept {
    /// The sum of the squared residuals, just before the last mode's step.
    pub squares: f64,
    /// For each mode: the Gram matrix of its rows, then their sum, and then their products with any features.
    pub moments: Vec<Array2<f64>>,
}

/// Consecutive rows of one factor, with their scratch arrays.
struct Band<B: Backend> {
    cells: RowCells<B>,
    solver: RowSolver<B>,
    rows: B::Array,
    pulls: B::Array,
    spare: B::Array,
    squares: B::Array,
}

/// The features of one mode's rows.
struct Linked<B: Backend> {
    layout: Matrices,
    features: B::Array,
    /// Both are features by a row's entries: what each adds to `p`, and its product with the rows.
    pulls: B::Array,
    products: B::Array,
}

pub(super) struct Sweeper<B: Backend> {
    pub sizes: Vec<usize>,
    pub rank: usize,
    pub width: usize,
    pub count: usize,
    /// The factors, one after another.
    pub stack: B::Array,
    spare: B::Array,
    bands: Vec<Vec<Band<B>>>,
    linked: Vec<Option<Linked<B>>>,
    curvatures: B::Array,
    priors: B::Array,
    moments: B::Array,
    sums: B::Array,
    ones: B::Array,
}

/// The first row, the starts, the partners and the values of a band.
type Sorted<T> = (usize, Vec<u32>, Vec<u32>, Vec<T>);

fn sorted_bands<T: Real>(cells: &Cells, mode: usize, most_rows: usize) -> Vec<Sorted<T>> {
    let first_row = |mode: usize| cells.sizes[..mode].iter().sum::<usize>();
    let others = (0..cells.sizes.len()).filter(|&other| other != mode);
    let others: Vec<(usize, u32)> = others
        .map(|other| (other, first_row(other) as u32))
        .collect();
    // Each row's band, and the place there of its next observation.
    let (mut bands, mut next) = (Vec::<Sorted<T>>::new(), Vec::new());
    for (row, count) in cells.counts(mode).into_iter().enumerate() {
        let is_full = |starts: &[u32]| {
            let so_far = starts[starts.len() - 1];
            starts.len() > most_rows || (so_far > 0 && (so_far + count) as usize > BAND_CELLS)
        };
        if bands.last().is_none_or(|band| is_full(&band.1)) {
            bands.push((first_row(mode) + row, vec![0], Vec::new(), Vec::new()));
        }
        let band = bands.len() - 1;
        let starts = &mut bands[band].1;
        let start = starts[starts.len() - 1];
        next.push([band as u32, start]);
        starts.push(start + count);
    }
    for (_, starts, partners, values) in &mut bands {
        *values = vec![T::of(0.0); starts[starts.len() - 1] as usize];
        *partners = vec![0; others.len() * values.len()];
    }
    for (indices, &value) in cells.rows().zip(&cells.values) {
        let [band, place] = &mut next[indices[mode] as usize];
        let ((_, _, partners, values), at) = (&mut bands[*band as usize], *place as usize);
        *place += 1;
        values[at] = T::of(value);
        for (turn, &(other, first)) in others.iter().enumerate() {
            partners[turn * values.len() + at] = first + indices[other];
        }
    }
    bands
}

impl<B: Backend> Sweeper<B> {
    /// A `width` above the rank gives each row an additive effect.
    pub fn new(backend: &B, cells: &Cells, [rank, width]: [usize; 2]) -> Self {
        let (order, len) = (cells.sizes.len(), cells.sizes.iter().sum::<usize>() * width);
        let longest = cells.sizes.iter().copied().fold(1, usize::max);
        let entries = if B::READS_WAIT {
            GPU_BAND_ENTRIES
        } else {
            CPU_BAND_ENTRIES
        };
        let most_rows = (entries / (width * width)).clamp(1, longest);
        let sorted = (0..order)
            .into_par_iter()
            .map(|mode| sorted_bands(cells, mode, most_rows));
        let band = |(first_row, starts, partners, values): Sorted<B::Real>| {
            let rows = starts.len() - 1;
            Band {
                cells: RowCells::new(backend, first_row, starts, partners, values),
                solver: RowSolver::new(backend, rows, width),
                rows: backend.zeros(rows * width),
                pulls: backend.zeros(rows * width),
                spare: backend.zeros(rows * width),
                squares: backend.zeros(rows),
            }
        };
        let bands = sorted.collect::<Vec<_>>().into_iter();
        let bands: Vec<Vec<_>> = bands
            .map(|of_mode| of_mode.into_iter().map(band).collect())
            .collect();
        Self {
            sizes: cells.sizes.clone(),
            rank,
            width,
            count: cells.values.len(),
            stack: backend.zeros(len + STACK_PADDING),
            spare: backend.zeros(len + STACK_PADDING),
            curvatures: backend.zeros(most_rows * width * width),
            priors: backend.zeros(order * (width + 1) * width),
            moments: backend.zeros(order * (width + 1) * width),
            sums: backend.zeros(2 * bands[order - 1].len()),
            ones: backend.filled(longest, 1.0),
            linked: (0..order).map(|_| None).collect(),
            bands,
        }
    }

    /// The entries of the stack.
    pub fn len(&self) -> usize {
        self.sizes.iter().sum::<usize>() * self.width
    }

    fn factor(&self, mode: usize) -> Matrices {
        let before: usize = self.sizes[..mode].iter().sum();
        Matrices::one(self.sizes[mode], self.width).at(before * self.width)
    }

    pub fn restart(&mut self, backend: &B, mut stack: Vec<f64>) {
        stack.resize(self.len() + STACK_PADDING, 0.0);
        self.stack = backend.upload(convert(stack));
    }

    /// Each factor of a stack that was read.
    pub fn factors<'a, T>(&self, stack: &'a [T]) -> Vec<ArrayView2<'a, T>> {
        let view = |mode: usize| {
            let factor = self.factor(mode);
            ArrayView2::from_shape(
                (self.sizes[mode], self.width),
                &stack[factor.offset..][..factor.len()],
            )
        };
        (0..self.sizes.len())
            .map(|mode| view(mode).expect("the shape is the array's"))
            .collect()
    }

    pub fn copy_factor(&self, backend: &B, mode: usize) -> B::Array {
        let (factor, mut copy) = (self.factor(mode), backend.zeros(self.factor(mode).len()));
        let scaling = Scaling::new(Matrices::one(self.sizes[mode], self.width), 0, [0; 3]);
        backend.scale(&scaling.reading(factor), &self.ones, &self.stack, &mut copy);
        copy
    }

    pub fn set_features(&mut self, backend: &B, mode: usize, features: &Array2<f64>) {
        let len = features.ncols() * self.width;
        self.linked[mode] = (len > 0).then(|| Linked {
            layout: Matrices::one(features.nrows(), features.ncols()),
            features: backend.upload_view(features.view()),
            pulls: backend.zeros(len),
            products: backend.zeros(len),
        });
    }

    /// Sets what each of a mode's features adds to `p`.
    pub fn link(&mut self, backend: &B, mode: usize, pulls: &Array2<f64>) {
        if let Some(linked) = &mut self.linked[mode] {
            backend.write(&mut linked.pulls, &Vec::from_iter(pulls.iter().copied()));
        }
    }

    /// Steps one mode alone. Its `prior` is as in [`Self::sweep`].
    pub fn step_mode(&mut self, backend: &B, mode: usize, prior: &[f64], step: Step) {
        backend.write(&mut self.priors, &prior.repeat(mode + 1));
        (0..self.bands[mode].len()).for_each(|at| self.update(backend, [mode, at], 1.0, step));
    }

    /// Multiplies each column of each factor by its gain.
    pub fn rescale(&mut self, backend: &B, gains: &[f64]) {
        backend.write(&mut self.priors, gains);
        for mode in 0..self.sizes.len() {
            let scaling = Scaling::by_column(self.factor(mode), mode * self.width);
            backend.scale(&scaling, &self.priors, &self.stack, &mut self.spare);
        }
        std::mem::swap(&mut self.stack, &mut self.spare);
    }

    /// `priors` has `[width + 1, width]` for each mode: `P`, and then `p`. Each mode takes its `step`,
    /// `stride` times its length.
    pub fn sweep(
        &mut self,
        backend: &B,
        priors: &[f64],
        stride: f64,
        step: impl Fn(usize) -> Step,
    ) -> Result<Swept> {
        let (width, order) = (self.width, self.sizes.len());
        let (square, block) = (Matrices::one(width, width), (width + 1) * width);
        backend.write(&mut self.priors, priors);
        for mode in 0..order {
            for at in 0..self.bands[mode].len() {
                self.update(backend, [mode, at], stride, step(mode));
            }
            let (factor, moments) = (self.factor(mode), square.at(mode * block));
            let (stack, sum) = (
                &self.stack,
                Matrices::one(1, width).at(moments.offset + square.len()),
            );
            backend.product(
                &Product::gram(factor.transposed(), moments),
                stack,
                stack,
                &mut self.moments,
            );
            let total = Product::new(Matrices::one(1, self.sizes[mode]), factor, sum);
            backend.product(&total, &self.ones, stack, &mut self.moments);
            if let Some(linked) = &mut self.linked[mode] {
                let product = Product::packed(linked.layout.transposed(), factor);
                backend.product(&product, &linked.features, stack, &mut linked.products);
            }
        }
        let products = self.linked.iter().flatten().map(|linked| &linked.products);
        let wanted = Vec::from_iter([&self.sums, &self.moments].into_iter().chain(products));
        let mut read = backend.read(&wanted)?.into_iter().map(convert::<_, f64>);
        let [sums, moments] = [(); 2].map(|()| read.next().unwrap_or_default());
        let of_mode = |(linked, moments): (&Option<Linked<B>>, &[f64])| {
            let all = [
                moments,
                &linked
                    .as_ref()
                    .and_then(|_| read.next())
                    .unwrap_or_default(),
            ]
            .concat();
            Array2::from_shape_vec((all.len() / width, width), all)
                .expect("the shape is the array's")
        };
        Ok(Swept {
            squares: sums.iter().step_by(2).sum(),
            moments: self
                .linked
                .iter()
                .zip(moments.chunks(block))
                .map(of_mode)
                .collect(),
        })
    }

    fn update(&mut self, backend: &B, [mode, at]: [usize; 2], stride: f64, step: Step) {
        let (width, is_last) = (self.width, mode + 1 == self.sizes.len());
        let (ones, priors, curvatures) = (&self.ones, &self.priors, &mut self.curvatures);
        let Band {
            cells,
            solver,
            rows,
            pulls,
            spare,
            squares,
        } = &mut self.bands[mode][at];
        let sums = RowSums {
            curvatures: &mut *curvatures,
            pulls: &mut *pulls,
            squares: &mut *squares,
        };
        backend.sum_rows(cells, [self.rank, width], &self.stack, sums);
        if is_last {
            let slot = Slot {
                array: &mut self.sums,
                index: at,
            };
            backend.entrywise(Entrywise::Dot, squares, &[ones], Some(slot));
        }

        let (flat, prior) = (
            Matrices::one(1, cells.rows * width),
            mode * (width + 1) * width,
        );
        let (stacked, tall) = (
            flat.at(cells.first_row * width),
            Matrices::one(cells.rows, width),
        );
        let copy = |to: Matrices, from: Matrices| Scaling::new(to, 0, [0; 3]).reading(from);
        backend.scale(&copy(flat, stacked), ones, &self.stack, rows);
        let add_to_each = |data: Matrices, offset: usize, out: &mut B::Array| {
            backend.scale(
                &copy(data, data.broadcast().at(offset)).adding(1.0),
                ones,
                priors,
                out,
            );
        };
        add_to_each(Matrices::one(cells.rows, width * width), prior, curvatures);
        add_to_each(tall, prior + width * width, pulls);
        if let Some(linked) = &self.linked[mode] {
            let first = cells.first_row - self.sizes[..mode].iter().sum::<usize>();
            let features = linked.layout.rows(first..first + cells.rows);
            let product = Product::packed(features, Matrices::one(features.shape[2], width));
            backend.product(
                &product.keeping(1.0),
                &linked.features,
                &linked.pulls,
                pulls,
            );
        }
        let pull_back = Product::packed(tall, Matrices::one(width, width).at(prior));
        backend.product(&pull_back.times(-1.0).keeping(1.0), rows, priors, pulls);

        match step {
            Step::Free => solver.step(backend, curvatures, pulls, None),
            Step::Sampled(deviation, [first, second]) => {
                // Counting by places in the stack gives the same draw however the rows are banded.
                let first = first.wrapping_add((2 * stacked.offset) as u32);
                backend.draw_normals([first, second], deviation, spare);
                solver.step(backend, curvatures, pulls, Some(spare));
            }
            Step::Nonnegative => {
                solver.step_nonnegative(backend, curvatures, [rows, pulls], spare);
                std::mem::swap(pulls, spare);
            }
        }
        backend.combine(rows, 1.0, &[(stride, pulls)]);
        if matches!(step, Step::Nonnegative) {
            backend.fill(spare, 0.0);
            backend.entrywise(Entrywise::Larger, rows, &[spare], None);
        }
        backend.scale(&copy(stacked, flat), ones, rows, &mut self.stack);
    }
}
