//! What the completion builder does beyond reaching an optimum.

use std::ops::ControlFlow;

use modefold::ndarray::{Array1, Array2, Array3, ArrayD, Axis};
use modefold::{Completion, Device, Observations, Penalty, Status, Transform};

use crate::support::*;

fn exact() -> Completion {
    Completion::new()
        .penalty(Penalty::Trace)
        .lambda(0.0)
        .device(&Device::cpu())
}

fn planted(shape: &[usize], share: f64) -> (ArrayD<f64>, ArrayD<f64>) {
    let mut random = Random::new(1);
    let truth = random.low_rank(shape, 2);
    (random.thin(&truth, share), truth)
}

#[test]
fn the_status_is_honest() {
    let seen = planted(&[12, 13, 14], 0.5).0;
    let capped = exact().max_iter(3).fit(seen.view()).unwrap();
    assert_eq!(
        (
            capped.report().status,
            capped.report().iterations,
            capped.report().warnings.len()
        ),
        (Status::MaxIterations, 3, 1)
    );
    let stop_at_five = |iteration: &modefold::Iteration| {
        if iteration.number == 5 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let stopped = exact().observer(stop_at_five).fit(seen.view()).unwrap();
    assert_eq!(
        (stopped.report().status, stopped.report().iterations),
        (Status::Interrupted, 5)
    );
    assert_eq!(
        exact()
            .tol(1e-12)
            .max_iter(20_000)
            .fit(seen.view())
            .unwrap()
            .report()
            .status,
        Status::Stalled
    );
}

#[test]
fn a_warm_start_saves_iterations_and_checks_its_shape() {
    let seen = planted(&[20, 21, 22], 0.15).0;
    let cold = exact().fit(seen.view()).unwrap();
    let warm = exact().warm_start(&cold).fit(seen.view()).unwrap();
    assert!(
        warm.report().iterations < cold.report().iterations,
        "{} after {}",
        warm.report().iterations,
        cold.report().iterations
    );
    assert_close(
        warm.report().objective / cold.report().objective,
        1.0,
        1e-4,
        "objective",
    );
    assert_fails(
        exact()
            .warm_start(&cold)
            .fit(planted(&[5, 6], 0.9).0.view()),
        &["warm start", "5 x 6"],
    );
}

#[test]
fn auto_finds_the_ordered_modes_wherever_they_are() {
    let mut random = Random::new(2);
    let places = random.normal((12, 2));
    let bumps = Array3::from_shape_fn((40, 12, 36), |(i, item, j)| {
        (-((i as f64 - 20.0 - 6.0 * places[[item, 0]])
            .hypot(j as f64 - 18.0 - 0.3 * i as f64 * places[[item, 1]])
            / 9.0)
            .powi(2))
        .exp()
    })
    .into_dyn();
    let seen = random.thin(&bumps, 0.2);
    let auto = Completion::new()
        .device(&Device::cpu())
        .fit(seen.view())
        .unwrap();
    let gradient = auto
        .report()
        .validation
        .iter()
        .find(|candidate| candidate.params.penalty == Penalty::Gradient)
        .unwrap();
    assert_eq!(gradient.params.ordered_modes, Some(vec![0, 2]));
    assert!(
        rmse(&auto.into_array(), &bumps)
            < 0.6 * rmse(&exact().fit(seen.view()).unwrap().into_array(), &bumps)
    );
}

#[test]
fn a_radius_too_small_for_an_exact_fit_gets_a_lambda() {
    let mut random = Random::new(3);
    let truth = random.low_rank(&[12, 10, 8], 2);
    let builder = Completion::new().penalty(Penalty::Envelope).alpha(1.0);
    let done = builder.fit(random.thin(&truth, 0.5).view()).unwrap();
    assert!(done.report().params.lambda.unwrap() > 0.0);
}

#[test]
fn auto_denoises_and_its_settings_repeat_the_fit() {
    let mut random = Random::new(3);
    let truth = random.low_rank(&[18, 19, 20], 2);
    let noisy = &truth + 0.3 * random.normal(truth.shape());
    let (seen, builder) = (
        random.thin(&noisy, 0.3),
        Completion::new().denoise(true).device(&Device::cpu()),
    );
    let auto = builder.fit(seen.view()).unwrap();
    assert_close(
        auto.report().expected_error.unwrap(),
        0.32,
        0.04,
        "the noise",
    );
    let again = builder
        .params(auto.report().params.clone())
        .fit(seen.view())
        .unwrap();
    assert!(again.report().validation.is_empty());
    assert_close(distance(again.array(), auto.array()), 0.0, 1e-3, "repeat");
    assert!(rmse(&auto.into_array(), &truth) < 0.12);
}

#[test]
fn a_robust_fit_finds_the_outliers() {
    let mut random = Random::new(4);
    let truth = random.low_rank(&[20, 20, 20], 2);
    let spikes = random
        .thin(&ArrayD::from_elem(truth.shape(), 8.0), 0.03)
        .mapv(|spike| spike.max(0.0));
    for device in devices() {
        let fit = Completion::new()
            .robust(true)
            .tol(1e-3)
            .device(&device)
            .fit((&truth + &spikes).view())
            .unwrap();
        assert!(
            rmse(&fit.outliers().unwrap().to_owned(), &spikes) < 0.1,
            "{device:?}"
        );
        assert!(rmse(&fit.into_array(), &truth) < 0.1, "{device:?}");
    }
}

#[test]
fn mixed_units_are_warned_of_and_undone() {
    let (seen, truth) = planted(&[25, 24, 4], 0.5);
    let units = Array1::from(vec![1e-3, 1.0, 30.0, 1e4]);
    let plain = exact().fit((&seen * &units).view()).unwrap();
    assert!(plain.report().warnings.concat().contains("--scale-by 2"));
    let scaled = exact()
        .scale_by(2)
        .fit((&seen * &units).view())
        .unwrap()
        .into_array()
        / &units;
    assert!(rmse(&scaled, &truth) < 0.3 * rmse(&(plain.into_array() / &units), &truth));

    let logged = exact()
        .transform(Transform::Log)
        .fit(seen.exp().view())
        .unwrap()
        .into_array();
    assert_close(
        distance(&logged.ln(), exact().fit(seen.view()).unwrap().array()),
        0.0,
        1e-3,
        "log",
    );
    assert_fails(
        exact().transform(Transform::Sqrt).fit(seen.view()),
        &["sqrt"],
    );
}

#[test]
fn the_backends_agree_on_truncated_and_tucker() {
    let Some(gpu) = gpu() else { return };
    let (seen, truth) = planted(&[14, 15, 16], 0.5);
    for builder in [
        // This spares the planted rank, 2. A third free direction could be any one missing cell.
        exact().penalty(Penalty::Truncated).theta(0.1),
        exact()
            .penalty(Penalty::Tucker)
            .ranks(&[3, 3, 3])
            .lambda(0.01),
    ] {
        let [on_cpu, on_gpu] = [&Device::cpu(), &gpu].map(|device| {
            builder
                .clone()
                .device(device)
                .fit(seen.view())
                .unwrap()
                .into_array()
        });
        assert_close(distance(&on_cpu, &on_gpu), 0.0, 1e-2, &builder);
        assert_close(rmse(&on_cpu, &truth), 0.0, 0.05 * truth.std(0.0), &builder);
    }
}

#[test]
fn tucker_recovers_a_tensor_of_many_modes() {
    let (seen, truth) = planted(&[3, 4, 3, 3, 3, 3, 3, 3], 0.6);
    let tucker = exact()
        .penalty(Penalty::Tucker)
        .ranks(&[2, 3, 2, 2, 2, 2, 2, 2])
        .lambda(0.01);
    for device in [Some(Device::cpu()), gpu()].into_iter().flatten() {
        let filled = tucker.clone().device(&device).fit(seen.view()).unwrap();
        let error = rmse(&filled.into_array(), &truth);
        assert_close(error, 0.0, 0.05 * truth.std(0.0), &device);
    }
}

#[test]
fn auto_turns_to_factors_beyond_memory() {
    // A small corner of a huge index space is observed.
    let (mut random, shape) = (Random::new(5), [100_000, 100_000, 1000]);
    let truth = random.low_rank(&[25, 25, 25], 2);
    let indices = Array2::from_shape_simple_fn((6000, 3), || random.below(25));
    let values = indices.map_axis(Axis(1), |index| truth[[index[0], index[1], index[2]]]);
    let (train, test) = indices.view().split_at(Axis(0), 5000);
    let (known, unknown) = values.view().split_at(Axis(0), 5000);
    let seen = Observations::from_cells(&shape, train, known).unwrap();
    let predicted = Completion::new()
        .device(&Device::cpu())
        .predict(&seen, test)
        .unwrap();
    assert!([Penalty::Tucker, Penalty::Cp].contains(&predicted.report().params.penalty));
    assert!(rmse(&predicted.values().to_owned(), &unknown.to_owned()) < 0.1 * values.std(0.0));
    assert_fails(
        Completion::new().ranks(&[2, 2, 1001]).fit_factored(&seen),
        &["mode 2", "1000"],
    );
}

#[test]
fn bad_settings_are_named() {
    let seen = planted(&[4, 5, 6], 0.9).0;
    let cases = [
        (exact().lambda(-1.0), "lambda"),
        (exact().tol(f64::NAN), "tol"),
        (exact().alpha(1.0), "envelope"),
        (exact().mode_weights(&[1.0]), "mode-weights"),
        (
            exact().penalty(Penalty::Tubal).slice_modes([1, 3]),
            "slice-modes",
        ),
        (exact().penalty(Penalty::Envelope).alpha(1e-3), "alpha"),
        (exact().bounds([2.0, 1.0]), "bounds"),
    ];
    cases
        .into_iter()
        .for_each(|(builder, name)| assert_fails(builder.fit(seen.view()), &[name]));
}

#[test]
fn the_shrinkage_of_effects_goes_past_the_usual_values() {
    let (folder, mut random) = (Folder::new(), Random::new(5));
    let effects = random.normal((150, 1)) + random.normal((1, 150));
    let mut chosen = |share: f64, noise: f64| {
        let noisy = (&effects + noise * random.normal((150, 150))).into_dyn();
        folder.npy("in.npy", "<f8", npyz::Order::C, &random.thin(&noisy, share));
        let line = "complete in.npy -o out.npy --penalty trace --center effects --lambda 1000";
        number(&folder.run(line)["params"]["shrinkage"])
    };
    // The best is the noise's variance over the effects'.
    assert!(chosen(0.1, 0.05) < 1.0);
    assert!(chosen(0.9, 15.0) > 30.0);
}
