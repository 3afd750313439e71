//! The Laplacian of a grid whose modes may be unevenly spaced, with level ends.
//!
//! A cell's width along a mode reaches halfway to each neighbour, and its volume is the product of
//! its widths. On values times the root of their volume, the Laplacian is a symmetric matrix.

use crate::data::{Fibres, Observations};

/// One mode with a second difference.
struct Line {
    fibres: Fibres,
    stiffness: f64,
    coordinates: Vec<f64>,
    root_widths: Vec<f64>,
    /// For each index, the matrix's entries before, on and after the diagonal.
    rows: Vec<[f64; 3]>,
}

impl Line {
    fn new(fibres: Fibres, steps: &[f64], stiffness: f64) -> Self {
        let sides =
            |index: usize| [index.checked_sub(1), Some(index)].map(|at| steps.get(at?).copied());
        let root_width = |index| {
            let [before, after] = sides(index);
            f64::sqrt((before.or(after).unwrap_or(1.0) + after.or(before).unwrap_or(1.0)) / 2.0)
        };
        let root_widths: Vec<f64> = (0..fibres.size).map(root_width).collect();
        let row = |index: usize| {
            let own = root_widths[index];
            let [before, after] =
                sides(index).map(|step| step.map_or(0.0, |step| stiffness / step / own));
            let (previous, next) = (
                root_widths[index.max(1) - 1],
                root_widths[steps.len().min(index + 1)],
            );
            [-before / previous, (before + after) / own, -after / next]
        };
        let onwards = steps.iter().scan(0.0, |place, step| {
            *place += step;
            Some(*place)
        });
        Self {
            fibres,
            stiffness,
            coordinates: [0.0].into_iter().chain(onwards).collect(),
            rows: (0..fibres.size).map(row).collect(),
            root_widths,
        }
    }

    #[inline]
    fn index(&self, cell: usize) -> usize {
        cell / self.fibres.stride % self.fibres.size
    }

    /// Adds to each unknown cell's `sums` its linear interpolation along this mode, times a weight
    /// that falls with distance, and that weight.
    fn interpolate(&self, values: &[f32], sums: &mut [[f32; 2]]) {
        let Fibres { size, stride, .. } = self.fibres;
        for first in self.fibres.firsts() {
            let known = |index: usize| {
                (
                    self.coordinates[index],
                    f64::from(values[first + index * stride]),
                )
            };
            let (mut last, mut start) = (None, 0);
            for end in (0..=size).filter(|&end| end == size || !known(end).1.is_nan()) {
                let next = (end < size).then(|| known(end));
                for index in start..end {
                    let here = self.coordinates[index];
                    let (value, remoteness) = match (last, next) {
                        (Some((from, low)), Some((to, high))) => (
                            low + (high - low) * (here - from) / (to - from),
                            (here - from) * (to - here),
                        ),
                        (Some((place, value)), None) | (None, Some((place, value))) => {
                            (value, 4.0 * f64::powi(here - place, 2))
                        }
                        (None, None) => break,
                    };
                    let (weight, sums) = (
                        self.stiffness / remoteness,
                        &mut sums[first + index * stride],
                    );
                    *sums = [sums[0] + (weight * value) as f32, sums[1] + weight as f32];
                }
                (last, start) = (next, end + 1);
            }
        }
    }
}

pub(super) struct Laplacian {
    lines: Vec<Line>,
}

impl Laplacian {
    pub fn new(seen: &Observations, stiffness: &[f64]) -> Self {
        Self::of(seen.shape(), stiffness, |mode| {
            seen.axes[mode].steps(seen.shape()[mode])
        })
    }

    /// On an even grid. Modes beyond those of `stiffness` have none.
    pub fn even(shape: &[usize], stiffness: &[f64]) -> Self {
        Self::of(shape, stiffness, |mode| vec![1.0; shape[mode] - 1])
    }

    fn of(shape: &[usize], stiffness: &[f64], steps: impl Fn(usize) -> Vec<f64>) -> Self {
        let line = |mode: usize| Line::new(Fibres::of(shape, mode), &steps(mode), stiffness[mode]);
        let modes = (0..stiffness.len()).filter(|&mode| stiffness[mode] > 0.0 && shape[mode] > 1);
        Self {
            lines: modes.map(line).collect(),
        }
    }

    /// The entries of a row.
    pub fn width(&self) -> usize {
        1 + 2 * self.lines.len()
    }

    /// Writes a cell's row as pairs of a cell and a weight, its own first. Returns its volume's root.
    #[inline]
    pub fn row(&self, cell: usize, entries: &mut [(usize, f64)]) -> f64 {
        let (mut diagonal, mut root_volume) = (0.0, 1.0);
        for (line, pair) in self.lines.iter().zip(entries[1..].chunks_mut(2)) {
            let (index, stride) = (line.index(cell), line.fibres.stride);
            let [before, own, after] = line.rows[index];
            pair[0] = (if index > 0 { cell - stride } else { cell }, before);
            pair[1] = (
                if index + 1 < line.fibres.size {
                    cell + stride
                } else {
                    cell
                },
                after,
            );
            (diagonal, root_volume) = (diagonal + own, root_volume * line.root_widths[index]);
        }
        entries[0] = (cell, diagonal);
        root_volume
    }

    pub fn root_volume(&self, cell: usize) -> f64 {
        self.lines
            .iter()
            .map(|line| line.root_widths[line.index(cell)])
            .product()
    }

    /// Replaces each NaN by a mean of the straight lines through it, or by 0 if no path leads to it.
    pub fn interpolate(&self, values: &mut [f32]) {
        for _ in &self.lines {
            if !values.iter().any(|value| value.is_nan()) {
                return;
            }
            let mut sums = vec![[0.0; 2]; values.len()];
            self.lines
                .iter()
                .for_each(|line| line.interpolate(values, &mut sums));
            for (value, [sum, weight]) in values.iter_mut().zip(sums).filter(|pair| pair.1[1] > 0.0)
            {
                *value = sum / weight;
            }
        }
        values
            .iter_mut()
            .filter(|value| value.is_nan())
            .for_each(|value| *value = 0.0);
    }
}
