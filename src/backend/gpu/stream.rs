//! One solver's stream of work: it allocates, gathers dispatches into submissions, counts those for
//! `tally.rs`, and remembers the first failure for the next read.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wgpu::BufferUsages;

use super::Link;
use super::arena::{ARRAY_USAGE, BLOCK_SIZE, LARGEST_SHARED, Pool, Region, SCRATCH_KINDS, Slab};
use super::error_scope::guarded;
use super::kernel::{Call, Kernel, PARAMS_SIZE, kernel, scalars};
use super::lock::locked;
use super::recorder::{Dispatch, Recorder};
use crate::error::{Error, Result};

static TALLY: Kernel = kernel!("tally");

/// The sum of the tickets, the sweeps that Jacobi asks for, and padding.
pub(super) const STATUS_BYTES: u64 = 16;
/// Odd, so that tickets do not repeat, and large, so that old sums are unlike new ones.
const TICKET_STEP: u32 = 0x9e37_79b9;

/// Enough to spread a submission's cost, and few enough that the device starts while the host is
/// still recording.
const DISPATCHES_AT_ONCE: usize = 48;
/// More workgroups than this also end a submission, for the sake of the watchdog.
const WORKGROUPS_AT_ONCE: usize = 1 << 19;
/// A multiplication whose operands are both loaded takes as long as this many of a tiled product.
pub(super) const UNTILED: usize = 16;
/// Where a read's ticket lies in the buffer of parameters: after those of the dispatches and the tally.
pub(super) const TICKET_AT: u64 = ((DISPATCHES_AT_ONCE + 1) * PARAMS_SIZE) as u64;

/// The slabs and the length of a scratch array that is not lent.
type Spare = (Vec<Slab>, usize);

pub(crate) struct Gpu {
    pub(super) link: Link,
    pub(super) recorder: RefCell<Recorder>,
    pool: RefCell<Pool>,
    pub(super) scratch: RefCell<[Option<Spare>; SCRATCH_KINDS]>,
    pub(super) status: RefCell<Option<Slab>>,
    /// The sum that the status should hold.
    pub(super) tickets: Cell<u32>,
    /// The device's count of drops when this stream began.
    pub(super) earlier_drops: u32,
    /// The number of sweeps that a tracking decomposition needed, as of the last read.
    pub(super) tracking_sweeps: Cell<Option<usize>>,
}

impl Gpu {
    pub fn new(link: Link) -> Self {
        Self {
            earlier_drops: link.context.drops.load(Relaxed),
            link,
            recorder: RefCell::default(),
            pool: RefCell::default(),
            scratch: RefCell::default(),
            status: RefCell::default(),
            tickets: Cell::new(0),
            tracking_sweeps: Cell::new(None),
        }
    }

    /// The region's contents are undefined.
    pub(super) fn allocate(&self, size: u64) -> Slab {
        let mut pool = self.pool.borrow_mut();
        if let Some(slab) = pool.find_idle(size) {
            return slab.clone();
        }
        let mut arena = locked(&self.link.context.arena);
        let region = arena.find(size).or_else(|| {
            // Bind groups hold their buffers, so they must go for memory to be freed.
            self.recorder.borrow_mut().forget_bind_groups();
            pool.release_idle();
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
        pool.keep(size, slab.clone());
        slab
    }

    pub(super) fn allocate_zeroed(&self, size: u64) -> Slab {
        let slab = self.allocate(size);
        self.recorder.borrow_mut().clear(&slab, 0);
        slab
    }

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
        let (result, failure) = guarded(&self.link.context.device, work);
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

    pub(super) fn status(&self) -> Slab {
        let create = || self.allocate_zeroed(STATUS_BYTES);
        self.status.borrow_mut().get_or_insert_with(create).clone()
    }

    pub(super) fn next_ticket(&self) -> u32 {
        let issued = self.link.context.tickets.fetch_add(1, Relaxed);
        issued.wrapping_add(1).wrapping_mul(TICKET_STEP)
    }

    /// Adds a dispatch that counts this submission, and checks an `earlier` stream's status against its sum.
    pub(super) fn tally(&self, earlier: Option<(&Slab, u32)>) {
        let ticket = self.next_ticket();
        self.tickets.update(|sum| sum.wrapping_add(ticket));
        let expected = earlier.map_or(0, |(_, sum)| sum as usize);
        self.enqueue(
            &Call {
                kernel: &TALLY,
                constants: &scalars![carries = earlier.is_some()],
                params: &scalars![ticket = ticket as usize, expected],
                reads: &[earlier.map_or(&self.placeholder(0), |(status, _)| status)],
                writes: &[&self.status()],
                workgroups: 1,
            },
            0..1,
        );
    }
}
