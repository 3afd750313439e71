//! An open device.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::arena::Arena;
use super::cache::CardCache;
use super::error_scope::guarded;
use super::kernel::{Call, Pipeline, PipelineKey, all_writable, compile};
use super::lock::locked;
use crate::backend::host_clock;
use crate::backend::prediction::CardSpeed;
use crate::error::{Error, Result};

/// Keeps every index, and a little beyond, within `u32`.
const LARGEST_SLAB: usize = 1 << 29;
/// Windows resets a device that spends about two seconds in one submission. An integrated GPU takes
/// about a third of a second over this many multiplications of a tiled product.
const MULTIPLICATIONS_AT_ONCE: u64 = 1 << 36;
const FORKED: &str =
    "this process was forked after its parent used the GPU; start workers by spawn or forkserver";

/// An open device, with the pipelines compiled for it so far.
pub(crate) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub info: wgpu::AdapterInfo,
    pub(super) limits: wgpu::Limits,
    pub(super) slab_len: usize,
    pub(super) multiplications_at_once: u64,
    pub(super) arena: Mutex<Arena>,
    /// The scalars of one submission's dispatches.
    pub(super) params: Mutex<Option<wgpu::Buffer>>,
    pub(super) cache: Option<CardCache>,
    pub(super) opening_seconds: f64,
    /// The speed from the card's first check, or why the check failed.
    pub(super) speed: OnceLock<std::result::Result<CardSpeed, String>>,
    pub(super) pipelines: Mutex<HashMap<PipelineKey, Arc<Pipeline>>>,
    /// Read-back buffers that earlier jobs left: pinning host memory is slow.
    pub(super) staging: Mutex<Vec<wgpu::Buffer>>,
    /// The submissions so far.
    pub(super) tickets: AtomicU32,
    /// The reads that found work missing.
    pub(super) drops: AtomicU32,
    /// A test sets this to drop the submission that is this many from now.
    #[cfg(test)]
    pub(super) drops_in: std::sync::atomic::AtomicI64,
    /// The number of bind groups created so far.
    #[cfg(test)]
    pub(super) bind_groups: AtomicU32,
    lost: Arc<OnceLock<String>>,
}

/// The process that loaded the drivers, and whether it had any use for them.
static OWNER: OnceLock<u32> = OnceLock::new();
static IS_USEFUL: AtomicBool = AtomicBool::new(false);

/// A fork copies a driver's state without its threads, so a call into it would never return.
pub(crate) fn check_not_forked() -> Result<()> {
    match OWNER.get() {
        Some(&owner) if owner != std::process::id() => Err(Error::NoGpu(FORKED.into())),
        _ => Ok(()),
    }
}

/// Why a GPU that the parent process had is out of reach, if it is.
pub(crate) fn lost_to_fork() -> Option<String> {
    (IS_USEFUL.load(Ordering::Relaxed) && check_not_forked().is_err()).then(|| FORKED.into())
}

/// Whether this process may load the drivers, or already has.
pub(super) fn claim_drivers() -> bool {
    *OWNER.get_or_init(std::process::id) == std::process::id()
}

pub(super) fn mark_useful() {
    IS_USEFUL.store(true, Ordering::Relaxed);
}

impl Context {
    pub async fn open(adapter: &wgpu::Adapter, limits: wgpu::Limits) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("modefold"),
            required_limits: limits,
            required_features: adapter.features() & wgpu::Features::PIPELINE_CACHE,
            ..Default::default()
        };
        let started = std::time::Instant::now();
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(|error| {
            Error::NoGpu(format!("{} did not open: {error}", adapter.get_info().name))
        })?;
        let mut context = Self::borrow(device, queue);
        let folder = super::cache::folder().filter(|_| !context.is_software());
        context.cache = folder.map(|folder| CardCache::open(&folder, &context.device));
        context.opening_seconds = started.elapsed().as_secs_f64();
        let lost = context.lost.clone();
        context
            .device
            .set_device_lost_callback(move |reason, message| {
                lost.get_or_init(|| {
                    format!("the device was lost ({reason:?}) {message}")
                        .trim_end()
                        .into()
                });
            });
        Ok(context)
    }

    /// Uses a device as it is. Its loss then shows as a failed read.
    pub fn borrow(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        claim_drivers();
        mark_useful();
        let limits = device.limits();
        let bindable = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            / 4;
        Self {
            info: device.adapter_info(),
            slab_len: 1 << (bindable.clamp(4, LARGEST_SLAB as u64)).ilog2(),
            multiplications_at_once: MULTIPLICATIONS_AT_ONCE,
            arena: Mutex::default(),
            params: Mutex::default(),
            cache: None,
            opening_seconds: 0.0,
            speed: OnceLock::new(),
            pipelines: Mutex::default(),
            staging: Mutex::default(),
            tickets: AtomicU32::new(0),
            drops: AtomicU32::new(0),
            #[cfg(test)]
            drops_in: 0.into(),
            #[cfg(test)]
            bind_groups: 0.into(),
            lost: Arc::default(),
            device,
            queue,
            limits,
        }
    }

    pub(super) fn pipeline(&self, call: &Call) -> std::result::Result<Arc<Pipeline>, String> {
        let key = (
            call.kernel.name,
            call.constants
                .iter()
                .map(|(_, value)| value.bits())
                .collect(),
        );
        let mut pipelines = locked(&self.pipelines);
        if let Some(pipeline) = pipelines.get(&key) {
            return Ok(pipeline.clone());
        }
        let cache = self
            .cache
            .as_ref()
            .and_then(|cache| cache.pipelines.as_ref());
        match guarded(&self.device, || compile(&self.device, cache, call)) {
            (pipeline, None) => Ok(pipelines.entry(key).or_insert(Arc::new(pipeline)).clone()),
            (_, Some(failure)) => Err(failure),
        }
    }

    /// Writes the compiled pipelines, if there are any that the cache lacks.
    pub fn save_pipelines(&self) -> Option<()> {
        let cache = self.cache.as_ref().filter(|_| self.lost().is_none())?;
        let count = locked(&self.pipelines).len();
        cache.save_pipelines(&self.device, count)
    }

    /// Each pipeline compiled so far, as its shader with its constants, and the WGSL that the driver got.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub fn sources(&self) -> Vec<(String, String)> {
        let describe = |((name, constants), pipeline): (&PipelineKey, &Arc<Pipeline>)| {
            (
                format!("{name} {constants:?}"),
                all_writable(&pipeline.source),
            )
        };
        locked(&self.pipelines).iter().map(describe).collect()
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::Cpu
    }

    /// For a call that may wait for kernels, which a software adapter runs on this process's CPU time.
    pub(super) fn pause_host_clock(&self) -> Option<host_clock::Pause> {
        self.is_software().then(host_clock::pause)
    }

    pub fn lost(&self) -> Option<&String> {
        self.lost.get()
    }

    pub fn has_own_memory(&self) -> bool {
        self.info.device_type == wgpu::DeviceType::DiscreteGpu
    }

    /// Whether the card has room. wgpu does not report memory, so this reserves it, untouched,
    /// and lets it go.
    pub fn has_room(&self, bytes: f64) -> bool {
        let size = 4 * self.slab_len as u64;
        let descriptor = wgpu::BufferDescriptor {
            label: Some("reservation"),
            size,
            usage: wgpu::BufferUsages::STORAGE,
            mapped_at_creation: false,
        };
        let mut held = Vec::new();
        (0..(bytes / size as f64) as usize).all(|_| {
            let (buffer, failure) =
                guarded(&self.device, || self.device.create_buffer(&descriptor));
            held.push(buffer);
            failure.is_none()
        })
    }
}
