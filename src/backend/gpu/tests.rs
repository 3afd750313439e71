//! Tests on a device with lowered limits, or one that fails.

mod passes;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array2, Array3, ArrayD};

use super::{Context, cards};
use crate::backend::Policy;
use crate::{
    Completion, Device, DeviceArray, DeviceKind, Error, MultiTask, Penalty, Regularizer, Tasks, ops,
};

/// A device of its own, whose bindings hold `entries` numbers.
pub(super) fn open(entries: u64) -> Option<Arc<Context>> {
    let Some(card) = pollster::block_on(cards()).into_iter().next() else {
        assert!(std::env::var_os("CI").is_none(), "there is no adapter");
        std::io::Write::write_all(
            &mut std::io::stderr(),
            b"skipped a GPU test: there is no adapter\n",
        )
        .unwrap();
        return None;
    };
    let limits = wgpu::Limits {
        max_storage_buffer_binding_size: 4 * entries,
        max_compute_workgroups_per_dimension: 64,
        ..Default::default()
    };
    Some(Arc::new(
        pollster::block_on(Context::open(card.adapter(), limits)).unwrap(),
    ))
}

pub(super) fn gappy() -> ArrayD<f32> {
    let entry = |(i, j, k): (usize, usize, usize)| match (7 * i + 11 * j * j + 13 * k + i * k) % 5 {
        0 | 1 => f32::NAN,
        _ => (0.3 * i as f32 + 0.2 * j as f32).sin() + (0.02 * (j * k) as f32).cos(),
    };
    Array3::from_shape_fn((21, 35, 29), entry).into_dyn()
}

pub(super) fn distance(a: &ArrayD<f32>, b: &ArrayD<f32>) -> f32 {
    (a - b).abs().into_iter().max_by(f32::total_cmp).unwrap()
}

pub(super) fn exact() -> Completion {
    Completion::new().penalty(Penalty::Trace).lambda(0.0)
}

#[test]
fn a_tensor_above_the_binding_limit_runs_in_slabs() {
    let Some(context) = open(8192) else { return };
    let (gpu, seen) = (Device(Policy::Gpu(context)), gappy());
    let roomy = Device(Policy::Gpu(open(1 << 20).unwrap()));
    let sliced = |penalty| {
        exact()
            .penalty(penalty)
            .slice_modes([1, 2])
            .ordered_modes(&[0, 1, 2])
    };
    for builder in [
        exact(),
        exact().penalty(Penalty::Latent),
        sliced(Penalty::Tubal),
        sliced(Penalty::Gradient),
    ] {
        let [on_cpu, in_slabs, whole] = [&Device::cpu(), &gpu, &roomy].map(|device| {
            builder
                .clone()
                .max_iter(12)
                .device(device)
                .fit(seen.view())
                .unwrap()
                .into_array()
        });
        let gap = distance(&whole, &in_slabs);
        assert!(gap < 1e-4, "{builder:?}: {gap}");
        // Before convergence the backends differ by the GPU's few sweeps, with or without slabs.
        let gap = distance(&on_cpu, &in_slabs);
        assert!(gap < 1e-3, "{builder:?}: {gap}");
        let gap = ((&on_cpu - &in_slabs).pow2().sum() / on_cpu.pow2().sum()).sqrt();
        assert!(gap < 1e-3, "{builder:?}: {gap}");
    }
    let whole = seen.mapv(|value| value.max(0.0));
    for mode in 0..3 {
        assert_eq!(
            ops::unfold(&gpu, whole.view(), mode).unwrap(),
            ops::unfold(&Device::cpu(), whole.view(), mode).unwrap()
        );
    }
    let [on_cpu, on_gpu] =
        [&Device::cpu(), &gpu].map(|device| ops::svd(device, whole.view()).unwrap().s);
    assert!(distance(&on_cpu, &on_gpu) < 1e-3);
}

#[test]
fn rows_that_targets_share_may_span_bindings() {
    let Some(context) = open(8192) else { return };
    let x = Array2::from_shape_fn((1500, 8), |(i, j)| ((i * (j + 1)) as f64).sin());
    let [first, second] = [0, 1].map(|at| &x.column(at) - &x.column(at + 2));
    let table = Tasks::new(x.view())
        .target("a", first.view())
        .target("b", second.view());
    let builder = MultiTask::new()
        .regularizer(Regularizer::Trace)
        .lambda(0.01)
        .max_iter(10);
    let [on_cpu, in_slabs] = [Device::cpu(), Device(Policy::Gpu(context))].map(|device| {
        let model = builder.clone().device(&device).fit(&table).unwrap();
        model
            .predict(&table)
            .unwrap()
            .scores()
            .mapv(|score| score as f32)
            .into_dyn()
    });
    assert!(distance(&on_cpu, &in_slabs) < 1e-3);
}

#[test]
fn rows_and_systems_above_the_binding_limit_run_in_chunks() {
    let Some(context) = open(8192) else { return };
    let devices = [Device::cpu(), Device(Policy::Gpu(context))];
    let rows = gappy().into_shape_with_order(vec![21 * 35, 29]).unwrap();
    for rank in [29, 3] {
        let builder = Completion::new()
            .penalty(Penalty::Gaussian)
            .rank(rank)
            .clusters(1)
            .lambda(30.0)
            .max_iter(3);
        let [on_cpu, in_chunks] = devices.each_ref().map(|device| {
            builder
                .clone()
                .device(device)
                .fit(rows.view())
                .unwrap()
                .into_array()
        });
        assert!(distance(&on_cpu, &in_chunks) < 1e-3, "{rank}");
    }
    let entry =
        |(at, row, col): (usize, usize, usize)| (at as f32 / 200.0).powi(row.abs_diff(col) as i32);
    let (matrices, sides) = (
        Array3::from_shape_fn((150, 12, 12), entry),
        ArrayD::ones(vec![150, 12]),
    );
    let [on_cpu, in_chunks] = devices
        .each_ref()
        .map(|device| ops::solve(device, matrices.view(), sides.view()).unwrap());
    assert!(distance(&on_cpu, &in_chunks) < 1e-4);
}

#[test]
fn a_destroyed_device_ends_on_the_cpu_only_under_auto() {
    let fit = |policy: fn(Arc<Context>) -> Policy| {
        let context = open(1 << 20)?;
        let device = Device(policy(context.clone()));
        let destroy = move |iteration: &crate::Iteration| {
            if iteration.number == 3 {
                context.device.destroy();
            }
            ControlFlow::Continue(())
        };
        Some(
            exact()
                .device(&device)
                .observer(destroy)
                .fit(gappy().view()),
        )
    };
    let Some((auto, named)) = fit(Policy::AutoOn).zip(fit(Policy::Gpu)) else {
        return;
    };
    assert!(matches!(named, Err(Error::Gpu(_))));
    let auto = auto.unwrap();
    assert_eq!(auto.report().device.kind, DeviceKind::Cpu);
    assert!(auto.report().warnings[0].contains("the GPU failed"));
    assert_eq!(
        auto.array(),
        exact()
            .device(&Device::cpu())
            .fit(gappy().view())
            .unwrap()
            .array()
    );
}

#[test]
fn a_dropped_submission_is_never_taken_for_convergence() {
    let Some(context) = open(1 << 20) else { return };
    let seen = gappy()
        .slice(ndarray::s![..6, ..7, ..8])
        .into_dyn()
        .to_owned();
    let fit = |device: Device, dropped: i64| {
        context.drops_in.store(dropped, Relaxed);
        exact().max_iter(3).device(&device).fit(seen.view())
    };
    let on_cpu = fit(Device::cpu(), 0).unwrap();
    fit(Device(Policy::Gpu(context.clone())), 0).unwrap();
    let submissions = -context.drops_in.load(Relaxed);
    assert!(submissions > 3);
    for dropped in 1..=submissions {
        let named = fit(Device(Policy::Gpu(context.clone())), dropped);
        assert!(matches!(named, Err(Error::Gpu(_))), "{dropped}");
        let auto = fit(Device(Policy::AutoOn(context.clone())), dropped).unwrap();
        assert_eq!(auto.report().device.kind, DeviceKind::Cpu);
        assert!(auto.report().warnings[0].contains("dropped some work"));
        assert_eq!(auto.array(), on_cpu.array());
    }
}

#[test]
fn a_device_array_answers_for_the_work_behind_it() {
    let Some(context) = open(1 << 20) else { return };
    let ones = ArrayD::<f32>::ones(vec![3, 3]);
    let sent = DeviceArray::from(&Device(Policy::Gpu(context.clone())), ones.view()).unwrap();
    context.drops_in.store(1, Relaxed);
    let spoiled = sent.matmul(&sent).unwrap().unfold(1).unwrap();
    let reused = (0..40).fold(spoiled, |array, _| array.matmul(&array).unwrap());
    assert!(matches!(
        sent.matmul(&reused).unwrap().to_array(),
        Err(Error::Gpu(_))
    ));
    assert_eq!(sent.to_array().unwrap(), ones);
}

#[test]
fn auto_passes_over_a_card_that_fails_to_open_or_to_agree() {
    let opened = |dropped: i64| {
        let context = Arc::into_inner(open(1 << 20)?)?;
        context.drops_in.store(dropped, Relaxed);
        Some(Ok(context))
    };
    let (Some(unsound), Some(sound), Some(alone)) = (opened(1), opened(0), opened(1)) else {
        return;
    };
    let closed = Err(Error::NoGpu("it did not open".into()));
    let chosen = super::cards::first_sound([closed, unsound, sound].into_iter());
    let chosen = chosen.unwrap().unwrap();
    assert_eq!(
        -chosen.drops_in.load(Relaxed),
        i64::from(chosen.tickets.load(Relaxed))
    );
    assert!(super::cards::first_sound([alone].into_iter()).is_err());
}

#[test]
fn a_chain_of_device_arrays_makes_one_upload_and_one_download() {
    let Some(context) = open(1 << 20) else { return };
    let whole = gappy().mapv(|value| value.max(0.0));
    let chain = |device: &Device| {
        let rows = DeviceArray::from(device, whole.view())?.unfold(1)?;
        let svd = rows.prox(ops::Spectral::Trace, 0.5)?.svd()?;
        svd.u.matmul(&svd.u.unfold(1)?)?.matmul(&rows)
    };
    let [on_cpu, on_gpu] =
        [Device::cpu(), Device(Policy::Gpu(context))].map(|device| chain(&device).unwrap());
    let crate::backend::Engine::Gpu(link) = &on_gpu.engine else {
        panic!("it left the GPU")
    };
    assert_eq!(link.traffic.reads.load(Relaxed), 0);
    assert!(distance(&on_cpu.to_array().unwrap(), &on_gpu.to_array().unwrap()) < 1e-4);
    let super::Traffic {
        reads,
        bytes_up,
        bytes_down,
        ..
    } = &*link.traffic;
    let bytes = 4 * whole.len() as u64;
    assert_eq!((reads.load(Relaxed), bytes_down.load(Relaxed)), (1, bytes));
    // The rest are Jacobi's lists of jobs.
    assert!((bytes..bytes + 512).contains(&bytes_up.load(Relaxed)));
}

#[test]
fn the_check_runs_every_shader_and_each_translates_for_metal_and_directx() {
    use naga::back::{hlsl, msl};
    let Some(card) = pollster::block_on(cards()).into_iter().next() else {
        return drop(open(1));
    };
    let context = Arc::new(pollster::block_on(card.open()).unwrap());
    for check in Device(Policy::Gpu(context.clone())).check() {
        assert!(check.passed, "{check:?}");
    }
    let pipelines = context.pipelines.lock().unwrap();
    for entry in std::fs::read_dir("shaders").unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        let has_run = |name: &str| pipelines.keys().any(|key| key.0 == name);
        assert!(file.strip_suffix(".wgsl").is_none_or(has_run), "{file}");
    }
    for (key, pipeline) in pipelines.iter() {
        // As written, with its inputs read-only, so that a shader that writes to one is refused here.
        let module = naga::front::wgsl::parse_str(&pipeline.source).unwrap();
        let mut validator =
            naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::empty());
        let info = validator.validate(&module).unwrap();
        let options = msl::Options {
            lang_version: (2, 0),
            ..Default::default()
        };
        let (metal, translated) =
            msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(
            translated.entry_point_names[0].is_ok() && metal.contains("kernel void"),
            "{key:?}"
        );
        let (mut direct, options, stage) = (String::new(), Default::default(), Default::default());
        let translated = hlsl::Writer::new(&mut direct, &options, &stage)
            .write(&module, &info, None)
            .unwrap();
        assert!(
            translated.entry_point_names[0].is_ok() && direct.contains("[numthreads("),
            "{key:?}"
        );
    }
}

#[test]
fn a_job_past_the_adapter_goes_to_the_cpu_under_auto() {
    let Some(context) = open(1024) else { return };
    let fit = exact()
        .device(&Device(Policy::AutoOn(context)))
        .fit(gappy().view())
        .unwrap();
    assert_eq!(fit.report().device.kind, DeviceKind::Cpu);
    assert!(fit.report().warnings[0].contains("limit"));
}

#[test]
fn a_fit_that_breaks_down_in_f32_is_made_again_in_f64_under_auto() {
    use crate::backend::{Engine, Placer, Precision, Purpose, Workload};
    let Some(context) = open(1024) else { return };
    let fit = |engine: &Engine| match engine {
        Engine::Cpu64 => Ok(()),
        _ => Err(Error::Numerical("it overflowed".into())),
    };
    let succeeds = |policy: Policy, precision| {
        let placer = Placer::new(&policy, precision, Precision::F64).unwrap();
        placer.run(Purpose::Result, Workload::ENDLESS, fit).is_ok()
    };
    assert!(succeeds(Policy::AutoOn(context.clone()), None));
    assert!(!succeeds(
        Policy::AutoOn(context.clone()),
        Some(Precision::F32)
    ));
    assert!(!succeeds(Policy::Gpu(context), None));
}

#[test]
#[cfg(feature = "unstable-wgpu")]
fn an_application_lends_its_own_device() {
    let Some(context) = open(1 << 20) else { return };
    let lent = Device::from_wgpu(context.device.clone(), context.queue.clone());
    let row = ndarray::array![[1.0f32, 2.0]];
    assert_eq!(
        ops::matmul(&lent, row.view(), row.t()).unwrap()[[0, 0]],
        5.0
    );
    let buffer = DeviceArray::from(&lent, row.view())
        .unwrap()
        .into_buffer()
        .unwrap();
    assert!(DeviceArray::from_buffer(&lent, buffer.clone(), &[5, 1]).is_err());
    let column = DeviceArray::from_buffer(&lent, buffer, &[2, 1]).unwrap();
    let square = column.unfold(1).unwrap().matmul(&column).unwrap();
    assert_eq!(square.to_array().unwrap()[[0, 0]], 5.0);
    context.device.destroy();
    assert!(matches!(
        ops::matmul(&lent, row.view(), row.t()),
        Err(Error::Gpu(_))
    ));
}
