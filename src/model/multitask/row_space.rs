//! Each task's rows, replaced by as few orthogonal ones as give the same squared loss.
//!
//! With `C` a task's weights and `sqrt(2 C) X = U diag(s) V`, the rows `F = diag(s) V` have
//! `F' F = 2 X' C X`, the loss's curvature, and `F F' = diag(s^2)`. A ridge solve is then two
//! products with `F`, whatever the ridge, and whether rows or features are the more.

use std::collections::{BTreeMap, HashMap};

use super::Sample;
use crate::backend::{Backend, Segment};
use crate::data::{Sealed, epsilon};
use crate::error::Result;
use crate::model::kernels::svd_on;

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
struct Design<'a> {
    row: usize,
    weights: &'a [f64],
}

impl RowSpace {
    pub fn of<B: Backend>(backend: &B, sample: &Sample) -> Result<Self> {
        let (width, mut rest) = (sample.width(), &sample.weights[..]);
        let (mut designs, mut at_row) = (Vec::<Design>::new(), HashMap::<usize, Vec<usize>>::new());
        let mut design_of = |segment: &Segment| {
            let weights = rest
                .split_off(..segment.len)
                .expect("the outputs follow the segments");
            let known = at_row.entry(segment.row).or_default();
            known
                .iter()
                .copied()
                .find(|&design| designs[design].weights == weights)
                .unwrap_or_else(|| {
                    known.push(designs.len());
                    designs.push(Design {
                        row: segment.row,
                        weights,
                    });
                    designs.len() - 1
                })
        };
        let of_segments: Vec<usize> = sample.segments.iter().map(&mut design_of).collect();

        // Rows of zeros pad designs to a few heights, so that they go in batches.
        let mut by_height = BTreeMap::<usize, Vec<usize>>::new();
        for (at, design) in designs.iter().enumerate() {
            let len = design.weights.len();
            let step = if designs.len() == 1 {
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
            (Vec::new(), Vec::new(), vec![(0, 0); designs.len()]);
        for (&height, members) in &by_height {
            for members in members.chunks(BATCH.div_ceil(height * width)) {
                let mut batch: Vec<B::Real> = bytemuck::zeroed_vec(members.len() * height * width);
                for (matrix, &design) in batch.chunks_mut(height * width).zip(members) {
                    let Design { row, weights } = designs[design];
                    for ((out, weight), row) in matrix.chunks_mut(width).zip(weights).zip(row..) {
                        out.iter_mut()
                            .zip(sample.rows.row(row))
                            .for_each(|(out, entry)| {
                                *out = Sealed::of((2.0 * weight).sqrt() * entry)
                            });
                    }
                }
                let [_, values, vectors] = svd_on(backend, batch, [members.len(), height, width])?;
                let rank = height.min(width);
                for ((&design, values), vectors) in members
                    .iter()
                    .zip(values.chunks(rank))
                    .zip(vectors.chunks(rank * width))
                {
                    let noise = 30.0 * epsilon::<B::Real>() * values[0].wide();
                    let kept = values
                        .iter()
                        .take_while(|value| value.wide() > noise)
                        .count();
                    places[design] = (curvatures.len(), kept);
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
        let segments: Vec<Segment> = sample
            .segments
            .iter()
            .zip(of_segments)
            .map(|(segment, design)| Segment {
                task: segment.task,
                row: places[design].0,
                len: places[design].1,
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
