//! What is kept in the user's cache folder from one process to the next: each card's speed, and its
//! compiled pipelines. All of it can be made again, so a file that is missing or damaged is passed over.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::error_scope::guarded;
use crate::backend::prediction::CardSpeed;

/// A speed is measured again after a week, in case the card was busy or has been replaced.
const SPEED_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);
/// The speed of the card that `auto` last chose, which is known without opening any.
const CHOSEN: &str = "auto.json";

/// The folder is named for the host, since several machines may share a home folder.
pub(super) fn folder() -> Option<PathBuf> {
    let machine = sysinfo::System::host_name().unwrap_or_default();
    Some(dirs::cache_dir()?.join("modefold").join(machine))
}

/// The file appears whole or not at all, whatever other processes write.
fn store(path: &Path, contents: &[&[u8]]) -> Option<()> {
    let folder = path.parent()?;
    std::fs::create_dir_all(folder).ok()?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).ok()?;
    draft.write_all(&contents.concat()).ok()?;
    draft.persist(path).ok().map(drop)
}

fn load_speed(path: &Path) -> Option<CardSpeed> {
    let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
    let speed = serde_json::from_slice(&std::fs::read(path).ok()?).ok();
    speed.filter(|_| age < SPEED_LASTS)
}

fn store_speed(path: &Path, speed: &CardSpeed) {
    serde_json::to_vec(speed)
        .ok()
        .and_then(|json| store(path, &[&json]));
}

pub(super) fn speed_of_chosen(folder: &Path) -> Option<CardSpeed> {
    load_speed(&folder.join(CHOSEN))
}

/// The files of one card, under one driver and one version of this library.
pub(super) struct CardCache {
    /// Their path, less the extension.
    stem: PathBuf,
    /// Only Vulkan has a pipeline cache. Metal's and DirectX's drivers keep their own.
    pub pipelines: Option<wgpu::PipelineCache>,
    /// The pipelines that this process had when it last saved them, and the bytes that the file then had.
    saved_count: AtomicUsize,
    saved_bytes: AtomicUsize,
}

impl CardCache {
    pub fn open(folder: &Path, device: &wgpu::Device) -> Self {
        let info = device.adapter_info();
        let setting = [
            &info.name,
            &info.driver,
            &info.driver_info,
            info.backend.to_str(),
            env!("CARGO_PKG_VERSION"),
        ];
        let checksum = crc32fast::hash(setting.join("\n").as_bytes());
        let stem = folder.join(format!(
            "{:04x}-{:04x}-{checksum:08x}",
            info.vendor, info.device
        ));
        let file = std::fs::read(stem.with_extension("pipelines")).unwrap_or_default();
        let data = file
            .split_first_chunk()
            .filter(|(checksum, data)| u32::from_le_bytes(**checksum) == crc32fast::hash(data))
            .map(|(_, data)| data);
        let is_offered = device.features().contains(wgpu::Features::PIPELINE_CACHE);
        Self {
            pipelines: is_offered
                .then(|| create_pipeline_cache(device, data))
                .flatten(),
            saved_count: 0.into(),
            saved_bytes: data.map_or(0, <[u8]>::len).into(),
            stem,
        }
    }

    /// Writes the pipelines, of which this process has compiled `count`, if the file lacks any.
    pub fn save_pipelines(&self, device: &wgpu::Device, count: usize) -> Option<()> {
        if self.saved_count.swap(count, Relaxed) == count {
            return None;
        }
        let data = guarded(device, || self.pipelines.as_ref()?.get_data()).0?;
        if self.saved_bytes.swap(data.len(), Relaxed) == data.len() {
            return None;
        }
        let checksum = crc32fast::hash(&data).to_le_bytes();
        store(&self.stem.with_extension("pipelines"), &[&checksum, &data])
    }

    pub fn speed(&self) -> Option<CardSpeed> {
        load_speed(&self.stem.with_extension("json"))
    }

    pub fn store_speed(&self, speed: &CardSpeed) {
        store_speed(&self.stem.with_extension("json"), speed);
    }

    pub fn mark_chosen(&self, speed: &CardSpeed) {
        store_speed(&self.stem.with_file_name(CHOSEN), speed);
    }
}

/// On an H100, a first fit that compiled its shaders took 3.1 s, and one that found them cached 0.3 s.
#[allow(unsafe_code)]
fn create_pipeline_cache(
    device: &wgpu::Device,
    data: Option<&[u8]>,
) -> Option<wgpu::PipelineCache> {
    let descriptor = wgpu::PipelineCacheDescriptor {
        label: Some("modefold"),
        data,
        fallback: true,
    };
    // SAFETY: the data must be what `get_data` gave on this model of card. It is from the user's own cache
    // folder, in a file named for the card and its driver, and it matches the checksum that was saved with it.
    let (cache, failure) = guarded(device, || unsafe {
        device.create_pipeline_cache(&descriptor)
    });
    failure.is_none().then_some(cache)
}
