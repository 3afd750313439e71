//! Each task's rows, replaced by as few orthogonal ones as give the same squared loss.
//!
//! With `C` a task's weights and `sqrt(2 C) X = U diag(s) V`, the rows `F = diag(s) V` have
//! `F' F = 2 X' C X`, the loss's curvature, and `F F' = diag(s^2)`. A ridge solve is then two
//! products with `F`, whatever the ridge, and whether there are more rows or more features.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Design;
use crate::backend::{Backend, Matrices, Normalised, Scaling, Segment, thin_svd};
use crate::data::epsilon;
use crate::error::Result;

/// The most numbers that are decomposed at a time. The CPU's batch stays in cache.
const CPU_BATCH: usize = 1 << 19;
const GPU_BATCH: usize = 1 << 24;

pub(super) struct RowSpace<B: Backend> {
    /// `F`. A row whose singular value is at the level of rounding belongs to no segment.
    pub rows: B::Array,
    /// Each row's squared norm, and the number of tasks that share it.
    pub curvatures: Vec<f64>,
    pub uses: Vec<f64>,
    pub segments: Vec<Segment>,
}

/// Rows with their weights. Tasks with equal rows and weights share one decomposition.
struct WeightedRows<'a> {
    row: usize,
    weights: &'a [f64],
}

impl Design {
    pub(super) fn row_space<B: Backend>(&self, backend: &B) -> Result<Arc<RowSpace<B>>> {
        self.resident.get(|| RowSpace::of(backend, self))
    }
}

impl<B: Backend> RowSpace<B> {
    fn of(backend: &B, design: &Design) -> Result<Self> {
        let (width, mut rest) = (design.width(), &design.weights[..]);
        let mut blocks = Vec::<WeightedRows>::new();
        let mut at_row = HashMap::<usize, Vec<usize>>::new();
        let mut block_of = |segment: &Segment| {
            let weights = rest
                .split_off(..segment.len)
                .expect("the outputs follow the segments");
            let known = at_row.entry(segment.row).or_default();
            known
                .iter()
                .copied()
                .find(|&block| blocks[block].weights == weights)
                .unwrap_or_else(|| {
                    known.push(blocks.len());
                    blocks.push(WeightedRows {
                        row: segment.row,
                        weights,
                    });
                    blocks.len() - 1
                })
        };
        let of_segments: Vec<usize> = design.segments.iter().map(&mut block_of).collect();

        // Rows of zeros pad blocks to a few heights, so that they go in batches.
        let mut by_height = BTreeMap::<usize, Vec<usize>>::new();
        for (at, block) in blocks.iter().enumerate() {
            let len = block.weights.len();
            let step = if blocks.len() == 1 {
                1
            } else {
                (len.next_power_of_two() / 8).max(1)
            };
            by_height
                .entry(len.next_multiple_of(step))
                .or_default()
                .push(at);
        }
        let total: usize = by_height
            .iter()
            .map(|(&height, members)| members.len() * height.min(width))
            .sum();
        let (mut rows, mut values) = (backend.zeros(total * width), backend.zeros(total));
        let (outputs, one) = (design.outputs_on(backend)?, backend.filled(1, 1.0));
        let (mut places, mut first) = (vec![(0, 0); blocks.len()], 0);
        let most = if B::READS_WAIT { GPU_BATCH } else { CPU_BATCH }.min(backend.slab_len() / 2);
        for (&height, members) in &by_height {
            for members in members.chunks((most / (height * width)).max(1)) {
                let (count, rank) = (members.len(), height.min(width));
                let batch = members.iter().map(|&block| &blocks[block]);
                let batch = weighted(
                    backend,
                    (&outputs.rows, design.rows.len()),
                    batch,
                    [height, width],
                );
                let batch = Normalised::of(backend, &batch, [count, height * width]);
                let [_, sizes, vectors] = thin_svd(backend, batch, [height, width])?;
                let stacked = Matrices::one(count * rank, width);
                let line = Matrices::one(1, count * rank);
                backend.scale(
                    &Scaling::by_row(stacked.at(first * width), 0).reading(stacked),
                    &sizes,
                    &vectors,
                    &mut rows,
                );
                backend.scale(
                    &Scaling::new(line.at(first), 0, [0; 3]).reading(line),
                    &one,
                    &sizes,
                    &mut values,
                );
                for &block in members {
                    places[block] = (first, rank);
                    first += rank;
                }
            }
        }
        let mut curvatures = backend.read_wide(&values)?;
        for (first, len) in &mut places {
            let spectrum = &curvatures[*first..][..*len];
            let noise = 30.0 * epsilon::<B::Real>() * spectrum.first().unwrap_or(&0.0);
            *len = spectrum.iter().take_while(|&&value| value > noise).count();
        }
        curvatures.iter_mut().for_each(|value| *value *= *value);
        let segments: Vec<Segment> = design
            .segments
            .iter()
            .zip(of_segments)
            .map(|(segment, block)| Segment {
                task: segment.task,
                row: places[block].0,
                len: places[block].1,
            })
            .collect();
        if segments.iter().all(|segment| segment.len == 0) {
            return Err(crate::Error::data("every feature is zero"));
        }
        let mut uses = vec![0.0; curvatures.len()];
        segments
            .iter()
            .flat_map(|segment| segment.row..segment.row + segment.len)
            .for_each(|row| uses[row] += 1.0);
        Ok(Self {
            rows,
            curvatures,
            uses,
            segments,
        })
    }

    pub fn largest_curvature(&self) -> f64 {
        self.curvatures.iter().copied().fold(0.0, f64::max)
    }

    /// The mean over the directions that the data constrains.
    pub fn mean_curvature(&self) -> f64 {
        self.curvatures
            .iter()
            .zip(&self.uses)
            .map(|(curvature, uses)| curvature * uses)
            .sum::<f64>()
            / self.uses.iter().sum::<f64>()
    }
}

/// `sqrt(2 C) X` of each block, padded to `height` rows.
fn weighted<'a, B: Backend>(
    backend: &B,
    (rows, len): (&B::Array, usize),
    blocks: impl Iterator<Item = &'a WeightedRows<'a>> + Clone,
    [height, width]: [usize; 2],
) -> B::Array {
    let padded = |block: &'a WeightedRows| {
        (0..height).map(|at| match block.weights.get(at) {
            Some(weight) => ((block.row + at) as u32, (2.0 * weight).sqrt()),
            None => (0, 0.0),
        })
    };
    let (picked, gains): (Vec<u32>, Vec<f64>) = blocks.clone().flat_map(padded).unzip();
    let shape = [picked.len(), 1, width];
    let mut batch = backend.zeros(picked.len() * width);
    let gains = backend.upload_wide(gains);
    if len.max(picked.len() * width) <= backend.slab_len() {
        backend.khatri_rao(
            shape,
            &gains,
            rows,
            &backend.upload_indices(picked),
            &mut batch,
        );
        return batch;
    }
    // One gather cannot span bindings.
    for (block, first) in blocks.zip((0..).step_by(height)) {
        let layout = Matrices::one(block.weights.len(), width);
        let scaling = Scaling::by_row(layout.at(first * width), first);
        backend.scale(
            &scaling.reading(layout.at(block.row * width)),
            &gains,
            rows,
            &mut batch,
        );
    }
    batch
}
