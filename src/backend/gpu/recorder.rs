//! The dispatches and clears that wait for a submission, and their encoding.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use super::Context;
use super::arena::Slab;
use super::kernel::{PARAMS_SIZE, Pipeline};

pub(super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub name: &'static str,
    pub slabs: Vec<Slab>,
    pub workgroups: usize,
}

#[derive(Default)]
pub(super) struct Recorder {
    pub pending: Vec<Dispatch>,
    /// Regions to zero before those run, each from a byte on.
    pub clears: Vec<(Slab, u64)>,
    pub multiplications: u64,
    /// The words written since the last submission, which wait in host memory that is scarce.
    pub staged: usize,
    pub params: Vec<u32>,
    /// By layout, and the ids of the regions.
    bind_groups: HashMap<(wgpu::BindGroupLayout, Vec<u64>), wgpu::BindGroup>,
    pub placeholders: Vec<Slab>,
    pub failure: Option<String>,
}

impl Recorder {
    /// Zeroes a region that was just allocated, from a byte on.
    pub fn clear(&mut self, slab: &Slab, from: u64) {
        if from < slab.size && self.failure.is_none() {
            self.clears.push((slab.clone(), from));
        }
    }

    pub fn forget_bind_groups(&mut self) {
        self.bind_groups.clear();
    }

    pub fn encode(
        &mut self,
        context: &Context,
        params: &wgpu::Buffer,
        encoder: &mut wgpu::CommandEncoder,
    ) {
        // No pending dispatch refers to what these regions held before, so they can all go first.
        for (slab, from) in &self.clears {
            encoder.clear_buffer(&slab.buffer, slab.offset + from, Some(slab.size - from));
        }
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (at, dispatch) in self.pending.iter().enumerate() {
            let ids = dispatch.slabs.iter().map(|slab| slab.id).collect();
            let group = self
                .bind_groups
                .entry((dispatch.pipeline.layout.clone(), ids));
            let group = group.or_insert_with(|| dispatch.bind(context, params));
            pass.set_pipeline(&dispatch.pipeline.compute);
            pass.set_bind_group(0, &*group, &[(at * PARAMS_SIZE) as u32]);
            pass.dispatch_workgroups(dispatch.workgroups as u32, 1, 1);
        }
    }
}

impl Dispatch {
    fn bind(&self, context: &Context, params: &wgpu::Buffer) -> wgpu::BindGroup {
        let window = wgpu::BufferBinding {
            buffer: params,
            offset: 0,
            size: wgpu::BufferSize::new(PARAMS_SIZE as u64),
        };
        let bindings = std::iter::once(window).chain(self.slabs.iter().map(|slab| slab.binding()));
        let entry = |(buffer, binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        };
        #[cfg(test)]
        context
            .bind_groups
            .fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        context
            .device
            .create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some(self.name),
                layout: &self.pipeline.layout,
                entries: &bindings.zip(0..).map(entry).collect::<Vec<_>>(),
            })
    }
}
