//! Examples of a Tucker model on the backend, and the linear maps from its parts to predictions.
//!
//! An example picks one row from each indexed factor. If it has features `x`, a last factor `A`
//! gives it the row `A' x`. The prediction is the core contracted with those rows.

use crate::backend::{Backend, Matrices, Product, Ragged, Scaling, Segment};

/// The most entries of one chunk's Khatri-Rao rows.
const CHUNK_ENTRIES: usize = 1 << 21;

pub(crate) struct Examples {
    /// For each indexed mode, the index of every example.
    pub indices: Vec<Vec<u32>>,
    pub targets: Vec<f64>,
    /// The weight of each example's loss, or one for all.
    pub weights: Vec<f64>,
    /// A row for each example, or nothing.
    pub features: Vec<f64>,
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

/// Scratch for one chunk at a time.
pub(super) struct ChunkScratch<B: Backend> {
    pub len: usize,
    pub sizes: Vec<usize>,
    pub ranks: Vec<usize>,
    /// The Khatri-Rao rows of all modes but one, and the array that they were built from.
    pub others: [B::Array; 2],
    /// What multiplies the remaining mode's row in each prediction.
    pub partners: B::Array,
    /// Any other matrix with a row for each example and a mode's rank of columns.
    pub spare: B::Array,
    pub predictions: B::Array,
    ones: B::Array,
    /// For the feature mode, in which each example has a row of its own.
    own_rows: Option<(B::Indices, Ragged<B>)>,
}

impl<B: Backend> ChunkScratch<B> {
    pub fn new(backend: &B, examples: &Examples, sizes: &[usize], ranks: &[usize]) -> Self {
        let count = examples.targets.len();
        let (least, most) = ranks.iter().fold((usize::MAX, 1), |(least, most), &rank| {
            (least.min(rank), most.max(rank))
        });
        let widest = ranks.iter().product::<usize>() / least;
        let len = count.div_ceil(count.div_ceil(CHUNK_ENTRIES.div_ceil(widest.max(most).max(32))));
        let own_rows = (sizes.len() > examples.indices.len()).then(|| {
            let singles: Vec<Segment> = (0..len)
                .map(|row| Segment {
                    task: row,
                    row,
                    len: 1,
                })
                .collect();
            (
                backend.upload_indices((0..len as u32).collect()),
                Ragged::new(backend, &singles, ranks[ranks.len() - 1]),
            )
        });
        let ones = backend.filled(len, 1.0);
        let zeros = |width: usize| backend.zeros(len * width);
        Self {
            others: [zeros(widest), zeros(widest)],
            partners: zeros(most),
            spare: zeros(most),
            predictions: zeros(1),
            sizes: sizes.to_vec(),
            ranks: ranks.to_vec(),
            len,
            ones,
            own_rows,
        }
    }

    pub fn chunks(&self, backend: &B, examples: &Examples, mode: usize) -> Vec<Chunk<B>> {
        let mut order: Vec<u32> = (0..examples.targets.len() as u32).collect();
        order.sort_by_key(|&example| examples.indices[mode][example as usize]);
        let chunk = |picked: &[u32]| {
            let padded = || (0..self.len).map(|at| picked[at.min(picked.len() - 1)] as usize);
            let weight = |(at, example): (usize, usize)| {
                if at < picked.len() {
                    examples.weights[example.min(examples.weights.len() - 1)]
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
            let width = examples.features.len() / examples.targets.len();
            Chunk {
                runs: Ragged::new(backend, &runs, self.ranks[mode]),
                indices: indices
                    .into_iter()
                    .map(|indices| backend.upload_indices(indices))
                    .collect(),
                targets: backend
                    .upload_wide(padded().map(|example| examples.targets[example]).collect()),
                weights: backend.upload_wide(padded().enumerate().map(weight).collect()),
                features: (width > 0).then(|| {
                    backend.upload_wide(
                        padded()
                            .flat_map(|example| &examples.features[example * width..][..width])
                            .copied()
                            .collect(),
                    )
                }),
            }
        };
        order.chunks(self.len).map(chunk).collect()
    }

    /// A matrix with a row for each example.
    pub fn tall(&self, width: usize) -> Matrices {
        Matrices::one(self.len, width)
    }

    pub fn others_width(&self, mode: usize) -> usize {
        self.ranks.iter().product::<usize>() / self.ranks[mode]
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

    /// Fills `others`, then `partners` from the core's unfolding along `mode`.
    pub fn prepare(
        &mut self,
        backend: &B,
        chunk: &Chunk<B>,
        factors: &[B::Array],
        mode: usize,
        unfolding: &B::Array,
    ) {
        let mut width = 1;
        for (built, other) in (0..self.sizes.len())
            .filter(|&other| other != mode)
            .enumerate()
        {
            if let (None, Some(features)) = (chunk.indices.get(other), &chunk.features) {
                self.embed(backend, features, &factors[other]);
            }
            let (rows, index) = match (chunk.indices.get(other), &self.own_rows) {
                (None, Some((own, _))) => (&self.spare, own),
                _ => (&factors[other], &chunk.indices[other]),
            };
            self.others.swap(0, 1);
            let [out, so_far] = &mut self.others;
            backend.khatri_rao(
                [self.len, width, self.ranks[other]],
                if built == 0 { &self.ones } else { so_far },
                rows,
                index,
                out,
            );
            width *= self.ranks[other];
        }
        let product = Product::packed(
            self.tall(width),
            Matrices::one(self.ranks[mode], width).transposed(),
        );
        backend.product(&product, &self.others[0], unfolding, &mut self.partners);
    }

    /// Fills `predictions`, after [`Self::prepare`], with `factor` as the remaining mode's.
    pub fn predict(&mut self, backend: &B, chunk: &Chunk<B>, mode: usize, factor: &B::Array) {
        if let (None, Some(features)) = (chunk.indices.get(mode), &chunk.features) {
            self.embed(backend, features, factor);
        }
        match (chunk.indices.get(mode), &self.own_rows) {
            (None, Some((_, singles))) => {
                singles.predict(backend, &self.partners, &self.spare, &mut self.predictions)
            }
            _ => chunk
                .runs
                .predict(backend, &self.partners, factor, &mut self.predictions),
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
        let product = Product::packed(
            self.tall(self.ranks[0]).transposed(),
            self.tall(self.others_width(0)),
        );
        backend.product(&product.keeping(1.0), &self.spare, &self.others[0], out);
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
