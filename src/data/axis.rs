//! A mode's role, its coordinates, and for a sample its indices in the whole tensor.

use std::sync::Arc;

use ndarray::Array2;

use super::PlacedSide;

/// Steps are clamped to within this factor of the median step.
const STEP_RANGE: f64 = 100.0;

/// The kind of a mode, where a table's layout tells it.
#[derive(Clone, Default)]
pub(crate) enum Role {
    #[default]
    Unknown,
    /// A time axis. `periods` are the calendar's cycles, in steps.
    Time { periods: Vec<usize> },
    /// Independent rows, whose order means nothing.
    Rows,
    /// Variables, each in its own unit.
    Columns(Arc<[Variable]>),
}

#[derive(Clone, Default)]
pub(crate) struct Variable {
    pub name: String,
    /// Whether it is only a predictor of the other variables, and so is neither filled nor held out.
    pub is_auxiliary: bool,
    /// Whether it comes from the same column as the variable before it, and so is missing with it.
    pub follows: bool,
    /// For an indicator, the name of its column.
    pub category: Option<String>,
    /// The variable whose first guess it is.
    pub guess_of: Option<usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Axis {
    pub role: Role,
    /// The coordinates increase. Without them, the indices of the whole tensor are evenly spaced.
    pub coordinates: Option<Vec<f64>>,
    pub sides: Vec<Arc<PlacedSide>>,
    /// In a sample, each index's place in the whole tensor.
    places: Option<Vec<usize>>,
}

impl Axis {
    pub fn place(&self, index: usize) -> usize {
        self.places.as_ref().map_or(index, |places| places[index])
    }

    pub fn variable(&self, index: usize) -> Option<&Variable> {
        match &self.role {
            Role::Columns(variables) => Some(&variables[self.place(index)]),
            _ => None,
        }
    }

    /// For each table of side features, a row for each of its `size` indices.
    pub fn side_features(&self, size: usize) -> Vec<Array2<f64>> {
        let of_table = |side: &Arc<PlacedSide>| {
            side.features
                .at((0..size).map(|index| side.rows[self.place(index)]))
        };
        self.sides.iter().map(of_table).collect()
    }

    /// Whether neighbours are alike, if the role settles that.
    pub fn is_ordered(&self) -> Option<bool> {
        match self.role {
            Role::Unknown => None,
            _ => Some(matches!(self.role, Role::Time { .. })),
        }
    }

    /// Makes its `size` indices those of a longer axis, from the place `first` on.
    pub fn begin_at(&mut self, first: usize, size: usize) {
        self.places = Some((first..first + size).collect());
    }

    pub fn sampled(&self, indices: &[usize]) -> Self {
        Self {
            role: self.role.clone(),
            sides: self.sides.clone(),
            coordinates: self
                .coordinates
                .as_ref()
                .map(|all| indices.iter().map(|&at| all[at]).collect()),
            places: Some(indices.iter().map(|&at| self.place(at)).collect()),
        }
    }

    /// The distances between neighbours, in units of their median.
    pub fn steps(&self, size: usize) -> Vec<f64> {
        let coordinate = |index: usize| match &self.coordinates {
            Some(coordinates) => coordinates[index],
            None => self.place(index) as f64,
        };
        let steps: Vec<f64> = (1..size)
            .map(|index| coordinate(index) - coordinate(index - 1))
            .collect();
        let usual = super::quantile(steps.clone(), 0.5);
        steps
            .iter()
            .map(|step| (step / usual).clamp(1.0 / STEP_RANGE, STEP_RANGE))
            .collect()
    }
}

/// Negates decreasing coordinates. Returns `None` unless there are `size`, in strictly monotonic order.
pub(super) fn rising(mut coordinates: Vec<f64>, size: usize) -> Option<Vec<f64>> {
    if coordinates.first() > coordinates.last() {
        coordinates
            .iter_mut()
            .for_each(|coordinate| *coordinate = -*coordinate);
    }
    let rises = |pair: &[f64]| pair[0] < pair[1] && (pair[1] - pair[0]).is_finite();
    (coordinates.len() == size && coordinates.windows(2).all(rises)).then_some(coordinates)
}
