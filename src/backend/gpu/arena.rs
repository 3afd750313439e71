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

use super::Gpu;
use super::lock::locked;

/// The bytes of a buffer that arrays share.
const BLOCK_SIZE: u64 = 128 << 20;
/// No new block is made for a larger array, which could leave much of it unused.
const LARGEST_SHARED: u64 = BLOCK_SIZE / 8;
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
    fn find(&self, size: u64) -> Option<Region> {
        let mut blocks = self.blocks.iter().filter_map(Weak::upgrade);
        blocks.find_map(|block| Region::within(block, size))
    }

    fn add(&mut self, buffer: wgpu::Buffer, size: u64) -> Region {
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

impl Gpu {
    /// The region's contents are undefined.
    pub(super) fn allocate(&self, size: u64) -> Slab {
        let mut pool = self.pool.borrow_mut();
        if let Some(slab) = pool
            .0
            .get(&size)
            .into_iter()
            .flatten()
            .find(|slab| is_idle(slab))
        {
            return slab.clone();
        }
        let mut arena = locked(&self.link.context.arena);
        let region = arena.find(size).or_else(|| {
            // Bind groups hold their buffers, so they must go for memory to be freed.
            self.recorder.borrow_mut().forget_bind_groups();
            for slabs in pool.0.values_mut() {
                slabs.retain(|slab| !is_idle(slab));
            }
            arena.find(size)
        });
        let slab = Arc::new(region.unwrap_or_else(|| {
            let is_shared = size <= LARGEST_SHARED;
            let buffer = self.buffer(
                "arrays",
                if is_shared { BLOCK_SIZE } else { size },
                ARRAY_USAGE,
            );
            if is_shared && self.check().is_ok() {
                arena.add(buffer, size)
            } else {
                Region::whole(buffer)
            }
        }));
        pool.0.entry(size).or_default().push(slab.clone());
        slab
    }

    pub(super) fn allocate_zeroed(&self, size: u64) -> Slab {
        let slab = self.allocate(size);
        self.recorder.borrow_mut().clear(&slab, 0);
        slab
    }
}
