//! A seasonal profile along one mode: for each fibre, its mean at each phase of a period.
//!
//! Means are shrunk by empirical Bayes: a phase's towards its fibre's, and a fibre's towards zero.
//! With a period of 1, only the fibre's mean is fitted.

use serde::{Deserialize, Serialize};

use super::summary::Moments;
use super::{Indexer, Listed, Observations};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Profile {
    mode: usize,
    period: usize,
    /// The phase of each index of the mode.
    phases: Vec<usize>,
    /// `[fibres, period]`.
    means: Vec<f64>,
}

impl Profile {
    pub fn fit(seen: &Observations, residuals: &Listed, [mode, period]: [usize; 2]) -> Self {
        let (indexer, size) = (Indexer::new(seen.shape()), seen.shape()[mode]);
        let mut profile = Self {
            mode,
            period,
            phases: (0..size)
                .map(|index| seen.axes[mode].place(index) % period)
                .collect(),
            means: vec![0.0; seen.cell_count() / size * period],
        };
        for pooled in if period > 1 { vec![period, 1] } else { vec![1] } {
            let mut groups = vec![Moments::default(); profile.means.len() / pooled];
            for (&cell, value) in residuals.cells.iter().zip(&residuals.values) {
                let place = profile.place(&indexer, cell);
                groups[place / pooled].add(value - profile.means[place]);
            }
            let ridge = ridge(&groups);
            for (means, group) in profile.means.chunks_mut(pooled).zip(groups) {
                let mean = group.mean() * group.count() / (group.count() + ridge);
                means.iter_mut().for_each(|total| *total += mean);
            }
        }
        profile
    }

    /// Takes its phases from another tensor, if that has the mode.
    pub fn align(&mut self, seen: &Observations) -> Option<()> {
        let (axis, size) = (seen.axes.get(self.mode)?, seen.shape()[self.mode]);
        self.phases = (0..size)
            .map(|index| axis.place(index).checked_rem(self.period))
            .collect::<Option<_>>()?;
        Some(())
    }

    #[inline]
    fn place(&self, indexer: &Indexer, cell: usize) -> usize {
        let (size, stride) = (indexer.shape[self.mode], indexer.strides[self.mode]);
        let fibre = cell / stride / size * stride + cell % stride;
        fibre * self.period + self.phases[cell / stride % size]
    }

    #[inline]
    pub fn at(&self, indexer: &Indexer, cell: usize) -> f64 {
        self.means[self.place(indexer, cell)]
    }

    pub fn suits(&self, shape: &[usize]) -> bool {
        let cells = shape
            .iter()
            .try_fold(self.period, |cells, &size| cells.checked_mul(size));
        shape.get(self.mode) == Some(&self.phases.len())
            && self.phases.iter().all(|&phase| phase < self.period)
            && cells == self.means.len().checked_mul(self.phases.len())
    }
}

/// The variance within the groups over that between them, by the method of moments.
fn ridge(groups: &[Moments]) -> f64 {
    let whole = Moments::total(groups);
    let (count, squares) = (
        whole.count(),
        whole.count() * whole.root_mean_square().powi(2),
    );
    let used = groups.iter().filter(|group| group.count() > 0.0).count() as f64;
    let explained: f64 = groups
        .iter()
        .map(|group| group.count() * group.mean().powi(2))
        .sum();
    let within = if count > used {
        (squares - explained) / (count - used)
    } else {
        squares / count / 2.0
    };
    let between = (explained - used * within) / count;
    if between > 0.0 {
        (within / between).max(1e-9)
    } else {
        f64::INFINITY
    }
}
