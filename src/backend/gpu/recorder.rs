//! Gathers dispatches into submissions, and remembers the first failure for the next read.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wgpu::BufferUsages;

use super::arena::Slab;
use super::kernel::{Call, PARAMS_SIZE, Pipeline};
use super::lock::locked;
use super::{Context, Gpu};
use crate::error::{Error, Result};

/// Enough to spread a submission's cost, and few enough that the device starts while the host is
/// still recording.
const DISPATCHES_AT_ONCE: usize = 48;
/// More workgroups than this also end a submission, for the sake of the watchdog.
const WORKGROUPS_AT_ONCE: usize = 1 << 19;
/// A multiplication whose operands are both loaded takes as long as this many of a tiled product.
pub(super) const UNTILED: usize = 16;
/// Where a read's ticket lies in the buffer of parameters: after those of the dispatches and the tally.
pub(super) const TICKET_AT: u64 = ((DISPATCHES_AT_ONCE + 1) * PARAMS_SIZE) as u64;

struct Dispatch {
    pipeline: Arc<Pipeline>,
    name: &'static str,
    slabs: Vec<Slab>,
    workgroups: usize,
}

#[derive(Default)]
pub(super) struct Recorder {
    pending: Vec<Dispatch>,
    /// Regions to zero before those run, each from a byte on.
    clears: Vec<(Slab, u64)>,
    multiplications: u64,
    /// The words written since the last submission, which wait in host memory that is scarce.
    pub staged: usize,
    params: Vec<u32>,
    /// By layout, and the ids of the regions.
    bind_groups: HashMap<(wgpu::BindGroupLayout, Vec<u64>), wgpu::BindGroup>,
    placeholders: Vec<Slab>,
    failure: Option<String>,
}

impl Gpu {
    pub(super) fn fail(&self, cause: String) {
        self.recorder.borrow_mut().failure.get_or_insert(cause);
    }

    pub(super) fn check(&self) -> Result<()> {
        match self
            .link
            .context
            .lost()
            .or(self.recorder.borrow().failure.as_ref())
        {
            Some(cause) => Err(Error::Gpu(cause.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn guarded<R>(&self, work: impl FnOnce() -> R) -> R {
        let (result, failure) = self.link.context.guarded(work);
        if let Some(cause) = failure {
            self.fail(cause);
        }
        result
    }

    pub(super) fn buffer(&self, label: &str, bytes: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.link.traffic.buffers.fetch_add(1, Relaxed);
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            // After a failure nothing runs, so nothing needs room.
            size: if self.check().is_ok() { bytes } else { 16 },
            usage,
            mapped_at_creation: false,
        };
        self.guarded(|| self.link.context.device.create_buffer(&descriptor))
    }

    /// A region for a binding that this variant of a kernel does not use. Bindings that are
    /// written each need their own.
    pub(super) fn placeholder(&self, which: usize) -> Slab {
        while self.recorder.borrow().placeholders.len() <= which {
            let slab = self.allocate(16);
            self.recorder.borrow_mut().placeholders.push(slab);
        }
        self.recorder.borrow().placeholders[which].clone()
    }

    /// Dispatches a kernel whose threads each do little work.
    pub(super) fn dispatch(&self, call: Call) {
        self.dispatch_long(0, call);
    }

    /// Cuts the workgroups into as many dispatches as the adapter's limit and the watchdog need. All
    /// together take as long as these `multiplications` of a tiled product.
    pub(super) fn dispatch_long(&self, multiplications: usize, call: Call) {
        let context = &self.link.context;
        let (budget, workgroups) = (context.multiplications_at_once, call.workgroups);
        let each = (multiplications as u64).div_ceil(workgroups.max(1) as u64);
        let most = context.limits.max_compute_workgroups_per_dimension.into();
        let at_once = (budget / each.max(1)).clamp(1, most) as usize;
        for first in (0..workgroups).step_by(at_once) {
            let piece = first..workgroups.min(first + at_once);
            let work = each * piece.len() as u64;
            if self.recorder.borrow().multiplications + work > budget {
                self.flush();
            }
            self.recorder.borrow_mut().multiplications += work;
            self.enqueue(&call, piece);
            self.submit_if_long();
        }
    }

    pub(super) fn enqueue(&self, call: &Call, workgroups: Range<usize>) {
        if self.check().is_err() {
            return;
        }
        let pipeline = match self.link.context.pipeline(call) {
            Ok(pipeline) => pipeline,
            Err(cause) => return self.fail(cause),
        };
        let recorder = &mut *self.recorder.borrow_mut();
        let params = &mut recorder.params;
        let start = params.len();
        params.extend([call.workgroups as u32, workgroups.start as u32]);
        params.extend(call.params.iter().map(|(_, value)| value.bits()));
        params.resize(start + PARAMS_SIZE / 4, 0);
        let slabs = call.reads.iter().chain(call.writes);
        recorder.pending.push(Dispatch {
            pipeline,
            name: call.kernel.name,
            slabs: slabs.map(|&slab| slab.clone()).collect(),
            workgroups: workgroups.len(),
        });
    }

    pub(super) fn submit_if_long(&self) {
        let recorder = self.recorder.borrow();
        let workgroups: usize = recorder
            .pending
            .iter()
            .map(|dispatch| dispatch.workgroups)
            .sum();
        if recorder.pending.len() >= DISPATCHES_AT_ONCE || workgroups > WORKGROUPS_AT_ONCE {
            drop(recorder);
            self.submit(|_| {});
        }
    }

    /// Submits the pending work, if there is any.
    pub(super) fn flush(&self) {
        let recorder = self.recorder.borrow();
        if !(recorder.pending.is_empty() && recorder.clears.is_empty()) {
            drop(recorder);
            self.submit(|_| {});
        }
    }

    /// Submits the pending work and its tally, followed by whatever `then` encodes.
    pub(super) fn submit(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Option<wgpu::SubmissionIndex> {
        self.tally(None);
        self.submit_untallied(None, |encoder, _| then(encoder))
    }

    /// `then` is given the buffer of parameters, which holds any `ticket` at [`TICKET_AT`].
    pub(super) fn submit_untallied(
        &self,
        ticket: Option<u32>,
        then: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
    ) -> Option<wgpu::SubmissionIndex> {
        let (context, traffic) = (&self.link.context, &self.link.traffic);
        // All streams share this buffer, so it is locked from its write to the submission that reads it.
        let mut shared = locked(&context.params);
        let params = shared.clone().unwrap_or_else(|| {
            let usage = BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            self.buffer("params", TICKET_AT + 4, usage)
        });
        self.check().ok()?;
        shared.get_or_insert_with(|| params.clone());
        self.guarded(|| {
            let recorder = &mut *self.recorder.borrow_mut();
            let mut encoder = context.device.create_command_encoder(&Default::default());
            recorder.encode(context, &params, &mut encoder);
            then(&mut encoder, &params);
            if let Some(ticket) = ticket {
                recorder.params.resize(TICKET_AT as usize / 4, 0);
                recorder.params.push(ticket);
            }
            let words = bytemuck::cast_slice(&recorder.params);
            context.queue.write_buffer(&params, 0, words);
            let commands = Some(encoder.finish());
            #[cfg(test)]
            let commands = commands.filter(|_| context.drops_in.fetch_sub(1, Relaxed) != 1);
            let submission = {
                let _kernels = context.pause_host_clock();
                context.queue.submit(commands)
            };

            traffic
                .dispatches
                .fetch_add(recorder.pending.len() as u64, Relaxed);
            traffic.submissions.fetch_add(1, Relaxed);
            // Only now may the regions be handed out again: what is done to them next is later in the queue.
            recorder.pending.clear();
            recorder.clears.clear();
            recorder.params.clear();
            (recorder.staged, recorder.multiplications) = (0, 0);
            submission
        })
    }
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

    fn encode(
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
        context.bind_groups.fetch_add(1, Relaxed);
        context
            .device
            .create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some(self.name),
                layout: &self.pipeline.layout,
                entries: &bindings.zip(0..).map(entry).collect::<Vec<_>>(),
            })
    }
}
