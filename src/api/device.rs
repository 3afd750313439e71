//! Where the arithmetic runs.

#[cfg(feature = "gpu")]
use std::sync::Arc;

#[cfg(feature = "gpu")]
use crate::backend::gpu;
use crate::backend::{Engine, Policy};
use crate::error::{Error, Result};

/// Where the arithmetic runs. Clones share one open GPU and its compiled shaders.
///
/// ```
/// use modefold::Device;
///
/// let device = Device::gpu().unwrap_or_else(|_| Device::cpu());
/// # let _ = device;
/// ```
#[derive(Clone, Default)]
pub struct Device(pub(crate) Policy);

/// A GPU, or a software imitation of one, that [`Device::named`] can open.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Adapter {
    /// The name that its driver gives.
    pub name: String,
    /// The graphics interface, such as `vulkan`.
    pub interface: String,
    /// The driver and its version.
    pub driver: String,
    /// Whether it runs on the CPU. Such an adapter checks results and is slow.
    pub software: bool,
    /// The largest array that one shader can see, in bytes. Larger tensors run in slabs.
    pub binding_limit: u64,
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.0 {
            Policy::Cpu => formatter.write_str("Device::cpu()"),
            #[cfg(feature = "gpu")]
            Policy::Gpu(context) => write!(formatter, "Device::named({:?})", context.info.name),
            #[cfg(feature = "gpu")]
            Policy::GpuOnly(context) => {
                write!(formatter, "Device::named({:?}).only()", context.info.name)
            }
            _ => formatter.write_str("Device::auto()"),
        }
    }
}

impl Device {
    pub(super) fn of(engine: &Engine) -> Self {
        match engine {
            Engine::Cpu32 | Engine::Cpu64 => Self::cpu(),
            #[cfg(feature = "gpu")]
            Engine::Gpu(link) => Self(Policy::Gpu(link.context.clone())),
        }
    }

    /// Whichever of the CPU and a hardware GPU is predicted to be quicker, fit by fit. A job that would not
    /// repay opening the GPU never opens it. If the GPU fails a brief check against the CPU, cannot hold a
    /// job or is lost, the job runs on the CPU and its report warns of that.
    pub fn auto() -> Self {
        Self(Policy::Auto)
    }

    /// The CPU, on the threads of the current rayon pool.
    pub fn cpu() -> Self {
        Self(Policy::Cpu)
    }

    /// The best adapter, even a software one. The final fit runs there, and so do the trials of validation
    /// that it would speed up.
    ///
    /// # Errors
    /// [`Error::NoGpu`] if there is none, or the `gpu` feature is off.
    pub fn gpu() -> Result<Self> {
        Self::named("")
    }

    /// The best adapter whose name contains `name`, in any letter case. Identical cards share a
    /// name, so `gpu:0`, `gpu:1` and so on stand for the places in [`Device::adapters`].
    ///
    /// # Errors
    /// [`Error::NoGpu`], which lists the adapters, if none matches.
    pub fn named(name: &str) -> Result<Self> {
        #[cfg(feature = "gpu")]
        return pollster::block_on(Self::named_async(name));
        #[cfg(not(feature = "gpu"))]
        Err(not_built(name))
    }

    /// The same GPU, for every trial of validation too, however small. That is slower, and is meant for tests.
    /// Any other device is returned as it is.
    #[must_use]
    pub fn only(self) -> Self {
        match self.0 {
            #[cfg(feature = "gpu")]
            Policy::Gpu(context) => Self(Policy::GpuOnly(context)),
            _ => self,
        }
    }

    /// [`Device::gpu`], for any executor.
    ///
    /// # Errors
    /// As for [`Device::gpu`].
    pub async fn gpu_async() -> Result<Self> {
        Self::named_async("").await
    }

    /// [`Device::named`], for any executor.
    ///
    /// # Errors
    /// As for [`Device::named`].
    pub async fn named_async(name: &str) -> Result<Self> {
        #[cfg(feature = "gpu")]
        {
            gpu::check_not_forked()?;
            let cards = gpu::cards().await;
            let names: Vec<String> = cards
                .iter()
                .map(|card| card.adapter().get_info().name)
                .collect();
            let (wanted, mut refusal) = (name.to_lowercase(), None);
            for (at, card) in cards.iter().enumerate() {
                if wanted == format!("gpu:{at}") || names[at].to_lowercase().contains(&wanted) {
                    match card.open().await {
                        Ok(context) => return Ok(Self(Policy::Gpu(Arc::new(context)))),
                        Err(error) => refusal.get_or_insert(error),
                    };
                }
            }
            Err(refusal.unwrap_or_else(|| Error::NoGpu(match names.is_empty() {
                true => "no Vulkan, Metal or DirectX 12 adapter was found; install a driver or use the CPU".into(),
                false => format!("no adapter is named {name:?}; there are: {}", names.join("; ")),
            })))
        }
        #[cfg(not(feature = "gpu"))]
        Err(not_built(name))
    }

    /// An application's own device, whose callbacks are left alone. It needs WebGPU's default limits.
    #[cfg(feature = "unstable-wgpu")]
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self(Policy::Gpu(Arc::new(gpu::Context::borrow(device, queue))))
    }

    /// Every adapter, the best first. A card that several interfaces reach is listed once.
    pub fn adapters() -> Vec<Adapter> {
        #[cfg(feature = "gpu")]
        {
            let describe = |adapter: &wgpu::Adapter| {
                let info = adapter.get_info();
                Adapter {
                    interface: info.backend.to_string(),
                    driver: format!("{} {}", info.driver, info.driver_info)
                        .trim()
                        .into(),
                    software: info.device_type == wgpu::DeviceType::Cpu,
                    binding_limit: adapter.limits().max_storage_buffer_binding_size,
                    name: info.name,
                }
            };
            pollster::block_on(gpu::cards())
                .iter()
                .map(|card| describe(card.adapter()))
                .collect()
        }
        #[cfg(not(feature = "gpu"))]
        Vec::new()
    }
}

/// The name and the WGSL of each pipeline that a named GPU has compiled so far.
#[cfg(feature = "cli")]
#[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
pub fn compiled_shaders(device: &Device) -> Vec<(String, String)> {
    #[cfg(feature = "gpu")]
    if let Some(context) = device.0.named() {
        return context.sources();
    }
    Vec::new()
}

#[cfg(not(feature = "gpu"))]
fn not_built(_name: &str) -> Error {
    Error::NoGpu("modefold was built without its `gpu` feature".into())
}

impl std::str::FromStr for Device {
    type Err = Error;

    /// Opens `auto`, `cpu`, `gpu`, `gpu-only`, or the adapter with any other name.
    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::auto()),
            "cpu" => Ok(Self::cpu()),
            "gpu" => Self::gpu(),
            "gpu-only" => Self::gpu().map(Self::only),
            name => Self::named(name),
        }
    }
}
