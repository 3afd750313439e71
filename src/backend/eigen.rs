//! The workspace in which symmetric matrices of several sizes are decomposed together.

use super::{Group, Matrices, Product, Scaling, Storage};

/// How far an iterative decomposition goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refinement {
    /// Iterates to working precision.
    Exact,
    /// Takes a few sweeps from the last basis. This suits an iterative solver, whose matrices change
    /// little from one call to the next.
    Track,
}

pub(crate) struct Eigen<B: Storage> {
    pub groups: Vec<Group>,
    pub matrices: B::Array,
    /// An eigenvector in each row, in the order of `values`.
    pub basis: B::Array,
    pub scratch: B::Array,
    /// The eigenvalues, in descending order within each matrix.
    pub values: B::Array,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub sweeps: B::Sweeps,
}

impl<B: Storage> Eigen<B> {
    /// A workspace for groups of the given count and order.
    pub fn new(backend: &B, sizes: &[(usize, usize)]) -> Self {
        // Where the workspace spans slabs, strides that are powers of two keep each matrix in one.
        let tight: usize = sizes.iter().map(|&(count, n)| count * n * n).sum();
        let padded = tight > backend.slab_len() / 2;
        let (mut end, mut values) = (0usize, 0);
        let place = |&(count, n): &(usize, usize)| {
            let stride = if padded {
                (n * n).next_power_of_two()
            } else {
                n * n
            };
            let offset = if padded {
                end.next_multiple_of(stride)
            } else {
                end
            };
            let group = Group {
                count,
                n,
                offset,
                stride,
                value_offset: values,
            };
            end = offset + count * stride;
            values += count * n;
            group
        };
        let groups: Vec<Group> = sizes.iter().map(place).collect();
        Self {
            matrices: backend.zeros(end),
            basis: backend.zeros(end),
            scratch: backend.zeros(end),
            values: backend.zeros(values),
            sweeps: backend.plan_sweeps(&groups),
            groups,
        }
    }

    pub fn value_count(&self) -> usize {
        self.groups
            .last()
            .map_or(0, |group| group.value_range().end)
    }

    /// The scaling of `basis` by gains that gives `diag(gains) V`, for the first `rank` eigenvectors of a group.
    pub fn weighting(&self, group: usize, rank: usize) -> Scaling {
        let group = self.groups[group];
        Scaling::new(
            group.matrices().first_rows(rank),
            group.value_offset,
            [group.n, 1, 0],
        )
    }

    /// The product `V' diag(gains) V` of `basis` and `scratch`, once that holds the [`Self::weighting`].
    pub fn recomposition(&self, group: usize, rank: usize, out: Matrices) -> Product {
        let rows = self.groups[group].matrices().first_rows(rank);
        Product::new(rows.transposed(), rows, out).symmetric()
    }
}
