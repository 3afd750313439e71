//! What rows and series each provide: examples in which some entries are hidden, and the inputs of the gaps.

use std::ops::Range;

use ndarray::ArrayViewMut2;
use rand::rngs::ChaCha8Rng;

use crate::data::{Csr, Variable};
use crate::model::completion::Learned;
use crate::model::network::InputLayout;

/// Examples on the host. Each has a value and a weight for every variable.
pub(super) struct Listing {
    pub inputs: Csr<f32>,
    /// In training, what the outputs should be. In filling, what they are added to.
    pub values: Vec<f32>,
    /// In filling, 1 for a gap.
    pub weights: Vec<f32>,
}

impl Listing {
    pub fn new(layout: &InputLayout) -> Self {
        Self {
            inputs: Csr::new(layout.means.len()),
            values: Vec::new(),
            weights: Vec::new(),
        }
    }
}

pub(super) trait Masking: Send + Sync {
    /// The variables and the samples.
    fn shape(&self) -> [usize; 2];
    /// It has a constant input, whose place comes with it.
    fn layout(&self) -> (InputLayout, usize);
    /// The first variable of each label, and then the end. All those before are numbers.
    fn label_starts(&self) -> Vec<usize> {
        vec![self.shape()[0]]
    }
    /// The error, in deviations, beyond which a number pulls no harder.
    fn error_limit(&self) -> f64 {
        1e9
    }
    /// Turns the scores of labels into the means of their variables.
    fn decode(&self, _outputs: ArrayViewMut2<f64>) {}
    /// Appends up to `count` examples for a member to learn from.
    fn draw(&self, member: usize, count: usize, random: &mut ChaCha8Rng, out: &mut Listing);
    /// Appends examples whose targets that member never sees, if training is to stop by them.
    fn hold_out(&self, _member: usize, _out: &mut Listing) {}
    /// Appends each of these `samples` as it is.
    fn list(&self, samples: Range<usize>, out: &mut Listing);
    /// Puts what its inputs depend on in `learned`.
    fn store(&self, learned: &mut Learned);
}

/// The variables of one of a table's columns, which are hidden together.
pub(super) struct Column {
    pub variables: Range<usize>,
    /// Whether it is restored, and is no mere predictor of the others.
    pub is_target: bool,
    pub is_label: bool,
}

/// The columns of this `count` of variables. `described` repeats along them, or is empty.
pub(super) fn columns(count: usize, described: &[Variable]) -> Vec<Column> {
    let (mut columns, plain) = (Vec::<Column>::new(), Variable::default());
    for at in 0..count {
        let variable = described.get(at % described.len().max(1)).unwrap_or(&plain);
        match columns.last_mut().filter(|_| variable.follows) {
            Some(column) => column.variables.end += 1,
            None => columns.push(Column {
                variables: at..at + 1,
                is_target: !variable.is_auxiliary,
                is_label: variable.category.is_some(),
            }),
        }
    }
    columns
}
