//! Fetches memory that will be needed soon, a cache line at each step of a kernel.

use bytemuck::Pod;
use faer::MatRef;

use super::packing::row;

#[derive(Default)]
pub(crate) struct Ahead<'a> {
    current: &'a [u8],
    /// The last is next.
    waiting: Vec<&'a [u8]>,
}

impl<'a> Ahead<'a> {
    pub fn of<T: Pod>(matrices: &[MatRef<'a, T>]) -> Self {
        let runs = |&matrix: &MatRef<'a, T>| {
            let matrix = if matrix.col_stride() == 1 {
                matrix
            } else {
                matrix.transpose()
            };
            (0..matrix.nrows()).map(move |index| bytemuck::cast_slice(row(matrix, index)))
        };
        Self {
            current: &[],
            waiting: matrices.iter().flat_map(runs).rev().collect(),
        }
    }

    /// Makes `steps` calls of `step`, with two lines fetched before each.
    #[inline(always)]
    pub(super) fn during(&mut self, steps: usize, mut step: impl FnMut(usize)) {
        let mut current = self.current;
        for at in 0..steps {
            if current.is_empty() {
                current = self.waiting.pop().unwrap_or_default();
            }
            if !current.is_empty() {
                prefetch(current.as_ptr());
                prefetch(current.as_ptr().wrapping_add(64));
                current = &current[current.len().min(128)..];
            }
            step(at);
        }
        self.current = current;
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
