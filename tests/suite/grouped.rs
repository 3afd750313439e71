//! Clusters, weighting, new tasks, wide tables, and what `auto` promises for tasks.

use std::ops::ControlFlow;

use modefold::ndarray::{Array2, Axis, s};
use modefold::{Device, Model, MultiTask, Regularizer, Status, Tasks, Weighting};

use crate::support::*;

fn named(model: Regularizer) -> MultiTask {
    MultiTask::new().regularizer(model).device(&Device::cpu())
}

fn rows_of(study: &Study, wanted: impl Fn(usize, usize) -> bool) -> Tasks {
    let each = study.task.iter().filter(|&&task| task == 0).count();
    let rows: Vec<usize> = (0..study.y.len())
        .filter(|&row| wanted(study.task[row], row % each))
        .collect();
    let task = rows.iter().map(|&row| study.task[row]).collect();
    Study {
        x: study.x.select(Axis(0), &rows),
        y: study.y.select(Axis(0), &rows),
        task,
    }
    .table()
}

fn error(model: &Model, table: &Tasks) -> f64 {
    model.predict(table).unwrap().score().unwrap().rmse.unwrap()
}

#[test]
fn clusters_are_found_and_counted() {
    let mut random = Random::new(1);
    let groups: Vec<usize> = (0..150).map(|task| task % 3).collect();
    let truth = random.normal((3, 5)).select(Axis(0), &groups) + 0.1 * random.normal((150, 5));
    let table = random.study(&truth, 6, 0.3).table();
    let chosen = named(Regularizer::Clustered).fit(&table).unwrap();
    assert_eq!(chosen.report().params.clusters, Some(3));
    assert_eq!(
        MultiTask::new().fit(&table).unwrap().report().params.model,
        Regularizer::Clustered
    );
    for device in devices() {
        let model = MultiTask::new()
            .params(chosen.report().params.clone())
            .device(&device)
            .fit(&table)
            .unwrap();
        let clusters: Vec<_> = model
            .tasks()
            .iter()
            .map(|task| task.cluster.unwrap())
            .collect();
        assert!(
            (0..150)
                .filter(|&task| clusters[task] != clusters[task % 3])
                .count()
                <= 3
        );
        assert!(rmse(&weights(&model), &truth) < 0.1);
        assert_close(
            distance(&weights(&model), &weights(&chosen)),
            0.0,
            1e-2,
            &device,
        );
        for (task, &cluster) in clusters[..3].iter().enumerate() {
            assert_close(
                distance(&model.clusters(0)[cluster].weights, truth.row(task)),
                0.0,
                0.35,
                "centre",
            );
        }
    }
}

#[test]
fn under_rows_a_task_weighs_as_many_as_it_has() {
    let x = Array2::<f64>::zeros((10, 0));
    let y = ndarray::Array1::from_shape_fn(10, |row| f64::from(row == 0));
    let table = Tasks::new(x.view())
        .task(
            "task",
            (0..10).map(|row| if row == 0 { "one" } else { "nine" }),
        )
        .target("y", y.view());
    let level = |builder: MultiTask| builder.lambda(1e-9).fit(&table).unwrap().tasks()[0].intercept;
    assert_close(level(named(Regularizer::Pooled)), 0.5, 1e-4, "tasks");
    assert_close(
        level(named(Regularizer::Pooled).weighting(Weighting::Rows)),
        0.1,
        1e-4,
        "rows",
    );
}

#[test]
fn one_row_does_no_harm_and_more_can_follow() {
    let mut random = Random::new(2);
    let truth = 1.0 + 0.3 * random.normal((100, 3));
    let mut study = random.study(&truth, 30, 1.0);
    study.y += &random.normal(100).select(Axis(0), &study.task);
    let new = |rows: std::ops::Range<usize>| {
        rows_of(&study, |task, row| task >= 50 && rows.contains(&row))
    };
    let (old, later) = (rows_of(&study, |task, _| task < 50), new(15..30));
    for builder in [
        named(Regularizer::Mean),
        named(Regularizer::Mixed),
        named(Regularizer::Clustered).clusters(2),
    ] {
        let model = builder.fit(&old).unwrap();
        for device in devices() {
            let adapt = |model: &Model, rows| {
                MultiTask::new()
                    .device(&device)
                    .adapt(model, &new(rows))
                    .unwrap()
            };
            let first = Model::from_bytes(&adapt(&model, 0..1).to_bytes()).unwrap();
            let (in_turn, at_once) = (adapt(&first, 1..15), adapt(&model, 0..15));
            assert!(error(&first, &later) < error(&model, &later), "{builder:?}");
            assert!(
                error(&at_once, &later) < 0.9 * error(&first, &later),
                "{builder:?}"
            );
            assert_close(
                distance(&weights(&in_turn), &weights(&at_once)),
                0.0,
                1e-4,
                &builder,
            );
            assert_eq!(in_turn.tasks()[99].rows, 15);
            assert_eq!(error(&in_turn, &old), error(&model, &old));
        }
    }
}

/// Copies of the rows make the same problem tall, so that it is solved on all its features.
#[test]
fn a_wide_table_has_the_optimum_of_the_whole_problem() {
    let mut random = Random::new(3);
    let mut truth = Array2::zeros((3, 210));
    truth
        .slice_mut(s![.., ..4])
        .assign(&(1.0 + 0.3 * random.normal((3, 4))));
    let wide = random.study(&truth, 20, 0.1);
    let copies: Vec<usize> = (0..240).map(|row| row / 4).collect();
    let tall = Study {
        x: wide.x.select(Axis(0), &copies),
        y: wide.y.select(Axis(0), &copies),
        task: copies.iter().map(|row| row / 20).collect(),
    };
    for builder in [
        named(Regularizer::Mean).beta(0.3),
        named(Regularizer::L21),
        named(Regularizer::Trace),
    ] {
        let builder = builder.lambda(0.05).tol(1e-6);
        let whole = builder.fit(&tall.table()).unwrap();
        for device in devices() {
            let model = builder
                .clone()
                .device(&device)
                .tol(1e-5)
                .fit(&wide.table())
                .unwrap();
            assert_close(
                model.report().objective / whole.report().objective,
                1.0,
                1e-3,
                &builder,
            );
            assert_close(
                distance(&weights(&model), &weights(&whole)),
                0.0,
                1e-2,
                &builder,
            );
        }
    }
}

#[test]
fn auto_takes_the_simpler_model_on_a_tie_and_has_its_intervals() {
    let mut random = Random::new(4);
    let study = random.study(&Array2::ones((40, 3)), 40, 1.0);
    let model = MultiTask::new()
        .fit(&rows_of(&study, |_, row| row < 15))
        .unwrap();
    assert_eq!(model.report().params.model, Regularizer::Pooled);
    let [lower, upper] = model
        .predict(&study.table())
        .unwrap()
        .interval(0.8)
        .unwrap();
    let inside =
        (0..1600).filter(|&row| (lower[[row, 0]]..upper[[row, 0]]).contains(&study.y[row]));
    assert_close(inside.count() as f64 / 1600.0, 0.8, 0.04, "coverage");
    let replayed = MultiTask::new()
        .params(model.report().params.clone())
        .fit(&study.table())
        .unwrap();
    assert_fails(
        replayed.predict(&study.table()).unwrap().interval(0.8),
        &["held-out"],
    );
}

#[test]
fn auto_passes_over_a_nearly_empty_grid() {
    let mut random = Random::new(5);
    let (x, y) = (random.normal((1000, 2)), random.normal(1000));
    let mut table = Tasks::new(x.view()).target("y", y.view());
    for name in ["a", "b", "c"] {
        table = table.task(name, (0..1000).map(|_| random.below(200).to_string()));
    }
    let model = MultiTask::new().fit(&table).unwrap();
    assert!(
        model
            .report()
            .notes
            .iter()
            .any(|note| note.contains("nearly empty: latent"))
    );
    assert!(model.report().expected_error.unwrap() < 1.05);
}

#[test]
fn an_interrupted_choice_still_gives_a_model() {
    let mut random = Random::new(6);
    let table = random.study(&Array2::ones((40, 3)), 10, 0.3).table();
    for model in [
        Regularizer::Auto,
        Regularizer::Mixed,
        Regularizer::Clustered,
    ] {
        let model = named(model)
            .observer(|_| ControlFlow::Break(()))
            .fit(&table)
            .unwrap();
        assert_eq!(model.report().status, Status::Interrupted);
        assert!(error(&model, &table) < 0.5);
    }
}

#[test]
fn the_command_suggests_a_loss_and_writes_each_class() {
    let folder = Folder::new();
    let row = |row: usize| {
        format!(
            "s{},{},{}\n",
            row % 4,
            row % 3 + row % 5,
            ["no", "perhaps", "=yes"][row % 3]
        )
    };
    folder.write(
        "in.csv",
        format!("site,x,answer\n{}", (0..120).map(row).collect::<String>()),
    );
    let line = "fit in.csv --task site --target answer -o model";
    folder.fails(line, 1, &["3 classes", "--loss multinomial"]);
    let report = folder.run(&format!("{line} --loss multinomial --report page.html"));
    assert_eq!(report["metric"], "log-loss");
    assert!(folder.text("page.html").contains("Shared weights"));
    let report = folder.run("predict model in.csv --interval 0.9 -o out.csv");
    assert!(number(&report["score"]["log_loss"]) < 3f64.ln());
    let text = folder.text("out.csv");
    assert!(
        text.lines()
            .next()
            .unwrap()
            .ends_with("probability_perhaps,lower_perhaps,upper_perhaps"),
        "{text}"
    );
    assert!(!text.contains(",=yes"));
    folder.run("show model -o weights.csv");
    assert!(
        folder
            .text("weights.csv")
            .starts_with("site,class,feature,weight,error")
    );
}
