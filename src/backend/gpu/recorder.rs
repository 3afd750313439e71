//! Gathers dispatches into submissions, and remembers the first failure for the next read.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::BufferUsages;

use super::kernel::{Call, PARAMS_SIZE, Pipeline};
use super::{Context, Gpu};
use crate::error::{Error, Result};

/// Enough to spread a submission's cost, and few enough that the device starts while the host is
/// still recording.
const DISPATCHES_AT_ONCE: usize = 48;
/// Windows resets a device that spends about two seconds in one submission.
const WORKGROUPS_AT_ONCE: usize = 1 << 19;
pub(super) const MULTIPLICATIONS_AT_ONCE: u64 = 1 << 36;

struct Dispatch {
    pipeline: Arc<Pipeline>,
    name: &'static str,
    buffers: Vec<wgpu::Buffer>,
    workgroups: usize,
}

#[derive(Default)]
pub(super) struct Recorder {
    pending: Vec<Dispatch>,
    multiplications: u64,
    /// The words written since the last submission, which wait in host memory that is scarce.
    pub staged: usize,
    params: Vec<u32>,
    params_buffer: Option<wgpu::Buffer>,
    bind_groups: HashMap<(wgpu::BindGroupLayout, Vec<wgpu::Buffer>), wgpu::BindGroup>,
    placeholders: Vec<wgpu::Buffer>,
    pub released: Arc<AtomicBool>,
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

    pub(super) fn buffer(&self, label: &str, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
        self.recorder.borrow_mut().forget_released();
        self.link.traffic.buffers.fetch_add(1, Ordering::Relaxed);
        // After a failure nothing runs, so nothing needs room.
        let size = if self.check().is_ok() {
            bytes as u64
        } else {
            16
        };
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation: false,
        };
        self.guarded(|| self.link.context.device.create_buffer(&descriptor))
    }

    /// A buffer for a binding that this variant of a kernel does not use. Bindings that are
    /// written each need their own.
    pub(super) fn placeholder(&self, which: usize) -> wgpu::Buffer {
        while self.recorder.borrow().placeholders.len() <= which {
            let buffer = self.buffer("placeholder", 16, BufferUsages::STORAGE);
            self.recorder.borrow_mut().placeholders.push(buffer);
        }
        self.recorder.borrow().placeholders[which].clone()
    }

    pub(super) fn dispatch(&self, call: Call) {
        self.enqueue(call);
        self.submit_if_long();
    }

    pub(super) fn enqueue(&self, call: Call) {
        if call.workgroups == 0 || self.check().is_err() {
            return;
        }
        let pipeline = match self.link.context.pipeline(&call) {
            Ok(pipeline) => pipeline,
            Err(cause) => return self.fail(cause),
        };
        let mut recorder = self.recorder.borrow_mut();
        let start = recorder.params.len();
        let grid = self.link.context.grid(call.workgroups);
        recorder.params.extend([call.workgroups as u32, grid[0]]);
        recorder
            .params
            .extend(call.params.iter().map(|(_, value)| value.bits()));
        recorder.params.resize(start + PARAMS_SIZE / 4, 0);
        let buffers = call
            .reads
            .iter()
            .chain(call.writes)
            .map(|&buffer| buffer.clone())
            .collect();
        recorder.pending.push(Dispatch {
            pipeline,
            name: call.kernel.name,
            buffers,
            workgroups: call.workgroups,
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

    /// Submits the pending dispatches, followed by whatever `then` encodes.
    pub(super) fn submit(
        &self,
        then: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Option<wgpu::SubmissionIndex> {
        self.tally(None);
        self.check().ok()?;
        self.recorder.borrow_mut().staged = 0;
        let (traffic, recorder) = (&self.link.traffic, self.recorder.borrow());
        let (dispatches, is_first) = (recorder.pending.len(), recorder.params_buffer.is_none());
        drop(recorder);
        traffic
            .dispatches
            .fetch_add(dispatches as u64, Ordering::Relaxed);
        traffic.submissions.fetch_add(1, Ordering::Relaxed);
        traffic
            .buffers
            .fetch_add(is_first.into(), Ordering::Relaxed);
        let context = &self.link.context;
        self.guarded(|| {
            let mut encoder = context.device.create_command_encoder(&Default::default());
            self.recorder.borrow_mut().encode(context, &mut encoder);
            then(&mut encoder);
            #[cfg(test)]
            if context.drops_in.fetch_sub(1, Ordering::Relaxed) == 1 {
                return context.queue.submit([]);
            }
            context.queue.submit([encoder.finish()])
        })
    }

    /// Notes a product that is about to be dispatched, and first submits what is pending if the two
    /// together would run too long.
    pub(super) fn expect(&self, multiplications: u64) {
        if self.recorder.borrow().multiplications + multiplications > MULTIPLICATIONS_AT_ONCE {
            self.flush();
        }
        self.recorder.borrow_mut().multiplications += multiplications;
    }

    /// Submits the pending dispatches, if there are any.
    pub(super) fn flush(&self) {
        if !self.recorder.borrow().pending.is_empty() {
            self.submit(|_| {});
        }
    }
}

impl Recorder {
    fn forget_released(&mut self) {
        if self.released.swap(false, Ordering::Relaxed) {
            self.bind_groups.clear();
        }
    }

    fn encode(&mut self, context: &Context, encoder: &mut wgpu::CommandEncoder) {
        let params = self.params_buffer.get_or_insert_with(|| {
            context.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("params"),
                // The last is the tally.
                size: ((DISPATCHES_AT_ONCE + 1) * PARAMS_SIZE) as u64,
                usage: BufferUsages::UNIFORM | BufferUsages::COPY_DST,
                mapped_at_creation: false,
            })
        });
        context
            .queue
            .write_buffer(params, 0, bytemuck::cast_slice(&self.params));
        self.params.clear();

        self.multiplications = 0;
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (
            at,
            Dispatch {
                pipeline,
                name,
                buffers,
                workgroups,
            },
        ) in self.pending.drain(..).enumerate()
        {
            let group = self.bind_groups.entry((pipeline.layout.clone(), buffers));
            let group = group.or_insert_with_key(|(layout, buffers)| {
                bind(context, name, layout, params, buffers)
            });
            pass.set_pipeline(&pipeline.compute);
            pass.set_bind_group(0, &*group, &[(at * PARAMS_SIZE) as u32]);
            let [width, rows] = context.grid(workgroups);
            pass.dispatch_workgroups(width, rows, 1);
        }
        self.forget_released();
    }
}

fn bind(
    context: &Context,
    name: &str,
    layout: &wgpu::BindGroupLayout,
    params: &wgpu::Buffer,
    buffers: &[wgpu::Buffer],
) -> wgpu::BindGroup {
    let window = wgpu::BufferBinding {
        buffer: params,
        offset: 0,
        size: wgpu::BufferSize::new(PARAMS_SIZE as u64),
    };
    let resources = std::iter::once(wgpu::BindingResource::Buffer(window))
        .chain(buffers.iter().map(|buffer| buffer.as_entire_binding()));
    let entries: Vec<_> = resources
        .zip(0..)
        .map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource })
        .collect();
    context
        .device
        .create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(name),
            layout,
            entries: &entries,
        })
}
