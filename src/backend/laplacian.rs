//! The Laplacian `L` of a grid whose modes may be unevenly spaced, with Neumann boundaries.
//!
//! A cell's width along a mode reaches halfway to each neighbour, and its volume is the product of
//! its widths. With `V` the diagonal of volumes, `V L` is a symmetric matrix.

use crate::data::{Fibres, Observations, Real};

/// One mode with a second difference.
#[derive(Clone)]
pub(crate) struct Line {
    pub fibres: Fibres,
    pub stiffness: f64,
    /// The distance from each index to the next.
    pub steps: Vec<f64>,
    pub indices: Vec<Difference>,
}

/// The second difference at one index.
#[derive(Clone, Copy)]
pub(crate) struct Difference {
    pub width: f64,
    /// The weights of the differences from the neighbours, which are 0 beyond an end.
    pub before: f64,
    pub after: f64,
}

impl Line {
    fn new(fibres: Fibres, steps: Vec<f64>, stiffness: f64) -> Self {
        let difference = |index: usize| {
            let sides = [steps[index.max(1) - 1], steps[index.min(steps.len() - 1)]];
            let width = (sides[0] + sides[1]) / 2.0;
            let weight =
                |is_there: bool, step: f64| f64::from(is_there) * stiffness / (width * step);
            Difference {
                width,
                before: weight(index > 0, sides[0]),
                after: weight(index < steps.len(), sides[1]),
            }
        };
        Self {
            indices: (0..fibres.size).map(difference).collect(),
            fibres,
            stiffness,
            steps,
        }
    }

    #[inline]
    pub fn index(&self, cell: usize) -> usize {
        cell / self.fibres.stride % self.fibres.size
    }

    pub fn is_even(&self) -> bool {
        self.steps.iter().all(|&step| step == 1.0)
    }

    /// Adds to each unknown cell's `sums` its linear interpolation along this mode, times a weight
    /// that falls with distance, and that weight.
    fn interpolate<T: Real>(&self, values: &[T], sums: &mut [[f32; 2]]) {
        let onwards = self.steps.iter().scan(0.0, |place, step| {
            *place += step;
            Some(*place)
        });
        let coordinates: Vec<f64> = [0.0].into_iter().chain(onwards).collect();
        let Fibres { size, stride, .. } = self.fibres;
        for first in self.fibres.firsts() {
            let known = |index: usize| (coordinates[index], values[first + index * stride].wide());
            let (mut last, mut start) = (None, 0);
            for end in (0..=size).filter(|&end| end == size || !known(end).1.is_nan()) {
                let next = (end < size).then(|| known(end));
                for index in start..end {
                    let here = coordinates[index];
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

#[derive(Clone)]
pub(crate) struct Laplacian {
    pub len: usize,
    pub lines: Vec<Line>,
}

impl Laplacian {
    pub fn new(seen: &Observations, stiffness: &[f64]) -> Self {
        Self::of(seen.shape(), stiffness, |mode| {
            seen.axes[mode].steps(seen.shape()[mode])
        })
    }

    /// The Laplacian of an evenly spaced grid. Modes beyond the end of `stiffness` are not smoothed.
    pub fn even(shape: &[usize], stiffness: &[f64]) -> Self {
        Self::of(shape, stiffness, |mode| vec![1.0; shape[mode] - 1])
    }

    fn of(shape: &[usize], stiffness: &[f64], steps: impl Fn(usize) -> Vec<f64>) -> Self {
        let line = |mode: usize| Line::new(Fibres::of(shape, mode), steps(mode), stiffness[mode]);
        let modes = (0..stiffness.len()).filter(|&mode| stiffness[mode] > 0.0 && shape[mode] > 1);
        Self {
            len: shape.iter().product(),
            lines: modes.map(line).collect(),
        }
    }

    /// The number of entries in a row of `L`.
    pub fn width(&self) -> usize {
        1 + 2 * self.lines.len()
    }

    /// A cell's neighbours, each with the weight of the difference from it. Beyond an end, the cell
    /// stands for its neighbour.
    #[inline]
    pub fn neighbours(&self, cell: usize) -> impl Iterator<Item = (usize, f64)> {
        self.lines.iter().flat_map(move |line| {
            let (index, Fibres { size, stride, .. }) = (line.index(cell), line.fibres);
            let Difference { before, after, .. } = line.indices[index];
            [
                (if index > 0 { cell - stride } else { cell }, before),
                (
                    if index + 1 < size {
                        cell + stride
                    } else {
                        cell
                    },
                    after,
                ),
            ]
        })
    }

    /// A cell's volume, and its entry on the diagonal of `L (L + shift)`.
    #[inline]
    pub fn diagonals(&self, cell: usize, shift: f64) -> [f64; 2] {
        // `returning` is the sum over neighbours `j` of `L[i, j] L[j, i]`.
        let (mut volume, mut centre, mut returning) = (1.0, 0.0, 0.0);
        for line in &self.lines {
            let index = line.index(cell);
            let [previous, here, next] = [index.max(1) - 1, index, line.steps.len().min(index + 1)]
                .map(|at| line.indices[at]);
            volume *= here.width;
            centre += here.before + here.after;
            returning += here.before * previous.after + here.after * next.before;
        }
        [volume, centre * (centre + shift) + returning]
    }

    /// Whether every cell has a volume of 1.
    pub fn is_even(&self) -> bool {
        self.lines.iter().all(Line::is_even)
    }

    /// Replaces each NaN by a weighted mean of its linear interpolations along the modes, or by 0 if none exists.
    pub fn interpolate<T: Real>(&self, values: &mut [T]) {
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
                *value = T::of((sum / weight).into());
            }
        }
        values
            .iter_mut()
            .filter(|value| value.is_nan())
            .for_each(|value| *value = T::zero());
    }
}

/// `(L + shift) source`, with `pulls * pulled` added entry by entry if those are given.
pub(crate) struct Bend<'a, A> {
    pub shift: f64,
    pub source: &'a A,
    pub pulls: Option<[&'a A; 2]>,
}
