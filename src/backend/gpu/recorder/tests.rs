//! What a job takes from the device and the cache: buffers, bind groups, dispatches and files.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array3, ArrayD, s};

use crate::backend::gpu::cache::{CardCache, speed_of_chosen};
use crate::backend::gpu::product::NVIDIA;
use crate::backend::gpu::tests::{distance, exact, gappy, open};
use crate::backend::gpu::{Context, Gpu, Link, cards};
use crate::backend::{Backend, Policy, Purpose, Storage};
use crate::model::completion::CompletionRecipe;
use crate::{Completion, Device, Penalty, ops};

/// Opens a device with the full limits of its adapter.
fn open_in_full() -> Option<Context> {
    open(1 << 20)?;
    Some(pollster::block_on(pollster::block_on(cards())[0].open()).unwrap())
}

fn methods() -> Vec<(Completion, ArrayD<f32>)> {
    let of = |penalty| Completion::new().penalty(penalty).lambda(0.1).tol(1e-12);
    let cube = || gappy().slice(s![..6, .., ..8]).into_dyn().to_owned();
    let table = || {
        gappy()
            .slice(s![..4, .., ..6])
            .to_shape(vec![140, 6])
            .unwrap()
            .to_owned()
    };
    vec![
        (of(Penalty::Trace), cube()),
        (
            of(Penalty::Gradient)
                .slice_modes([1, 2])
                .ordered_modes(&[0, 1, 2]),
            cube(),
        ),
        (of(Penalty::Tucker).ranks(&[2, 2, 2]), cube()),
        (
            Completion::new().penalty(Penalty::Cp).rank(3).draws(50),
            cube(),
        ),
        (
            of(Penalty::Smooth)
                .lambda(1e4)
                .stiffness(&[1.0; 3])
                .tension(0.01),
            cube(),
        ),
        (of(Penalty::Gaussian).rank(6).clusters(2), table()),
        (
            of(Penalty::Autoregressive)
                .time_mode(0)
                .lags(&[1, 2, 3])
                .rank(2),
            table(),
        ),
        (
            of(Penalty::Patches)
                .ordered_modes(&[0, 1])
                .patch(&[3, 3])
                .sweeps(28),
            table().slice(s![..20, ..]).into_dyn().to_owned(),
        ),
    ]
}

#[test]
fn later_iterations_allocate_nothing_and_dispatch_about_what_is_predicted() {
    const EARLY: usize = 10;
    const LATE: usize = 18;
    let Some(context) = open_in_full().map(Arc::new) else {
        return;
    };
    for (builder, seen) in methods() {
        let [early, late] = [EARLY, LATE].map(|cap| {
            let before = context.bind_groups.load(Relaxed);
            let builder = builder
                .clone()
                .max_iter(cap)
                .device(&Device(Policy::Gpu(context.clone())));
            let report = builder.fit(seen.view()).unwrap().report().clone();
            (context.bind_groups.load(Relaxed) - before, report)
        });
        let what = format!("{builder:?}: {early:?}, {late:?}");
        let [few, many] = [&early.1, &late.1].map(|report| report.transfers.unwrap());
        assert_eq!((late.1.iterations, many.buffers), (LATE, 0), "{what}");
        assert!(late.0 <= early.0, "{what}");

        let recipe = CompletionRecipe::new(&late.1.params, late.1.params.penalty);
        let workload = recipe.workload(seen.shape(), seen.len() / 2, Purpose::Result);
        let counted = (many.dispatches - few.dispatches) as f64 / (LATE - EARLY) as f64;
        let ratio = counted / (workload.dispatches / workload.reads);
        assert!((0.5..2.0).contains(&ratio), "{ratio}: {what}");
    }
}

#[test]
fn a_region_that_is_used_again_is_zeroed() {
    let Some(context) = open(1 << 20) else { return };
    let gpu = Gpu::new(Link::new(context));
    let first = gpu.filled(1001, 7.0);
    let id = first.slabs[0].id;
    drop(first);
    // Its fill is still pending, so the region must not be handed out.
    let other = gpu.upload(vec![3.0; 1001]);
    assert_eq!(gpu.read_wide(&other).unwrap(), [3.0; 1001]);
    let again = gpu.zeros(1001);
    assert_eq!(again.slabs[0].id, id);
    assert_eq!(gpu.read_wide(&again).unwrap(), [0.0; 1001]);
}

#[test]
fn long_dispatches_are_cut_and_give_the_same_results() {
    let Some([whole, mut cut]) = open_in_full().zip(open_in_full()).map(<[_; 2]>::from) else {
        return;
    };
    cut.multiplications_at_once = 1 << 20;
    let batch = Array3::from_shape_fn((40, 20, 20), |(at, i, j)| {
        (at as f32 / 50.0).powi(i.abs_diff(j) as i32)
    });
    let [whole, cut] = [whole, cut].map(|context| {
        let context = Arc::new(context);
        let device = Device(Policy::Gpu(context.clone()));
        let (builder, seen) = methods().pop().unwrap();
        let jobs: [&dyn Fn() -> ArrayD<f32>; 4] = [
            &|| ops::svd(&device, batch.view()).unwrap().s,
            &|| {
                ops::solve(&device, batch.view(), batch.view())
                    .unwrap()
                    .into_dyn()
            },
            &|| {
                builder
                    .clone()
                    .max_iter(2)
                    .device(&device)
                    .fit(seen.view())
                    .unwrap()
                    .into_array()
            },
            &|| {
                exact()
                    .max_iter(1)
                    .device(&device)
                    .fit(gappy().view())
                    .unwrap()
                    .into_array()
            },
        ];
        jobs.map(|job| {
            let before = context.tickets.load(Relaxed);
            (job(), context.tickets.load(Relaxed) - before)
        })
    });
    for ((whole, few_submissions), (cut, submissions)) in whole.into_iter().zip(cut) {
        assert_eq!(whole, cut);
        assert!(
            submissions > 2 * few_submissions,
            "{submissions}, {few_submissions}"
        );
    }
}

#[test]
fn the_cache_keeps_a_speed_and_pipelines_and_passes_over_damage() {
    let folder = tempfile::tempdir().unwrap();
    let cached = || {
        let mut context = open_in_full()?;
        context.cache = Some(CardCache::open(folder.path(), &context.device));
        Some(context)
    };
    let Some(first) = cached() else { return };
    let first = cards::first_sound([Ok(first)].into_iter())
        .unwrap()
        .unwrap();
    let speed = first.checked_speed().unwrap();
    assert!(speed.multiplications_per_second > 1e7 && speed.read_seconds > 0.0);
    assert_eq!(speed_of_chosen(folder.path()), Some(speed));
    let has_pipelines = first.cache.as_ref().unwrap().pipelines.is_some();
    assert_eq!(
        [(); 2].map(|()| first.save_pipelines().is_some()),
        [has_pipelines, false]
    );

    let second = Arc::new(cached().unwrap());
    assert_eq!(second.checked_speed(), Ok(speed));
    assert_eq!(second.tickets.load(Relaxed), 0);

    for file in std::fs::read_dir(folder.path()).unwrap() {
        std::fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(speed_of_chosen(folder.path()), None);
    let third = Arc::new(cached().unwrap());
    assert!(third.checked_speed().is_ok() && third.tickets.load(Relaxed) > 0);
}

#[test]
fn the_largest_tile_gives_one_product_under_either_vendor() {
    let a = Array3::from_shape_fn((128, 125, 20), |(at, i, j)| ((at + i * j) as f32).sin());
    let product = |device: &Device| {
        ops::matmul(device, a.view(), a.view().permuted_axes([0, 2, 1]))
            .unwrap()
            .into_dyn()
    };
    for (vendor, blocks) in [(NVIDIA, 4), (0, 2)] {
        let Some(mut context) = open_in_full() else {
            return;
        };
        context.info.vendor = vendor;
        let context = Arc::new(context);
        assert!(
            distance(
                &product(&Device(Policy::Gpu(context.clone()))),
                &product(&Device::cpu())
            ) < 1e-4
        );
        let has_room = context.limits.max_compute_invocations_per_workgroup >= 512;
        let is_largest =
            |source: &(String, String)| source.0.starts_with(&format!("product [128, {blocks},"));
        assert_eq!(context.sources().iter().any(is_largest), has_room);
    }
}
