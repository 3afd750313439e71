//! The model `mixed`: lme4's estimates, planted truths, intervals and new tasks, on each backend.

use modefold::ndarray::{Array1, Array2, Axis, s};
use modefold::{Device, Loss, Model, MultiTask, Regularizer, Tasks};
use serde_json::Value;

use crate::support::*;

fn mixed() -> MultiTask {
    MultiTask::new()
        .regularizer(Regularizer::Mixed)
        .device(&Device::cpu())
}

fn reference(name: &str) -> Vec<Vec<String>> {
    let rows = csv::Reader::from_path(fixture(&format!("mixed/{name}.csv")))
        .unwrap()
        .into_records();
    let cell = |cell: &str| cell.replace("(Intercept)", "intercept");
    rows.map(|row| row.unwrap().iter().map(cell).collect())
        .collect()
}

/// Each weight over its reference's error, and each error and covariance over its reference.
fn beside_lme4(name: &str, shown: &Value) -> [Vec<f64>; 2] {
    let (mut weights, mut ratios) = (Vec::new(), Vec::new());
    let listed = |key: &str| shown[key].as_array().unwrap().iter();
    let shared = reference(&format!("{name}_shared"));
    assert_eq!(listed("shared").len(), shared.len(), "{name}");
    for row in shared {
        let effect = listed("shared")
            .find(|effect| effect["feature"].as_str().unwrap().replace('=', "") == row[0])
            .unwrap();
        let [weight, error] = [1, 2].map(|at| row[at].parse::<f64>().unwrap());
        weights.push((number(&effect["weight"]) - weight) / error);
        ratios.push(number(&effect["error"]) / error);
    }
    for row in reference(&format!("{name}_variances")) {
        let found = listed("variances")
            .find(|variance| variance["task"][0] == row[0])
            .map(|variance| {
                let place = |name: &str| {
                    variance["features"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .position(|feature| feature == name)
                };
                let first = place(&row[1]).unwrap();
                number(&variance["covariance"][first][place(&row[2]).unwrap_or(first)])
            });
        ratios.push(
            found.unwrap_or_else(|| number(&shown["noise"]).powi(2))
                / row[3].parse::<f64>().unwrap(),
        );
    }
    [weights, ratios]
}

#[test]
fn it_gives_the_estimates_of_lme4() {
    let (Some(_), folder) = (data(), Folder::new()) else {
        return;
    };
    for (name, flags) in [
        ("sleep", "--task Subject --target Reaction --varying Days"),
        ("radon", "--task county --target y --varying none"),
        ("star", "--task sch,tch --target math --varying none"),
        ("lectures", "--task s,d --target y --varying none"),
        (
            "melanoma",
            "--task nation,region --target deaths --varying none --loss poisson --exposure expected",
        ),
    ] {
        let on = |device: &str| {
            let report = folder.run(&format!("fit $DATA/grouped/{name}/train.csv {flags} --model mixed --device {device} -o model"));
            assert_eq!(report["status"], "converged", "{name} on {device}");
            beside_lme4(name, &folder.run("show model"))
        };
        let [weights, ratios] = on("cpu");
        assert!(
            weights.iter().all(|off| off.abs() < 0.05),
            "{name}: {weights:?}"
        );
        assert!(
            ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.03),
            "{name}: {ratios:?}"
        );
        if gpu().is_some() {
            let [their_weights, their_ratios] = on("gpu-only");
            assert_close(distance(&their_weights, &weights), 0.0, 1e-3, name);
            assert_close(distance(&their_ratios, &ratios), 0.0, 1e-3, name);
        }
    }
}

/// Rows with a label in each of some crossed columns. The first has slopes too.
struct Crossed {
    x: Array2<f64>,
    labels: Vec<Vec<usize>>,
    /// The linear prediction.
    signal: Array1<f64>,
}

impl Crossed {
    fn new(random: &mut Random, rows: usize, sizes: &[usize]) -> Self {
        let x = random.normal((rows, 2));
        let labels: Vec<Vec<usize>> = sizes
            .iter()
            .map(|&size| (0..rows).map(|_| random.below(size)).collect())
            .collect();
        let slopes = 0.5 * random.normal(sizes[0]).select(Axis(0), &labels[0]);
        let mut signal = 0.5 + &x.column(0) * (slopes + 0.7) - 0.3 * &x.column(1);
        for (labels, &size) in labels.iter().zip(sizes) {
            signal += &(0.6 * random.normal(size).select(Axis(0), labels));
        }
        Self { x, labels, signal }
    }

    fn table(&self, rows: std::ops::Range<usize>) -> Tasks {
        let columns = self.labels.iter().enumerate();
        columns.fold(
            Tasks::new(self.x.slice(s![rows.clone(), ..])),
            |table, (at, labels)| {
                table.task(
                    &format!("t{at}"),
                    labels[rows.clone()].iter().map(usize::to_string),
                )
            },
        )
    }

    fn with(&self, y: &Array1<f64>, rows: std::ops::Range<usize>) -> Tasks {
        self.table(rows.clone()).target("y", y.slice(s![rows]))
    }
}

fn covered(model: &Model, table: &Tasks, truth: impl Fn(usize, usize) -> f64) -> f64 {
    let [lower, upper] = model.predict(table).unwrap().interval(0.9).unwrap();
    let inside = lower
        .indexed_iter()
        .filter(|&(at, &low)| (low..=upper[at]).contains(&truth(at.0, at.1)));
    inside.count() as f64 / lower.len() as f64
}

/// The sizes put no term, one, and two between the largest and the dense ones.
#[test]
fn crossed_columns_give_back_their_variances_and_honest_intervals() {
    for sizes in [&[150, 20][..], &[150, 250], &[150, 250, 200]] {
        let mut random = Random::new(1);
        let study = Crossed::new(&mut random, 6000, sizes);
        let y = &study.signal + 0.8 * random.normal(6000);
        let mut noises = Vec::new();
        for device in devices() {
            let model = mixed()
                .varying(&["x0"])
                .device(&device)
                .fit(&study.with(&y, 0..4000))
                .unwrap();
            let (variances, shared) = (model.variances(), model.shared());
            assert_close(variances[0].covariance[0][0], 0.36, 0.12, sizes);
            assert_close(variances[0].covariance[1][1], 0.25, 0.08, sizes);
            assert_close(variances[1].covariance[1][1], 0.0, 0.02, sizes);
            for (effect, truth) in shared.iter().zip([0.5, 0.7, -0.3]) {
                assert_close(effect.weight, truth, 3.0 * effect.error, &effect.feature);
            }
            assert_close(
                covered(&model, &study.table(4000..6000), |row, _| y[4000 + row]),
                0.9,
                0.025,
                sizes,
            );
            noises.push(model.noise(0).unwrap());
        }
        assert_close(noises[0], 0.8, 0.03, sizes);
        assert_close(noises[noises.len() - 1], noises[0], 1e-3, sizes);
    }
}

#[test]
fn counts_follow_their_exposure_under_mixed_and_under_a_penalty() {
    let mut random = Random::new(2);
    let study = Crossed::new(&mut random, 2400, &[40]);
    let exposures = (0.5 * random.normal(2400)).exp();
    let means = study.signal.exp() * &exposures;
    let y = means.mapv(|mean| random.count(mean));
    let table = |rows: std::ops::Range<usize>| {
        study
            .with(&y, rows.clone())
            .exposure("time", exposures.slice(s![rows]))
    };
    for device in devices() {
        for builder in [
            mixed().varying(&["x0"]),
            MultiTask::new().regularizer(Regularizer::L21).lambda(1e-3),
        ] {
            let model = builder
                .loss(Loss::Poisson)
                .device(&device)
                .fit(&table(0..1600))
                .unwrap();
            let (report, predictions) =
                (model.report(), model.predict(&table(1600..2400)).unwrap());
            let ratios = (&predictions.scores().column(0) / &means.slice(s![1600..])).ln();
            assert!(ratios.pow2().mean().unwrap().sqrt() < 0.3, "{report:?}");
            assert!(
                predictions.score().unwrap().deviance.unwrap() < 1.4,
                "{report:?}"
            );
            assert!(
                report
                    .duality_gap
                    .is_none_or(|gap| gap < 0.01 * report.objective),
                "{report:?}"
            );
            assert_fails(model.predict(&study.table(0..5)), &["exposure", "time"]);
        }
    }
    let model = mixed().loss(Loss::Poisson).fit(&table(0..1600)).unwrap();
    // An interval of whole numbers holds a little more than it must.
    assert_close(
        covered(&model, &table(1600..2400), |row, _| y[1600 + row]),
        0.94,
        0.04,
        "coverage",
    );
    assert_fails(mixed().fit(&table(0..50)), &["poisson", "exposure"]);
    assert_fails(
        mixed()
            .loss(Loss::Poisson)
            .fit(&study.with(&(&y - 1.0), 0..50)),
        &["a count"],
    );
}

#[test]
fn classes_get_their_probabilities_whatever_their_order() {
    let mut random = Random::new(3);
    let study = Crossed::new(&mut random, 3000, &[30, 10]);
    let logits = ndarray::stack![Axis(1), study.signal, -&study.signal, study.x.column(1)].exp();
    let chances = &logits / &logits.sum_axis(Axis(1)).insert_axis(Axis(1));
    let draw = |chances: ndarray::ArrayView1<f64>| {
        let drawn = random.below(10_000) as f64 / 1e4;
        usize::from(drawn > chances[0]) + usize::from(drawn > chances[0] + chances[1])
    };
    let classes: Vec<usize> = chances.rows().into_iter().map(draw).collect();
    let fit = |names: [&str; 3], device: &Device| {
        let table = study
            .table(0..3000)
            .classes("y", classes.iter().map(|&class| names[class]));
        let model = mixed()
            .loss(Loss::Multinomial)
            .nu(10.0)
            .diagonal(false)
            .combined(false)
            .tol(1e-3)
            .device(device)
            .fit(&table)
            .unwrap();
        (
            model
                .predict(&table)
                .unwrap()
                .class_probabilities(0)
                .unwrap(),
            model,
        )
    };
    let (found, model) = fit(["a", "b", "c"], &Device::cpu());
    let as_one = Tasks::new(study.x.view()).classes("y", classes.iter().map(usize::to_string));
    let pooled = mixed()
        .loss(Loss::Multinomial)
        .fit(&as_one)
        .unwrap()
        .predict(&as_one)
        .unwrap();
    assert!(rmse(&found, &chances) < 0.5 * rmse(&pooled.class_probabilities(0).unwrap(), &chances));
    assert_close(
        distance(&found.sum_axis(Axis(1)), &[1.0; 3000]),
        0.0,
        1e-9,
        "sums",
    );
    assert_close(
        covered(&model, &study.table(0..3000), |row, class| {
            chances[[row, class]]
        }),
        0.9,
        0.08,
        "coverage",
    );
    assert_eq!(
        (model.classes(0), model.labels(0).unwrap().len()),
        (None, 3)
    );
    for device in devices() {
        let turned = fit(["b", "c", "a"], &device).0.select(Axis(1), &[1, 2, 0]);
        assert_close(distance(&turned, &found), 0.0, 2e-3, &device);
    }
}

#[test]
fn a_new_class_gets_the_level_of_its_school() {
    let mut random = Random::new(4);
    let (schools, rooms, x) = (
        5.0 * random.normal(10),
        0.5 * random.normal(50),
        random.normal((500, 1)),
    );
    let (school, room) = (|row: usize| row / 10 % 10, |row: usize| row / 10);
    let y = Array1::from_shape_fn(500, |row| {
        50.0 + schools[school(row)] + rooms[room(row)] + 2.0 * x[[row, 0]]
    }) + 0.5 * random.normal(500);
    for columns in [["school", "room"], ["room", "school"]] {
        let table = |rows: std::ops::Range<usize>| {
            let table =
                Tasks::new(x.slice(s![rows.clone(), ..])).target("y", y.slice(s![rows.clone()]));
            columns.iter().fold(table, |table, &name| {
                table.task(
                    name,
                    rows.clone().map(|row| {
                        if name == "room" {
                            room(row)
                        } else {
                            school(row)
                        }
                        .to_string()
                    }),
                )
            })
        };
        let predictions = MultiTask::new()
            .fit(&table(0..400))
            .unwrap()
            .predict(&table(400..500))
            .unwrap();
        assert!(
            predictions.score().unwrap().rmse.unwrap() < 1.2,
            "{columns:?}"
        );
    }
}

#[test]
fn a_category_of_many_levels_groups_the_rows_and_an_identifier_is_named() {
    let mut random = Random::new(5);
    let study = Crossed::new(&mut random, 3000, &[10, 400]);
    let y = &study.signal + 0.3 * random.normal(3000);
    let table = Tasks::new(study.x.view())
        .task("site", study.labels[0].iter().map(usize::to_string))
        .category("postcode", study.labels[1].iter().map(usize::to_string))
        .category("receipt", (0..3000).map(|row| format!("r{row}")))
        .target("y", y.view());
    let model = MultiTask::new().fit(&table).unwrap();
    assert_eq!(model.features(), ["x0", "x1"]);
    assert_eq!(model.category_columns(), ["postcode", "receipt"]);
    assert!(model.report().expected_error.unwrap() < 0.36);
    assert!(
        model
            .report()
            .warnings
            .iter()
            .any(|warning| warning.contains("\"receipt\" looks like an identifier"))
    );
}

#[test]
fn settings_of_a_penalty_are_refused() {
    let study = Crossed::new(&mut Random::new(6), 40, &[4]);
    let table = study.with(&study.signal, 0..40);
    assert_fails(mixed().lambda(1.0).fit(&table), &["penalised", "lambda"]);
    assert_fails(mixed().varying(&["age"]).fit(&table), &["varying", "age"]);
    assert_fails(
        mixed().regularizer(Regularizer::Mean).nu(1.0).fit(&table),
        &["mixed or clustered", "nu"],
    );
    assert_fails(
        mixed()
            .regularizer(Regularizer::L21)
            .loss(Loss::Multinomial)
            .fit(&table),
        &["mixed", "multinomial"],
    );
}

#[test]
fn tiny_tables_give_modest_answers() {
    let study = Crossed::new(&mut Random::new(7), 18, &[3, 2]);
    let classes = study
        .table(0..18)
        .classes("y", (0..18).map(|row| (row % 5).to_string()));
    let model = mixed()
        .loss(Loss::Multinomial)
        .nu(10.0)
        .max_iter(200)
        .fit(&classes)
        .unwrap();
    assert!(model.report().iterations <= 200);
    assert!(
        model
            .predict(&classes)
            .unwrap()
            .score()
            .unwrap()
            .log_loss
            .unwrap()
            < 5f64.ln()
    );

    let y = ndarray::array![0.0, 1.0];
    let two = Tasks::new(study.x.slice(s![..2, ..1])).target("y", y.view());
    assert!(mixed().fit(&two).unwrap().noise(0).unwrap() > 0.1);
}

#[test]
fn adapting_keeps_weights_between_calls_and_says_what_it_cannot_learn() {
    let study = Crossed::new(&mut Random::new(8), 300, &[10, 1]);
    let y = &study.signal + 0.5 * Random::new(9).normal(300);
    let model = mixed().fit(&study.with(&y, 0..300)).unwrap();
    let row = |labels: [&str; 2], y: f64, weight: f64| {
        let table = Tasks::new(Array2::<f64>::zeros((1, 2)).view())
            .task("t0", [labels[0]])
            .task("t1", [labels[1]]);
        table
            .target("y", ndarray::aview1(&[y]))
            .weights(ndarray::aview1(&[weight]))
    };
    let heavy = mixed()
        .adapt(&model, &row(["new", "0"], 0.0, 100.0))
        .unwrap();
    let light = row(["new", "0"], 10.0, 1.0);
    let both = mixed().adapt(&heavy, &light).unwrap();
    assert!(both.predict(&light).unwrap().scores()[[0, 0]] < 0.5);
    assert!(both.report().warnings[0].contains("adapted before"));
    let idle = mixed().adapt(&model, &row(["3", "new"], 1.0, 1.0)).unwrap();
    assert!(idle.report().warnings[0].contains("change nothing"));
}
