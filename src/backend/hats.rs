//! Hat functions on some cells of series, at several scales.
//!
//! A hat of level `k` is 1 at its centre and falls in a straight line to 0 at a distance of `2^k`. Those
//! of level 0 are the cells. Hats are numbered level by level, and a vector has an entry for each.

use super::Storage;
use super::sparse::NOTHING;

pub(crate) struct Hats<B: Storage> {
    /// The first hat of each level, and then the number of all.
    pub starts: Vec<usize>,
    /// `[hats, 2]`: the nearest hat of the next level on each side, or [`NOTHING`]. A hat on the same
    /// centre counts as both.
    pub parents: B::Indices,
    /// For each hat past the cells: the hats of the level before at its left, its centre and its right, or
    /// [`NOTHING`]. They let the CPU sum a level in parallel.
    pub children: Vec<[u32; 3]>,
    /// With these, a GPU handles every level in one pass.
    #[cfg(feature = "gpu")]
    pub positions: Positions<B>,
}

/// The cells are put in line, by series and then by time, so that those under a hat are consecutive.
#[cfg(feature = "gpu")]
pub(crate) struct Positions<B: Storage> {
    pub starts: B::Indices,
    /// Each hat's position in that line, and the cell at each position.
    pub centres: B::Indices,
    pub in_line: B::Indices,
}

impl<B: Storage> Hats<B> {
    /// `in_line` lists the cells by series and then by time.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
    pub fn new(
        backend: &B,
        starts: Vec<usize>,
        parents: Vec<[Option<usize>; 2]>,
        in_line: Vec<u32>,
    ) -> Self {
        let word = |parent: &Option<usize>| parent.map_or(NOTHING, |hat| hat as u32);
        let cells = starts[1];
        let mut children = vec![[NOTHING; 3]; parents.len() - cells];
        for (hat, &[left, right]) in (0..).zip(&parents) {
            let sides = match left == right {
                true => [(left, 1), (None, 1)],
                false => [(left, 2), (right, 0)],
            };
            for (parent, side) in sides {
                if let Some(parent) = parent {
                    children[parent - cells][side] = hat;
                }
            }
        }
        Self {
            children,
            #[cfg(feature = "gpu")]
            positions: Positions::new(backend, &starts, &parents, in_line),
            parents: backend.upload_indices(parents.as_flattened().iter().map(word).collect()),
            starts,
        }
    }

    pub fn len(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub fn cells(&self) -> usize {
        self.starts[1]
    }
}

#[cfg(feature = "gpu")]
impl<B: Storage> Positions<B> {
    fn new(
        backend: &B,
        starts: &[usize],
        parents: &[[Option<usize>; 2]],
        in_line: Vec<u32>,
    ) -> Self {
        let mut centres = vec![0; parents.len()];
        for (&cell, position) in in_line.iter().zip(0..) {
            centres[cell as usize] = position;
        }
        for (hat, &[left, right]) in parents.iter().enumerate() {
            if let Some(parent) = left.filter(|_| left == right) {
                centres[parent] = centres[hat];
            }
        }
        Self {
            starts: backend.upload_indices(starts.iter().map(|&start| start as u32).collect()),
            centres: backend.upload_indices(centres),
            in_line: backend.upload_indices(in_line),
        }
    }
}
