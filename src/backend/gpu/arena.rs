//! Device memory. Arrays are regions of a few large buffers, since creating a buffer costs as much as
//! ten dispatches.
//!
//! A stream keeps every region that it has taken, and hands one out again once no array or pending
//! dispatch refers to it. An iteration therefore finds the last one's regions, and their bind groups.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use range_alloc::RangeAllocator;
use wgpu::BufferUsages;

use super::lock::locked;

/// The bytes of a buffer that arrays share.
pub(super) const BLOCK_SIZE: u64 = 128 << 20;
/// No new block is made for a larger array, which could leave much of it unused.
pub(super) const LARGEST_SHARED: u64 = BLOCK_SIZE / 8;
/// The largest alignment that an adapter may ask of a binding.
const ALIGNMENT: u64 = 256;
pub(super) const ARRAY_USAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

struct Block {
    buffer: wgpu::Buffer,
    free: Mutex<RangeAllocator<u64>>,
}

/// A run of bytes that one binding can hold.
pub(crate) struct Region {
    /// A number that is unique to this region.
    pub(super) id: u64,
    pub(super) buffer: wgpu::Buffer,
    pub(super) offset: u64,
    pub(super) size: u64,
    /// The block and the range to give back to it, unless the region is the whole buffer.
    lease: Option<(Arc<Block>, Range<u64>)>,
}

pub(super) type Slab = Arc<Region>;

impl Region {
    pub(super) fn whole(buffer: wgpu::Buffer) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            offset: 0,
            size: buffer.size(),
            buffer,
            lease: None,
        }
    }

    fn within(block: Arc<Block>, size: u64) -> Option<Self> {
        let padded = size.next_multiple_of(ALIGNMENT);
        let range = locked(&block.free).allocate_range(padded).ok()?;
        let mut region = Self::whole(block.buffer.clone());
        (region.offset, region.size) = (range.start, size);
        region.lease = Some((block, range));
        Some(region)
    }

    /// Whether no other array can ever come to share its buffer.
    #[cfg(feature = "unstable-wgpu")]
    pub(super) fn is_whole(&self) -> bool {
        self.lease.is_none()
    }

    pub(super) fn binding(&self) -> wgpu::BufferBinding<'_> {
        wgpu::BufferBinding {
            buffer: &self.buffer,
            offset: self.offset,
            size: wgpu::BufferSize::new(self.size),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some((block, range)) = self.lease.take() {
            locked(&block.free).free_range(range);
        }
    }
}

/// A device's blocks. The first stays for later jobs, and any other goes with its last region.
#[derive(Default)]
pub(super) struct Arena {
    first: Option<Arc<Block>>,
    blocks: Vec<Weak<Block>>,
}

impl Arena {
    pub fn find(&self, size: u64) -> Option<Region> {
        let mut blocks = self.blocks.iter().filter_map(Weak::upgrade);
        blocks.find_map(|block| Region::within(block, size))
    }

    pub fn add(&mut self, buffer: wgpu::Buffer, size: u64) -> Region {
        let free = Mutex::new(RangeAllocator::new(0..buffer.size()));
        let block = Arc::new(Block { buffer, free });
        self.first.get_or_insert_with(|| block.clone());
        self.blocks.retain(|block| block.strong_count() > 0);
        self.blocks.push(Arc::downgrade(&block));
        Region::within(block, size).expect("a new block has room")
    }
}

/// The regions that one stream has taken, by size.
#[derive(Default)]
pub(super) struct Pool(HashMap<u64, Vec<Slab>>);

fn is_idle(slab: &Slab) -> bool {
    Arc::strong_count(slab) == 1
}

impl Pool {
    pub fn find_idle(&self, size: u64) -> Option<&Slab> {
        self.0.get(&size)?.iter().find(|slab| is_idle(slab))
    }

    pub fn release_idle(&mut self) {
        for slabs in self.0.values_mut() {
            slabs.retain(|slab| !is_idle(slab));
        }
    }

    pub fn keep(&mut self, size: u64, slab: Slab) {
        self.0.entry(size).or_default().push(slab);
    }
}

/// The scratch arrays that kernels share.
#[derive(Clone, Copy)]
pub(super) enum Scratch {
    Tensor,
    Thin,
    SplitProducts,
    PartialSums,
    Sizes,
}
pub(super) const SCRATCH_KINDS: usize = 5;
