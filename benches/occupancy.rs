//! Prints what AMD's shader compiler makes of every pipeline, and fails if one spills registers or keeps
//! few subgroups resident. No card is needed, since Mesa's driver compiles for one that is not there:
//!
//! `RADV_FORCE_FAMILY=navi21 cargo bench --bench occupancy`
//!
//! The pipelines are those that `Device::check` compiles on the first software adapter.

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use ash::khr::pipeline_executable_properties;
use ash::vk;
use modefold::Device;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Of the 32 that one of the card's SIMDs can hold. With fewer, little hides the latency of a load.
const FEWEST_SUBGROUPS: u64 = 12;
const SUBGROUPS: &str = "Subgroups per SIMD";
const SPILLS: [&str; 2] = ["Spilled VGPRs", "Scratch size"];
const SHOWN: [&str; 6] = [
    SUBGROUPS,
    "VGPRs",
    "LDS size",
    SPILLS[0],
    SPILLS[1],
    "Instructions",
];
/// The parameters, and as many storage buffers as WebGPU allows.
const BINDINGS: u32 = 9;
const AMD: u32 = 0x1002;

/// As wgpu translates for a card that checks its buffers' bounds itself.
fn to_spirv(source: &str) -> Result<Vec<u32>> {
    use naga::back::spv;
    let module =
        naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let info =
        naga::valid::Validator::new(Default::default(), Default::default()).validate(&module)?;
    let mut options = spv::Options {
        lang_version: (1, 3),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..Default::default()
    };
    options.bounds_check_policies.index = naga::proc::BoundsCheckPolicy::Restrict;
    options.bounds_check_policies.buffer = naga::proc::BoundsCheckPolicy::Unchecked;
    Ok(spv::write_vec(&module, &info, &options, None)?)
}

/// wgpu cannot open the absent card or ask for statistics, so this calls Vulkan itself. Its objects live
/// until the process ends.
struct Compiler {
    _loader: ash::Entry,
    device: ash::Device,
    properties: pipeline_executable_properties::Device,
    layout: vk::PipelineLayout,
}

impl Compiler {
    fn open() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [pipeline_executable_properties::NAME.as_ptr()];
        let mut feature = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default()
            .pipeline_executable_info(true);
        let wanted = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut feature);
        let binding = |number| {
            let kind = if number == 0 {
                vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC
            } else {
                vk::DescriptorType::STORAGE_BUFFER
            };
            vk::DescriptorSetLayoutBinding::default()
                .binding(number)
                .descriptor_type(kind)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = (0..BINDINGS).map(binding).collect();
        // SAFETY: each description outlives the call that reads it, and each handle is from the call before.
        unsafe {
            let loader = ash::Entry::load()?;
            let instance = loader.create_instance(
                &vk::InstanceCreateInfo::default().application_info(&application),
                None,
            )?;
            let mut cards = instance.enumerate_physical_devices()?.into_iter();
            let card = cards
                .find(|&card| instance.get_physical_device_properties(card).vendor_id == AMD)
                .ok_or("Mesa's AMD driver lists no card; set RADV_FORCE_FAMILY=navi21")?;
            let device = instance.create_device(card, &wanted, None)?;
            let set = device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?;
            Ok(Self {
                layout: device.create_pipeline_layout(
                    &vk::PipelineLayoutCreateInfo::default().set_layouts(&[set]),
                    None,
                )?,
                properties: pipeline_executable_properties::Device::new(&instance, &device),
                device,
                _loader: loader,
            })
        }
    }

    fn statistics(&self, code: &[u32]) -> Result<HashMap<String, u64>> {
        // SAFETY: naga validated the code, whose bindings are all in the layout. RADV's statistics are
        // all unsigned integers.
        unsafe {
            let module = self
                .device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let wanted = vk::ComputePipelineCreateInfo::default()
                .flags(vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR)
                .layout(self.layout)
                .stage(stage);
            let pipelines =
                self.device
                    .create_compute_pipelines(vk::PipelineCache::null(), &[wanted], None);
            let executable = vk::PipelineExecutableInfoKHR::default()
                .pipeline(pipelines.map_err(|failure| failure.1)?[0]);
            let all = self
                .properties
                .get_pipeline_executable_statistics(&executable)?;
            all.iter()
                .map(|one| Ok((one.name_as_c_str()?.to_str()?.to_owned(), one.value.u64)))
                .collect()
        }
    }
}

fn pipelines() -> Result<Vec<(String, String)>> {
    let software = Device::adapters()
        .into_iter()
        .find(|adapter| adapter.software);
    let device = Device::named(&software.ok_or("there is no software adapter")?.name)?;
    match device.check().into_iter().find(|check| !check.passed) {
        Some(failed) => Err(format!("{failed:?}").into()),
        None => Ok(modefold::internal::compiled_shaders(&device)),
    }
}

fn main() -> Result<ExitCode> {
    let (compiler, mut pipelines, mut misses) = (Compiler::open()?, pipelines()?, 0);
    pipelines.sort();
    println!("     {:<48}{}", "pipeline [constants]", SHOWN.join("  "));
    for (name, source) in &pipelines {
        let found = compiler.statistics(&to_spirv(source)?)?;
        let is_met =
            found[SUBGROUPS] >= FEWEST_SUBGROUPS && SPILLS.iter().all(|&spill| found[spill] == 0);
        let figures = SHOWN.map(|title| format!("{:>1$}", found[title], title.len()));
        println!(
            "{} {name:<48}{}",
            if is_met { "ok  " } else { "MISS" },
            figures.join("  ")
        );
        misses += usize::from(!is_met);
    }
    println!(
        "{misses} of {} pipelines spill, or keep under {FEWEST_SUBGROUPS} subgroups",
        pipelines.len()
    );
    Ok(if misses == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
