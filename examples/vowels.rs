//! Tells 11 vowels and 15 speakers apart, each against the rest. What marks a vowel should say
//! nothing of who speaks, so the two groups of tasks are pushed onto orthogonal features.
//!
//!     cargo run --release --example vowels [VOWEL.csv]
//!
//! The columns are the speaker, the vowel, two that are not used, then the features.

mod support;

use modefold::ndarray::{Array1, Array2, Axis, s};
use modefold::{MultiTask, Regularizer, Tasks};
use support::{Outcome, Random, Table, data_path, test_mse};

/// Each group's name, its column and its number of classes.
const GROUPS: [(&str, usize, usize); 2] = [("speaker", 0, 15), ("vowel", 1, 11)];

fn stand_in(random: &mut Random) -> Array2<f64> {
    let mut rows = 0.5 * random.normal((990, 14));
    for (_, column, classes) in GROUPS {
        let centres = random.normal((classes, 5));
        for mut row in rows.rows_mut() {
            let class = random.below(classes);
            row[column] = class as f64;
            row.slice_mut(s![4 + 5 * column..9 + 5 * column])
                .scaled_add(1.0, &centres.row(class));
        }
    }
    rows
}

/// Every recording once for each task, with a target of 1 or -1.
fn one_against_the_rest(recordings: &Array2<f64>) -> Tasks {
    let tasks = GROUPS
        .into_iter()
        .flat_map(|(group, column, classes)| (0..classes).map(move |class| (group, column, class)));
    let pairs: Vec<_> = tasks
        .flat_map(|task| (0..recordings.nrows()).map(move |row| (task, row)))
        .collect();
    let rows: Vec<usize> = pairs.iter().map(|pair| pair.1).collect();
    let signs: Array1<f64> = pairs
        .iter()
        .map(|&((_, column, class), row)| {
            if recordings[[row, column]] == class as f64 {
                1.0
            } else {
                -1.0
            }
        })
        .collect();
    Tasks::new(recordings.select(Axis(0), &rows).slice(s![.., 4..]))
        .task(
            "class",
            pairs
                .iter()
                .map(|((group, _, class), _)| format!("{group} {class}")),
        )
        .group("group", pairs.iter().map(|((group, ..), _)| group))
        .target("is", signs.view())
}

fn main() -> Outcome {
    let mut random = Random::seeded();
    let recordings = match data_path("the vowel recordings") {
        Some(path) => Table::read(&path)?.rows,
        None => stand_in(&mut random),
    };
    let (few, rest): (Vec<usize>, Vec<usize>) =
        (0..recordings.nrows()).partition(|_| random.below(8) == 0);
    let [train, test] =
        [few, rest].map(|rows| one_against_the_rest(&recordings.select(Axis(0), &rows)));

    for regularizer in [
        Regularizer::Ridge,
        Regularizer::Trace,
        Regularizer::Orthogonal,
    ] {
        let model = MultiTask::new().regularizer(regularizer).fit(&train)?;
        println!("{regularizer:<12}test MSE {:.4}", test_mse(&model, &test)?);
    }
    Ok(())
}
