//! The choice of backend and precision, as a value.

use super::admit_bytes;
use crate::error::Result;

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

/// A smaller job finds out whether the card has room by allocating, which costs it little.
#[cfg(feature = "gpu")]
const WORTH_RESERVING: f64 = 8e9;

impl Engine {
    /// The least singular value, over the largest, that a Gram matrix resolves well.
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
        let on_host = match self {
            #[cfg(feature = "gpu")]
            Self::Gpu(link) if link.context.has_own_memory() => staged,
            _ => elements.max(staged),
        };
        admit_bytes(what, self.bytes(on_host))
    }
}
