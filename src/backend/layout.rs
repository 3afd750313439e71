//! How a tensor is seen as matrices, without copying it.

use super::{Matrices, Scaling, Storage};

/// A tensor in C order, seen from one mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ModeView {
    pub before: usize,
    pub size: usize,
    pub after: usize,
}

impl ModeView {
    pub fn of(shape: &[usize], mode: usize) -> Self {
        Self {
            before: shape[..mode].iter().product(),
            size: shape[mode],
            after: shape[mode + 1..].iter().product(),
        }
    }

    pub fn len(&self) -> usize {
        self.before * self.size * self.after
    }

    /// The view whose unfolding undoes this one's.
    pub fn swapped(self) -> Self {
        Self {
            before: self.size,
            size: self.before,
            ..self
        }
    }

    /// The unfolding, with the mode's own side as the one decomposed.
    pub fn layout(self) -> Layout {
        match self {
            Self {
                before,
                size,
                after: 1,
            } => Layout::whole([1, before, size], Side::Right),
            Self {
                before,
                size,
                after,
            } => Layout::whole([before, size, after], Side::Left),
        }
    }

    /// The unfolding, decomposed on its shorter side where that side is contiguous, as it is for
    /// the first and last modes.
    pub fn short_layout(self) -> Layout {
        match self.layout().shape {
            [1, rows, cols] => Layout::slices(1, rows, cols),
            _ => self.layout(),
        }
    }

    /// Multiplies the mode by one gain for each index.
    pub fn scaling(self) -> Scaling {
        let layout = self.layout();
        let strides = if layout.side == Side::Left {
            [0, 1, 0]
        } else {
            [0, 0, 1]
        };
        Scaling::new(layout.matrices(), 0, strides)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

/// An array as `[count, rows, cols]`, and the side on which maps multiply it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    pub shape: [usize; 3],
    pub side: Side,
    /// The pieces lie side by side as one unfolding, rather than being separate matrices.
    pub joined: bool,
}

impl Layout {
    fn whole(shape: [usize; 3], side: Side) -> Self {
        Self {
            shape,
            side,
            joined: true,
        }
    }

    /// Separate matrices, each decomposed on its shorter side.
    pub fn slices(count: usize, rows: usize, cols: usize) -> Self {
        let side = if rows <= cols {
            Side::Left
        } else {
            Side::Right
        };
        Self {
            shape: [count, rows, cols],
            side,
            joined: false,
        }
    }

    pub fn matrices(&self) -> Matrices {
        Matrices::batch(self.shape[0], self.shape[1], self.shape[2])
    }

    /// The matrices with the decomposed side as their rows.
    pub fn oriented(&self) -> Matrices {
        match self.side {
            Side::Left => self.matrices(),
            Side::Right => self.matrices().transposed(),
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The order of a Gram matrix.
    pub fn order(&self) -> usize {
        self.oriented().shape[1]
    }

    /// The number of Gram matrices.
    pub fn grams(&self) -> usize {
        if self.joined { 1 } else { self.shape[0] }
    }

    /// The length of the side that is not decomposed.
    pub fn breadth(&self) -> usize {
        self.len() / self.grams() / self.order()
    }

    /// The layout of the result of multiplying by a matrix with `order` rows.
    pub fn with_order(mut self, order: usize) -> Self {
        self.shape[if self.side == Side::Left { 1 } else { 2 }] = order;
        self
    }
}

/// `V' diag(gains) V`, ready to multiply an array.
pub(crate) struct SpectralMap<'a, B: Storage> {
    pub layout: Layout,
    /// Applied in order: the whole matrix, or its two thin factors when few directions survive.
    pub factors: Vec<(Matrices, &'a B::Array)>,
}

/// The unfoldings that put the modes of `shape` into `order`. Each moves one mode to the front,
/// so a tail of `order` that already ascends needs none.
pub(super) fn unfoldings_to(shape: &[usize], order: &[usize]) -> Vec<ModeView> {
    let unsettled = (1..order.len())
        .rev()
        .find(|&at| order[at - 1] > order[at])
        .unwrap_or(0);
    let mut current: Vec<usize> = (0..shape.len()).collect();
    let mut views = Vec::new();
    for mode in order[..unsettled].iter().rev() {
        let at = current
            .iter()
            .position(|other| other == mode)
            .expect("order is a permutation");
        let sizes: Vec<usize> = current.iter().map(|&mode| shape[mode]).collect();
        views.push(ModeView::of(&sizes, at));
        current[..=at].rotate_right(1);
    }
    views.retain(|view| view.before > 1 && view.size > 1);
    views
}
