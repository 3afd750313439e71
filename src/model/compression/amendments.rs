//! What a compressed array holds beside its Tucker model.

/// The mark of a cell whose value is the next of the literals.
pub(crate) const LITERAL: u8 = u8::MAX;
pub(crate) const MOST_KEPT: usize = LITERAL as usize - 1;

/// `corrections` and `marks` are empty, or have an entry for each cell.
#[derive(Clone, Default)]
pub(crate) struct Amendments {
    /// Multiples of `step`, to add to the model.
    pub corrections: Vec<i64>,
    pub step: f64,
    /// 0 for a cell that the model gives, [`LITERAL`], or else 1 more than a place in `kept`.
    pub marks: Vec<u8>,
    /// NaN, and other values that stand for no measurement.
    pub kept: Vec<f64>,
    pub literals: Vec<f64>,
}

impl Amendments {
    pub fn is_empty(&self) -> bool {
        self.corrections.is_empty() && self.marks.is_empty()
    }

    /// Whether the parts agree, as those from a file may not.
    pub fn is_consistent(&self) -> bool {
        let is_known = |&mark: &u8| mark == LITERAL || usize::from(mark) <= self.kept.len();
        let literals = self.marks.iter().filter(|&&mark| mark == LITERAL);
        self.marks.iter().all(is_known) && literals.count() == self.literals.len()
    }

    pub(super) fn correct(&self, values: &mut [f64]) {
        for (value, &correction) in values.iter_mut().zip(&self.corrections) {
            *value += correction as f64 * self.step;
        }
    }

    pub(super) fn restore(&self, values: &mut [f64]) {
        let mut literals = self.literals.iter();
        for (value, &mark) in values.iter_mut().zip(&self.marks) {
            match mark {
                0 => {}
                LITERAL => *value = *literals.next().expect("there is one for each mark"),
                place => *value = self.kept[usize::from(place) - 1],
            }
        }
    }
}
