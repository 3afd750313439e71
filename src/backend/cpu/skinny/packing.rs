//! Copies of operands in aligned vectors.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::backend::cpu::simd::{Lanes, lane_count};

/// Copies entries into as many vectors as they need, and zeroes what is left of the last.
#[inline(always)]
pub(super) fn pack<T: Lanes, S: Simd>(entries: &[T], out: &mut [T::Pack<S>]) {
    let whole = entries.len() / lane_count::<T, S>();
    let (head, tail) = entries.split_at(whole * lane_count::<T, S>());
    for (out, entries) in out.iter_mut().zip(head.chunks_exact(lane_count::<T, S>())) {
        *out = bytemuck::pod_read_unaligned(bytemuck::cast_slice(entries));
    }
    if !tail.is_empty() {
        out[whole] = Zeroable::zeroed();
        bytemuck::cast_slice_mut::<_, T>(&mut out[whole..])[..tail.len()].copy_from_slice(tail);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; 64]);

/// Lends this thread's buffer for packed operands, with room for `bytes`.
pub(super) fn with_buffer(bytes: usize, work: impl FnOnce(&mut [CacheLine])) {
    thread_local!(static BUFFER: RefCell<Vec<CacheLine>> = RefCell::default());
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(buffer.len().max(bytes.div_ceil(64)), CacheLine::zeroed());
        work(buffer);
    });
}

#[inline(always)]
pub(super) fn row<'a, T>(matrix: faer::MatRef<'a, T>, index: usize) -> &'a [T] {
    matrix
        .row(index)
        .try_as_row_major()
        .expect("rows are contiguous")
        .as_slice()
}
