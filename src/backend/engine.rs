//! The choice of backend and precision, as a value.

use crate::error::Result;
use crate::memory::admit_bytes;

crate::data::choice! {
    /// The backend that did the work.
    DeviceKind as "kind" {
        /// faer and rayon.
        Cpu = "cpu",
        /// WGSL shaders.
        Gpu = "gpu",
    }
}

crate::data::choice! {
    /// The arithmetic of a solve, which need not be that of its input or output.
    Precision as "precision" {
        /// Single precision, on either backend.
        F32 = "f32",
        /// Double precision, on the CPU.
        F64 = "f64",
    }
}

#[derive(Clone)]
pub(crate) enum Engine {
    Cpu32,
    Cpu64,
    #[cfg(feature = "gpu")]
    Gpu(super::gpu::Link),
}

/// Evaluates `$body` with `$backend` bound to a new backend of the engine's type.
macro_rules! on_engine {
    ($engine:expr, |$backend:ident| $body:expr) => {
        match $engine {
            $crate::backend::Engine::Cpu32 => {
                let $backend = $crate::backend::cpu::Cpu::<f32>::new();
                $body
            }
            $crate::backend::Engine::Cpu64 => {
                let $backend = $crate::backend::cpu::Cpu::<f64>::new();
                $body
            }
            #[cfg(feature = "gpu")]
            $crate::backend::Engine::Gpu(link) => {
                let $backend = $crate::backend::gpu::Gpu::new(link.clone());
                $body
            }
        }
    };
}
pub(crate) use on_engine;

/// A job of more bytes checks first that the card has room. A smaller one can fail cheaply later.
#[cfg(feature = "gpu")]
const WORTH_RESERVING: f64 = 8e9;
/// Past this share of a memory that the host uses too, a GPU's submissions begin to fail.
#[cfg(feature = "gpu")]
const UNIFIED_SHARE: f64 = 2.0 / 3.0;

impl Engine {
    /// Whether arrays made on one engine can be used on the other.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            #[cfg(feature = "gpu")]
            (Self::Gpu(link), Self::Gpu(other)) => {
                std::sync::Arc::ptr_eq(&link.context, &other.context)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// A GPU's driver cannot be called from a process that forked after opening it.
    pub fn check_not_forked(&self) -> Result<()> {
        #[cfg(feature = "gpu")]
        if let Self::Gpu(_) = self {
            super::gpu::check_not_forked()?;
        }
        Ok(())
    }

    pub fn kind(&self) -> DeviceKind {
        match self {
            Self::Cpu32 | Self::Cpu64 => DeviceKind::Cpu,
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => DeviceKind::Gpu,
        }
    }

    /// Keeps the shaders that a GPU has newly compiled, for later processes.
    pub fn save_pipelines(&self) {
        #[cfg(feature = "gpu")]
        if let Self::Gpu(link) = self {
            link.context.save_pipelines();
        }
    }

    /// The least ratio of a singular value to the largest that a Gram matrix resolves well.
    pub fn resolution(&self) -> f64 {
        if matches!(self, Self::Cpu64) {
            1e-6
        } else {
            3e-3
        }
    }

    pub fn bytes(&self, elements: f64) -> f64 {
        elements
            * if matches!(self, Self::Cpu64) {
                8.0
            } else {
                4.0
            }
    }

    /// Refuses, before anything is allocated, a job that holds `elements` on the backend and
    /// passes `staged` of them through the host.
    pub fn admit(&self, what: impl Fn() -> String, elements: f64, staged: f64) -> Result<()> {
        #[cfg(feature = "gpu")]
        if let Self::Gpu(link) = self
            && link.context.has_own_memory()
            && self.bytes(elements) > WORTH_RESERVING
        {
            admit_bytes(&what, self.bytes(staged))?;
            if !link.context.has_room(self.bytes(elements)) {
                return Err(crate::Error::Gpu(format!(
                    "{} needs about {:.1} GB, which is more than it has",
                    what(),
                    self.bytes(elements) / 1e9
                )));
            }
        }
        #[cfg(feature = "gpu")]
        if let Self::Gpu(link) = self
            && link.context.info.device_type == wgpu::DeviceType::IntegratedGpu
            && admit_bytes(&what, self.bytes(elements) / UNIFIED_SHARE).is_err()
        {
            return Err(crate::Error::Gpu(format!(
                "{} needs about {:.1} GB, which is more than its share of the memory",
                what(),
                self.bytes(elements) / 1e9
            )));
        }
        let on_host = match self {
            #[cfg(feature = "gpu")]
            Self::Gpu(link) if link.context.has_own_memory() => staged,
            _ => elements.max(staged),
        };
        admit_bytes(what, self.bytes(on_host))
    }
}
