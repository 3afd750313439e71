//! Everything that crosses between host and device, counted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Instant;

use rayon::prelude::*;
use wgpu::BufferUsages;

use super::arena::Slab;
use super::lock::locked;
use super::stream::{STATUS_BYTES, TICKET_AT};
use super::{Array, Gpu};
use crate::error::Result;

/// Large arrays cross in pieces of this many words, which bounds the pinned host memory.
const PIECE: usize = 4 << 20;
/// Words that one thread copies.
const COPY_GRAIN: usize = 1 << 17;
/// What comes before the arrays in a read: the status and the ticket, which show that every submission ran
/// (see `tally.rs`).
const HEADER_BYTES: u64 = STATUS_BYTES + 4;

pub(super) fn upload(gpu: &Gpu, words: &[u32]) -> Array {
    upload_into_larger(gpu, words, words.len())
}

/// Zeros follow the words, up to `len`.
pub(super) fn upload_into_larger(gpu: &Gpu, words: &[u32], len: usize) -> Array {
    let array = Array::zeros_from(gpu, len, words.len());
    send(gpu, &array, words);
    array
}

pub(super) fn write(gpu: &Gpu, array: &Array, words: &[u32]) {
    // A queued write runs before the next submission, so it would overtake pending dispatches.
    gpu.flush();
    send(gpu, array, words);
}

fn send(gpu: &Gpu, array: &Array, words: &[u32]) {
    gpu.link
        .traffic
        .bytes_up
        .fetch_add(4 * words.len() as u64, Relaxed);
    let context = &gpu.link.context;
    let mut in_flight = None;
    for (slab, words) in array.slabs.iter().zip(words.chunks(context.slab_len)) {
        for (at, piece) in words.chunks(PIECE).enumerate() {
            if gpu.check().is_err() {
                return;
            }
            let started = Instant::now();
            gpu.guarded(|| {
                // wgpu misjudges a buffer's state if it is written while another thread submits work on it.
                let _no_submission = locked(&context.params);
                context.queue.write_buffer(
                    &slab.buffer,
                    slab.offset + (4 * at * PIECE) as u64,
                    bytemuck::cast_slice(piece),
                )
            });
            gpu.link.traffic.add_time(started);
            gpu.recorder.borrow_mut().staged += piece.len();
            let is_full = gpu.recorder.borrow().staged >= PIECE;
            if is_full && let Some(earlier) = std::mem::replace(&mut in_flight, gpu.submit(|_| {}))
            {
                wait(gpu, Some(earlier));
            }
        }
    }
}

fn wait(gpu: &Gpu, submission_index: Option<wgpu::SubmissionIndex>) {
    let _host_clock_paused = gpu.link.context.pause_host_clock();
    let poll = || {
        gpu.link.context.device.poll(wgpu::PollType::Wait {
            submission_index,
            timeout: None,
        })
    };
    // wgpu panics, past any error scope, when the driver resets the device during the wait.
    match gpu.guarded(|| catch_unwind(AssertUnwindSafe(poll))) {
        Ok(Ok(_)) => {}
        Ok(Err(error)) => gpu.fail(error.to_string()),
        Err(_) => gpu.fail("the device was lost during a wait".into()),
    }
}

/// A run of one slab, and where on the host it goes.
struct Span<'a> {
    slab: &'a Slab,
    start: usize,
    out: &'a mut [f32],
}

pub(super) fn read(gpu: &Gpu, arrays: &[&Array]) -> Result<Vec<Vec<f32>>> {
    gpu.check()?;
    let context = &gpu.link.context;
    let piece = PIECE.min(context.slab_len);
    let mut results: Vec<Vec<f32>> = arrays
        .iter()
        .map(|array| crate::data::zeroed(array.len))
        .collect();
    // Spans are packed into loads that each fit the staging buffer.
    let (mut loads, mut filled) = (vec![Vec::new()], 0);
    for (array, result) in arrays.iter().zip(&mut results) {
        for (slab, part) in array.slabs.iter().zip(result.chunks_mut(context.slab_len)) {
            for (at, out) in part.chunks_mut(piece).enumerate() {
                if filled + out.len() > piece {
                    loads.push(Vec::new());
                    filled = 0;
                }
                filled += out.len();
                loads.last_mut().expect("there is a load").push(Span {
                    slab,
                    start: at * piece,
                    out,
                });
            }
        }
    }
    let kept = locked(&context.staging).pop();
    let staging = kept.unwrap_or_else(|| {
        gpu.buffer(
            "staging",
            4 * piece as u64 + HEADER_BYTES,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        )
    });
    let mut arrived = None;
    for load in loads {
        fetch(gpu, &staging, load, &mut arrived);
        gpu.check()?;
    }
    arrived
        .into_iter()
        .for_each(|first| gpu.link.traffic.add_time(first));
    locked(&context.staging).push(staging);
    gpu.link.traffic.reads.fetch_add(1, Relaxed);
    gpu.link.traffic.bytes_down.fetch_add(
        arrays.iter().map(|array| 4 * array.len as u64).sum(),
        Relaxed,
    );
    Ok(results)
}

/// `arrived` is the time at which the first load came back, when the arithmetic before it had ended.
fn fetch(gpu: &Gpu, staging: &wgpu::Buffer, spans: Vec<Span>, arrived: &mut Option<Instant>) {
    let (mut bytes, status, ticket) = (HEADER_BYTES, gpu.status(), gpu.next_ticket());
    let submission = gpu.submit_untallied(Some(ticket), |encoder, params| {
        encoder.copy_buffer_to_buffer(&status.buffer, status.offset, staging, 0, STATUS_BYTES);
        encoder.clear_buffer(&status.buffer, status.offset + 4, Some(STATUS_BYTES - 4));
        encoder.copy_buffer_to_buffer(params, TICKET_AT, staging, STATUS_BYTES, 4);
        for Span { slab, start, out } in &spans {
            let (from, size) = (slab.offset + 4 * *start as u64, 4 * out.len() as u64);
            encoder.copy_buffer_to_buffer(&slab.buffer, from, staging, bytes, size);
            bytes += size;
        }
    });
    if gpu.check().is_err() {
        return;
    }
    let (sender, receiver) = mpsc::channel();
    gpu.guarded(|| {
        staging.map_async(wgpu::MapMode::Read, ..bytes, move |outcome| {
            drop(sender.send(outcome))
        })
    });
    wait(gpu, submission);
    arrived.get_or_insert_with(Instant::now);
    // Another thread's poll may be the one that runs the callback, so wait for it too.
    let mapped = gpu.check().is_ok() && matches!(receiver.recv(), Ok(Ok(())));
    let Some(view) = mapped
        .then(|| staging.get_mapped_range(..bytes).ok())
        .flatten()
    else {
        return gpu.fail("the device was lost during a read".into());
    };
    let (status, contents) = view.split_at(HEADER_BYTES as usize);
    gpu.verify_tickets(bytemuck::cast_slice(status), ticket);
    let mut words: &[f32] = bytemuck::cast_slice(contents);
    for span in spans {
        let source = words
            .split_off(..span.out.len())
            .expect("the load holds every span");
        span.out
            .par_chunks_mut(COPY_GRAIN)
            .zip(source.par_chunks(COPY_GRAIN))
            .for_each(|(out, source)| out.copy_from_slice(source));
    }
    drop(view);
    gpu.guarded(|| staging.unmap());
}
