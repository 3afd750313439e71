//! What only a device with lowered limits, or one that is destroyed, can show.

use std::ops::ControlFlow;
use std::sync::Arc;

use ndarray::{Array3, ArrayD};

use super::{Context, adapters};
use crate::backend::Policy;
use crate::{Completion, Device, DeviceKind, Error, Penalty, ops};

/// A device of its own, whose bindings hold `entries` numbers.
fn open(entries: u64) -> Option<Arc<Context>> {
    let Some(adapter) = pollster::block_on(adapters()).into_iter().next() else {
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
        pollster::block_on(Context::open(&adapter, limits)).unwrap(),
    ))
}

fn gappy() -> ArrayD<f32> {
    let entry = |(i, j, k): (usize, usize, usize)| match (7 * i + 11 * j * j + 13 * k + i * k) % 5 {
        0 | 1 => f32::NAN,
        _ => (0.3 * i as f32 + 0.2 * j as f32).sin() + (0.02 * (j * k) as f32).cos(),
    };
    Array3::from_shape_fn((21, 35, 29), entry).into_dyn()
}

fn distance(a: &ArrayD<f32>, b: &ArrayD<f32>) -> f32 {
    (a - b).abs().into_iter().max_by(f32::total_cmp).unwrap()
}

fn exact() -> Completion {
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
#[cfg(feature = "unstable-wgpu")]
fn an_application_lends_its_own_device() {
    let Some(context) = open(1 << 20) else { return };
    let lent = Device::from_wgpu(context.device.clone(), context.queue.clone());
    let row = ndarray::array![[1.0f32, 2.0]];
    assert_eq!(
        ops::matmul(&lent, row.view(), row.t()).unwrap()[[0, 0]],
        5.0
    );
    context.device.destroy();
    assert!(matches!(
        ops::matmul(&lent, row.view(), row.t()),
        Err(Error::Gpu(_))
    ));
}
