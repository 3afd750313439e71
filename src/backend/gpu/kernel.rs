//! Describing a dispatch, and compiling its pipeline.
//!
//! A shader reads its scalars from `params` and its variant from constants. Both declarations are
//! generated from the call, so the two sides cannot fall out of step.

use std::fmt::Write;

use super::arena::Slab;

/// The most loop trips that one thread may make in a dispatch.
pub(super) const MOST_TRIPS: usize = 16_384;
/// The threads of a workgroup, in every kernel that does not say otherwise.
pub(super) const THREADS: usize = 256;
/// The bytes of one dispatch's parameters, which is also wgpu's largest offset alignment.
pub(super) const PARAMS_SIZE: usize = 256;

pub(super) struct Kernel {
    pub name: &'static str,
    pub sources: &'static [&'static str],
}

/// The shader `shaders/$name.wgsl`, after the named files of `shaders/shared`.
macro_rules! kernel {
    ($name:literal $(, $shared:literal)*) => {
        $crate::backend::gpu::kernel::Kernel {
            name: $name,
            sources: &[
                include_str!("../../../shaders/shared/grid.wgsl"),
                $(include_str!(concat!("../../../shaders/shared/", $shared, ".wgsl")),)*
                include_str!(concat!("../../../shaders/", $name, ".wgsl")),
            ],
        }
    };
}

/// Named scalars: a `usize` or `bool` becomes a `u32`, and an `f64` an `f32`.
macro_rules! scalars {
    ($($name:ident $(= $value:expr)?),* $(,)?) => {
        [$((stringify!($name), $crate::backend::gpu::kernel::Scalar::from(scalars!(@value $name $($value)?)))),*]
    };
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
}
pub(super) use {kernel, scalars};

#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Unsigned(u32),
    Float(f32),
}

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        Self::Unsigned(value as u32)
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Unsigned(value.into())
    }
}

impl From<f64> for Scalar {
    /// WGSL need not honour infinities.
    fn from(value: f64) -> Self {
        Self::Float((value as f32).clamp(f32::MIN, f32::MAX))
    }
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(value) => value,
            Self::Float(value) => value.to_bits(),
        }
    }
}

pub(super) type Scalars<'a> = &'a [(&'static str, Scalar)];

pub(super) struct Call<'a> {
    pub kernel: &'static Kernel,
    /// Each set of values is compiled once.
    pub constants: Scalars<'a>,
    pub params: Scalars<'a>,
    /// Bound from 1 upwards, then `writes`.
    pub reads: &'a [&'a Slab],
    pub writes: &'a [&'a Slab],
    pub workgroups: usize,
}

pub(super) type PipelineKey = (&'static str, Vec<u32>);

pub(super) struct Pipeline {
    pub layout: wgpu::BindGroupLayout,
    pub compute: wgpu::ComputePipeline,
    pub source: String,
}

fn source(call: &Call) -> String {
    let mut text =
        String::from("struct Params {\n    workgroups: u32,\n    first_workgroup: u32,\n");
    for (name, value) in call.params {
        let kind = if matches!(value, Scalar::Float(_)) {
            "f32"
        } else {
            "u32"
        };
        let _ = writeln!(text, "    {name}: {kind},");
    }
    text.push_str("}\n@group(0) @binding(0) var<uniform> params: Params;\n");
    for (name, value) in call.constants {
        let _ = writeln!(text, "const {} = {}u;", name.to_uppercase(), value.bits());
    }
    text + &call.kernel.sources.concat()
}

/// Arrays share buffers, and wgpu lets one dispatch use a buffer as read-only or as writable, but not as
/// both. So the driver is told that every binding is writable.
pub(super) fn all_writable(source: &str) -> String {
    source.replace("<storage, read>", "<storage, read_write>")
}

/// Without the counter that naga adds to every loop, which keeps compilers from unrolling: looped
/// accumulators took up to four times as long.
#[allow(unsafe_code)]
fn create_module(device: &wgpu::Device, name: &str, source: &str) -> wgpu::ShaderModule {
    let descriptor = wgpu::ShaderModuleDescriptor {
        label: Some(name),
        source: wgpu::ShaderSource::Wgsl(all_writable(source).into()),
    };
    let checks = wgpu::ShaderRuntimeChecks {
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: no loop may be infinite. Each one in `shaders/` moves an integer towards a bound that is
    // a constant, a parameter or an entry of a table that the host built. Bounds checks stay on.
    unsafe { device.create_shader_module_trusted(descriptor, checks) }
}

pub(super) fn compile(
    device: &wgpu::Device,
    cache: Option<&wgpu::PipelineCache>,
    call: &Call,
) -> Pipeline {
    let label = Some(call.kernel.name);
    let entry = |binding: usize| {
        let ty = match binding {
            0 => wgpu::BufferBindingType::Uniform,
            _ => wgpu::BufferBindingType::Storage { read_only: false },
        };
        wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty,
                has_dynamic_offset: binding == 0,
                min_binding_size: None,
            },
            count: None,
        }
    };
    let entries: Vec<_> = (0..=call.reads.len() + call.writes.len())
        .map(entry)
        .collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label,
        entries: &entries,
    });
    let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: 0,
    });
    let source = source(call);
    let module = create_module(device, call.kernel.name, &source);
    let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: Some("main"),
        // Every kernel writes its shared memory before reading it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache,
    });
    Pipeline {
        layout,
        compute,
        source,
    }
}
