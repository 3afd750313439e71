//! What a mode is, and where its indices lie: in the world, and in the tensor that they were sampled from.

use std::sync::Arc;

/// A step counts as no less than the usual one over this, and no more than it times this.
const STEP_RANGE: f64 = 100.0;

/// What a table says of a mode, so that it need not be guessed.
#[derive(Clone, Default)]
pub(crate) enum Role {
    #[default]
    Unknown,
    /// With the periods of the calendar, in steps.
    Time { periods: Vec<usize> },
    /// Its order means nothing.
    Rows,
    /// Variables, each in its own unit.
    Columns(Arc<[Variable]>),
}

pub(crate) struct Variable {
    pub name: String,
    /// Whether it only informs the others, and so is neither filled nor held out.
    pub is_helper: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Axis {
    pub role: Role,
    /// Rising. Without them, the indices of the whole tensor are evenly spaced.
    pub coordinates: Option<Vec<f64>>,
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

    /// Whether neighbours are alike, if the role settles that.
    pub fn is_ordered(&self) -> Option<bool> {
        match self.role {
            Role::Unknown => None,
            _ => Some(matches!(self.role, Role::Time { .. })),
        }
    }

    pub fn sampled(&self, indices: &[usize]) -> Self {
        Self {
            role: self.role.clone(),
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

/// The coordinates, made to rise, if there is one for each index and they rise or fall throughout.
pub(super) fn rising(mut coordinates: Vec<f64>, size: usize) -> Option<Vec<f64>> {
    if coordinates.first() > coordinates.last() {
        coordinates
            .iter_mut()
            .for_each(|coordinate| *coordinate = -*coordinate);
    }
    let rises = |pair: &[f64]| pair[0] < pair[1] && (pair[1] - pair[0]).is_finite();
    (coordinates.len() == size && coordinates.windows(2).all(rises)).then_some(coordinates)
}
