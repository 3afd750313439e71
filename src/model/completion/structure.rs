//! The form of a tensor, from which methods take their first settings and `auto` its portfolio.

use crate::data::{Axis, Observations, Role, Summary};

/// Ratings have more cells than this, a smaller share observed, and no mode of less roughness.
const MANY_CELLS: f64 = 1e6;
const THIN: f64 = 0.07;
const SMOOTH: f64 = 0.7;
/// A scratch or a caption hides under this share of a picture.
const FEW_GAPS: f64 = 0.02;
/// A mode of up to this size holds channels, however alike they are.
pub(super) const FEW_CHANNELS: usize = 4;
/// A picture has two ordered modes of this size or more, and this many pixels. Fewer give too few patches.
const SHORTEST_SIDE: usize = 24;
const FEWEST_PIXELS: usize = 4000;
/// A mode that is rougher than this is likelier a list of sensors than of frames.
const ROUGH: f64 = 0.4;
/// A mode that was not named as time must be this long, and this many times any other ordered mode.
const SHORTEST_SERIES: usize = 20;
const LONGER: usize = 4;
/// An autoregression needs this many steps.
const FEWEST_STEPS: usize = 4;
/// Up to this many variables, a covariance is held in full.
pub(super) const MOST_VARIABLES: usize = 300;

#[derive(Clone)]
pub(crate) struct Structure<'a> {
    pub shape: &'a [usize],
    pub axes: &'a [Axis],
    /// The observations.
    pub count: usize,
    /// The modes along which neighbours are alike.
    pub ordered: Vec<usize>,
    /// For each mode, the mean distance between neighbours, in deviations. It may be empty.
    pub roughness: Vec<f64>,
    /// The budget, over the usual one.
    pub effort: f64,
}

impl<'a> Structure<'a> {
    /// Before the values have been examined.
    pub fn unknown(seen: &'a Observations, summary: &Summary, effort: f64) -> Self {
        Self {
            shape: seen.shape(),
            axes: &seen.axes,
            count: summary.count,
            ordered: Vec::new(),
            roughness: Vec::new(),
            effort,
        }
    }

    pub fn cells(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product()
    }

    pub fn has_few_gaps(&self) -> bool {
        self.count as f64 > (1.0 - FEW_GAPS) * self.cells()
    }

    /// The modes with more than one index.
    pub fn long_modes(&self) -> usize {
        self.shape.iter().filter(|&&size| size > 1).count()
    }

    pub fn is_table(&self) -> bool {
        self.axes
            .iter()
            .any(|axis| matches!(axis.role, Role::Columns(_)))
    }

    /// Whether the slices of mode 0 could be a table's rows.
    pub fn is_tall(&self) -> bool {
        let variables: usize = self.shape[1..].iter().product();
        variables <= MOST_VARIABLES && self.shape[0] >= 2 * variables && self.ordered.len() < 2
    }

    pub fn has_time_axis(&self) -> bool {
        let mut modes = self.axes.iter().zip(self.shape);
        modes.any(|(axis, &size)| matches!(axis.role, Role::Time { .. }) && size >= FEWEST_STEPS)
    }

    /// The sizes of the ordered modes, the longest first.
    fn ordered_sizes(&self) -> Vec<usize> {
        let mut sizes: Vec<usize> = self.ordered.iter().map(|&mode| self.shape[mode]).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes
    }

    /// Whether one ordered mode stands out as time.
    pub fn is_series(&self) -> bool {
        match &self.ordered_sizes()[..] {
            [steps, ..] if self.is_table() => *steps >= FEWEST_STEPS,
            [steps, others @ ..] => {
                *steps >= SHORTEST_SERIES && others.iter().all(|size| LONGER * size <= *steps)
            }
            [] => false,
        }
    }

    /// Whether it is an image, a video or a gridded field, with a few channels at most.
    pub fn is_picture(&self) -> bool {
        let mut sides = self.ordered_sizes();
        sides.retain(|&size| size > FEW_CHANNELS);
        sides.truncate(3);
        let pixels: usize = sides.iter().product();
        let is_rough = self.effort <= 1.0 && self.roughness.iter().any(|&step| step > ROUGH);
        sides.get(1).is_some_and(|&side| side >= SHORTEST_SIDE)
            && pixels >= FEWEST_PIXELS
            && self.cells() <= (4 * FEW_CHANNELS * pixels) as f64
            && !(self.shape.len() == 3 && sides.len() == 3 && is_rough)
    }

    /// Whether it is large and nearly empty, with no mode along which values run smoothly. Ratings are so,
    /// though labels that were given out in order of age make neighbours a little alike.
    pub fn is_like_ratings(&self) -> bool {
        let is_smooth = |&mode: &usize| {
            self.axes[mode].is_ordered() == Some(true)
                || self.roughness.get(mode).is_some_and(|&step| step < SMOOTH)
        };
        self.cells() > MANY_CELLS
            && (self.count as f64) < THIN * self.cells()
            && !self.is_table()
            && !self.ordered.iter().any(is_smooth)
    }
}
