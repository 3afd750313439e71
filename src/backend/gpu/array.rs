//! Arrays on the device, cut into slabs that each fit one binding.

use super::Gpu;
use super::arena::{Scratch, Slab};

/// 32-bit words. Entry `i` is in slab `i / slab_len`, and each slab is padded to whole `vec4`s.
pub(crate) struct Array {
    pub(super) slabs: Vec<Slab>,
    pub(super) len: usize,
}

impl Array {
    pub(super) fn zeros(gpu: &Gpu, len: usize) -> Self {
        Self::zeros_from(gpu, len, 0)
    }

    /// The entries before `first` are undefined, and are for an upload to write.
    pub(super) fn zeros_from(gpu: &Gpu, len: usize, first: usize) -> Self {
        let slab_len = gpu.link.context.slab_len;
        let slab = |start: usize| {
            let words = (len - start).clamp(1, slab_len).next_multiple_of(4);
            let slab = gpu.allocate(4 * words as u64);
            let kept = 4 * first.saturating_sub(start) as u64;
            gpu.recorder.borrow_mut().clear(&slab, kept);
            slab
        };
        let slabs = (0..len.max(1)).step_by(slab_len).map(slab).collect();
        Self { slabs, len }
    }

    /// Each slab with the number of entries in it.
    pub(super) fn parts(&self, gpu: &Gpu) -> impl Iterator<Item = (&Slab, usize)> {
        let (len, slab_len) = (self.len, gpu.link.context.slab_len);
        self.slabs
            .iter()
            .zip((0..len).step_by(slab_len))
            .map(move |(slab, start)| (slab, slab_len.min(len - start)))
    }

    /// The only slab, for kernels that index freely and so cannot be cut.
    pub(super) fn whole(&self, gpu: &Gpu) -> &Slab {
        if self.slabs.len() > 1 {
            gpu.fail(format!(
                "a table of {} numbers is above the adapter's binding limit",
                self.len
            ));
        }
        &self.slabs[0]
    }
}

impl Gpu {
    /// Lends a scratch array of at least `len` entries. It is kept, so that only a solver's first
    /// iteration allocates.
    pub(super) fn with_scratch(&self, kind: Scratch, len: usize, work: impl FnOnce(&mut Array)) {
        let kept = self.scratch.borrow_mut()[kind as usize]
            .take()
            .filter(|&(_, capacity)| capacity >= len);
        let (slabs, capacity) = kept.unwrap_or_else(|| (Array::zeros(self, len).slabs, len));
        let mut array = Array { slabs, len };
        work(&mut array);
        self.scratch.borrow_mut()[kind as usize] = Some((array.slabs, capacity));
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
        use wgpu::BufferUsages;
        let bytes = 4 * len.next_multiple_of(4) as u64;
        let limit = 4 * context.slab_len as u64;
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
            slabs: vec![super::arena::Region::whole(buffer).into()],
            len,
        })
    }

    /// A buffer that holds nothing else, unless the array is in several slabs. An array that shares
    /// its buffer is copied.
    pub fn to_buffer(&self, gpu: &Gpu) -> crate::Result<Option<wgpu::Buffer>> {
        let [slab] = &self.slabs[..] else {
            return Ok(None);
        };
        if slab.is_whole() {
            return Ok(Some(slab.buffer.clone()));
        }
        let buffer = gpu.buffer("array", slab.size, super::arena::ARRAY_USAGE);
        gpu.submit(|encoder| {
            encoder.copy_buffer_to_buffer(&slab.buffer, slab.offset, &buffer, 0, slab.size)
        });
        gpu.check().map(|()| Some(buffer))
    }
}
