//! Inputs that break other multi-task tools.

use modefold::ndarray::{Array2, Axis, array, concatenate};
use modefold::{Device, Loss, MultiTask, Regularizer, Tasks};

use crate::support::*;

fn study(tasks: usize, features: usize) -> Study {
    let mut random = Random::new(1);
    let truth = 0.3 * random.normal((tasks, features)) + random.normal(features);
    random.study(&truth, 10, 0.2)
}

#[test]
fn a_blank_target_drops_only_its_own_row() {
    let table = Tasks::new(Array2::<f64>::ones((2, 1)).view())
        .target("a", array![3.0, f64::NAN].view())
        .target("b", array![4.0, 4.0].view());
    for device in devices() {
        let model = MultiTask::new()
            .regularizer(Regularizer::Trace)
            .lambda(1.0)
            .raw(true)
            .device(&device)
            .fit(&table)
            .unwrap();
        assert_close(distance(&weights(&model), &[2.4, 3.2]), 0.0, 2e-3, &device);
    }
}

#[test]
fn degenerate_columns_and_tasks() {
    let mut study = study(5, 2);
    let (first, flag) = (
        study.x.column(0).insert_axis(Axis(1)),
        study.x.mapv(|value| f64::from(value > 0.0)),
    );
    study.x = concatenate![
        Axis(1),
        study.x,
        first,
        flag,
        Array2::from_elem((50, 1), 3.0)
    ];
    // One task has one row, and another one class.
    study.task[0] = 9;
    let mut classes = study.signs();
    classes.y.iter_mut().skip(40).for_each(|label| *label = 1.0);
    for device in devices() {
        for (study, loss) in [
            (&study, Loss::Squared),
            (&classes, Loss::Logistic),
            (&classes, Loss::Hinge),
        ] {
            for model in [Regularizer::Ridge, Regularizer::L21, Regularizer::Trace] {
                let fitted = MultiTask::new()
                    .regularizer(model)
                    .loss(loss)
                    .lambda(0.01)
                    .tol(1e-3)
                    .device(&device)
                    .fit(&study.table())
                    .unwrap();
                let (score, weights) = (
                    fitted
                        .predict(&study.table())
                        .unwrap()
                        .score()
                        .unwrap()
                        .clone(),
                    weights(&fitted),
                );
                assert!(
                    score.accuracy.is_some_and(|right| right > 0.85)
                        || score.rmse.is_some_and(|rmse| rmse < 0.4 * study.y.std(0.0)),
                    "{model} {loss} {score:?}"
                );
                assert_close(
                    distance(weights.column(0), weights.column(2)),
                    0.0,
                    1e-2,
                    (model, loss, "twins"),
                );
                assert_close(
                    distance(weights.column(5), &[0.0; 6]),
                    0.0,
                    1e-4,
                    (model, loss, "constant"),
                );
            }
        }
    }
}

const TABLE: &str = "shop,kind,size,y\n007,a,1,2\n007,b,2,4\n007,a,3,6\n7,a,1,12\n7,b,2,14\n7,b,3,16\n2023/24,a,1,7\n2023/24,b,2,9\n2023/24,a,3,11\n";

fn fitted() -> Folder {
    let folder = Folder::new();
    folder.write("train.csv", TABLE);
    folder
        .run("fit train.csv --task shop --target y --model mean --lambda 1e-6 --beta 0.1 -o model");
    folder
}

fn predictions(folder: &Folder) -> Vec<f64> {
    folder
        .text("out.csv")
        .lines()
        .skip(1)
        .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn columns_match_by_name_and_labels_stay_as_typed() {
    let folder = fitted();
    let mut labels: Vec<String> = folder.run("show model")["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| task["labels"][0].as_str().unwrap().into())
        .collect();
    labels.sort();
    assert_eq!(labels, ["007", "2023/24", "7"]);
    folder.write("new.csv", "SIZE,kind,shop\n2,a,7\n2,a,007\n");
    folder.run("predict model new.csv -o out.csv");
    assert_close(
        distance(&predictions(&folder), &[14.0, 4.0]),
        0.0,
        0.1,
        "predictions",
    );
    assert!(folder.text("out.csv").contains("2,a,007,"));
}

#[test]
fn an_unseen_task_or_category_gets_the_shared_part() {
    let folder = fitted();
    folder.write("new.csv", "shop,kind,size\nnew,a,2\n7,z,2\n");
    let warnings = folder.run("predict model new.csv -o out.csv")["warnings"].to_string();
    assert!(
        warnings.contains("\\\"new\\\"") && warnings.contains("\\\"z\\\""),
        "{warnings}"
    );
    assert_close(
        distance(&predictions(&folder), &[9.0, 14.0]),
        0.0,
        0.1,
        "predictions",
    );
}

#[test]
fn a_blank_feature_is_handled_as_asked() {
    let folder = Folder::new();
    folder.write("train.csv", TABLE.replace("7,b,2,14", "7,b,,14"));
    let line = "fit train.csv --task shop --target y --model ridge --lambda 0.1 -o model";
    for (policy, rows) in [("learn", 9.0), ("drop", 8.0), ("mean", 9.0)] {
        folder.run(&format!("{line} --missing {policy}"));
        assert_eq!(
            folder.run("show model")["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|task| number(&task["rows"]))
                .sum::<f64>(),
            rows
        );
    }
}

#[test]
fn the_thread_count_changes_no_choice() {
    let table = study(12, 5).table();
    let [one, two] = [1, 2].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            MultiTask::new()
                .seed(7)
                .device(&Device::cpu())
                .fit(&table)
                .unwrap()
                .report()
                .clone()
        })
    });
    assert_eq!(
        (one.params, one.expected_error),
        (two.params, two.expected_error)
    );
}

/// With all held-out features moved by `t`, a fit that has not seen them has a squared error that is
/// exactly quadratic in `t`. The other fold's small weights count for nothing when it is held out,
/// and in full when it is fitted alone.
#[test]
fn a_fold_is_fitted_and_scaled_without_its_held_out_rows() {
    let study = study(4, 3);
    let folds: Vec<usize> = (0..40).map(|row| row % 2).collect();
    let weights =
        modefold::ndarray::Array1::from_shape_fn(40, |row| if row % 2 == 0 { 1.0 } else { 1e-14 });
    let error = |shift: f64| {
        let mut moved = study.clone();
        moved
            .x
            .rows_mut()
            .into_iter()
            .step_by(2)
            .for_each(|mut row| row[0] += shift);
        // Gamma is left open, so validation runs, but at this lambda it changes nothing.
        let builder = MultiTask::new()
            .regularizer(Regularizer::MeanTrace)
            .lambda(1e9)
            .device(&Device::cpu());
        builder
            .fit(&moved.table().folds(&folds).weights(weights.view()))
            .unwrap()
            .report()
            .expected_error
            .unwrap()
            .powi(2)
    };
    let [a, b, c, d] = [0.0, 2.0, 4.0, 6.0].map(error);
    assert!(d > 2.0 * a);
    assert_close(
        (d - 3.0 * c + 3.0 * b - a) / d,
        0.0,
        1e-8,
        "third difference",
    );
}

#[test]
fn a_warm_start_of_another_shape_is_a_cold_fit() {
    let builder = MultiTask::new()
        .regularizer(Regularizer::Trace)
        .lambda(0.05)
        .device(&Device::cpu());
    let (other, table) = (
        builder.fit(&study(3, 2).table()).unwrap(),
        study(5, 4).table(),
    );
    assert_eq!(
        weights(&builder.clone().warm_start(&other).fit(&table).unwrap()),
        weights(&builder.fit(&table).unwrap())
    );
}

#[test]
fn a_task_without_one_target_gets_that_targets_mean() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "t,x,y,z\nA,1,0,100\nA,2,1,101\nB,1,0,100\nB,2,1,101\nC,1,0,\nC,2,1,\n",
    );
    let report =
        folder.run("fit in.csv --task t --target y,z --model ridge --lambda 1e-4 -o model");
    assert!(report["warnings"].to_string().contains("C/z"));
    folder.run("predict model in.csv -o out.csv");
    assert_close(predictions(&folder)[5], 101.0, 0.1, "C's z");
}

#[test]
fn classes_stay_as_typed() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y\n1,01\n2,01\n8,02\n9,02\n");
    folder.write("new.csv", "x,y\n0,1.0\n9,2\n");
    folder.run("fit in.csv --target y --loss hinge --model ridge --lambda 0.01 -o model");
    assert_eq!(
        folder.run("predict model new.csv -o out.csv")["score"]["accuracy"],
        1.0
    );
    assert!(folder.text("out.csv").contains("9,2,02,"));
}

#[test]
fn a_feature_that_is_constant_but_for_rounding_has_no_effect() {
    let mut random = Random::new(3);
    let (tiny, noise) = (random.normal(120), random.normal(120));
    let target = 3.0 * &tiny + 0.2 * noise;
    let table = |dose: &dyn Fn(usize) -> f64| {
        let features = Array2::from_shape_fn((120, 2), |(row, column)| match column {
            0 => 1e-15 * tiny[row],
            _ => dose(row),
        });
        Tasks::new(features.view()).target("y", target.view())
    };
    for unit in [1.0, 2f64.powi(30)] {
        let rounded = table(&|row| unit * if row % 2 == 0 { 0.3 } else { 0.1 + 0.2 });
        let model = MultiTask::new().fit(&rounded).unwrap();
        let later = model.predict(&table(&|_| unit * 0.31)).unwrap();
        assert!(rmse(&later.scores().column(0).to_owned(), &target) < 0.3);
    }
}
