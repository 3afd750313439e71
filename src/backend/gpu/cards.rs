//! Finding the cards, and choosing one for `auto`.

use std::sync::{Arc, Mutex, OnceLock};

use super::context::{Context, claim_drivers, mark_useful};
use super::lock::locked;
use super::probe::cause_of;
use super::{cache, check_not_forked};
use crate::backend::prediction::CardSpeed;
use crate::error::Result;

/// One GPU, or a software imitation of one.
pub(crate) struct Card {
    /// One for each interface that reaches it, the preferred first.
    adapters: Vec<wgpu::Adapter>,
}

impl Card {
    pub fn adapter(&self) -> &wgpu::Adapter {
        &self.adapters[0]
    }

    pub fn is_software(&self) -> bool {
        self.adapter().get_info().device_type == wgpu::DeviceType::Cpu
    }

    /// Opens the card through the first interface that works.
    pub async fn open(&self) -> Result<Context> {
        let mut opened = Context::open(self.adapter(), self.adapter().limits()).await;
        for adapter in &self.adapters[1..] {
            if opened.is_err() {
                opened = Context::open(adapter, adapter.limits()).await;
            }
        }
        opened
    }
}

/// All cards, the most capable kind first.
pub(crate) async fn cards() -> Vec<Card> {
    if !claim_drivers() {
        return Vec::new();
    }
    // OpenGL is left out: without a Vulkan driver, wgpu would silently pick a software one.
    let backends = wgpu::Backends::PRIMARY.with_env() & wgpu::Backends::PRIMARY;
    // One instance for the process: creating two at once can crash NVIDIA's driver.
    static INSTANCE: OnceLock<wgpu::Instance> = OnceLock::new();
    let instance = INSTANCE.get_or_init(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.backends = backends;
        descriptor.backend_options = descriptor.backend_options.with_env();
        descriptor.flags = wgpu::InstanceFlags::empty().with_env();
        // Fail an allocation cleanly rather than let the driver page.
        descriptor.memory_budget_thresholds.for_resource_creation = Some(97);
        wgpu::Instance::new(descriptor)
    });
    let mut adapters = instance.enumerate_adapters(backends).await;
    // DirectX may fall back to FXC, an old compiler that rejects some of the shaders.
    adapters.sort_by_key(|adapter| {
        let info = adapter.get_info();
        let kind = match info.device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
            wgpu::DeviceType::Cpu => 3,
        };
        (kind, info.backend == wgpu::Backend::Dx12)
    });
    let identify = |adapter: &wgpu::Adapter| {
        let info = adapter.get_info();
        (info.backend, [info.vendor, info.device])
    };
    let cards = by_card(adapters, identify)
        .into_iter()
        .map(|adapters| Card { adapters });
    let cards: Vec<Card> = cards.collect();
    if cards.first().is_some_and(|best| !best.is_software()) {
        mark_useful();
    }
    cards
}

/// Windows lists a card once for each interface. Two of one model under one interface are two cards.
fn by_card<A>(adapters: Vec<A>, identify: impl Fn(&A) -> (wgpu::Backend, [u32; 2])) -> Vec<Vec<A>> {
    let mut cards: Vec<Vec<A>> = Vec::new();
    for adapter in adapters {
        let (interface, model) = identify(&adapter);
        let is_same = |other: &A| identify(other).0 != interface && identify(other).1 == model;
        match cards.iter_mut().find(|card| card.iter().all(is_same)) {
            Some(card) => card.push(adapter),
            None => cards.push(vec![adapter]),
        }
    }
    cards
}

type Choice = std::result::Result<Option<Arc<Context>>, String>;

/// Returns the first context that opens and agrees with the CPU, or else the first failure.
pub(super) fn first_sound(opened: impl Iterator<Item = Result<Context>>) -> Choice {
    let mut refusal = None;
    for context in opened {
        let context = context.map(Arc::new).map_err(cause_of);
        match context.and_then(|context| Ok((context.checked_speed()?, context))) {
            Ok((speed, context)) => {
                context
                    .cache
                    .iter()
                    .for_each(|cache| cache.mark_chosen(&speed));
                return Ok(Some(context));
            }
            Err(cause) => refusal.get_or_insert(cause),
        };
    }
    refusal.map_or(Ok(None), Err)
}

static SHARED: Mutex<Option<Choice>> = Mutex::new(None);

/// Returns the best card that passes the check. It is opened once for the process, and again if it is lost.
pub(crate) fn shared_hardware() -> Choice {
    if check_not_forked().is_err() {
        return Ok(None);
    }
    let mut shared = locked(&SHARED);
    shared.take_if(|choice| matches!(choice, Ok(Some(context)) if context.lost().is_some()));
    let choose = || {
        let hardware = pollster::block_on(cards())
            .into_iter()
            .filter(|card| !card.is_software());
        let open =
            |adapter: wgpu::Adapter| pollster::block_on(Context::open(&adapter, adapter.limits()));
        first_sound(hardware.flat_map(|card| card.adapters).map(open))
    };
    shared.get_or_insert_with(choose).clone()
}

/// The speed to expect of [`shared_hardware`], without opening anything. If it is open, opening is free.
pub(crate) fn expected_speed() -> CardSpeed {
    static CACHED: OnceLock<Option<CardSpeed>> = OnceLock::new();
    if let Ok(shared) = SHARED.try_lock()
        && let Some(Ok(Some(context))) = &*shared
        && let Some(Ok(speed)) = context.speed.get()
    {
        return CardSpeed {
            opening_seconds: 0.0,
            ..*speed
        };
    }
    let cached = CACHED.get_or_init(|| cache::speed_of_chosen(&cache::folder()?));
    cached.unwrap_or(CardSpeed::ASSUMED)
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};

    #[test]
    fn a_card_is_listed_once_and_its_twin_apart() {
        let adapters = [(Vulkan, 7), (Vulkan, 7), (Dx12, 7), (Dx12, 7), (Dx12, 9)];
        let cards = super::by_card((0..5).collect(), |&at: &usize| {
            (adapters[at].0, [1, adapters[at].1])
        });
        assert_eq!(cards, [vec![0, 2], vec![1, 3], vec![4]]);
    }
}
