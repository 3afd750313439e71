//! Each task's rows, replaced by as few orthogonal ones as give the same squared loss.
//!
//! With `C` a task's weights and `sqrt(2 C) X = U diag(s) V`, the rows `F = diag(s) V` have
//! `F' F = 2 X' C X`, the loss's curvature, and `F F' = diag(s^2)`. A ridge solve is then two
//! products with `F`, whatever the ridge, and whether rows or features are the more.

use std::collections::{BTreeMap, HashMap};

use super::Design;
use crate::backend::{Backend, Segment, host};
use crate::data::{Sealed, epsilon};
use crate::error::Result;

/// The most numbers that are decomposed at a time.
const BATCH: usize = 1 << 23;

pub(super) struct RowSpace {
    pub rows: Vec<f64>,
    /// Each row's squared norm, and the number of tasks that share it.
    pub curvatures: Vec<f64>,
    pub uses: Vec<f64>,
    pub segments: Vec<Segment>,
}

/// Rows with their weights. Tasks that have the same are decomposed once.
struct WeightedRows<'a> {
    row: usize,
    weights: &'a [f64],
}

impl RowSpace {
    pub fn of<B: Backend>(backend: &B, design: &Design) -> Result<Self> {
        let (width, mut rest) = (design.width(), &design.weights[..]);
        let (mut blocks, mut at_row) = (
            Vec::<WeightedRows>::new(),
            HashMap::<usize, Vec<usize>>::new(),
        );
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
        let (mut rows, mut curvatures, mut places) =
            (Vec::new(), Vec::new(), vec![(0, 0); blocks.len()]);
        for (&height, members) in &by_height {
            for members in members.chunks(BATCH.div_ceil(height * width)) {
                let mut batch: Vec<B::Real> = bytemuck::zeroed_vec(members.len() * height * width);
                for (matrix, &block) in batch.chunks_mut(height * width).zip(members) {
                    let WeightedRows { row, weights } = blocks[block];
                    for ((out, weight), row) in matrix.chunks_mut(width).zip(weights).zip(row..) {
                        out.iter_mut()
                            .zip(design.rows.row(row))
                            .for_each(|(out, entry)| {
                                *out = Sealed::of((2.0 * weight).sqrt() * entry)
                            });
                    }
                }
                let [_, values, vectors] =
                    host::svd(backend, batch, [members.len(), height, width])?;
                let rank = height.min(width);
                for ((&block, values), vectors) in members
                    .iter()
                    .zip(values.chunks(rank))
                    .zip(vectors.chunks(rank * width))
                {
                    let noise = 30.0 * epsilon::<B::Real>() * values[0].wide();
                    let kept = values
                        .iter()
                        .take_while(|value| value.wide() > noise)
                        .count();
                    places[block] = (curvatures.len(), kept);
                    for (value, vector) in values[..kept]
                        .iter()
                        .map(|value| value.wide())
                        .zip(vectors.chunks(width))
                    {
                        curvatures.push(value * value);
                        rows.extend(vector.iter().map(|entry| value * entry.wide()));
                    }
                }
            }
        }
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
        if curvatures.is_empty() {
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
