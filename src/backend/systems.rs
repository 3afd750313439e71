//! Many small positive definite systems, of any orders, packed one after another.

use super::{Storage, System};

pub(crate) struct Systems<B: Storage> {
    pub list: Vec<System>,
    /// The totals over all the matrices.
    pub entries: usize,
    pub rows: usize,
    pub plan: B::SystemsPlan,
}

impl<B: Storage> Systems<B> {
    /// An order may be 0.
    pub fn new(backend: &B, orders: impl IntoIterator<Item = usize>) -> Self {
        let (mut entries, mut rows) = (0, 0);
        let place = |order: usize| {
            let system = System {
                order,
                first_entry: entries,
                first_row: rows,
            };
            (entries, rows) = (entries + order * order, rows + order);
            system
        };
        let list: Vec<System> = orders.into_iter().map(place).collect();
        Self {
            plan: backend.plan_systems(&list),
            list,
            entries,
            rows,
        }
    }

    /// Where each row's diagonal entry lies.
    pub fn diagonals(&self) -> impl Iterator<Item = usize> {
        let diagonal =
            |&System {
                 order, first_entry, ..
             }: &System| (0..order).map(move |at| first_entry + at * (order + 1));
        self.list.iter().flat_map(diagonal)
    }

    pub fn uniform(backend: &B, count: usize, order: usize) -> Self {
        Self::new(backend, std::iter::repeat_n(order, count))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Inversion {
    Whole,
    /// The inverse `R` of the lower Cholesky factor, so that `R' R` is the whole.
    Root,
}

/// The outputs that `Backend::solve` is to compute.
pub(crate) struct Outputs<'a, A: ?Sized> {
    /// `[rows, columns]` with its number of columns: the right sides, and then the solutions.
    pub sides: Option<(&'a mut A, usize)>,
    /// For one column of sides, an `e` that adds `R' e` to the solution, with `R` as in
    /// [`Inversion::Root`]. If `e` is standard normal, that has the inverse as its covariance.
    pub noise: Option<&'a A>,
    pub inverses: Option<(&'a mut A, Inversion)>,
    /// NaN for a matrix with a pivot that is lost in rounding. That pivot is raised, so the other
    /// outputs are those of a nearby definite matrix.
    pub log_determinants: Option<&'a mut A>,
}

impl<'a, A: ?Sized> Outputs<'a, A> {
    pub fn solutions(sides: &'a mut A, columns: usize) -> Self {
        Self {
            sides: Some((sides, columns)),
            noise: None,
            inverses: None,
            log_determinants: None,
        }
    }

    pub fn inverses(out: &'a mut A, inversion: Inversion) -> Self {
        Self {
            sides: None,
            noise: None,
            inverses: Some((out, inversion)),
            log_determinants: None,
        }
    }

    pub fn with_inverses(self, out: &'a mut A) -> Self {
        Self {
            inverses: Some((out, Inversion::Whole)),
            ..self
        }
    }

    pub fn with_log_determinants(self, out: &'a mut A) -> Self {
        Self {
            log_determinants: Some(out),
            ..self
        }
    }
}

/// Systems whose matrices are principal submatrices of one symmetric matrix.
pub(crate) struct Minors<B: Storage> {
    pub systems: Systems<B>,
    /// Each row's index in that matrix. They rise within a system. To take minors from a stack of
    /// matrices, count the rows through the whole stack.
    pub members: B::Indices,
    /// That matrix's order.
    pub whole: usize,
}

impl<B: Storage> Minors<B> {
    pub fn new(backend: &B, whole: usize, orders: Vec<usize>, members: Vec<u32>) -> Self {
        Self {
            systems: Systems::new(backend, orders),
            members: backend.upload_indices(members),
            whole,
        }
    }
}
