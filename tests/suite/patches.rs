//! Groups of similar patches, on textures that interpolation cannot follow.

use modefold::ndarray::{ArrayD, ArrayView1, s};
use modefold::{Completed, Completion, Device, Effort, Penalty};

use crate::support::*;

/// Two gratings that meet at an edge, and drift by `speed` a frame. The last mode is the channels.
fn texture(shape: &[usize], speed: f64) -> ArrayD<f64> {
    let order = shape.len();
    ArrayD::from_shape_fn(shape, |at| {
        let back = |steps: usize| order.checked_sub(steps).map_or(0.0, |mode| at[mode] as f64);
        let (x, y) = (back(2) + speed * back(4), back(3));
        let wave = if x + 0.5 * y < 22.0 {
            0.9 * x + 0.3 * y
        } else {
            0.5 * x - 0.8 * y
        };
        wave.sin() * (1.0 + 0.2 * back(1)) + 0.3 * back(1)
    })
}

/// With every setting given, for the modes before the last.
fn patches(patch: &[usize]) -> Completion {
    let modes: Vec<usize> = (0..patch.len()).collect();
    Completion::new()
        .penalty(Penalty::Patches)
        .ordered_modes(&modes)
        .patch(patch)
        .lambda(1.0)
}

fn error(filled: &Completed<f64>, truth: &ArrayD<f64>) -> f64 {
    rmse(&filled.array().to_owned(), truth)
}

fn scratched(truth: &ArrayD<f64>) -> ArrayD<f64> {
    let mut seen = truth.clone();
    seen.slice_mut(s![14..18, 4..30, ..]).fill(f64::NAN);
    seen
}

#[test]
fn they_beat_interpolation_along_any_number_of_modes() {
    let mut random = Random::new(0);
    let jobs: [(&[usize], &[usize], f64); 5] = [
        (&[2000, 2], &[16], 0.0),
        (&[48, 48, 1], &[8, 8], 0.0),
        (&[48, 48, 3], &[8, 8], 0.0),
        (&[8, 32, 32, 3], &[2, 6, 6], 2.0),
        (&[12, 24, 32, 3], &[4, 5, 5], 0.5),
    ];
    for (shape, patch, speed) in jobs {
        let truth = texture(shape, speed);
        let seen = random.thin(&truth, 0.35);
        let smooth = Completion::new().penalty(Penalty::Smooth).lambda(0.0);
        let [patched, simple] = [patches(patch), smooth]
            .map(|builder| error(&builder.fit(seen.view()).unwrap(), &truth));
        assert!(
            patched < 0.6 * simple,
            "{shape:?}: {patched} against {simple}"
        );
    }
}

#[test]
fn the_backends_agree_and_the_gpu_reads_once_a_sweep() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(1);
    let [clip, still, picture] = [
        texture(&[5, 14, 18, 2], 1.0),
        texture(&[8, 12, 12, 2], 0.1),
        texture(&[24, 32, 3], 0.0),
    ];
    let jobs = [
        (random.thin(&clip, 0.3), clip, &[2, 6, 6][..]),
        (random.thin(&still, 0.3), still, &[4, 5, 5]),
        // Its patches have more observations than neighbours.
        (scratched(&picture), picture, &[8, 8]),
    ];
    for (seen, truth, patch) in jobs {
        let on = |device: &Device, sweeps| {
            patches(patch)
                .sweeps(sweeps)
                .device(device)
                .fit(seen.view())
                .unwrap()
        };
        let (on_gpu, on_cpu) = (on(&gpu, 3), on(&Device::cpu(), 3));
        let decibels = 20.0 * (error(&on_gpu, &truth) / error(&on_cpu, &truth)).log10();
        assert_close(decibels, 0.0, 0.1, patch);
        let reads = |filled: &Completed<f64>| filled.report().transfers.unwrap().reads;
        assert_eq!(reads(&on_gpu), reads(&on(&gpu, 1)) + 2);
    }
}

#[test]
fn neither_threads_nor_the_order_of_modes_nor_units_change_the_answer() {
    let truth = texture(&[6, 30, 32, 3], 1.0);
    let seen = Random::new(2).thin(&truth, 0.3);
    let builder = patches(&[2, 6, 6]).sweeps(4).device(&Device::cpu());
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| builder.fit(seen.view()).unwrap())
    });
    assert_eq!(one.array(), three.array());
    let moved = builder
        .clone()
        .ordered_modes(&[3, 2, 1])
        .fit(seen.t())
        .unwrap();
    assert_close(
        error(&moved, &truth.t().to_owned()) / error(&one, &truth),
        1.0,
        0.02,
        "moved",
    );
    let scaled = builder.fit((&seen * 1e9).view()).unwrap();
    assert_close(
        error(&scaled, &(&truth * 1e9)) / error(&one, &truth),
        1e9,
        2e7,
        "scaled",
    );
}

#[test]
fn auto_finds_them_with_intervals_and_replays_them() {
    let mut random = Random::new(3);
    let bent = ArrayD::from_shape_fn(vec![72, 72], |at| {
        (0.8 * (at[0] as f64 - 20.0).hypot(at[1] as f64 + 9.0)).sin()
    });
    let truth = bent + 0.03 * random.normal(vec![72, 72]);
    let seen = random.thin(&truth, 0.4);
    let filled = Completion::new()
        .effort(Effort::Low)
        .interval(0.9)
        .fit(seen.view())
        .unwrap();
    assert_eq!(filled.report().params.penalty, Penalty::Patches);
    let (lower, upper) = (filled.lower().unwrap(), filled.upper().unwrap());
    let gaps = || truth.indexed_iter().filter(|(at, _)| seen[at].is_nan());
    let covered = gaps()
        .filter(|(at, value)| (lower[at]..=upper[at]).contains(value))
        .count();
    assert_close(
        covered as f64 / gaps().count() as f64,
        0.9,
        0.05,
        "coverage",
    );
    let again = Completion::new()
        .params(filled.report().params.clone())
        .fit(seen.view())
        .unwrap();
    assert_close(distance(again.array(), filled.array()), 0.0, 1e-6, "replay");
}

#[test]
fn a_scratch_in_a_large_picture_takes_a_short_race() {
    let waves = Random::new(5).normal((40, 2)) * 0.12;
    let truth = ArrayD::from_shape_fn(vec![850, 850], |at| {
        let phase = |wave: ArrayView1<f64>| wave[0] * at[0] as f64 + wave[1] * at[1] as f64;
        waves
            .outer_iter()
            .map(|wave| phase(wave).sin())
            .sum::<f64>()
            .tanh()
    });
    let mut seen = truth.clone();
    (0..800).for_each(|row| seen.slice_mut(s![row, row..row + 7]).fill(f64::NAN));
    let filled = Completion::new().fit(seen.view()).unwrap();
    let tried = filled.report().validation.iter();
    let costly = [Penalty::Gradient, Penalty::Truncated, Penalty::Cp];
    assert!(
        !tried
            .map(|trial| trial.params.penalty)
            .any(|penalty| costly.contains(&penalty)),
        "{:?}",
        filled.report()
    );
    let smooth = Completion::new()
        .penalty(Penalty::Smooth)
        .lambda(0.0)
        .fit(seen.view())
        .unwrap();
    assert!(error(&filled, &truth) < error(&smooth, &truth));
}

#[test]
fn a_robust_fit_finds_wrong_observations() {
    let (truth, mut random) = (texture(&[48, 48, 3], 0.0), Random::new(4));
    let wrong = truth.mapv(|_| if random.below(20) == 0 { 9.0 } else { 0.0 });
    let seen = random.thin(&(&truth + &wrong), 0.6);
    let filled = patches(&[8, 8])
        .robust(true)
        .mu(1.4)
        .fit(seen.view())
        .unwrap();
    assert!(error(&filled, &truth) < 0.15, "{}", error(&filled, &truth));
    let expected = wrong * seen.mapv(|value| f64::from(!value.is_nan()));
    assert!(rmse(&filled.outliers().unwrap().to_owned(), &expected) < 0.15);
}

#[test]
fn tiny_constant_and_whole_tensors() {
    for device in devices() {
        for (shape, patch) in [
            (&[2, 3, 1][..], &[8, 8][..]),
            (&[1, 4], &[4]),
            (&[1, 5, 4, 2], &[4, 5, 5]),
        ] {
            let mut seen = ArrayD::from_elem(shape, 7.0);
            for _ in 0..2 {
                let filled = patches(patch).device(&device).fit(seen.view()).unwrap();
                assert_eq!(filled.array(), ArrayD::from_elem(shape, 7.0), "{shape:?}");
                *seen.first_mut().unwrap() = f64::NAN;
            }
        }
    }
}

#[test]
fn wrong_settings_are_named() {
    let seen = scratched(&texture(&[24, 32, 200], 0.0));
    let fit = |builder: Completion| builder.fit(seen.view());
    assert_fails(fit(patches(&[8, 0])), &["patch is", "from 1 to 64"]);
    assert_fails(fit(patches(&[8, 8]).sweeps(0)), &["sweeps is"]);
    assert_fails(
        fit(patches(&[8, 8]).ordered_modes(&[0])),
        &["ordered-modes"],
    );
    assert_fails(fit(patches(&[8, 8])), &["200 channels"]);
}
