//! Each kernel and a whole solve, on the CPU beside the best adapter. Times include transfers;
//! `modefold bench` keeps them apart.

use criterion::{Criterion, criterion_group, criterion_main};
use modefold::ndarray::{ArrayD, IxDyn};
use modefold::{Completion, Device, Penalty, ops};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

fn noise(shape: &[usize]) -> ArrayD<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    ArrayD::from_shape_simple_fn(shape, || random.random_range(-1.0..1.0))
}

fn compare<R>(
    criterion: &mut Criterion,
    name: &str,
    work: impl Fn(&Device) -> modefold::Result<R>,
) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10);
    for (label, device) in [("cpu", Ok(Device::cpu())), ("gpu", Device::gpu())] {
        match device {
            Ok(device) => {
                _ = group.bench_function(label, |bencher| bencher.iter(|| work(&device).unwrap()))
            }
            Err(cause) => eprintln!("skipped {name}/{label}: {cause}"),
        }
    }
    group.finish();
}

fn kernels(criterion: &mut Criterion) {
    let (batch, small, square) = (
        noise(&[16, 128, 128]),
        noise(&[200, 32, 32]),
        noise(&[128, 128]),
    );
    let matrix = square.view().into_dimensionality().unwrap();
    compare(criterion, "matmul", |device| {
        ops::matmul(device, batch.view(), batch.view())
    });
    compare(criterion, "unfold", |device| {
        ops::unfold(device, batch.view(), 2)
    });
    compare(criterion, "fold", |device| {
        ops::fold(device, matrix, 1, &[8, 128, 16])
    });
    compare(criterion, "mode_product", |device| {
        ops::mode_product(device, batch.view(), matrix, 1)
    });
    compare(criterion, "svd/small", |device| {
        ops::svd(device, small.view())
    });
    compare(criterion, "svd/blocked", |device| {
        ops::svd(device, square.view())
    });
    for (name, count, n) in [("solve/small", 2000, 24), ("solve/tiled", 2, 300)] {
        let entry = |index: IxDyn| 0.5f32.powi(index[1].abs_diff(index[2]).min(20) as i32);
        let (matrices, sides) = (
            ArrayD::from_shape_fn(&[count, n, n][..], entry),
            noise(&[count, n]),
        );
        compare(criterion, name, |device| {
            ops::solve(device, matrices.view(), sides.view())
        });
    }
    compare(criterion, "prox", |device| {
        ops::prox(device, small.view(), ops::Spectral::Trace, 1.0)
    });
}

fn solve(criterion: &mut Criterion) {
    let mut seen = noise(&[48, 48, 48]);
    for (index, draw) in seen.indexed_iter_mut() {
        let wave = (0.2 * (index[0] + 2 * index[1] + 3 * index[2]) as f32).sin();
        *draw = if draw.abs() < 0.1 {
            wave + *draw
        } else {
            f32::NAN
        };
    }
    compare(criterion, "complete", |device| {
        Completion::new()
            .penalty(Penalty::Trace)
            .lambda(0.0)
            .device(device)
            .fit(seen.view())
    });
}

criterion_group!(benches, kernels, solve);
criterion_main!(benches);
