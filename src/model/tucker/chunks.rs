//! Examples of a Tucker model on the backend, and the linear maps from its parts to predictions.
//!
//! An example picks one row from each indexed factor. If it has features `x`, a last factor `A`
//! gives it the row `A' x`. The prediction is the core contracted with those rows.

use crate::backend::{Backend, Matrices, Product, Ragged, Scaling, Segment};
use crate::data::Sealed;

/// The most entries of one chunk's Khatri-Rao rows.
const CHUNK_ENTRIES: usize = 1 << 21;
/// A shorter Khatri-Rao row is not worth splitting.
const LONG_ROW: usize = 100;

pub(crate) struct Examples<'a, B: Backend> {
    /// For each indexed mode, the index of every example.
    pub indices: Vec<Vec<u32>>,
    pub targets: Vec<f64>,
    /// The weight of each example's loss, or one for all.
    pub weights: Vec<f64>,
    /// A table that is on the backend already, and each example's row of it.
    pub features: Option<(&'a B::Array, Vec<u32>)>,
}

/// Examples that are sorted by one mode's index. Chunks are equally long, padded with weight 0.
pub(super) struct Chunk<B: Backend> {
    pub indices: Vec<B::Indices>,
    pub targets: B::Array,
    pub weights: B::Array,
    pub features: Option<B::Array>,
    /// The runs of equal index.
    pub runs: Ragged<B>,
}

/// The modes other than one. With three or more, their Khatri-Rao row may be far longer than those of
/// two halves. The core is then contracted with the `far` half's row first, and the `near` half's after.
#[derive(Clone)]
struct Others {
    near: Vec<usize>,
    far: Vec<usize>,
    /// The lengths of those two rows.
    widths: [usize; 2],
}

impl Others {
    fn of(ranks: &[usize], mode: usize) -> Self {
        let modes: Vec<usize> = (0..ranks.len()).filter(|&other| other != mode).collect();
        let width = |modes: &[usize]| modes.iter().map(|&mode| ranks[mode]).product();
        let is_split = modes.len() > 2 && width(&modes) >= LONG_ROW;
        let (near, far) = modes.split_at(if is_split { modes.len() / 2 } else { 0 });
        Self {
            widths: [width(near), width(far)],
            near: near.to_vec(),
            far: far.to_vec(),
        }
    }
}

/// Scratch for one chunk at a time.
pub(super) struct ChunkScratch<B: Backend> {
    pub len: usize,
    pub sizes: Vec<usize>,
    pub ranks: Vec<usize>,
    others: Vec<Others>,
    /// Khatri-Rao rows: of the far modes, of the near ones, and an array to build either from.
    rows: [B::Array; 3],
    /// For a mode with near ones, pairs each example's near row with its own slab of the core.
    slabs: Vec<Option<Ragged<B>>>,
    /// What multiplies the remaining mode's row in each prediction.
    pub partners: B::Array,
    /// Any other matrix with a row for each example and a mode's rank of columns.
    pub spare: B::Array,
    pub predictions: B::Array,
    ones: B::Array,
    /// The indices `0..len`, which pick row `i` for example `i`.
    identity_rows: B::Indices,
    /// For the feature mode, in which each example has a row of its own.
    singles: Option<Ragged<B>>,
}

impl<B: Backend> ChunkScratch<B> {
    pub fn new(backend: &B, examples: &Examples<B>, sizes: &[usize], ranks: &[usize]) -> Self {
        let count = examples.targets.len();
        let others: Vec<Others> = (0..ranks.len())
            .map(|mode| Others::of(ranks, mode))
            .collect();
        let most = ranks.iter().copied().fold(1, usize::max);
        let widths = others.iter().zip(ranks).map(|(others, rank)| {
            let [near, far] = others.widths;
            far.max(rank * near)
        });
        let widest = widths.fold(1, usize::max);
        let len = count.div_ceil(count.div_ceil(CHUNK_ENTRIES.div_ceil(widest.max(32))));
        let for_each_example = |rows: usize, width: usize| {
            let segment = |example| Segment {
                task: example,
                row: example * rows,
                len: rows,
            };
            Ragged::new(backend, &(0..len).map(segment).collect::<Vec<_>>(), width)
        };
        let slabs = others.iter().zip(ranks).map(|(others, &rank)| {
            (!others.near.is_empty()).then(|| for_each_example(rank, others.widths[0]))
        });
        let slabs: Vec<_> = slabs.collect();
        let is_split = slabs.iter().any(Option::is_some);
        let zeros = |width: usize| backend.zeros(len * width);
        Self {
            rows: [widest, if is_split { widest } else { 1 }, widest].map(zeros),
            partners: zeros(most),
            spare: zeros(most),
            predictions: zeros(1),
            sizes: sizes.to_vec(),
            ranks: ranks.to_vec(),
            len,
            others,
            slabs,
            ones: backend.filled(len, 1.0),
            identity_rows: backend.upload_indices((0..len as u32).collect()),
            singles: (sizes.len() > examples.indices.len())
                .then(|| for_each_example(1, ranks[ranks.len() - 1])),
        }
    }

    pub fn chunks(&self, backend: &B, examples: &Examples<B>, mode: usize) -> Vec<Chunk<B>> {
        let mut order: Vec<u32> = (0..examples.targets.len() as u32).collect();
        order.sort_by_key(|&example| examples.indices[mode][example as usize]);
        let chunk = |picked: &[u32]| {
            let padded = || (0..self.len).map(|at| picked[at.min(picked.len() - 1)] as usize);
            let weight = |(at, example): (usize, usize)| {
                if at < picked.len() {
                    examples.weights[example]
                } else {
                    0.0
                }
            };
            let indices: Vec<Vec<u32>> = examples
                .indices
                .iter()
                .map(|indices| padded().map(|example| indices[example]).collect())
                .collect();
            let mut row = 0;
            let run = |run: &[u32]| {
                row += run.len();
                Segment {
                    task: run[0] as usize,
                    row: row - run.len(),
                    len: run.len(),
                }
            };
            let runs: Vec<Segment> = indices[mode].chunk_by(|a, b| a == b).map(run).collect();
            let weights = match examples.weights[..] {
                [common] => {
                    let (mut weights, padding) =
                        (backend.filled(self.len, common), picked.len()..self.len);
                    let zeros = vec![Sealed::of(0.0); padding.len()];
                    backend.write_at(&mut weights, &padding.collect::<Vec<_>>(), &zeros);
                    weights
                }
                _ => backend.upload_wide(padded().enumerate().map(weight).collect()),
            };
            let features = examples.features.as_ref().map(|(table, rows)| {
                let rows = backend.upload_indices(padded().map(|example| rows[example]).collect());
                let width = self.sizes[self.sizes.len() - 1];
                let mut out = backend.zeros(self.len * width);
                backend.khatri_rao([self.len, 1, width], &self.ones, table, &rows, &mut out);
                out
            });
            Chunk {
                runs: Ragged::new(backend, &runs, self.ranks[mode]),
                indices: indices
                    .into_iter()
                    .map(|indices| backend.upload_indices(indices))
                    .collect(),
                targets: backend
                    .upload_wide(padded().map(|example| examples.targets[example]).collect()),
                weights,
                features,
            }
        };
        order.chunks(self.len).map(chunk).collect()
    }

    /// A matrix with a row for each example.
    pub fn tall(&self, width: usize) -> Matrices {
        Matrices::one(self.len, width)
    }

    /// Puts the examples' rows of the feature factor in `spare`.
    fn embed(&mut self, backend: &B, features: &B::Array, factor: &B::Array) {
        let last = self.sizes.len() - 1;
        let product = Product::packed(
            self.tall(self.sizes[last]),
            Matrices::one(self.sizes[last], self.ranks[last]),
        );
        backend.product(&product, features, factor, &mut self.spare);
    }

    /// Puts the Khatri-Rao rows of these modes in the first of `rows`.
    fn multiply_out(
        &mut self,
        backend: &B,
        chunk: &Chunk<B>,
        factors: &[B::Array],
        modes: &[usize],
    ) {
        let mut width = 1;
        for (built, &mode) in modes.iter().enumerate() {
            if let (None, Some(features)) = (chunk.indices.get(mode), &chunk.features) {
                self.embed(backend, features, &factors[mode]);
            }
            let (rows, index) = match chunk.indices.get(mode) {
                Some(index) => (&factors[mode], index),
                None => (&self.spare, &self.identity_rows),
            };
            self.rows.swap(0, 2);
            let [out, _, so_far] = &mut self.rows;
            backend.khatri_rao(
                [self.len, width, self.ranks[mode]],
                if built == 0 { &self.ones } else { so_far },
                rows,
                index,
                out,
            );
            width *= self.ranks[mode];
        }
    }

    /// Fills `rows`, then `partners` from the core's unfolding along `mode`.
    pub fn prepare(
        &mut self,
        backend: &B,
        chunk: &Chunk<B>,
        factors: &[B::Array],
        mode: usize,
        unfolding: &B::Array,
    ) {
        let Others { near, far, widths } = self.others[mode].clone();
        if !near.is_empty() {
            self.multiply_out(backend, chunk, factors, &near);
            self.rows.swap(0, 1);
        }
        self.multiply_out(backend, chunk, factors, &far);
        let slab = Matrices::one(self.ranks[mode] * widths[0], widths[1]);
        let product = Product::packed(self.tall(widths[1]), slab.transposed());
        let [far, near, met] = &mut self.rows;
        match &self.slabs[mode] {
            Some(slabs) => {
                backend.product(&product, far, unfolding, met);
                backend.predict_outputs(slabs, met, near, &mut self.partners);
            }
            None => backend.product(&product, far, unfolding, &mut self.partners),
        }
    }

    /// Fills `predictions`, after [`Self::prepare`], with `factor` as the remaining mode's.
    pub fn predict(&mut self, backend: &B, chunk: &Chunk<B>, mode: usize, factor: &B::Array) {
        if let (None, Some(features)) = (chunk.indices.get(mode), &chunk.features) {
            self.embed(backend, features, factor);
        }
        match (chunk.indices.get(mode), &self.singles) {
            (None, Some(singles)) => {
                backend.predict_outputs(singles, &self.partners, &self.spare, &mut self.predictions)
            }
            _ => {
                backend.predict_outputs(&chunk.runs, &self.partners, factor, &mut self.predictions)
            }
        }
    }

    /// Puts each row of `partners`, times `factor` and its entry of `gains`, in `spare`. Without
    /// `gains`, the predictions serve.
    pub fn weigh_partners(
        &mut self,
        backend: &B,
        mode: usize,
        factor: f64,
        gains: Option<&B::Array>,
    ) {
        let scaling = Scaling {
            factor,
            ..Scaling::new(self.tall(self.ranks[mode]), 0, [0, 1, 0])
        };
        backend.scale(
            &scaling,
            gains.unwrap_or(&self.predictions),
            &self.partners,
            &mut self.spare,
        );
    }

    /// Adds the adjoint of the predictions in the core to `out`, after preparing mode 0.
    pub fn pull_core(
        &mut self,
        backend: &B,
        chunk: &Chunk<B>,
        first_factor: &B::Array,
        out: &mut B::Array,
    ) {
        backend.khatri_rao(
            [self.len, 1, self.ranks[0]],
            &self.predictions,
            first_factor,
            &chunk.indices[0],
            &mut self.spare,
        );
        let [near_width, far_width] = self.others[0].widths;
        let product = Product::packed(
            self.tall(self.ranks[0] * near_width).transposed(),
            self.tall(far_width),
        );
        let [far, near, met] = &mut self.rows;
        let left = if self.slabs[0].is_some() {
            let shape = [self.len, self.ranks[0], near_width];
            backend.khatri_rao(shape, &self.spare, near, &self.identity_rows, met);
            met
        } else {
            &self.spare
        };
        backend.product(&product.keeping(1.0), left, far, out);
    }

    /// Adds the adjoint of the predictions in the feature factor to `out`, after preparing it.
    pub fn pull_features(&mut self, backend: &B, features: &B::Array, out: &mut B::Array) {
        let last = self.sizes.len() - 1;
        self.weigh_partners(backend, last, 1.0, None);
        let product = Product::packed(
            self.tall(self.sizes[last]).transposed(),
            self.tall(self.ranks[last]),
        );
        backend.product(&product.keeping(1.0), features, &self.spare, out);
    }
}
