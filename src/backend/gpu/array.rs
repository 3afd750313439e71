//! Arrays on the device, cut into slabs that each fit one binding.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::BufferUsages;

use super::Gpu;

/// 32-bit words. Entry `i` is in slab `i / slab_len`, and each slab is padded to whole `vec4`s.
pub(crate) struct Array {
    pub(super) slabs: Vec<wgpu::Buffer>,
    pub(super) len: usize,
    /// Tells the recorder that its bind groups hold memory that is no longer wanted.
    released: Arc<AtomicBool>,
}

impl Drop for Array {
    fn drop(&mut self) {
        self.released.store(true, Ordering::Relaxed);
    }
}

impl Array {
    pub(super) fn zeros(gpu: &Gpu, len: usize) -> Self {
        let slab_len = gpu.link.context.slab_len;
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let slab = |start: usize| {
            gpu.buffer(
                "array",
                4 * (len - start).clamp(1, slab_len).next_multiple_of(4),
                usage,
            )
        };
        let slabs = (0..len.max(1)).step_by(slab_len).map(slab).collect();
        Self {
            slabs,
            len,
            released: gpu.recorder.borrow().released.clone(),
        }
    }

    /// Each slab with the number of entries in it.
    pub(super) fn parts(&self, gpu: &Gpu) -> impl Iterator<Item = (&wgpu::Buffer, usize)> {
        let (len, slab_len) = (self.len, gpu.link.context.slab_len);
        self.slabs
            .iter()
            .zip((0..len).step_by(slab_len))
            .map(move |(slab, start)| (slab, slab_len.min(len - start)))
    }

    /// The only slab, for kernels that index freely and so cannot be cut.
    pub(super) fn whole(&self, gpu: &Gpu) -> &wgpu::Buffer {
        if self.slabs.len() > 1 {
            gpu.fail(format!(
                "a table of {} numbers is above the adapter's binding limit",
                self.len
            ));
        }
        &self.slabs[0]
    }
}

/// The scratch arrays that kernels share.
#[derive(Clone, Copy)]
pub(super) enum Scratch {
    Tensor,
    Thin,
    SplitProducts,
    PartialSums,
}
pub(super) const SCRATCH_KINDS: usize = 4;

impl Gpu {
    /// Lends a scratch array of at least `len` entries. It is kept, so that only a solver's first
    /// iteration allocates.
    pub(super) fn with_scratch(&self, kind: Scratch, len: usize, work: impl FnOnce(&mut Array)) {
        let kept = self.scratch.borrow_mut()[kind as usize]
            .take()
            .filter(|array| array.len >= len);
        let mut array = kept.unwrap_or_else(|| Array::zeros(self, len));
        let capacity = std::mem::replace(&mut array.len, len);
        work(&mut array);
        array.len = capacity;
        self.scratch.borrow_mut()[kind as usize] = Some(array);
    }
}

#[cfg(feature = "unstable-wgpu")]
impl Array {
    /// An application's buffer as an array of `len`, or why it cannot be one.
    pub fn wrap(
        context: &super::Context,
        buffer: wgpu::Buffer,
        len: usize,
    ) -> Result<Self, String> {
        let (bytes, limit) = (
            4 * len.next_multiple_of(4) as u64,
            4 * context.slab_len as u64,
        );
        if !(bytes..=limit).contains(&buffer.size()) {
            return Err(format!("of {bytes} to {limit} bytes"));
        }
        if !buffer
            .usage()
            .contains(BufferUsages::STORAGE | BufferUsages::COPY_SRC)
        {
            return Err("usable as STORAGE and COPY_SRC".into());
        }
        Ok(Self {
            slabs: vec![buffer],
            len,
            released: Arc::default(),
        })
    }

    /// Its buffer, if it has only one.
    pub fn only_buffer(&self) -> Option<wgpu::Buffer> {
        (self.slabs.len() == 1).then(|| self.slabs[0].clone())
    }
}
