//! The greatest cells of each index of one mode, without holding all the cells.
//!
//! Call the mode's indices users, and the combinations of the others' items. The backend multiplies a block of users
//! by a slab of items at a time, and keeps the running maximum of each bucket: the items at one place in their slabs.
//! Those products are upper bounds. The host scores items exactly, from the greatest bound down, until no other could
//! enter the list. So the lists are those of a full sort.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview1, s};
use rayon::prelude::*;

use super::Cp;
use crate::backend::{Backend, Entrywise, Matrices, Product, host};
use crate::data::{Indexer, Real, Sealed};
use crate::error::Result;

/// The slabs, and so the items in a bucket. More read less from the backend, and leave the host more bounds to recompute.
const SLABS: usize = 8;
/// From this many coordinates, recomputing costs more than a CPU's scan of every product, so a bucket is one item.
const DEEP: usize = 48;
/// The products that all threads hold then. Each block packs the items anew, so it should have hundreds of users.
const DEEP_ENTRIES: usize = 1 << 24;
/// So many bounds are compared with a bar at once.
const LANES: usize = 32;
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

/// Visits the place of each of the `bounds` that reaches the `bar`.
fn scan<T: Real>(bounds: &[T], bar: T, mut visit: impl FnMut(usize)) {
    for (first, lanes) in (0..).step_by(LANES).zip(bounds.chunks(LANES)) {
        // With no early exit, this is vectorised.
        if lanes.iter().fold(false, |any, &bound| any | (bound >= bar)) {
            let places = (first..).zip(lanes).filter(|place| *place.1 >= bar);
            places.for_each(|(at, _)| visit(at));
        }
    }
}

/// The place of the greatest of some bounds.
fn greatest<T: Real>(bounds: &[T]) -> usize {
    let larger = |a: T, b: T| if b > a { b } else { a };
    let (whole, rest) = bounds.as_chunks::<LANES>();
    let lanes = whole.iter().fold([bounds[0]; LANES], |most, lanes| {
        std::array::from_fn(|lane| larger(most[lane], lanes[lane]))
    });
    let (most, mut place) = (lanes.iter().chain(rest).copied().fold(bounds[0], larger), 0);
    scan(bounds, most, |at| place = at);
    place
}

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
        let mapped = self
            .maps
            .as_ref()
            .map(|maps| host::product(rows, maps[side].view()));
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
    slabs: usize,
    bounds: Vec<B::Real>,
    /// The `bounds`, with an item in each column, which a product reads fastest.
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
        let slabs = if B::READS_WAIT || basis.kept < DEEP {
            SLABS
        } else {
            1
        };
        bounds.resize(
            count.next_multiple_of(slabs) * (basis.kept + 1),
            Sealed::of(0.0),
        );
        let shape = [count.next_multiple_of(slabs), basis.kept + 1];
        Items {
            first: range.start,
            on_backend: backend.permute(backend.upload(bounds.clone()), &shape, &[1, 0]),
            vectors,
            centre,
            unit,
            basis,
            slabs,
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
        let (buckets, depth) = (
            items.vectors.nrows().div_ceil(items.slabs),
            items.basis.kept + 1,
        );
        let vectors = self.user_vectors(users.iter());
        let bounds = items.basis.bounding::<B::Real>(0, vectors.view());
        let left = backend.upload(bounds.clone());
        let len = users.len() * buckets;
        let [mut maxima, mut block] =
            [len, if items.slabs > 1 { len } else { 1 }].map(|len| backend.zeros(len));
        for slab in 0..items.slabs {
            let right = Matrices::one(depth, items.slabs * buckets)
                .columns(slab * buckets..(slab + 1) * buckets);
            let product = Product::packed(Matrices::one(users.len(), depth), right);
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
        // A candidate is an item, or from `count` on a bucket, with its bound.
        let (count, mut candidates) = (items.vectors.nrows(), BinaryHeap::new());
        let first_bucket = if items.slabs > 1 { count } else { 0 };
        let candidate = |bucket: usize| Scored(maxima[bucket].wide(), first_bucket + bucket);
        let try_best = |candidates: &mut BinaryHeap<Scored>, list: &mut List| {
            let least = bar(list);
            let Some(Scored(_, at)) = candidates.pop().filter(|best| best.0 >= least) else {
                return false;
            };
            if let Some(bucket) = at.checked_sub(count) {
                let bounded = (bucket..count).step_by(buckets).map(|at| {
                    let theirs = &items.bounds[at * bound.len()..][..bound.len()];
                    Scored(aview1(bound).dot(&aview1(theirs)).wide(), at)
                });
                candidates.extend(bounded.filter(|item| item.0 >= least));
            } else if listed.binary_search(&(items.first + at)).is_err() {
                let score = base + items.unit * vector.dot(&items.vectors.row(at));
                list.push(Reverse(Scored(score, items.first + at)));
                if list.len() > self.count {
                    list.pop();
                }
            }
            true
        };
        // The best of each of a few runs fill the list, so that few others pass its bar.
        let (run, mut bests) = (buckets.div_ceil(2 * self.count), Vec::new());
        if list.len() < self.count {
            let runs = (0..).step_by(run).zip(maxima.chunks(run));
            bests.extend(runs.map(|(first, part)| first + greatest(part)));
            candidates.extend(bests.iter().copied().map(candidate));
            while list.len() < self.count && try_best(&mut candidates, list) {}
        }
        scan(maxima, Sealed::of(bar(list)), |bucket| {
            if bests.get(bucket / run) != Some(&bucket) {
                candidates.push(candidate(bucket));
            }
        });
        while try_best(&mut candidates, list) {}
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
        let share = self.users.len().div_ceil(backends.len()).max(1);
        for first in (0..total).step_by(at_once) {
            let items = self.items(&backends[0], &indexer, first..total.min(first + at_once));
            let block = match (items.slabs, B::READS_WAIT) {
                (1, _) => DEEP_ENTRIES / backends.len(),
                (_, true) => GPU_BLOCK_ENTRIES * SLABS,
                (_, false) => CPU_BLOCK_ENTRIES * SLABS,
            };
            let block = (block / items.vectors.nrows()).clamp(16, 4096);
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
