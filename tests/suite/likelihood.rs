//! What a mixed model needs to be written up: likelihoods, counted rows, products of features, and many classes.

use modefold::ndarray::{Array1, Array2, Axis, aview1, s};
use modefold::{Device, Likelihood, Loss, Model, MultiTask, Regularizer, Status, Tasks};
use serde_json::Value;

use crate::support::*;

fn intercepts(loss: Loss) -> MultiTask {
    MultiTask::new()
        .regularizer(Regularizer::Mixed)
        .varying(&[])
        .loss(loss)
        .device(&Device::cpu())
}

fn estimates(model: &Model) -> Vec<f64> {
    let shared = model.shared().into_iter();
    let variances = model.variances().into_iter().map(|it| it.covariance[0][0]);
    shared
        .flat_map(|it| [it.weight, it.error])
        .chain(variances)
        .collect()
}

fn as_in_r(feature: &str) -> String {
    match feature {
        "intercept" => "(Intercept)".into(),
        _ if feature.contains('^') => format!("I({feature})"),
        _ => feature.replace('=', ""),
    }
}

#[test]
fn it_gives_the_likelihoods_of_lme4() {
    let fits = std::fs::read_to_string(fixture("mixed/generated.json")).unwrap();
    let folder = Folder::new();
    for fit in serde_json::from_str::<Vec<Value>>(&fits).unwrap() {
        let flags = fit["flags"].as_str().unwrap();
        for device in ["cpu"].into_iter().chain(gpu().map(|_| "gpu-only")) {
            folder.run(&format!(
                "fit $FIXTURES/mixed/generated.csv {flags} --model mixed --device {device} -o model"
            ));
            let (shown, what) = (folder.run("show model"), (flags, device));
            assert_eq!(shown["status"], "converged", "{what:?}");
            assert_eq!(shown["parameters"], fit["parameters"], "{what:?}");
            for key in ["log_likelihood", "aic", "bic"] {
                assert_close(number(&shown[key]), number(&fit[key]), 0.02, (key, what));
            }
            for shared in shown["shared"].as_array().unwrap() {
                let name = as_in_r(shared["feature"].as_str().unwrap());
                let [weight, error] = ["weights", "errors"].map(|key| number(&fit[key][&name]));
                assert_close(
                    number(&shared["weight"]),
                    weight,
                    0.005 * error,
                    (&name, what),
                );
                assert_close(number(&shared["error"]) / error, 1.0, 0.005, (&name, what));
                assert_close(
                    number(&shared["upper"]),
                    weight + 1.96 * error,
                    0.02 * error,
                    what,
                );
            }
            let variance = &shown["variances"][0];
            let (rows, theirs) = (
                variance["covariance"].as_array().unwrap(),
                numbers(&fit["variances"]["task"]),
            );
            let ours = Vec::from_iter(rows.iter().flat_map(numbers));
            assert_close(distance(&ours, &theirs), 0.0, 0.005 * theirs[0], what);
            if let [first, between, _, second] = theirs[..] {
                let correlation = between / (first * second).sqrt();
                assert_close(
                    number(&variance["correlation"][0][1]),
                    correlation,
                    0.005,
                    what,
                );
            }
            if let Some(noise) = shown.get("noise") {
                assert_close(number(noise), number(&fit["noise"]), 1e-3, what);
            }
        }
    }
}

/// Successes out of 25 trials, in `periods` cells of each of 15 herds.
struct Herds {
    periods: Array2<f64>,
    herds: Vec<String>,
    successes: Array1<f64>,
}

impl Herds {
    fn new(periods: usize) -> Self {
        let (mut random, rows) = (Random::new(1), 15 * periods);
        let effects = 0.7 * random.normal(15);
        let successes = |row: usize| {
            let logit =
                effects[row / periods] - 0.8 - 1.2 * (row % periods) as f64 / periods as f64;
            (0..25)
                .filter(|_| (random.below(1000) as f64) < 1000.0 / (1.0 + (-logit).exp()))
                .count() as f64
        };
        Self {
            periods: Array2::from_shape_fn((rows, 1), |(row, _)| (row % periods) as f64),
            herds: (0..rows).map(|row| format!("h{}", row / periods)).collect(),
            successes: (0..rows).map(successes).collect(),
        }
    }

    fn table(&self, rows: &[usize], y: &[f64]) -> Tasks {
        Tasks::new(self.periods.select(Axis(0), rows).view())
            .task("herd", rows.iter().map(|&row| &self.herds[row]))
            .target("sick", aview1(y))
    }

    /// As trials, as weighted rows, and as a row for each animal.
    fn tables(&self) -> [Tasks; 3] {
        let all = Vec::from_iter(0..self.herds.len());
        let outcomes = all.iter().flat_map(|&row| {
            [
                (row, 1.0, self.successes[row]),
                (row, 0.0, 25.0 - self.successes[row]),
            ]
        });
        let (rows, y, counts): (Vec<_>, Vec<_>, Vec<_>) = outcomes.clone().collect();
        let animals = outcomes.flat_map(|(row, y, count)| vec![(row, y); count as usize]);
        let (each_row, each_y): (Vec<_>, Vec<_>) = animals.collect();
        [
            self.table(&all, &self.successes.to_vec())
                .trials("size", aview1(&vec![25.0; all.len()])),
            self.table(&rows, &y).weights(aview1(&counts)),
            self.table(&each_row, &each_y),
        ]
    }
}

#[test]
fn counted_rows_give_what_single_ones_give() {
    let [trials, weighted, single] = Herds::new(4).tables();
    let fit = |table| intercepts(Loss::Logistic).fit(table).unwrap();
    let (expected, model) = (
        fit(&single),
        Model::from_bytes(&fit(&trials).to_bytes()).unwrap(),
    );
    for found in [&model, &fit(&weighted)] {
        assert_close(
            distance(&estimates(found), &estimates(&expected)),
            0.0,
            1e-3,
            "estimates",
        );
    }
    assert_eq!(
        (model.trials_column(), model.tasks()[0].rows),
        (Some("size"), 4)
    );
    let [by_trial, by_row] =
        [&trials, &single].map(|table| model.predict(table).unwrap().score().cloned().unwrap());
    assert_eq!(
        (by_trial.entries, by_trial.accuracy),
        (1500, by_row.accuracy)
    );
    assert_close(
        by_trial.log_loss.unwrap(),
        by_row.log_loss.unwrap(),
        1e-9,
        "log loss",
    );
    assert_close(by_trial.auc.unwrap(), by_row.auc.unwrap(), 1e-9, "AUC");

    let renamed = Herds {
        herds: Herds::new(4)
            .herds
            .iter()
            .map(|herd| format!("new {herd}"))
            .collect(),
        ..Herds::new(4)
    };
    let new = renamed.tables();
    let [first, second, third] = [0, 1, 2].map(|at| {
        let grown = MultiTask::new().adapt(&model, &new[at]).unwrap();
        grown.predict(&new[0]).unwrap().scores().to_owned()
    });
    assert_close(
        distance(&first, &third).max(distance(&second, &third)),
        0.0,
        1e-3,
        "adapted",
    );
    assert_close(
        distance(&first, model.predict(&trials).unwrap().scores()),
        0.0,
        0.02,
        "as trained",
    );
}

#[test]
fn auto_validates_counted_rows_as_it_does_single_ones() {
    for periods in [1, 4, 12] {
        let tables = Herds::new(periods).tables();
        let [trials, weighted, single] = [0, 1, 2].map(|at| {
            MultiTask::new()
                .loss(Loss::Logistic)
                .fit(&tables[at])
                .unwrap()
        });
        let chances = |model: &Model| model.predict(&tables[0]).unwrap().probabilities().unwrap();
        for model in [trials, weighted] {
            let errors = [&model, &single].map(|model| model.report().expected_error.unwrap());
            assert_close(errors[0] / errors[1], 1.0, 0.03, periods);
            // Other folds may choose another model. This is half the error of a share of 25.
            assert_close(
                rmse(&chances(&model), &chances(&single)),
                0.0,
                0.045,
                periods,
            );
        }
    }
}

#[test]
fn weights_that_balance_classes_are_not_dealt_between_folds() {
    let mut random = Random::new(2);
    let y = Array1::from_shape_fn(200, |_| f64::from(random.below(5) == 0));
    let table = Tasks::new(random.normal((200, 3)).view())
        .task("task", (0..200).map(|row| (row / 2).to_string()))
        .target("y", y.view())
        .weights((1.0 + 3.0 * &y).view());
    let model = MultiTask::new().loss(Loss::Logistic).fit(&table).unwrap();
    assert!(model.report().expected_error.unwrap() > 0.66);
}

#[test]
fn wrong_trials_are_refused() {
    let table = |successes: f64| {
        let table = Tasks::new(Array2::<f64>::zeros((2, 0)).view());
        table
            .target("y", aview1(&[1.0, successes]))
            .trials("n", aview1(&[3.0, 3.0]))
    };
    for successes in [4.0, -1.0, 0.5] {
        assert_fails(
            intercepts(Loss::Logistic).fit(&table(successes)),
            &["row 1", "whole numbers"],
        );
    }
    assert_fails(
        intercepts(Loss::Poisson).fit(&table(2.0)),
        &["logistic", "trials"],
    );
    assert_fails(
        intercepts(Loss::Logistic)
            .likelihood(Likelihood::Reml)
            .fit(&table(2.0)),
        &["likelihood", "ml"],
    );
    let folder = Folder::new();
    folder.write("in.csv", "y,n\n1,3\n0.4,5\n");
    folder.fails(
        "fit in.csv --target y --trials n --loss logistic -o model",
        1,
        &["line 3", "whole number"],
    );
}

#[test]
fn tasks_that_are_far_apart_converge_past_any_cap() {
    let mut random = Random::new(3);
    let (x, tasks) = (
        random.normal((600, 1)),
        Vec::from_iter((0..600).map(|row| (row / 6).to_string())),
    );
    for (classes, loss) in [(2, Loss::Logistic), (3, Loss::Multinomial)] {
        let table = Tasks::new(x.view())
            .task("task", &tasks)
            .classes("y", (0..600).map(|row| (row / 6 % 5 % classes).to_string()));
        let model = intercepts(loss).fit(&table).unwrap();
        assert_eq!(model.report().status, Status::Converged, "{loss}");
        assert!(model.variances()[0].covariance[0][0] > 50.0, "{loss}");
        assert!(
            model
                .predict(&table)
                .unwrap()
                .score()
                .unwrap()
                .log_loss
                .unwrap()
                < 0.08,
            "{loss}"
        );
    }
}

#[test]
fn a_feature_that_separates_the_classes_keeps_a_finite_weight() {
    let x = Random::new(4).normal((200, 1));
    let table = Tasks::new(x.view()).classes("y", x.iter().map(|&x| (x > 0.0).to_string()));
    let model = intercepts(Loss::Logistic).fit(&table).unwrap();
    assert!((5.0..50.0).contains(&model.shared()[1].weight));
    assert!(model.report().notes[0].contains("weak prior"));
}

#[test]
fn a_model_makes_the_products_of_new_rows() {
    let mut random = Random::new(5);
    let (x, kinds) = (random.normal((300, 3)), ["p", "q", "r"]);
    let y = Array1::from_shape_fn(300, |row| {
        let [a, b] = [x[[row, 0]], x[[row, 1]]];
        1.0 + a * a + 2.0 * a * b + a * (row % 3) as f64
    });
    let table = |rows: std::ops::Range<usize>| {
        Tasks::new(x.slice(s![rows.clone(), ..]))
            .feature_names(["a", "b", "c"])
            .category("kind", rows.clone().map(|row| kinds[row % 3]))
            .target("y", y.slice(s![rows]))
    };
    for builder in [
        intercepts(Loss::Squared),
        MultiTask::new()
            .regularizer(Regularizer::Pooled)
            .lambda(1e-9),
        MultiTask::new(),
    ] {
        let model = builder
            .fit(&table(0..200).terms(["a*kind", "a:b", "b:a", "a^2"]))
            .unwrap();
        let model = Model::from_bytes(&model.to_bytes()).unwrap();
        assert_eq!(
            model.features(),
            [
                "a", "a:kind=q", "a:kind=r", "a:b", "a^2", "kind=p", "kind=q", "kind=r"
            ]
        );
        assert_close(
            distance(&model.tasks()[0].weights[..5], &[0.0, 1.0, 2.0, 2.0, 1.0]),
            0.0,
            1e-2,
            &builder,
        );
        assert!(
            model
                .predict(&table(200..300))
                .unwrap()
                .score()
                .unwrap()
                .rmse
                .unwrap()
                < 1e-2
        );
    }
    for (term, parts) in [
        ("a:d", ["a:d", "none named"]),
        ("kind^2", ["kind", "power"]),
    ] {
        assert_fails(MultiTask::new().fit(&table(0..200).terms([term])), &parts);
    }
}

#[test]
fn the_command_reads_products_in_any_case_and_a_column_by_its_own_name() {
    let folder = Folder::new();
    let row = |row: usize| {
        let [dose, area] = [row % 7, row % 5];
        format!("{dose},{area},{},{}\n", row % 3, dose * area + dose * dose)
    };
    folder.write(
        "in.csv",
        format!("Dose,m^2,code,y\n{}", (0..105).map(row).collect::<String>()),
    );
    folder.run("fit in.csv --target y --features dose:m^2,DOSE^2,m^2 --model mixed -o model");
    assert_eq!(
        folder.run("show model")["features"],
        serde_json::json!(["m^2", "Dose:m^2", "Dose^2"])
    );
    folder.write("new.csv", "m^2,dose,y\n3,10,130\n");
    assert!(number(&folder.run("predict model new.csv -o out.csv")["score"]["rmse"]) < 1e-3);
    folder.fails(
        "fit in.csv --target y --features dose*size -o model",
        2,
        &["none named \"size\""],
    );
}

#[test]
fn many_classes_are_fitted_in_turn_on_each_backend() {
    let (mut random, classes) = (Random::new(6), 9);
    let x = random.normal((1200, 2));
    let effects = random
        .normal((12, classes))
        .select(Axis(0), &Vec::from_iter((0..1200).map(|row| row / 100)));
    let odds = (x.dot(&random.normal((2, classes))) + effects).exp();
    let chances = &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
    let draw = |chances: modefold::ndarray::ArrayView1<f64>| {
        let mut left = random.below(10_000) as f64 / 1e4;
        chances
            .iter()
            .take_while(|&chance| {
                left -= chance;
                left > 0.0
            })
            .count()
            .to_string()
    };
    let y = Vec::from_iter(chances.rows().into_iter().map(draw));
    let table = |rows: std::ops::Range<usize>| {
        let table = Tasks::new(x.slice(s![rows.clone(), ..])).classes("y", &y[rows.clone()]);
        table.task("task", rows.map(|row| (row / 100).to_string()))
    };
    let found = |model: &Model| {
        model
            .predict(&table(0..1200))
            .unwrap()
            .class_probabilities(0)
            .unwrap()
    };
    let error = |model: &Model, rows: std::ops::Range<usize>| {
        (found(model) - &chances)
            .slice(s![rows, ..])
            .pow2()
            .mean()
            .unwrap()
            .sqrt()
    };
    let joint = intercepts(Loss::Multinomial)
        .likelihood(Likelihood::Ml)
        .tol(1e-2)
        .fit(&table(0..1000))
        .unwrap();
    let mut all = Vec::new();
    for device in devices() {
        let builder = intercepts(Loss::Multinomial).tol(1e-3).device(&device);
        let model = Model::from_bytes(&builder.fit(&table(0..1000)).unwrap().to_bytes()).unwrap();
        assert!(
            model.report().notes[0].contains("in turn") && model.report().log_likelihood.is_none()
        );
        assert!(error(&model, 0..1000) < error(&joint, 0..1000));
        assert_close(model.variances()[0].covariance[0][0], 1.0, 0.35, "variance");
        assert_close(
            model.shared().iter().map(|it| it.weight).sum(),
            0.0,
            1e-3,
            "sum",
        );
        assert_eq!(model.tasks().len(), 10 * classes);
        let grown = builder.adapt(&model, &table(1000..1200)).unwrap();
        assert!(error(&grown, 1000..1200) < 0.5 * error(&model, 1000..1200));
        assert_eq!(error(&grown, 0..1000), error(&model, 0..1000));
        all.push(found(&grown));
    }
    assert_close(
        distance(&all[0], &all[all.len() - 1]),
        0.0,
        1e-3,
        "backends",
    );
}
