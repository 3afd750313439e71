//! Labels mean the same to the library and to the command, in modes and in tasks.

use modefold::ndarray::{Array1, Array2, array};
use modefold::table::{Cells, Column};
use modefold::{Completion, Loss, Model, MultiTask, Observations, Regularizer, Tasks};

use crate::support::*;

#[test]
fn the_library_fills_a_table_as_the_command_does() {
    let text = std::fs::read_to_string(fixture("completion/repeats.csv")).unwrap();
    let rows: Vec<Vec<&str>> = text
        .lines()
        .skip(1)
        .map(|line| line.split(',').collect())
        .collect();
    let columns =
        [0, 1, 2].map(|at| Column::new(&format!("i{at}"), rows.iter().map(|row| row[at])));
    let values: Array1<f64> = rows.iter().map(|row| row[3].parse().unwrap()).collect();
    let cells = Cells::new(&columns).unwrap();
    let seen = Observations::from_cells(&cells.shape(), cells.indices(), values.view()).unwrap();
    let completion = Completion::new()
        .penalty("trace".parse().unwrap())
        .lambda(1.0);
    let filled = completion.fit_observations::<f64>(&seen).unwrap();

    let folder = Folder::new();
    folder.run("complete $FIXTURES/completion/repeats.csv --index i0,i1,i2 --value y --penalty trace --lambda 1 -o out.npy");
    assert_eq!(
        filled.array().mapv(|value| value as f32),
        read_npy::<f32>(folder.path("out.npy"))
    );
}

#[test]
fn cells_name_their_faults_and_their_rows() {
    let (site, when) = (
        Column::new("site", ["a", "b"]),
        Column::new("when", ["2024-01-31 09:10", "2024-02-01 11:00"]),
    );
    let cells = Cells::in_time(&[site], &when, "1h".parse().unwrap()).unwrap();
    assert_eq!(cells.indices(), array![[0, 0, 0], [1, 1, 2]]);
    assert_eq!(cells.columns(), ["site", "when"]);
    assert_eq!(cells.row(&[1, 0, 1]).unwrap(), ["b", "2024-01-31T10:00:00"]);
    assert_eq!((cells.row(&[2, 0, 0]), cells.row(&[0, 0])), (None, None));

    assert_fails(Cells::new(&[]), &["one column"]);
    assert_fails(
        Cells::new(&[when, Column::new("k", ["a"])]),
        &["equally many rows"],
    );
    assert_fails(
        Cells::new(&[Column::new("k", ["a", ""])]),
        &["row 1 of \"k\"", "blank"],
    );
    let known = ["7".to_owned()];
    assert_eq!(
        Column::new("k", ["7.0", "7"]).indices_in(&known).unwrap(),
        [0, 0]
    );
    assert_fails(
        Column::new("k", ["7", "07"]).indices_in(&known),
        &["row 1", "\"07\""],
    );
}

fn shops(labels: &[&str], sales: &[f64]) -> Tasks {
    let ones = Array2::<f64>::ones((labels.len(), 1));
    Tasks::new(ones.view())
        .task("shop", labels)
        .target("sales", Array1::from(sales.to_vec()).view())
}

fn predictions(model: &Model, labels: &[&str]) -> Vec<f64> {
    let predictions = model
        .predict(&shops(labels, &vec![0.0; labels.len()]))
        .unwrap();
    assert!(predictions.warnings().is_empty());
    predictions
        .scores()
        .iter()
        .map(|score| score.round())
        .collect()
}

#[test]
fn a_respelled_task_is_the_same_task() {
    let builder = MultiTask::new()
        .regularizer(Regularizer::Ridge)
        .lambda(1e-6)
        .raw(true);
    let table = shops(&["7.0", "7", "007", "2024-01-31"], &[1.0, 3.0, 5.0, 8.0]);
    let model = builder.fit(&table).unwrap();
    assert_eq!(model.tasks().len(), 3);
    assert_eq!(
        predictions(&model, &["7", "007", "31 Jan 2024"]),
        [2.0, 5.0, 8.0]
    );

    let grown = builder
        .adapt(&model, &shops(&["9", "9.0", "7"], &[10.0, 12.0, 99.0]))
        .unwrap();
    assert_eq!(grown.tasks().len(), 4);
    assert_eq!(predictions(&grown, &["9.00", "7.0"]), [11.0, 2.0]);
}

#[test]
fn edges_and_classes_may_be_respelled_too() {
    let table = shops(&["7.0", "7", "8"], &[1.0, 3.0, 8.0]).edge("7", "8.0", 1.0);
    let builder = MultiTask::new().lambda(1e-6).raw(true);
    let joined = builder
        .clone()
        .regularizer(Regularizer::Graph)
        .gamma(1e9)
        .fit(&table)
        .unwrap();
    assert_eq!(predictions(&joined, &["7", "8"]), [5.0, 5.0]);

    let x = array![[-1.0], [1.0]];
    let dated = |labels: [&str; 2]| Tasks::new(x.view()).classes("due", labels);
    let classifier = builder
        .regularizer(Regularizer::Ridge)
        .loss(Loss::Logistic)
        .lambda(0.1);
    let model = classifier
        .fit(&dated(["2024-01-31", "2024-02-01"]))
        .unwrap();
    let found = model
        .predict(&dated(["31 Jan 2024", "1 Feb 2024"]))
        .unwrap();
    assert_eq!(found.score().unwrap().accuracy, Some(1.0));
}
