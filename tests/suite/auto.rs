//! What the default promises. `benches/ordinary.py` and `benches/default.py` have the longer runs.

use std::f64::consts::TAU;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use modefold::ndarray::{Array2, Array3, ArrayD, Axis, s};
use modefold::{
    Center, Completed, Completion, CompletionParams, Device, Effort, Observations, Penalty, Status,
};

use crate::support::*;

fn auto() -> Completion {
    Completion::new().device(&Device::cpu())
}

fn column(folder: &Folder, place: usize) -> Vec<f64> {
    let field = |line: &str| line.split(',').nth(place).unwrap().parse().unwrap();
    folder.text("out.csv").lines().skip(1).map(field).collect()
}

/// Over the cells that `seen` lacks.
fn error(fill: &ArrayD<f64>, truth: &ArrayD<f64>, seen: &ArrayD<f64>) -> f64 {
    let missing = seen.iter().filter(|value| value.is_nan()).count();
    rmse(fill, truth) * (truth.len() as f64 / missing as f64).sqrt()
}

#[test]
fn an_outage_of_whole_days_follows_the_daily_pattern() {
    for meters in [1, 4] {
        let (folder, noise) = (Folder::new(), Random::new(0).normal((meters, 14, 24)));
        let load = |(meter, day, hour): (usize, usize, usize)| {
            (meter + 1) as f64 * (400.0 + 200.0 * (hour as f64 / 24.0 * TAU).sin())
                + 15.0 * noise[[meter, day, hour]]
        };
        let truth = Array3::from_shape_fn(noise.dim(), load);
        let row = |((meter, day, hour), load): ((usize, usize, usize), &f64)| {
            (!(5..9).contains(&day))
                .then(|| format!("{meter},2024-01-{:02} {hour:02}:00,{load}\n", day + 1))
        };
        folder.write(
            "in.csv",
            format!(
                "meter,when,load\n{}",
                truth.indexed_iter().filter_map(row).collect::<String>()
            ),
        );
        let index = if meters > 1 { "--index meter" } else { "" };
        let report = folder.run(&format!(
            "complete in.csv {index} --time when --every 1h --value load -o out.csv"
        ));
        let filled =
            Array3::from_shape_vec(truth.dim(), column(&folder, 1 + usize::from(meters > 1)))
                .unwrap();
        let error = rmse(&filled, &truth) * (14.0_f64 / 4.0).sqrt();
        assert!(error < 45.0, "{error}: {report}");
        assert_close(
            number(&report["expected_errors"]["gaps"]["slices"]) / error,
            1.0,
            0.5,
            &report,
        );
    }
}

#[test]
fn counts_are_never_negative_unless_the_bounds_are_opened() {
    let mut random = Random::new(1);
    let sizes = random.normal((2, 14)).exp();
    let rate = |(door, day, hour): (usize, usize, usize)| {
        sizes[[0, door]] * sizes[[1, day]] * (8.0 * (0.55 * hour as f64 - 1.5).sin()).max(0.01)
    };
    let rates = Array3::from_shape_fn((12, 14, 12), rate).into_dyn();
    let counts =
        (&rates + rates.sqrt() * random.normal(rates.shape())).mapv(|count| count.round().max(0.0));
    let seen = random.thin(&counts, 0.7);
    let done = auto().fit(seen.view()).unwrap();
    assert!(done.array().iter().all(|&count| count >= 0.0));
    let open = auto()
        .bounds([f64::NEG_INFINITY, f64::INFINITY])
        .fit(seen.view())
        .unwrap();
    assert!(!open.report().params.natural_bounds);
    let floored = auto()
        .effort(Effort::Low)
        .bounds([0.5, f64::INFINITY])
        .denoise(true)
        .fit(seen.view())
        .unwrap();
    assert!(floored.array().iter().all(|&count| count >= 0.5));
    assert_eq!(
        (
            floored.report().params.bounds,
            floored.report().params.at_least
        ),
        (None, Some(0.5))
    );
}

#[test]
fn uneven_times_are_interpolated_in_time() {
    let (folder, hours) = (Folder::new(), [0, 1, 2, 3, 4, 24, 25, 26, 48, 49, 96, 97]);
    let lines = [
        (0.6, 12.0),
        (1.4, 3.0),
        (0.9, 19.0),
        (0.5, 1.0),
        (1.2, 15.0),
        (1.0, 8.0),
    ];
    let height = |pot: usize, hour: i32| lines[pot].1 + lines[pot].0 * f64::from(hour);
    let row = |(pot, hour)| {
        format!(
            "{pot},{hour},{}\n",
            if hour == 24 {
                f64::NAN
            } else {
                height(pot, hour)
            }
        )
    };
    let rows: String = (0..6)
        .flat_map(|pot| hours.map(|hour| (pot, hour)))
        .map(row)
        .collect();
    folder.write("in.csv", format!("pot,hour,height\n{rows}"));
    folder.run("complete in.csv --index pot,hour --value height -o out.csv");
    for (pot, heights) in column(&folder, 2).chunks(12).enumerate() {
        assert_close(heights[5], height(pot, 24), 0.02 * 138.0, pot);
    }
}

/// Six related columns, one of noise and one constant.
fn table() -> (ArrayD<f64>, ArrayD<f64>) {
    let mut random = Random::new(2);
    let mut truth = random.low_rank(&[400, 8], 2) + 0.2 * random.normal(vec![400, 8]) + 30.0;
    truth
        .index_axis_mut(Axis(1), 6)
        .assign(&random.normal(vec![400]));
    truth.index_axis_mut(Axis(1), 7).fill(-2.5);
    (random.thin(&truth, 0.8), truth)
}

#[test]
fn a_columns_unit_changes_nothing_and_each_column_beats_its_mean() {
    let (seen, truth) = table();
    let plain = auto().fit(seen.view()).unwrap().into_array();
    for at in 0..7 {
        let [plain, truth, seen] =
            [&plain, &truth, &seen].map(|all| all.index_axis(Axis(1), at).to_owned());
        let by_mean = seen.mapv(|value| {
            if value.is_nan() {
                truth.mean().unwrap()
            } else {
                value
            }
        });
        assert!(
            rmse(&plain, &truth) < if at < 6 { 1.0 } else { 1.1 } * rmse(&by_mean, &truth),
            "column {at}"
        );
    }
    assert!(
        plain
            .index_axis(Axis(1), 7)
            .iter()
            .all(|&value| value == -2.5)
    );
    for (factor, shift) in [(1e6, 0.0), (1.0, 1e4)] {
        let mut moved = seen.clone();
        moved
            .index_axis_mut(Axis(1), 1)
            .mapv_inplace(|value| value * factor + shift);
        let mut filled = auto().fit(moved.view()).unwrap().into_array();
        filled
            .index_axis_mut(Axis(1), 1)
            .mapv_inplace(|value| (value - shift) / factor);
        assert!(
            rmse(&filled, &plain) < 0.02 * rmse(&plain, &truth),
            "{factor}, {shift}"
        );
    }
}

/// Slow, related series, with scattered gaps, outages, and times at which all are out.
fn sensors() -> (ArrayD<f64>, ArrayD<f64>) {
    let mut random = Random::new(3);
    let mut walks = random.normal((400, 2)).dot(&random.normal((2, 12)));
    walks.accumulate_axis_inplace(Axis(0), |before, value| *value += 0.9 * before);
    let truth = (walks + 0.1 * random.normal((400, 12))).into_dyn();
    let mut seen = random.thin(&truth, 0.9);
    (0..12).for_each(|at| {
        seen.slice_mut(s![20 + 30 * at..45 + 30 * at, at])
            .fill(f64::NAN)
    });
    (1..40).for_each(|at| seen.slice_mut(s![10 * at + at % 3, ..]).fill(f64::NAN));
    (seen, truth)
}

fn through_json(params: &CompletionParams) -> CompletionParams {
    serde_json::from_str(&serde_json::to_string(params).unwrap()).unwrap()
}

#[test]
fn each_kind_of_gap_gets_its_method_and_the_blend_replays() {
    let (seen, truth) = sensors();
    let done = auto().fit(seen.view()).unwrap();
    let (report, found) = (
        done.report(),
        error(&done.array().to_owned(), &truth, &seen),
    );
    let kinds: Vec<_> = report
        .expected_errors
        .as_ref()
        .unwrap()
        .gaps
        .keys()
        .collect();
    assert_eq!(kinds, ["runs", "scattered", "slices"]);
    assert_close(report.expected_error.unwrap() / found, 1.0, 0.3, report);
    assert!(
        report.baselines["smooth"] > 1.3 * found
            && report.baselines["mean"] > report.baselines["smooth"],
        "{report:?}"
    );

    let blend = &report.params.blend;
    assert_close(blend.iter().map(|part| part.weight).sum(), 1.0, 1e-9, blend);
    assert_eq!(blend[0].params.penalty, report.params.penalty);
    for device in devices() {
        let again = auto()
            .device(&device)
            .params(through_json(&report.params))
            .fit(seen.view())
            .unwrap();
        assert!(again.report().validation.is_empty());
        assert!(
            rmse(&again.into_array(), &done.array().to_owned()) < 0.02 * found,
            "{device:?}"
        );
    }
    let changed = auto()
        .params(report.params.clone())
        .lambda(0.125)
        .fit(seen.view())
        .unwrap();
    assert!(changed.report().params.blend.is_empty());
}

#[test]
fn a_saved_blend_still_opens() {
    let folder = Folder::new();
    let report = folder.run(
        "complete $FIXTURES/completion/gaps.npy --params $FIXTURES/formats/blend.json -o out.npy",
    );
    let saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(fixture("formats/blend.json")).unwrap()).unwrap();
    assert_eq!(report["params"], saved["params"]);
}

#[test]
fn the_thread_count_changes_nothing() {
    let folder = Folder::new();
    folder.npy("in.npy", "<f8", npyz::Order::C, &sensors().0);
    let [one, three] = [1, 3].map(|threads| {
        folder.run(&format!(
            "complete in.npy -o out.npy --effort low --device cpu --threads {threads}"
        ));
        read_npy::<f64>(folder.path("out.npy"))
    });
    assert_eq!(one, three);
}

fn interrupted(
    seen: &ArrayD<f64>,
    stops: impl Fn(&modefold::Iteration) -> bool + Send + Sync + 'static,
) -> Completed<f64> {
    let observer = move |iteration: &_| {
        if stops(iteration) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    auto().observer(observer).fit(seen.view()).unwrap()
}

#[test]
fn an_interrupted_race_gives_its_best_so_far() {
    let mut random = Random::new(4);
    let truth = random.low_rank(&[20, 18, 16], 2) + 0.1 * random.normal(vec![20, 18, 16]);
    let (seen, most) = (random.thin(&truth, 0.5), Arc::new(AtomicUsize::new(0)));
    let counter = most.clone();
    let whole = interrupted(&seen, move |iteration| {
        counter.fetch_max(iteration.candidates, Ordering::Relaxed) == usize::MAX
    });
    let most = most.load(Ordering::Relaxed);
    assert!(most >= whole.report().validation.len());

    let late = interrupted(&seen, move |iteration| iteration.candidates == most);
    assert_eq!(late.report().status, Status::Interrupted);
    assert!(error(&late.into_array(), &truth, &seen) < 0.2);
    let at_once = interrupted(&seen, |_| true);
    assert_eq!(
        (at_once.report().status, at_once.report().params.penalty),
        (Status::Interrupted, Penalty::None)
    );
}

#[test]
fn a_sparse_table_is_never_made_dense() {
    let mut random = Random::new(5);
    let effects = random.normal((3, 200));
    let indices = Array2::from_shape_simple_fn((3500, 3), || random.below(200));
    let values = indices.map_axis(Axis(1), |index| {
        (0..3).map(|mode| effects[[mode, index[mode]]]).sum::<f64>()
    });
    let seen = Observations::from_cells(
        &[200; 3],
        indices.slice(s![500.., ..]),
        values.slice(s![500..]),
    )
    .unwrap();
    let predicted = auto().predict(&seen, indices.slice(s![..500, ..])).unwrap();
    let report = predicted.report();
    assert!(report.validation.iter().all(|trial| {
        [Penalty::None, Penalty::Tucker, Penalty::Cp].contains(&trial.params.penalty)
    }));
    assert!(report.notes[0].contains("dense"));
    assert!(
        rmse(
            &predicted.values().to_owned(),
            &values.slice(s![..500]).to_owned()
        ) < 0.3
    );
}

#[test]
fn cells_that_are_never_wanted_stay_missing_and_are_no_gaps() {
    let folder = Folder::new();
    let rows: String = (0..120)
        .filter(|at| at % 7 > 0 && *at < 110)
        .map(|at| format!("{},{},{}\n", at / 10, at % 10, at % 10))
        .collect();
    folder.write("in.csv", format!("site,dose,y\n{rows}"));
    folder.write(
        "land.csv",
        format!(
            "site,dose\n{}",
            (0..10)
                .map(|dose| format!("11,{dose}\n"))
                .collect::<String>()
        ),
    );
    let report =
        folder.run("complete in.csv --index site,dose --value y --never land.csv -o out.csv --report page.html");
    assert!(
        folder
            .text("out.csv")
            .ends_with("\n11,8,,false\n11,9,,false\n")
    );
    assert_eq!(report["warnings"], serde_json::json!([]));
    assert_eq!(
        report["expected_errors"]["gaps"].as_object().unwrap().len(),
        1
    );
}

#[test]
fn settings_given_under_auto_hold_and_replay() {
    let (seen, _) = sensors();
    let quick = auto().effort(Effort::Low);
    for builder in [quick.clone(), quick.clone().theta(0.1)] {
        let done = builder.center(Center::Effects).fit(seen.view()).unwrap();
        let again = auto().params(done.report().params.clone());
        assert!(
            again
                .fit(seen.view())
                .unwrap()
                .report()
                .validation
                .is_empty()
        );
    }
    let noise = Random::new(6).normal(vec![30, 20]);
    let noise = Random::new(7).thin(&noise, 0.8);
    let exact = quick
        .clone()
        .lambda(0.0)
        .denoise(true)
        .fit(noise.view())
        .unwrap();
    let pairs = exact.array().into_iter().zip(&noise);
    assert!(
        pairs
            .map(|(fill, given)| (fill - given).abs())
            .fold(0.0, f64::max)
            < 0.05
    );

    // A sample of this tensor would be shorter than the rank.
    let large = Random::new(8).low_rank(&[50, 50, 50], 2);
    let large = Random::new(9).thin(&large, 0.2);
    let ranked = quick
        .ranks(&[45, 1, 1])
        .center(Center::Mean)
        .max_iter(1)
        .fit(large.view());
    assert_eq!(ranked.unwrap().report().params.ranks, Some(vec![45, 1, 1]));
}

#[test]
fn chosen_ranks_serve_a_smaller_tensor() {
    let truth = Random::new(10).low_rank(&[30, 12, 10], 3);
    let seen = Random::new(11).thin(&truth, 0.5);
    let params = auto().fit(seen.view()).unwrap().report().params.clone();
    assert_eq!(params.penalty, Penalty::Tucker);
    let short = seen.slice(s![..2, .., ..]).into_dyn();
    let again = auto().params(through_json(&params)).fit(short.view());
    assert_eq!(again.unwrap().report().params.ranks.as_ref().unwrap()[0], 2);
    assert_fails(auto().ranks(&[3, 3, 3]).fit(short), &["from 1 to 2"]);
}

#[test]
fn a_shared_transform_is_dropped_for_all_slices_or_none() {
    let mut values = Array2::from_elem((20, 3), 100.0);
    (values[[0, 0]], values[[1, 1]], values[[2, 1]]) = (0.0, f64::NAN, 101.0);
    let saved =
        r#"{"penalty": "none", "natural-bounds": true, "bounds-by": 1, "transforms": ["log"]}"#;
    let done = auto()
        .params(serde_json::from_str(saved).unwrap())
        .fit(values.view());
    assert_close(done.unwrap().array()[[1, 1]], 98.3, 0.1, saved);
}

#[test]
fn denoising_judges_the_observed_cells_too() {
    let mut random = Random::new(10);
    let truth = random.low_rank(&[30, 12, 10], 2);
    let mut seen = &truth + 0.1 * random.normal(truth.shape());
    seen.index_axis_mut(Axis(0), 4).fill(f64::NAN);
    let done = auto().denoise(true).fit(seen.view()).unwrap().into_array();
    let [done, truth] = [done, truth].map(|all| all.slice(s![5.., .., ..]).to_owned());
    assert!(rmse(&done, &truth) < 0.1);
}
