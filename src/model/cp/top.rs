//! The greatest cells of each index of one mode, without holding all the cells.
//!
//! Call the mode's indices users, and the combinations of the others' items. The backend multiplies a block of users
//! by a slab of items at a time, and keeps the running maximum of each bucket: the items at one place in their slabs.
//! Those products are upper bounds. The host opens only the buckets that could enter a list, and scores their
//! items exactly. So the lists are those of a full sort.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use super::Cp;
use crate::backend::{Backend, Entrywise, Matrices, Product, host};
use crate::data::{Indexer, Sealed};
use crate::error::Result;

/// The slabs, and so the items in a bucket. More read less from the backend, and leave more to score.
const SLABS: usize = 8;
/// The most entries of the items' components at a time; and of a block's maxima, which fit a cache or fill a GPU.
const ITEM_ENTRIES: usize = 1 << 23;
const CPU_BLOCK_ENTRIES: usize = 1 << 18;
const GPU_BLOCK_ENTRIES: usize = 1 << 22;
/// Directions are left out of a bound until they could add this share of a score's deviation. That about doubles the
/// buckets to open.
const SLACK: f64 = 0.2;
/// A bound allows this share of the product of the two norms, for rounding in f32.
const ROUNDING: f64 = 2e-5;
/// So many users and items show the directions that matter.
const SAMPLED: usize = 4096;

pub(crate) struct Ranking<'a> {
    pub model: &'a Cp<f64>,
    pub mode: usize,
    /// Each user's index, with the items to pass over, rising. Items are numbered in C order.
    pub users: &'a [(usize, Vec<usize>)],
    pub count: usize,
    /// An item's score is a gain times the model's entry, plus a shift.
    pub gain_and_shift: &'a (dyn Fn(usize) -> [f64; 2] + Sync),
}

/// An item with its score. Of two that tie, the earlier is greater.
#[derive(PartialEq)]
struct Scored(f64, usize);

impl Eq for Scored {}

impl Ord for Scored {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0).then(other.1.cmp(&self.1))
    }
}

impl PartialOrd for Scored {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The least is on top.
type List = BinaryHeap<Reverse<Scored>>;

/// Maps users' and items' vectors to coordinates with the same inner products, of which the first `kept` hold nearly all.
/// The draws of a posterior differ little, so they need about as few as one draw does.
struct Basis {
    maps: Option<[Array2<f64>; 2]>,
    kept: usize,
}

impl Basis {
    /// Balances the two Gram matrices, so that they are one diagonal matrix.
    fn balancing([users, items]: [ArrayView2<f64>; 2]) -> Self {
        let [of_users, of_items] = [users, items].map(|rows| {
            let gram = rows.t().dot(&rows) / rows.nrows() as f64;
            let floor = 1e-9 * gram.diag().sum().max(f64::MIN_POSITIVE) / gram.nrows() as f64;
            Array2::eye(gram.nrows()) * floor + gram
        });
        let (squares, axes) = host::eigenvectors(of_users);
        let sizes = Array1::from(squares).sqrt();
        let (root, inverse_root) = (&axes.t() * &sizes, &axes.t() / &sizes);
        let (squares, turn) = host::eigenvectors(root.t().dot(&of_items).dot(&root));
        let values =
            Array1::from(squares.clone()).mapv(|square| square.max(1e-14 * squares[0]).sqrt());
        let (slack, mut left_out) = (SLACK * values.dot(&values).sqrt(), values.sum());
        let is_needed = |&&value: &&f64| {
            left_out -= value;
            left_out + value > slack
        };
        let gains = values.sqrt();
        Self {
            kept: values.iter().take_while(is_needed).count().max(1),
            maps: Some([
                inverse_root.dot(&turn.t()) * &gains,
                root.dot(&turn.t()) / &gains,
            ]),
        }
    }

    /// Each row's leading coordinates, and the norm of the rest. By Cauchy and Schwarz, their products are upper bounds.
    fn bounding<T: Sealed>(&self, side: usize, rows: ArrayView2<f64>) -> Vec<T> {
        let mapped = self.maps.as_ref().map(|maps| rows.dot(&maps[side]));
        let mut out = Vec::with_capacity(rows.nrows() * (self.kept + 1));
        for row in mapped
            .as_ref()
            .map_or(rows.view(), |mapped| mapped.view())
            .rows()
        {
            let (kept, rest) = row.split_at(Axis(0), self.kept);
            let norm = (rest.dot(&rest) + ROUNDING * row.dot(&row)).sqrt();
            out.extend(kept.iter().copied().chain([norm]).map(T::of));
        }
        out
    }
}

/// Consecutive items.
struct Items<B: Backend> {
    first: usize,
    /// Their vectors, less the `centre` and over the `unit`.
    vectors: Array2<f64>,
    centre: Array1<f64>,
    unit: f64,
    basis: Basis,
    bounds: Vec<B::Real>,
    on_backend: B::Array,
}

impl Ranking<'_> {
    /// Their loadings, and a 1 for the shift.
    fn user_vectors<'a>(
        &self,
        users: impl ExactSizeIterator<Item = &'a (usize, Vec<usize>)>,
    ) -> Array2<f64> {
        let factor = &self.model.factors[self.mode];
        let mut vectors = Array2::ones((users.len(), factor.ncols() + 1));
        for (mut vector, (index, _)) in vectors.rows_mut().into_iter().zip(users) {
            vector.slice_mut(s![..-1]).assign(&factor.row(*index));
        }
        vectors
    }

    fn items<B: Backend>(
        &self,
        backend: &B,
        indexer: &Indexer,
        range: std::ops::Range<usize>,
    ) -> Items<B> {
        let width = self.model.weights.len() + 1;
        let mut vectors = Array2::zeros((range.len(), width));
        vectors
            .outer_iter_mut()
            .into_par_iter()
            .enumerate()
            .for_each(|(at, mut vector)| {
                let [gain, shift] = (self.gain_and_shift)(range.start + at);
                vector[width - 1] = shift;
                let mut loadings = vector.slice_mut(s![..-1]);
                loadings.scaled_add(gain, &self.model.weights);
                let indices = self
                    .model
                    .factors
                    .iter()
                    .zip(indexer.indices(range.start + at));
                for (_, (factor, index)) in indices.enumerate().filter(|other| other.0 != self.mode)
                {
                    loadings *= &factor.row(index);
                }
            });
        let centre = vectors.sum_axis(Axis(0)) / range.len() as f64;
        vectors -= &centre;
        let unit = vectors.fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.abs()));
        vectors /= unit;
        // A basis costs the square of the width for each user and item, and pays only where the products cost far more.
        let (users, count) = (self.users.len(), range.len());
        let is_worthwhile =
            users * count > 4 * width * (users + count + 20 * width) && unit > f64::MIN_POSITIVE;
        let basis = match is_worthwhile {
            true => {
                let some = self.user_vectors(self.users.iter().step_by(users.div_ceil(SAMPLED)));
                Basis::balancing([
                    some.view(),
                    vectors.slice(s![..;count.div_ceil(SAMPLED), ..]),
                ])
            }
            false => Basis {
                maps: None,
                kept: width,
            },
        };
        let pieces = vectors.axis_chunks_iter(Axis(0), 1024).into_par_iter();
        let mut bounds =
            Vec::from_par_iter(pieces.map(|rows| basis.bounding::<B::Real>(1, rows))).concat();
        bounds.resize(
            count.next_multiple_of(SLABS) * (basis.kept + 1),
            Sealed::of(0.0),
        );
        Items {
            first: range.start,
            on_backend: backend.upload(bounds.clone()),
            vectors,
            centre,
            unit,
            basis,
            bounds,
        }
    }

    /// Lets the `items` into the lists of a block of users.
    fn rank_block<B: Backend>(
        &self,
        backend: &B,
        items: &Items<B>,
        users: &[(usize, Vec<usize>)],
        lists: &mut [List],
    ) -> Result<()> {
        let (buckets, depth) = (items.vectors.nrows().div_ceil(SLABS), items.basis.kept + 1);
        let vectors = self.user_vectors(users.iter());
        let bounds = items.basis.bounding::<B::Real>(0, vectors.view());
        let left = backend.upload(bounds.clone());
        let [mut maxima, mut block] = [(); 2].map(|()| backend.zeros(users.len() * buckets));
        for slab in 0..SLABS {
            let right = Matrices::one(buckets, depth).at(slab * buckets * depth);
            let product = Product::packed(Matrices::one(users.len(), depth), right.transposed());
            backend.product(
                &product,
                &left,
                &items.on_backend,
                if slab == 0 { &mut maxima } else { &mut block },
            );
            if slab > 0 {
                backend.entrywise(Entrywise::Larger, &mut maxima, &[&block], None);
            }
        }
        let maxima = backend.download(maxima)?;
        let of_users = maxima
            .chunks(buckets)
            .zip(bounds.chunks(depth))
            .zip(vectors.rows());
        for ((((maxima, bound), vector), (_, listed)), list) in of_users.zip(users).zip(lists) {
            self.rank_user(items, (maxima, bound, vector), listed, list);
        }
        Ok(())
    }

    fn rank_user<B: Backend>(
        &self,
        items: &Items<B>,
        (maxima, bound, vector): (&[B::Real], &[B::Real], ArrayView1<f64>),
        listed: &[usize],
        list: &mut List,
    ) {
        let (buckets, base) = (maxima.len(), vector.dot(&items.centre));
        // What a bound must reach, in the items' units.
        let bar = |list: &List| match list.peek() {
            Some(Reverse(least)) if list.len() == self.count => {
                (least.0 - base - 1e-14 * base.abs()) / items.unit
            }
            _ => f64::NEG_INFINITY,
        };
        let mut least = bar(list);
        let mut open = |bucket: usize, maximum: B::Real| {
            if maximum.wide() < least {
                return;
            }
            for at in (bucket..items.vectors.nrows()).step_by(buckets) {
                let theirs = &items.bounds[at * bound.len()..][..bound.len()];
                let most = aview1(bound).dot(&aview1(theirs)).wide();
                if most >= least && listed.binary_search(&(items.first + at)).is_err() {
                    let score = base + items.unit * vector.dot(&items.vectors.row(at));
                    list.push(Reverse(Scored(score, items.first + at)));
                    if list.len() > self.count {
                        list.pop();
                    }
                    least = bar(list);
                }
            }
        };
        // The best of each of a few runs raise the bar early, so that few others pass it.
        let run = buckets.div_ceil(2 * self.count);
        let mut opened = Vec::new();
        for (first, part) in (0..).step_by(run).zip(maxima.chunks(run)) {
            let greater = |best: usize, at: usize| if part[at] > part[best] { at } else { best };
            let best = (1..part.len()).fold(0, greater);
            open(first + best, part[best]);
            opened.push(first + best);
        }
        for ((first, part), best) in (0..).step_by(run).zip(maxima.chunks(run)).zip(opened) {
            let others = (first..).zip(part).filter(|other| other.0 != best);
            others.for_each(|(bucket, &maximum)| open(bucket, maximum));
        }
    }

    /// Each user's items, the best first.
    pub fn lists<B: Backend>(
        &self,
        backend: B,
        is_interrupted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Vec<usize>>> {
        let mut shape = self.model.shape();
        shape[self.mode] = 1;
        let (indexer, total) = (Indexer::new(&shape), shape.iter().product::<usize>());
        let at_once = (ITEM_ENTRIES / (self.model.weights.len() + 1)).max(SLABS);
        let mut lists = Vec::from_iter(self.users.iter().map(|_| List::new()));
        let mut backends = backend.split(rayon::current_num_threads());
        let entries = if B::READS_WAIT {
            GPU_BLOCK_ENTRIES
        } else {
            CPU_BLOCK_ENTRIES
        };
        let share = self.users.len().div_ceil(backends.len()).max(1);
        for first in (0..total).step_by(at_once) {
            let items = self.items(&backends[0], &indexer, first..total.min(first + at_once));
            let block = (entries * SLABS / items.vectors.nrows()).clamp(16, 4096);
            let shares = backends.par_iter_mut().zip(
                self.users
                    .par_chunks(share)
                    .zip(lists.par_chunks_mut(share)),
            );
            shares.try_for_each(|(backend, (users, lists))| {
                let mut blocks = users.chunks(block).zip(lists.chunks_mut(block));
                blocks.try_for_each(|(users, lists)| match is_interrupted() {
                    true => Err(crate::Error::data("the lists were interrupted")),
                    false => self.rank_block(backend, &items, users, lists),
                })
            })?;
        }
        let best_first = |list: List| {
            list.into_sorted_vec()
                .into_iter()
                .map(|Reverse(scored)| scored.1)
                .collect()
        };
        Ok(lists.into_iter().map(best_first).collect())
    }
}
