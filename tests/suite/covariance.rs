//! `gaussian` and `autoregressive`, against the answers of the models that made the data.

use modefold::ndarray::{Array1, Array2, ArrayD, Axis, Ix2, s};
use modefold::{Completion, Device, Imputer, Penalty, ops};

use crate::support::*;

fn holed(random: &mut Random, truth: &Array2<f64>, kept: f64) -> Array2<f64> {
    random
        .thin(&truth.clone().into_dyn(), kept)
        .into_dimensionality()
        .unwrap()
}

/// Over the entries that are missing from `seen`.
fn gap_error(seen: &Array2<f64>, a: &Array2<f64>, b: &Array2<f64>) -> f64 {
    let squares: Vec<f64> = (a - b)
        .iter()
        .zip(seen)
        .filter(|pair| pair.1.is_nan())
        .map(|pair| pair.0.powi(2))
        .collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

fn filled(builder: &Completion, seen: &Array2<f64>) -> Array2<f64> {
    builder
        .fit(seen.view())
        .unwrap()
        .into_array()
        .into_dimensionality::<Ix2>()
        .unwrap()
}

/// Rows of `rank` factors and noise, and their covariance.
fn factor_rows(
    random: &mut Random,
    (rows, columns): (usize, usize),
    rank: usize,
) -> [Array2<f64>; 2] {
    let loadings: Array2<f64> = random.normal((rank, columns));
    let table = random.normal((rows, rank)).dot(&loadings) + 0.3 * random.normal((rows, columns));
    [
        table,
        loadings.t().dot(&loadings) + 0.09 * Array2::eye(columns),
    ]
}

/// From the observed part of the covariance, which the method never forms.
fn conditional_means(seen: &Array2<f64>, covariance: &Array2<f64>) -> Array2<f64> {
    let mut means = Array2::zeros(seen.dim());
    for (row, mut mean) in seen.rows().into_iter().zip(means.rows_mut()) {
        let observed: Vec<usize> = (0..row.len()).filter(|&at| !row[at].is_nan()).collect();
        let across = covariance.select(Axis(1), &observed);
        if let Ok(weights) = ops::solve(
            &Device::cpu(),
            across.select(Axis(0), &observed).view(),
            row.select(Axis(0), &observed).view(),
        ) {
            mean.assign(&across.dot(&weights));
        }
    }
    means
}

#[test]
fn gaussian_nears_the_true_conditional_means_in_either_form() {
    let mut random = Random::new(1);
    let [truth, covariance] = factor_rows(&mut random, (1500, 14), 3);
    let seen = holed(&mut random, &truth, 0.6);
    let best = conditional_means(&seen, &covariance);
    for rank in [14, 3] {
        let builder = Completion::new()
            .penalty(Penalty::Gaussian)
            .rank(rank)
            .clusters(1)
            .lambda(0.5);
        let fills: Vec<_> = devices()
            .iter()
            .map(|device| filled(&builder.clone().device(device), &seen))
            .collect();
        for fill in &fills {
            assert!(
                gap_error(&seen, fill, &best) < 0.2 * gap_error(&seen, &truth, &best),
                "{rank}"
            );
            assert_close(distance(fill, &fills[0]), 0.0, 5e-3, rank);
        }
    }
}

#[test]
fn rows_with_more_gaps_than_a_team_takes_agree_on_both_backends() {
    let mut random = Random::new(2);
    let [mut seen, _] = factor_rows(&mut random, (24, 150), 2);
    for (row, missing) in [0, 3, 12, 30, 60, 100, 128, 140, 140, 131, 150]
        .into_iter()
        .enumerate()
    {
        seen.slice_mut(s![row, ..missing]).fill(f64::NAN);
    }
    let builder = Completion::new()
        .penalty(Penalty::Gaussian)
        .rank(150)
        .clusters(1)
        .lambda(3.0)
        .max_iter(2);
    let exact = filled(&builder.clone().precision(modefold::Precision::F64), &seen);
    for device in devices() {
        assert_close(
            distance(&filled(&builder.clone().device(&device), &seen), &exact),
            0.0,
            5e-3,
            device,
        );
    }
}

#[test]
fn clusters_follow_a_curve_that_one_gaussian_cannot() {
    let mut random = Random::new(3);
    let along: Array1<f64> = random.normal(600);
    let truth = Array2::from_shape_fn((600, 3), |(row, column)| {
        [along[row], -along[row], along[row].abs()][column]
    }) + 0.03 * random.normal((600, 3));
    let mut seen = truth.clone();
    seen.slice_mut(s![..;4, 2]).fill(f64::NAN);
    for device in devices() {
        let of = |clusters| {
            filled(
                &Completion::new()
                    .penalty(Penalty::Gaussian)
                    .rank(3)
                    .clusters(clusters)
                    .lambda(0.3)
                    .device(&device),
                &seen,
            )
        };
        let [one, several] = [1, 4].map(|clusters| gap_error(&seen, &of(clusters), &truth));
        assert!(several < 0.4 * one, "{device:?}: {several} against {one}");
    }
}

/// Each series is its last value times `memory`, plus noise that all of them partly share.
fn persistent(random: &mut Random, shape: (usize, usize), memory: f64) -> Array2<f64> {
    let mut series = random.normal((shape.0, 1)) + 0.5 * random.normal(shape);
    series.accumulate_axis_inplace(Axis(0), |before, now| *now += memory * before);
    series
}

fn autoregressive() -> Completion {
    Completion::new()
        .penalty(Penalty::Autoregressive)
        .time_mode(0)
}

#[test]
fn a_single_series_is_bridged_as_its_own_model_would() {
    let (memory, truth) = (0.9_f64, persistent(&mut Random::new(4), (3000, 1), 0.9));
    let (mut seen, mut bridges) = (truth.clone(), truth.clone());
    for (before, length) in (50..2900).step_by(150).zip([1, 7, 40].into_iter().cycle()) {
        let sinh = |steps: usize| (steps as f64 * memory.ln()).sinh();
        for step in 1..=length {
            seen[[before + step, 0]] = f64::NAN;
            let ends = truth[[before, 0]] * sinh(length + 1 - step)
                + truth[[before + length + 1, 0]] * sinh(step);
            bridges[[before + step, 0]] = ends / sinh(length + 1);
        }
    }
    for device in devices() {
        let found = filled(
            &autoregressive()
                .lags(&[1])
                .rank(1)
                .lambda(1e-3)
                .device(&device),
            &seen,
        );
        assert!(gap_error(&seen, &found, &bridges) < 0.12 * gap_error(&seen, &truth, &bridges));
    }
}

#[test]
fn an_outage_is_filled_from_the_other_series_in_every_form() {
    let mut random = Random::new(5);
    let truth = persistent(&mut random, (480, 6), 0.8);
    let mut seen = holed(&mut random, &truth, 0.9);
    seen.slice_mut(s![100..170, 2]).fill(f64::NAN);
    seen.slice_mut(s![..30, 4]).fill(f64::NAN);
    seen.slice_mut(s![300..303, ..]).fill(f64::NAN);
    let interpolated = gap_error(
        &seen,
        &filled(
            &Completion::new()
                .penalty(Penalty::Smooth)
                .ordered_modes(&[0]),
            &seen,
        ),
        &truth,
    );
    let subjects = seen
        .clone()
        .into_shape_with_order((12, 40, 6))
        .unwrap()
        .into_dyn();
    let cases: [(Completion, ArrayD<f64>); 3] = [
        (
            autoregressive().lags(&[1, 2]).rank(6),
            seen.clone().into_dyn(),
        ),
        (
            autoregressive().lags(&[1, 24]).rank(2),
            seen.clone().into_dyn(),
        ),
        (
            autoregressive()
                .lags(&[1])
                .rank(6)
                .time_mode(1)
                .subject_mode(0),
            subjects,
        ),
    ];
    for (builder, seen_as) in cases {
        let on = |device: &Device| {
            builder
                .clone()
                .lambda(0.02)
                .device(device)
                .fit(seen_as.view())
                .unwrap()
                .into_array()
        };
        let fills: Vec<_> = devices()
            .iter()
            .map(|device| on(device).into_shape_with_order(seen.dim()).unwrap())
            .collect();
        for fill in &fills {
            let error = gap_error(&seen, fill, &truth);
            assert!(
                error < 0.75 * interpolated,
                "{builder:?}: {error} against {interpolated}"
            );
            assert_close(distance(fill, &fills[0]), 0.0, 5e-3, &builder);
        }
    }
}

#[test]
fn more_series_than_a_group_holds_are_all_filled() {
    let mut random = Random::new(6);
    let truth = persistent(&mut random, (150, 600), 0.5);
    let seen = holed(&mut random, &truth, 0.9);
    let found = filled(&autoregressive().lags(&[1]).rank(2).lambda(0.1), &seen);
    for half in [s![.., ..300], s![.., 300..]] {
        let [seen, found, truth] = [&seen, &found, &truth].map(|all| all.slice(half).to_owned());
        assert!(gap_error(&seen, &found, &truth) < 0.65);
    }
}

#[test]
fn intervals_widen_where_the_model_knows_less() {
    let mut random = Random::new(7);
    let truth = persistent(&mut random, (900, 3), 0.5);
    let mut seen = holed(&mut random, &truth, 0.7);
    let others = |row: usize| seen.row(row).iter().filter(|value| !value.is_nan()).count();
    let others: Vec<usize> = (0..900).map(others).collect();
    seen.slice_mut(s![400..420, 0]).fill(f64::NAN);
    let gaussian = Completion::new().penalty(Penalty::Gaussian).clusters(1);
    for (builder, device) in [autoregressive().lags(&[1]), gaussian]
        .iter()
        .flat_map(|builder| devices().into_iter().map(move |device| (builder, device)))
    {
        let done = builder
            .clone()
            .rank(3)
            .lambda(0.05)
            .interval(0.9)
            .effort(modefold::Effort::Low)
            .device(&device)
            .fit(seen.view())
            .unwrap();
        let (lower, upper) = (done.lower().unwrap(), done.upper().unwrap());
        let gaps = || {
            seen.indexed_iter()
                .filter(|cell| cell.1.is_nan())
                .map(|((row, column), _)| [row, column])
        };
        let covered = gaps()
            .filter(|&at| (lower[at]..=upper[at]).contains(&truth[at]))
            .count();
        assert_close(covered as f64 / gaps().count() as f64, 0.9, 0.05, builder);
        let width = |count: usize| {
            Array1::from_iter(
                gaps()
                    .filter(|at| others[at[0]] == count)
                    .map(|at| upper[at] - lower[at]),
            )
            .mean()
            .unwrap()
        };
        assert!(width(0) > 1.3 * width(2), "{builder:?} on {device:?}");
    }
}

#[test]
fn constant_empty_and_duplicate_columns_harm_no_other() {
    let mut random = Random::new(8);
    let mut truth = persistent(&mut random, (400, 6), 0.8);
    let first = truth.column(0).to_owned();
    truth.column_mut(1).assign(&(1e6 * &first + 1e9));
    truth.column_mut(2).fill(7.0);
    let mut seen = holed(&mut random, &truth, 0.8);
    seen.column_mut(3).fill(f64::NAN);
    for (penalty, lambda) in [Penalty::Gaussian, Penalty::Autoregressive]
        .into_iter()
        .flat_map(|penalty| [(penalty, 0.0), (penalty, 0.01)])
    {
        let found = filled(
            &Completion::new()
                .penalty(penalty)
                .lambda(lambda)
                .scale_by(1),
            &seen,
        );
        assert!(found.iter().all(|value| value.is_finite()), "{penalty}");
        assert_close(
            distance(found.column(2), truth.column(2)),
            0.0,
            1e-9,
            penalty,
        );
        for row in (0..400).filter(|&row| !seen[[row, 1]].is_nan()) {
            assert_close(found[[row, 0]], first[row], 0.2, (penalty, lambda, row));
        }
    }
}

#[test]
fn settings_out_of_range_are_named() {
    let seen = holed(&mut Random::new(9), &Array2::ones((20, 3)), 0.8);
    for (builder, expected) in [
        (autoregressive().lags(&[2, 1]), "rising"),
        (autoregressive().lags(&[1, 20]), "below the 20 steps"),
        (autoregressive().subject_mode(0), "subject-mode"),
        (autoregressive().time_mode(2), "time-mode"),
        (autoregressive().rank(0), "rank"),
        (Completion::new().clusters(0), "clusters"),
        (
            Completion::new().penalty(Penalty::Trace).lags(&[1]),
            "autoregressive to use lags",
        ),
        (
            Completion::new().column_bounds("a", [0.0, 1.0]),
            "need a table",
        ),
    ] {
        assert_fails(builder.fit(seen.view()), &[expected]);
    }
    assert_fails(
        autoregressive().fit_imputer(seen.view()),
        &["each row on its own"],
    );
}

#[test]
fn an_imputer_draws_as_widely_as_it_errs_and_survives_its_file() {
    let mut random = Random::new(10);
    let [truth, covariance] = factor_rows(&mut random, (900, 8), 2);
    let (old, new) = (
        truth.slice(s![..600, ..]),
        truth.slice(s![600.., ..]).to_owned(),
    );
    let seen = holed(&mut random, &new, 0.7);
    let best = gap_error(&seen, &conditional_means(&seen, &covariance), &new);
    for builder in [
        Completion::new(),
        Completion::new().rank(2),
        Completion::new().clusters(2),
    ] {
        let bytes = builder.fit_imputer(old).unwrap().to_bytes();
        assert_fails(Imputer::from_bytes(&bytes[1..]), &["not a modefold model"]);
        let imputer = Imputer::from_bytes(&bytes).unwrap();
        for device in devices() {
            let fills = imputer.fill(&device, seen.view()).unwrap();
            assert_close(gap_error(&seen, &fills, &new) / best, 1.0, 0.05, &builder);
            let draws = imputer.draws(&device, seen.view(), 3, 0).unwrap();
            assert!(draws.outer_iter().all(|draw| {
                draw.iter()
                    .zip(&seen)
                    .all(|(drawn, given)| given.is_nan() || drawn == given)
            }));
            assert_close(
                gap_error(&seen, &draws.index_axis(Axis(0), 2).to_owned(), &fills) / best,
                1.0,
                0.2,
                &builder,
            );
            let [lower, upper] = imputer.interval(&device, seen.view(), 0.8).unwrap();
            let missed = new
                .iter()
                .zip(lower.iter().zip(&upper))
                .filter(|(value, (low, high))| value < low || value > high);
            assert_close(
                missed.count() as f64 / seen.iter().filter(|value| value.is_nan()).count() as f64,
                0.2,
                0.05,
                &builder,
            );
        }
    }
}
